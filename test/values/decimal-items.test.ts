import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  decimal,
  iterableReader,
  job,
  step,
  tasklet,
  ValidationError,
  type Decimal,
  type ItemReader,
  type ItemWriter,
} from "batchwright";
import * as files from "batchwright/files";
import { sql, tableWriter } from "batchwright/sql";
import { describe, expect, test } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, onEachServer, scratchDirectory } from "../support/databases.ts";

const { field } = files;

const TEXTS = ["12.50", "-0.05", "12345678901234567.80"];
const ITEMS = TEXTS.map((text) => ({ amount: decimal(text) }));

/** Writes the items in one step, and gives what the reader finds in the next. */
async function throughFile<Item>(writer: ItemWriter<(typeof ITEMS)[number]>, reader: ItemReader<Item>) {
  const found: Item[] = [];
  const steps = [
    step("write")
      .read(iterableReader(() => ITEMS))
      .write(writer),
    step("read")
      .read(reader)
      .write((items) => void found.push(...items)),
  ];
  await (await testBatch("sqlite")).launcher.run(job("copy", { steps }));
  return found;
}

const scratch = (name: string) => join(scratchDirectory(), name);

describe("a Decimal in a file", () => {
  const amount = field.decimal({ scale: 2, as: "Decimal" });
  const packed = field.decimal({ scale: 2, as: "Decimal", width: 22, implied: true, signs: "overpunch" }).optional();

  test.each([
    ["csv", files.csvWriter, files.csvReader, amount],
    ["xlsx", files.xlsxWriter, files.xlsxReader, amount],
  ] as const)("comes back from %s as one", async (name, writer, reader, amount) => {
    const path = scratch(`amounts.${name}`);
    expect(await throughFile(writer(path), reader(path, { fields: { amount } }))).toStrictEqual(ITEMS);
  });

  test("comes back from a fixed-width record as one", async () => {
    const [path, layout] = [scratch("amounts.txt"), { fields: { amount: packed } }];
    const found = await throughFile(files.fixedWidthWriter(path, layout), files.fixedWidthReader(path, layout));
    expect(found).toStrictEqual(ITEMS);
  });

  test("keeps its digits and its scale in JSON, XML and Parquet", async () => {
    const [json, xml, parquet] = [scratch("a.jsonl"), scratch("a.xml"), scratch("a.parquet")];
    const texts = TEXTS.map((amount) => ({ amount }));
    const element = "row";

    await throughFile(files.jsonLinesWriter(json), files.jsonLinesReader(json));

    expect(readFileSync(json, "utf8")).toBe(TEXTS.map((text) => `{"amount":${text}}\n`).join(""));
    expect(
      await throughFile(files.xmlWriter(xml, { root: "rows", element }), files.xmlReader(xml, { element })),
    ).toEqual(texts);
    expect(await throughFile(files.parquetWriter(parquet), files.parquetReader(parquet))).toEqual(texts);
  });

  test("is read as one from each of many plain rows, and null where it is optional", async () => {
    const [path, found] = [scratch("many.csv"), [] as (Decimal | null)[]];
    const texts = range(1, 3000).map((n) => (n % 7 === 0 ? "" : `${n}.25`));
    writeFileSync(path, `a,b\n${texts.map((text) => `1.00,${text}\n`).join("")}`);
    const sum = step("sum")
      .read(files.csvReader(path, { fields: { a: amount, b: amount.optional() } }))
      .write((rows) => void found.push(...rows.map(({ a, b }) => b && a.times(b))));

    await (await testBatch("sqlite")).launcher.run(job("sum", { steps: [sum] }));

    expect(found.map((each) => each?.toFixed(2) ?? "")).toEqual(texts);
  });

  test("is sorted by its value, and is still one afterwards", async () => {
    const found: unknown[] = [];
    const from = iterableReader(() => ITEMS.map((item) => ({ ...item, parts: [item.amount] })));
    const sort = files.sortStep("sort", { from, by: [{ number: "amount" }], to: (items) => void found.push(...items) });

    await (await testBatch("sqlite")).launcher.run(job("sort", { steps: [sort] }));

    const sorted = ["-0.05", "12.50", "12345678901234567.80"].map(decimal);
    expect(found).toStrictEqual(sorted.map((amount) => ({ amount, parts: [amount] })));
  });
});

onEachDatabase("a Decimal in a table", (dialect) => {
  test("is exact as a number, a text, an integer and a parameter", async () => {
    const { launcher, query, column } = await testBatch(dialect);
    const id = { sqlite: "integer", postgres: "bigserial", mysql: "bigint" }[dialect];
    await query(`create table t (id ${id}, amount ${dialect === "sqlite" ? "text" : "decimal(30, 2)"}, note text)`);
    const long = decimal("1e-90").plus(1);
    const load = step("load")
      .read(iterableReader(() => ITEMS))
      .process(({ amount }) => ({ id: decimal("5.00"), amount, note: long }));
    const steps = [
      load.write(tableWriter("t")),
      step("insert")
        .read(iterableReader(() => [decimal("99999999999999999.90")]))
        .write(async ([amount], { tx }) => {
          await tx.sql`insert into t values (6, ${amount}, ${amount})`;
        }),
    ];

    await launcher.run(job("load", { steps }));

    const rows = [
      ...TEXTS.map((text) => `5 ${text} ${long.toString()}`),
      "6 99999999999999999.90 99999999999999999.90",
    ];
    expect(await column("select id || ' ' || amount || ' ' || note from t")).toEqual(rows);
  });
});

