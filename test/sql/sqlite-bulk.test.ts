import { readFileSync } from "node:fs";
import { Decimal, iterableReader, job, openRepository, step } from "batchwright";
import { tableWriter } from "batchwright/sql";
import fc from "fast-check";
import { expect, test } from "vitest";
import { range, testBatch } from "../support/batch.ts";
import { testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

// Only the built package has the thread's module, so these loads run in a process of their own. The trigger of `loaded`
// notes which connection wrote each row: the thread's has a page cache of another size.
const JOB = `
  import { iterableReader, job, step } from "batchwright";
  import { tableWriter } from "batchwright/sql";

  /** Goes on until the thread has written a row, and then gives chunks with a bad row, early or late, among good ones. */
  async function* rows({ database }) {
    let id = 0;
    const chunk = () => Array.from({ length: 1000 }, () => ({ id: ++id, big: 2n ** 60n, amount: "12.50", bytes: Buffer.from("é") }));
    while ((await database.sql\`select count(distinct cache) as n from writers\`)[0].n < 2) yield* chunk();
    yield* chunk();
    yield* chunk().with(5, { id: 1 });
    yield* chunk().with(900, { id: 1 });
    // It cannot be encoded, and the thread has the rows before it by then.
    yield* chunk().with(900, { id: NaN });
    yield* chunk();
  }

  export default job("load", {
    steps: [step("load", { skip: { limit: 3 } }).read(iterableReader(rows)).write(tableWriter("loaded"))],
  });`;

test("a long load into SQLite moves to a thread, with the same rows, counts and skips", async () => {
  const { url, query } = await testDatabase("sqlite");
  await query("create table loaded (id integer primary key, big integer, amount numeric, bytes blob)");
  await query("create table writers (cache integer)");
  await query(`create trigger note after insert on loaded when new.id % 1000 = 0
    begin insert into writers select cache_size from pragma_cache_size; end`);
  const { json } = testProject({ "job.js": JOB }, { BATCHWRIGHT_DB: url });

  const { status, steps } = await json("run job.js");

  const [found] = await query(`
    select count(*) as rows, max(id) as last, count(distinct big || amount || typeof(amount) || hex(bytes)) as forms,
      min(big || ' ' || amount || ' ' || hex(bytes)) as form
    from loaded`);
  expect(status).toBe("COMPLETED");
  expect(steps).toMatchObject([{ read: found?.last, written: found?.rows, skipped: { write: 3 } }]);
  expect(found).toMatchObject({ rows: Number(found?.last) - 3, forms: 1, form: "1152921504606846976 12.5 C3A9" });
});

// This source goes on until the thread has stored 20 checkpoints, or else for `rows` items.
const COPY = `
  import { job, step } from "batchwright";
  import { csvWriter } from "batchwright/files";

  const numbers = (rows) => ({
    open: (id = 0, { database }) => ({
      async read() {
        const [{ n }] = await database.sql\`select count(*) as n from writers where cache = -8000\`;
        return n >= 20 || id === rows ? null : { records: [{ id: ++id }] };
      },
      position: () => id,
    }),
  });

  export default job("copy", {
    steps({ rows }) {
      const read = step("copy", { chunkSize: 1 }).read(numbers(Number(rows)));
      return [(rows ? read.process((row) => row) : read).write(csvWriter(rows ? "processed.csv" : "out.csv"))];
    },
  });`;

test("the checkpoints of a file step move to that thread unless it has a processor, and one that fails there is resumed", async () => {
  const { url, query } = await testDatabase("sqlite");
  await (await openRepository(url)).close();
  await query("create table writers (cache integer)");
  await query(`create trigger note after update of commit_count on batch_step_execution
    begin insert into writers select cache_size from pragma_cache_size; end`);
  await query(`create trigger refuse after insert on writers
    when (select count(*) from writers where cache = -8000) = 10 begin select raise(abort, 'No room.'); end`);
  const { json, path } = testProject({ "job.js": COPY }, { BATCHWRIGHT_DB: url });

  expect(await json("run job.js rows=600")).toMatchObject({ status: "COMPLETED" });
  expect(await query("select * from writers where cache = -8000")).toEqual([]);

  const failed = await json("run job.js");
  await query("drop trigger refuse");
  const resumed = await json("run job.js");

  expect([failed.status, resumed.status]).toEqual(["FAILED", "COMPLETED"]);
  const ids = range(1, failed.steps[0].written + resumed.steps[0].written);
  expect(readFileSync(path("out.csv"), "utf8")).toBe(`id\n${ids.join("\n")}\n`);
});

test("SQLite keeps a Decimal of up to 15 digits as the nearest double, or as its text", async () => {
  const { launcher, query } = await testBatch("sqlite");
  await query("create table amounts (id integer primary key, exact numeric, approximate real, spelt text)");
  const parts = fc.tuple(fc.bigInt(1n - 10n ** 15n, 10n ** 15n - 1n), fc.nat(14));
  const amounts = fc.sample(parts, { seed: 1, numRuns: 1000 }).map(([units, scale]) => new Decimal(units, scale));
  const rows = amounts.map((amount, id) => ({ id, exact: amount, approximate: amount, spelt: amount }));
  const reader = iterableReader(() => rows);

  await launcher.run(job("load", { steps: [step("load").read(reader).write(tableWriter("amounts"))] }));

  expect(await query("select * from amounts order by id")).toEqual(
    amounts.map(String).map((spelt, id) => ({ id, exact: Number(spelt), approximate: Number(spelt), spelt })),
  );
});

test("a chosen column that only a chunk's last item has is not taken for a misspelling", async () => {
  const { launcher, query, column } = await testBatch("sqlite");
  await query("create table people (id integer primary key, email text)");
  const people = [...range(1, 499).map((id) => ({ id, eMail: "unwritten" })), { id: 500, email: "a@example.com" }];
  const writer = tableWriter("people", { columns: ["id", "email"] });
  const reader = iterableReader(() => people);

  await launcher.run(job("load", { steps: [step("load").read(reader).write(writer)] }));

  expect(await column("select id from people where email is not null")).toEqual([500]);
});
