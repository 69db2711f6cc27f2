import { readdirSync, rmdirSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import * as core from "batchwright";
import { job, step, type ItemReader, type ItemWriter } from "batchwright";
import { csvWriter } from "batchwright/files";
import { database, queryReader, sql, sqlWriter, tableReader, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory, testDatabase, type Dialect } from "../support/databases.ts";

type Item = { n: number };

const FIRST = { a: 1, b: 7, c: 13 };

/** Tables `a`, `b` and `c` with six numbers each, and a job that copies what it is given, two items to a chunk. */
async function setUp(dialect: Dialect) {
  const batch = await testBatch(dialect);
  for (const [table, first] of Object.entries(FIRST)) {
    await batch.query(`create table ${table} (n integer primary key)`);
    await batch.query(`insert into ${table} values (${range(first, first + 5).join("), (")})`);
  }
  await batch.query("create table others (n integer check (n > 4))");
  const copying = (reader: ItemReader<Item>, failAt?: number, writer: ItemWriter<Item> = tableWriter("items")) =>
    step("copy", { chunkSize: 2, skip: { limit: 9 } })
      .read(reader)
      .process((item) => {
        if (item.n === failAt) throw new TypeError("Down.");
        return item;
      })
      .write(writer);
  const run = (name: string, ...args: Parameters<typeof copying>) =>
    batch.launcher.run(job(name, { steps: [copying(...args)] }));
  return { ...batch, copying, run };
}

const table = (name: string) => tableReader<Item>(name);
const sequence = (names: string) => core.sequenceReader(names.split(" ").map(table));
const from = (least: number) => queryReader<Item>(sql`select n from a where n >= ${least}`, { key: ["n"] });
const refusalOf = async (launch: Promise<unknown>) => (await failureOf(launch)).message;

onEachDatabase("a resume", (dialect) => {
  test("is refused with another table, query or database, until the launch adopts it", async () => {
    const { run, copying, repository, items, query } = await setUp(dialect);
    const late = (name: string) => core.lateBound(() => table(name));
    await failureOf(run("table", late("a"), 4));
    expect(await refusalOf(run("table", late("b")))).toContain("another table");
    await failureOf(run("query", from(0), 4));
    expect(await refusalOf(run("query", from(5)))).toContain("another query");

    const other = await testDatabase("sqlite");
    await other.query("create table a (n integer primary key)");
    await other.query("insert into a values (1), (2), (3), (4), (5), (6)");
    const moved = tableReader<Item>("a", { database: database(other.url) });
    await query("delete from items");
    await failureOf(run("database", table("a"), 4));
    expect(await refusalOf(run("database", moved))).toContain("another database");
    const adopting = new core.JobLauncher(repository, { onMismatch: "adopt", log: () => {} });
    await adopting.run(job("database", { steps: [copying(moved)] }));
    expect(await items()).toEqual(range(1, 6));
  });

  test("keeps its first times where they have moved with the clock, and is refused where they were edited", async () => {
    const { run, items, query } = await setUp(dialect);
    await query("create table events (n integer primary key, at varchar(24))");
    await query(
      `insert into events values ${range(1, 6)
        .map((n) => `(${n}, '2026-01-01T10:0${n}')`)
        .join()}`,
    );
    const readers: Record<string, (time: string) => ItemReader<Item>> = {
      table: (time) => tableReader("events", { columns: ["n"], where: sql`at > ${time}` }),
      query: (time) => queryReader(sql`select n from events where at > ${time}`, { key: ["n"] }),
      cursor: (time) => queryReader(sql`select n from events where at > ${time} order by n`),
      sequence: (time) =>
        core.sequenceReader([
          tableReader<Item>("events", { columns: ["n"], where: sql`at > ${time} and n <= 4` }),
          core.sequenceReader([queryReader<Item>(sql`select n from events where at > ${time} and n > 4 order by n`)]),
        ]),
    };
    for (const [name, since] of Object.entries(readers)) {
      await failureOf(run(name, since("2026-01-01T10:00"), 4));
      expect(await refusalOf(run(name, since("2025-12-31T10:00"))), name).toContain("has committed rows of another");
      await run(name, since("2026-01-01T10:05"));
      expect(await items(), name).toEqual(range(1, 6));
      await query("delete from items");
    }
  });

  test("is refused if a table that the step was filling is empty, however the writer is wrapped", async () => {
    const { run, query, copying, launcher } = await setUp(dialect);
    const inserting = sqlWriter<Item>(({ n }) => sql`insert into items values (${n})`);
    const writers: Record<string, ItemWriter<Item>> = {
      sql: inserting,
      function: core.compositeWriter([([first], { tx }) => tx.sql`insert into items (n) values (${first?.n})`]),
      pipelined: {
        open: () => ({
          pipelined: true,
          write: (chunk, { tx }) => chunk.forEach(({ n }) => tx.defer(sql`insert into items values (${n})`)),
        }),
      },
      plain: tableWriter("items"),
      late: core.lateBound(() => tableWriter<Item>("items")),
      "beside a file": core.compositeWriter([tableWriter("items"), csvWriter(join(scratchDirectory(), "out.csv"))]),
      routed: core.routingWriter(() => "all", { all: tableWriter("items"), none: tableWriter("others") }),
    };
    for (const [name, writer] of Object.entries(writers)) {
      await failureOf(run(name, table("a"), 4, writer));
      await query("delete from items");
      expect(await refusalOf(run(name, table("a"), 0, writer)), name).toContain("items, which is now empty");
    }

    const by = () => ({ a: "a", b: "b" });
    const inParts = (writer: ItemWriter<Item>, failAt: number) =>
      job(`parts ${writer.kind}`, {
        steps: [core.partitioned("all", { by, step: (name) => copying(table(name), failAt, writer) })],
      });
    for (const writer of [tableWriter<Item>("items"), inserting]) {
      await failureOf(launcher.run(inParts(writer, 7)));
      await query("delete from items");
      expect(await refusalOf(launcher.run(inParts(writer, 0)))).toContain("items, which is now empty");
    }
  });

  test("goes on if the step's own SQL has left a table empty", async () => {
    const { run, items } = await setUp(dialect);
    const writer = sqlWriter<Item>(({ n }) => [
      sql`insert into others values (${n + 4})`,
      sql`insert into items select n from a where n = ${n} and n > 4`,
      ...(n === 4 ? [sql`delete from others`] : []),
    ]);
    await failureOf(run("copy", table("a"), 5, writer));
    await run("copy", table("a"), 0, writer);
    expect(await items()).toEqual([5, 6]);
  });
});

test("a resume is refused if a sequence has changed where it was begun, and takes readers that are added behind", async () => {
  const { run, items } = await setUp("sqlite");
  await failureOf(run("copy", sequence("a b"), 10));
  for (const names of ["c a b", "c b", "b a", "a"]) {
    expect(await refusalOf(run("copy", sequence(names))), names).toContain("list of the sequence has changed");
  }
  await run("copy", sequence("a b c"));
  expect(await items()).toEqual(range(1, 18));
});

test("a resume goes on if the table is empty because all rows so far were skipped or routed elsewhere", async () => {
  const { run, column } = await setUp("sqlite");
  const routed = core.routingWriter<Item, "low" | "high">(({ n }) => (n > 4 ? "high" : "low"), {
    low: tableWriter("items"),
    high: tableWriter("others"),
  });
  for (const [name, writer] of Object.entries({ skipped: tableWriter<Item>("others"), routed })) {
    await failureOf(run(name, table("a"), 5, writer));
  }
  await run("routed", table("a"), 0, routed);
  await column("delete from others");
  await run("skipped", table("a"), 0, tableWriter("others"));
  expect(await column("select n from others order by n")).toEqual([5, 6]);
});

test("a load that has failed can be abandoned, since its rows are no unpublished output", async () => {
  const { run, repository } = await setUp("sqlite");
  await failureOf(run("copy", table("a"), 4));
  await expect(new core.JobOperator(repository).abandon(1)).resolves.not.toThrow();
});

test("a sealed output is not taken for collected when its name has changed", async () => {
  const { run } = await setUp("sqlite");
  const directory = scratchDirectory();
  const first = join(directory, "first.csv");
  // A directory that appears in the way fails the step between its seal and its publishing.
  const blocking: ItemWriter<Item> = { open: () => ({ write() {}, finish: () => mkdirSync(first) }) };
  const exporting = (path: string) => run("export", table("a"), 0, core.compositeWriter([csvWriter(path), blocking]));
  await failureOf(exporting(first));
  rmdirSync(first);

  expect(await refusalOf(exporting(join(directory, "second.csv")))).toContain("has written all of first.csv");
  await exporting(first);
  expect(readdirSync(directory)).toEqual(["first.csv"]);
});