test("SQLite compares a Decimal as a number, beside a sum and beside a column of text", async () => {
  const { launcher, query } = await testBatch("sqlite");
  await query("create table t (amount text)");
  await query("insert into t values ('9.50'), ('10.00'), ('100.25')");
  const [low, high] = [decimal("9.75"), decimal("20.00")];
  const conditions = [
    sql`amount > ${low} and amount <= ${high}`,
    sql`${low} < amount + 0 and ${high} >= amount + 0`,
    sql`amount between ${low} and ${high}`,
    sql`amount + 0 between 9.75 and ${high}`,
    sql`amount = ${decimal("10.0")} and amount <> ${String(decimal("10.000000000000000001"))}`,
    sql`(select sum(t2.amount) from t as t2 where t2.amount = t.amount) = ${decimal("10.00")}`,
    sql`iif(1, amount * 2 /* set, */ = ${high}, 0)`,
    sql`${low} not between amount and 200 and amount + 0 in (cast(${decimal("10.00")} as numeric))`,
  ];
  const found: unknown[] = [];
  const look = tasklet("look", async ({ tx }) => {
    for (const condition of conditions) found.push([...(await tx.sql`select amount from t where ${condition}`)]);
  });

  await launcher.run(job("look", { steps: [look] }));

  expect(found).toEqual(conditions.map(() => [{ amount: "10.00" }]));
});

test("SQLite stores a Decimal with all its digits, and refuses one that it would round or might misread", async () => {
  const { launcher, query, column } = await testBatch("sqlite");
  await query("create table t (id integer primary key, amount text)");
  const long = decimal("10.000000000000000010");
  const run = (name: string, statement) =>
    launcher.run(
      job(name, {
        steps: [
          tasklet("t", async ({ tx }) => {
            await tx.sql`${statement}`;
          }),
        ],
      }),
    );

  await run("rows", sql`insert into t (amount, id) values (${long}, 1), (null, 2), (null, 3)`);
  await run("select", sql`insert into t select 4, ${long} where true`);
  await run("update", sql`update t set id = id, amount = ${long} where id = 2`);
  await run("upsert", sql`insert into t values (3, 0) on conflict do update set amount = ${long}`);
  expect(await column("select amount from t")).toEqual(Array(4).fill("10.000000000000000010"));

  await expect(run("long", sql`delete from t where amount > ${long}`)).rejects.toThrow("more than 15 digits");
  for (const [at, place] of [sql`max(amount, ${decimal(1)})`, sql`amount in (${decimal(1)})`].entries())
    await expect(run(`doubt${at}`, sql`delete from t where ${place}`)).rejects.toThrow("as text or as a number");
});

onEachServer("a Decimal given to tx.connection", (dialect) => {
  test("is sent as its digits", async () => {
    const { launcher, query, column } = await testBatch(dialect);
    await query("create table t (note text)");
    const insert = step("insert")
      .read(iterableReader(() => [decimal("12.50")]))
      .write(async (values, { tx }) => {
        const connection = tx.connection as { query(text: string, values: unknown): Promise<unknown> };
        await connection.query(`insert into t values (${dialect === "mysql" ? "?" : "$1"})`, [...values]);
      });

    await launcher.run(job("insert", { steps: [insert] }));

    expect(await column("select note from t")).toEqual(["12.50"]);
  });
});

describe("a Decimal in a step", () => {
  test("is a running total in a context, through a retry and a restart, with one rate in every item", async () => {
    const { launcher } = await testBatch("sqlite");
    const [rate, failing] = [
      decimal("0.19"),
      new Map([
        [3, 1],
        [5, 2],
      ]),
    ];
    const add = step("add", { chunkSize: 2, retry: { attempts: 2, on: [RangeError], backoff: "1ms" } })
      .read(iterableReader(() => range(1, 6).map((n) => ({ n, rate }))))
      .write((items, { context }) => {
        for (const { n, rate } of items) {
          context.set("tax", rate.times(n).plus(context.get<Decimal>("tax") ?? 0));
          const failures = failing.get(n) ?? 0;
          if (failures === 0) continue;
          failing.set(n, failures - 1);
          throw new RangeError("Not yet.");
        }
      });
    const taxes = job("taxes", { steps: [add] });

    await failureOf(launcher.run(taxes));
    const { steps } = await launcher.run(taxes);

    expect(steps[0]?.context.get("tax")).toStrictEqual(decimal("3.99"));
  });

  test("makes one group whatever its scale", async () => {
    const sizes: number[] = [];
    const rates = ["1.5", "1.50", "15", "15.0", "150"].map(decimal);
    const steps = [(rate: Decimal) => rate, (rate: Decimal) => [rate], (rate: Decimal) => ({ rate })].map((keyOf, at) =>
      step(`group-${at}`)
        .read(iterableReader(() => rates))
        .groupBy(keyOf)
        .write((groups) => void sizes.push(...groups.map(({ length }) => length))),
    );

    await (await testBatch("sqlite")).launcher.run(job("groups", { steps }));

    expect(sizes).toEqual([2, 2, 1, 2, 2, 1, 2, 2, 1]);
  });

  test("is its text in a reject", async () => {
    const { launcher, explorer } = await testBatch("sqlite");
    const refuse = step("refuse", { skip: { limit: 3 } })
      .read(iterableReader(() => ITEMS))
      .process(() => {
        throw new ValidationError("No.");
      })
      .write(() => {});

    const { id } = await launcher.run(job("refuse", { steps: [refuse] }));

    expect((await explorer.rejects(id)).items.map(({ item }) => item)).toEqual(TEXTS.map((amount) => ({ amount })));
  });
});
