import { DatabaseError, iterableReader, job, step, tasklet, ValidationError } from "batchwright";
import { tableReader, tableWriter } from "batchwright/sql";
import Big from "big.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { describePostgres, EXACT_TYPES, onEachDatabase } from "../support/databases.ts";

type Batch = Awaited<ReturnType<typeof testBatch>>;

function load({ launcher }: Batch, table: string, items: readonly object[], chunkSize = 1000) {
  const loading = step("load", { chunkSize })
    .read(iterableReader(() => items))
    .write(tableWriter(table));
  return launcher.run(job("load", { steps: [loading] }), {}, { next: true });
}

async function readAll({ launcher }: Batch, table: string) {
  const rows: object[] = [];
  const reading = step("read")
    .read(tableReader(table, { key: ["id"] }))
    .write((items) => rows.push(...items));
  await launcher.run(job("read", { steps: [reading] }), {}, { next: true });
  return rows;
}

const awkwardText = fc.oneof(
  fc.string({ unit: "binary" }).filter((text) => !text.includes("\0")),
  fc.string({ unit: fc.constantFrom("\\", "\t", "\n", "\r", "N", ".", "'", '"', "é") }),
  fc.constantFrom("\\N", "\\.", "", "NULL", null),
);

onEachDatabase("tableWriter", (dialect) => {
  test("keeps any text as it is", async () => {
    const batch = await testBatch(dialect);
    await batch.query("create table notes (note text, id integer)");
    const items = fc.sample(awkwardText, { seed: 1, numRuns: 2000 }).map((note, id) => ({ note, id }));

    await load(batch, "notes", items, 777);

    expect(await readAll(batch, "notes")).toEqual(items);
  });

  test("refuses text that was cut inside an emoji, and so does tx.sql", async () => {
    const batch = await testBatch(dialect);
    await batch.query("create table notes (note text)");
    const note = "😀".slice(0, 1);
    const insert = tasklet("insert", ({ tx }) => tx.sql`insert into notes values (${note})`);

    await expect(load(batch, "notes", [{ note }])).rejects.toThrow(/half of a surrogate pair/);
    await expect(batch.launcher.run(job("j", { steps: [insert] }))).rejects.toThrow(/half of a surrogate pair/);
  });

  test("keeps big integers, decimals, dates and microseconds exact", async () => {
    const batch = await testBatch(dialect);
    const { decimal, day, time } = EXACT_TYPES[dialect];
    await batch.query(
      `create table facts (id bigint, amount ${decimal(2)}, tiny ${decimal(9)}, day ${day}, at ${time}, code text)`,
    );
    const fact = {
      id: 9007199254740993n,
      amount: "12345678901234567.89",
      day: "2026-01-15",
      at: "2026-03-29T02:30:00.123456",
    };

    await load(batch, "facts", [{ ...fact, tiny: Big("1e-9"), code: 42 }]);

    expect(await readAll(batch, "facts")).toEqual([{ ...fact, tiny: "0.000000001", code: "42" }]);
  });

  test("loses no value of items whose keys differ, and gives a missing key the column's default", async () => {
    const batch = await testBatch(dialect);
    await batch.query(`create table mixed (id integer, "Odd ""name" text default 'none', note text)`);
    const odd = 'Odd "name';

    await load(batch, "mixed", [
      { id: 1 },
      { id: 2, [odd]: "a" },
      { [odd]: null, id: 3 },
      { id: 4, [odd]: undefined, NOTE: "n" },
    ]);

    expect(await readAll(batch, "mixed")).toEqual([
      { id: 1, [odd]: "none", note: null },
      { id: 2, [odd]: "a", note: null },
      { id: 3, [odd]: null, note: null },
      { id: 4, [odd]: "none", note: "n" },
    ]);
  });

  test("names a key that has no column, and a table that is not there", async () => {
    const batch = await testBatch(dialect);

    await expect(load(batch, "items", [{ n: 1 }, { n: 2, m: 3 }])).rejects.toThrow(/no column "m".*are: n/);
    await expect(load(batch, "items; drop table items", [{ n: 1 }])).rejects.toThrow(/no table "items; drop/);
    expect(await batch.items()).toEqual([]);
  });

  test("skips an item whose value cannot be sent at all, even as the first of its chunk", async () => {
    const { launcher, items } = await testBatch(dialect);
    const loading = step("load", { skip: { limit: 2 } })
      .read(iterableReader(() => [new Date(NaN), 2, new Date(NaN), 4].map((n) => ({ n }))))
      .write(tableWriter("items"));

    const { steps } = await launcher.run(job("load", { steps: [loading] }));

    expect(steps).toMatchObject([{ written: 2, skipped: { write: 2 } }]);
    expect(await items()).toEqual([2, 4]);
  });

  test("names the item that breaks a constraint, and commits none of its chunk", async () => {
    const batch = await testBatch(dialect);
    await batch.query("create table keyed (id integer primary key)");

    const items = [...range(1, 150), 7, ...range(151, 300)].map((id) => ({ id }));
    const { cause, execution } = await failureOf(load(batch, "keyed", items, 100));

    expect(cause).toBeInstanceOf(DatabaseError);
    expect(execution.failures).toMatchObject([{ phase: "write", origin: { line: 151 }, item: '{"id":7}' }]);
    expect(await batch.column("select count(*) from keyed")).toEqual([100]);
  });
});

test("tableWriter refuses a decimal that SQLite would round", async () => {
  const batch = await testBatch("sqlite");
  await batch.query("create table sums (id bigint, amount numeric(20, 2))");

  await load(batch, "sums", [{ id: "9007199254740993", amount: "1234567890123.45000" }]);
  const { cause } = await failureOf(load(batch, "sums", [{ id: 1, amount: "12345678901234567.89" }]));

  expect(cause).toBeInstanceOf(ValidationError);
  expect(await readAll(batch, "sums")).toEqual([{ id: 9007199254740993n, amount: 1234567890123.45 }]);
});

describePostgres("tableWriter on PostgreSQL", () => {
  test("gives the same rows by COPY into a table as by INSERT into its view", async () => {
    const batch = await testBatch("postgres");
    const columns =
      "id int, note text, flag boolean, ratio float8, at timestamptz, bytes bytea, doc jsonb, tags text[], sums numeric[]";
    await batch.query(
      `create table copied (${columns}); create table base (${columns}); create view inserted as select * from base`,
    );
    const record = fc.record(
      {
        note: awkwardText,
        flag: fc.boolean(),
        ratio: fc.double().filter((ratio) => !Object.is(ratio, -0)),
        bytes: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
        doc: fc.array(fc.oneof(awkwardText, fc.integer(), fc.constant(2n ** 70n))),
        tags: fc.array(awkwardText),
      },
      { noNullPrototype: true },
    );
    const fixed = { at: "2026-01-15T10:00:00.000001Z", sums: ["12345678901234567.89"] };
    // So many values that INSERT needs more than one statement.
    const items = fc.sample(record, { seed: 2, numRuns: 7500 }).map((item, id) => ({ id, ...item, ...fixed }));

    await load(batch, "copied", items, 10_000);
    await load(batch, "inserted", items, 10_000);

    const copied = await readAll(batch, "copied");
    expect(await readAll(batch, "inserted")).toEqual(copied);
    expect(copied).toEqual(items.map((item) => ({ ...item, at: expect.stringMatching(/\.000001(Z|[+-]\d\d:\d\d)$/) })));
  });

  test("uses COPY on a plain table, and INSERT where there is a rule to honour", async () => {
    const batch = await testBatch("postgres");
    await batch.query(`
      create table plain (id int, how text default substr(current_query(), 1, 6));
      create table ruled (id int);
      create rule divert as on insert to ruled do instead insert into plain (id) values (new.id)`);

    await load(batch, "plain", [{ id: 1 }]);
    await load(batch, "ruled", [{ id: 2 }]);

    expect(await batch.column("select how from plain order by id")).toEqual([expect.stringMatching(/^copy/), "insert"]);
  });

  test("refuses a table that a crash of the server would empty", async () => {
    const batch = await testBatch("postgres");
    await batch.query("create unlogged table fleeting (id int)");
    await batch.query("create table divided (id int) partition by range (id)");
    await batch.query("create unlogged table part partition of divided default");

    await expect(load(batch, "fleeting", [{ id: 1 }])).rejects.toThrow(/UNLOGGED/);
    await expect(load(batch, "divided", [{ id: 1 }])).rejects.toThrow(/UNLOGGED/);
  });
});
