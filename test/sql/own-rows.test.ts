import { randomUUID } from "node:crypto";
import { job, JobLauncher, openRepository, partitioned, sequenceReader, step, type ItemReader } from "batchwright";
import {
  claimingReader,
  evenSplit,
  inPartition,
  keyHash,
  indicatorReader,
  queryReader,
  sql,
  sqlWriter,
  tableReader,
  tableWriter,
} from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { describeMysql, onEachDatabase, type Dialect } from "../support/databases.ts";

type Plan = { id: string; n: number };

const COUNT = 40;
const paging = { pageSize: 7 };

/** A table `plans` with random keys, whose rows have the numbers from 1. */
async function setUp(dialect: Dialect) {
  const batch = await testBatch(dialect);
  await batch.query(`
    create table plans (id varchar(36) primary key, n integer not null, due date not null default '2026-01-01',
      status varchar(12) default 'new', locked_by varchar(36), locked_at timestamp null)`);
  const rows = range(1, COUNT).map((n) => `('${randomUUID()}', ${n}, '2026-01-${10 + (n % 20)}')`);
  await batch.query(`insert into plans (id, n, due) values ${rows.join()}`);
  await batch.query("create view all_plans as select id, n from plans");
  return { ...batch, numbers: () => batch.column("select n from plans order by n") };
}

/** Fails once, at the call with that number. */
function failingAt(call: number) {
  return <Item>(item: Item) => {
    if (--call === 0) throw new TypeError("Down.");
    return item;
  };
}

const copy = ({ n }: Plan) => ({ id: randomUUID(), n: n + COUNT });

