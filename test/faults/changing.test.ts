// @module-tag slow
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setEnvironmentData } from "node:worker_threads";
import { JobExecutionError, JobLauncher, openRepository } from "batchwright";
import fc from "fast-check";
import { expect, test } from "vitest";
import { onEachDatabase, scratchDirectory, testDatabase } from "../support/databases.ts";
import { faultyProxy, textOf } from "../support/faulty-proxy.ts";
import changing, { charge, isSerial, itemsOf, post, rowOf, VALUES } from "./changing-job.js";

const MODES = ["synchronous", "sometimes", "asynchronous", "chunk", "atomic", "concurrency", "threads"];
const FATES = ["filtered", "invalid", "flaky", "unwritable", "flaky write"];
const SENDABLE = Object.keys(VALUES).filter((kind) => !["symbol", "instance", "private"].includes(kind));

function plansIn(mode) {
  const plainly = mode === "threads" ? SENDABLE : [...SENDABLE, "symbol", "instance"];
  const records = (kinds) =>
    fc.array(
      fc.record({
        kind: fc.constantFrom(...kinds),
        fate: fc.oneof({ weight: 2, arbitrary: fc.constant("good") }, fc.constantFrom(...FATES)),
      }),
      { minLength: 8, maxLength: 24, size: "max" },
    );
  return fc.record({
    mode: fc.constant(mode),
    writer: fc.constantFrom("function", "sql", "table", "composite"),
    shares: fc.boolean(),
    chunkSize: fc.integer({ min: 1, max: 9 }),
    records: fc.oneof(
      { weight: 6, arbitrary: records(plainly) },
      records(mode === "threads" ? plainly : [...plainly, "private"]),
    ),
    /** The row at which the server reports a deadlock, and the checkpoints at which the connection is cut. */
    deadlock: fc.nat(20),
    cuts: fc.array(fc.constantFrom(undefined, "dropped", "unanswered"), { maxLength: 5 }),
  });
}

/** The model: each record by itself, with no fault, where one that is skipped leaves no trace in that phase. */
function oneByOne(plan) {
  const [totals, posted, rows, lines] = [new Map(), { ids: [] }, [], []];
  const twins = itemsOf(plan);
  let count = 0;
  for (const item of itemsOf(plan)) {
    const { fate } = plan.records[item.id];
    if (fate === "invalid") continue;
    count++;
    charge(item, isSerial(plan) ? totals : undefined);
    if (fate === "filtered" || fate === "unwritable") continue;
    if (plan.writer === "composite") {
      // The first writer's changes are hidden from the second.
      charge(twins[item.id]);
      lines.push(`[${item.id},${VALUES[item.kind][1](twins[item.id].value, 1)}]\n`);
    }
    rows.push(plan.writer === "table" ? rowOf(item, plan.records) : post(item, posted, plan));
  }
  const context = new Map([
    ["posted", posted],
    ["totals", totals],
    ...(isSerial(plan) && count ? [["count", count]] : []),
  ]);
  return { rows, context, file: lines.join("") };
}

const comparable = (rows) => rows.map(({ id, note }) => [id, note]);

/** The server's own deadlock error at the row that the table `fault` names. A sequence outlasts the rollback. */
const DEADLOCKS = {
  sqlite: [],
  postgres: [
    `create function deadlock() returns trigger language plpgsql as $$ begin
      if nextval('rows_seen') = (select due from fault) then raise 'deadlock detected' using errcode = '40P01'; end if;
      return new; end $$`,
    "create trigger deadlock before insert on posted for each row execute function deadlock()",
  ],
  mysql: [
    `create trigger deadlock before insert on posted for each row begin
      declare seen bigint default nextval(rows_seen);
      if seen = (select due from fault) then signal sqlstate '40001' set mysql_errno = 1213; end if; end`,
  ],
};

onEachDatabase("processors and writers that change all that they are given", (dialect) => {
  test.each(MODES)("give the result of taking the records one by one, or a stated error: %s", async (mode) => {
    const { url, query } = await testDatabase(dialect);
    const directory = scratchDirectory();
    await query("create table posted (id integer, ok integer check (ok = 1), note text)");
    await query("create table fault (due integer)");
    if (dialect !== "sqlite") await query("create sequence rows_seen");
    for (const statement of DEADLOCKS[dialect]) await query(statement);
    let cuts = [];
    const judge = (sent) => (textOf(sent).includes('"totals":{"read"') ? cuts.shift() : undefined);
    await using repository = await openRepository(dialect === "sqlite" ? url : (await faultyProxy(url, judge)).url);
    const warnings = [];
    const launcher = new JobLauncher(repository, { log: ({ message }) => void warnings.push(message) });
    let [runs, completed] = [0, 0];

    const property = fc.asyncProperty(plansIn(mode), async (plan) => {
      for (const table of ["posted", "fault"]) await query(`delete from ${table}`);
      await query(`insert into fault values (${plan.deadlock})`);
      if (dialect !== "sqlite") await query("alter sequence rows_seen restart");
      cuts = [...plan.cuts];
      const [calls, failures] = [0, 1].map(() => new Int32Array(new SharedArrayBuffer(4 * plan.records.length)));
      setEnvironmentData("changing", { plan, calls, failures });
      const path = join(directory, `${++runs}.jsonl`);

      const execution = await launcher.run(changing, { path }).catch((error) => {
        if (error instanceof JobExecutionError) return error.execution;
        throw error;
      });

      const model = oneByOne(plan);
      const rows = comparable(await query("select id, note from posted order by id"));
      const [{ context, failures: errors }] = execution.steps;
      if (execution.status !== "COMPLETED") {
        const reasons = [
          plan.records.some(({ kind }) => kind === "private") && "Vault has private state",
          mode === "atomic" && dialect !== "sqlite" && "atomic step was lost",
        ];
        const message = expect.stringMatching(reasons.filter(Boolean).join("|") || /^$/);
        expect(errors).toMatchObject([{ code: "CANNOT_REPEAT", message }]);
        expect(rows).toEqual(comparable(model.rows).slice(0, rows.length));
        return;
      }
      completed++;
      expect(rows).toEqual(comparable(model.rows));
      expect(context).toEqual(model.context);
      if (plan.writer === "composite") expect(readFileSync(path, "utf8")).toBe(model.file);
      plan.records.forEach(({ fate }, id) => {
        // A call of processChunk that fails is repeated, or halved, for all the items in it.
        const first = id - (id % plan.chunkSize);
        const neighbours = mode === "chunk" ? plan.records.slice(first, first + plan.chunkSize) : [];
        if (neighbours.some((each) => each.fate === "invalid" || each.fate === "flaky")) return;
        expect(calls[id], `calls for item ${id}`).toBe(fate === "flaky" ? 2 : 1);
      });
    });

    const numRuns = mode === "threads" ? 4 : dialect === "sqlite" ? 25 : 10;
    await fc.assert(property, { seed: 14, numRuns, endOnFailure: true });
    expect(completed).toBeGreaterThan(0);
    expect(warnings.some((message) => /made again: (?!Not yet)/.test(message))).toBe(dialect !== "sqlite");
  });
});