onEachDatabase("a step", (dialect) => {
  test("reads none of the rows that it adds, through any reader and across a restart", async () => {
    const { launcher, query, numbers, column } = await setUp(dialect);
    const copying = (reader: ItemReader<Plan>, fail: (plan: Plan) => Plan) =>
      step("copy", { chunkSize: 5 }).read(reader).process(fail).process(copy).write(tableWriter("plans"));
    const half = (test: string) => tableReader<Plan>("plans", { where: sql`n % 2 ${sql.raw(test)} 0`, ...paging });
    const readers = {
      table: tableReader<Plan>("plans", paging),
      view: tableReader<Plan>("all_plans", { key: ["id"], ...paging }),
      query: queryReader<Plan>(sql`select p.id, p.n from plans p`, { key: ["id"], ...paging }),
      sequence: sequenceReader([half("="), half("<>")]),
      claiming: claimingReader<Plan>("plans"),
      indicator: indicatorReader<Plan>("plans"),
    };
    const steps = Object.entries(readers).map(([name, reader]) => [name, copying(reader, failingAt(22))] as const);
    const fail = failingAt(30);
    const inParts = partitioned("copy", {
      by: evenSplit("plans", { partitions: 3 }),
      workers: 2,
      step: (partition) => copying(tableReader<Plan>("plans", { partition, ...paging }), fail),
    });

    for (const [name, each] of [...steps, ["partitions", inParts] as const]) {
      await failureOf(launcher.run(job(name, { steps: [each] })));
      await launcher.run(job(name, { steps: [each] }));
      expect(await numbers(), name).toEqual(range(1, 2 * COUNT));
      await query(`delete from plans where n > ${COUNT}`);
    }
    expect(await column("select count(*) from batch_key_snapshot")).toEqual([0]);
  });

  test("reads none of the rows that a trigger or a procedure adds, through nested views", async () => {
    const { launcher, query, numbers } = await setUp(dialect);
    await query("create view outer_plans as select id, n from all_plans");
    await query("create table requests (id varchar(36), n integer)");
    const body = "begin insert into plans (id, n) values (new.id, new.n);";
    const routine = "procedure add_plan(a varchar(36), b integer)";
    const insert = "insert into plans (id, n) values (a, b)";
    if (dialect === "postgres") {
      await query(`create function added() returns trigger language plpgsql as '${body} return new; end'`);
      await query(`create ${routine} language sql as '${insert}'`);
    }
    if (dialect === "mysql") await query(`create ${routine} ${insert}`);
    const action = dialect === "postgres" ? "execute function added()" : `${body} end`;
    await query(`create trigger adding after insert on requests for each row ${action}`);
    const writers = {
      trigger: tableWriter<Plan>("requests"),
      ...(dialect !== "sqlite" && { procedure: sqlWriter<Plan>(({ id, n }) => sql`call add_plan(${id}, ${n})`) }),
      ...(dialect === "postgres" && {
        behindDelete: sqlWriter<Plan>(
          ({ id, n }) => sql`with gone as (delete from requests) insert into plans (id, n) values (${id}, ${n})`,
        ),
      }),
    };
    for (const [name, writer] of Object.entries(writers)) {
      const reader = tableReader<Plan>("outer_plans", { key: ["id"], ...paging });
      await launcher.run(
        job(name, { steps: [step("copy", { chunkSize: 5 }).read(reader).process(copy).write(writer)] }),
      );
      expect(await numbers(), name).toEqual(range(1, 2 * COUNT));
      await query(`delete from plans where n > ${COUNT}`);
    }
  });

  test("reads none of the rows that another partition adds, however its query is divided", async () => {
    const { launcher, query, numbers, column } = await setUp(dialect);
    const copying = (reader: ItemReader<Plan>, atomic = false) =>
      step("copy", { chunkSize: 10, atomic })
        .read(reader)
        .process(({ n }) => ({ id: randomUUID(), n: n + COUNT + 1 }))
        .write(tableWriter("plans"));
    const joined = sql`select p.id, p.n from plans p join plans q on q.id = p.id`;
    const byParity = (readerOf: (odd: number) => ItemReader<Plan>, atomic?: boolean) =>
      partitioned("all", {
        by: () => ({ even: 0, odd: 1 }),
        workers: 1,
        step: (odd) => copying(readerOf(odd), atomic),
      });
    const ofParity = (odd: number) =>
      queryReader<Plan>(sql`select id, n from plans where n % 2 = ${odd}`, { key: ["id"] });
    const steps = {
      filter: byParity(ofParity),
      atomic: byParity(ofParity, true),
      marked: partitioned("all", {
        by: keyHash("plans", { partitions: 2 }),
        workers: 1,
        step: (part) =>
          copying(queryReader(sql`${joined} where ${inPartition(part, ["p.id"])} and p.n > ${0}`, { key: ["id"] })),
      }),
    };
    for (const [name, each] of Object.entries(steps)) {
      await launcher.run(job(name, { steps: [each] }));
      expect(await numbers(), name).toEqual([...range(1, COUNT), ...range(COUNT + 2, 2 * COUNT + 1)]);
      await query(`delete from plans where n > ${COUNT}`);
    }
    expect(await column("select count(*) from batch_key_snapshot")).toEqual([0]);

    const unknowable = byParity((odd) => queryReader(sql`${joined} where p.n % 2 = ${odd}`, { key: ["id"] }));
    const { message } = await failureOf(launcher.run(job("join", { steps: [unknowable] })));
    expect(message).toContain("a partition could read those of another");
    expect(await numbers()).toEqual(range(1, COUNT));
  });

  test("reads a row once although it moves the row's key ahead", async () => {
    const { launcher, items } = await setUp(dialect);
    const bill = step("bill", { chunkSize: 5 })
      .read(tableReader<Plan>("plans", { key: ["due"], ...paging }))
      .process(failingAt(22))
      .write(
        sqlWriter(({ id, n }) => [
          sql`insert into items values (${n})`,
          sql`update plans set due = '2026-01-28' where id = ${id}`,
        ]),
      );
    await failureOf(launcher.run(job("bill", { steps: [bill] })));
    await launcher.run(job("bill", { steps: [bill] }));
    expect(await items()).toEqual(range(1, COUNT));
  });

  test("that can add no row to its reader's stores no keys, and resumes", async () => {
    const { launcher, column, query } = await setUp(dialect);
    const all = tableReader<Plan>("plans", paging);
    const lacking = (text: string) =>
      queryReader<Plan>(sql.raw(`select p.id, p.n from plans p ${text}`), { key: ["id"] });
    await query("create table copies (id varchar(36) primary key, n integer, status varchar(12))");
    const ways = [
      [all, "plans", "update"],
      [all, "plans", "upsert"],
      [lacking("where not exists (select 1 from copies c where c.id = p.id)"), "copies", "insert"],
      [lacking("left join copies c on c.id = p.id where c.id is null"), "copies", "insert"],
    ] as const;
    for (const [at, [reader, table, mode]] of ways.entries()) {
      const settle = step("settle", { chunkSize: 10 })
        .read(reader)
        .process(failingAt(22))
        .process(({ id, n }) => ({ id, n, status: `done ${at}` }))
        .write(tableWriter(table, { mode }));
      await failureOf(launcher.run(job(`settle ${at}`, { steps: [settle] })));
      expect(await column("select count(*) from batch_key_snapshot"), `way ${at}`).toEqual([0]);
      await launcher.run(job(`settle ${at}`, { steps: [settle] }));
      expect(await column(`select count(*) from ${table} where status = 'done ${at}'`)).toEqual([COUNT]);
      await query("delete from copies");
    }
  });

  test("without a key resumes only if its own rows are not in its query's result", async () => {
    const { launcher, numbers, query } = await setUp(dialect);
    const copying = (limit: number) => {
      const reader = queryReader<Plan>(sql`select id, n from plans where n <= ${limit} order by n`);
      const each = step("copy", { chunkSize: 5 }).read(reader).process(failingAt(22)).process(copy);
      return job(`up to ${limit}`, { steps: [each.write(tableWriter("plans"))] });
    };
    const [all, old] = [copying(1000), copying(COUNT)];
    await failureOf(launcher.run(all));
    expect((await failureOf(launcher.run(all))).message).toContain("adds rows to a table that its query reads");

    await query(`delete from plans where n > ${COUNT}`);
    const twice = sequenceReader([tableReader<Plan>("plans"), queryReader<Plan>(sql`select id, n from plans`)]);
    const later = step("copy", { chunkSize: 5 }).read(twice).process(copy).write(tableWriter("plans"));
    const { message } = await failureOf(launcher.run(job("later", { steps: [later] })));
    expect(message).toContain("adds rows to a table that its query reads");

    await query(`delete from plans where n > ${COUNT}`);
    await failureOf(launcher.run(old));
    await launcher.run(old);
    expect(await numbers()).toEqual(range(1, 2 * COUNT));
  });
});

describeMysql("a step whose MySQL account cannot see a trigger", () => {
  test("reads none of the rows that the trigger adds", async () => {
    const { url, query, numbers, column } = await setUp("mysql");
    await query("create table requests (id varchar(36), n integer)");
    await query(
      "create trigger adding after insert on requests for each row insert into plans (id, n) values (new.id, new.n)",
    );
    const [name] = (await column("select database()")).map(String);
    await query(`revoke trigger on ${name}.* from ${name}@'%', ${name}@localhost`);
    // Only a new session has the new privileges.
    await using repository = await openRepository(url);
    const copying = step("copy", { chunkSize: 5 }).read(tableReader<Plan>("plans", paging)).process(copy);
    await new JobLauncher(repository).run(job("copy", { steps: [copying.write(tableWriter("requests"))] }));

    expect(await numbers()).toEqual(range(1, 2 * COUNT));
  });
});
