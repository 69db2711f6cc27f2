import { iterableReader, job, rejectReader, step, ValidationError, type ItemReader } from "batchwright";
import { claimingReader, indicatorReader, queryReader, sql, tableReader } from "batchwright/sql";
import { expect, test } from "vitest";
import { MAX_BATCH_BYTES } from "../../src/item/item-reader.ts";
import { range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { withTable } from "./tables.ts";

const LARGE = 1_000_000;

/** Short rows, then a jump to 30 MB of long ones inside one page, and short ones again. */
const lengthOf = (id: number) => (id > 120 && id <= 150 ? LARGE : 1);
const IDS = range(1, 300);

/** Notes how long the bodies of each batch are, and what the batch says of its size. */
function watched<Item>(
  reader: ItemReader<Item>,
  bodyOf: (item: Item) => unknown,
  sizes: [number, number?][],
): ItemReader<Item> {
  return {
    async open(position, scope) {
      const open = await reader.open(position, scope);
      return {
        async read(limit) {
          const batch = await open.read(limit);
          const lengths = batch?.records.map((record) => String(bodyOf(record as Item)).length);
          if (batch) sizes.push([lengths!.reduce((sum, length) => sum + length, 0), batch.bytes]);
          return batch;
        },
        position: () => open.position(),
        close: () => open.close?.(),
      };
    },
  };
}

function expectBounded(sizes: readonly [number, number?][], total: number) {
  expect(Math.max(...sizes.map(([size]) => size))).toBeLessThan(MAX_BATCH_BYTES + 2 * LARGE);
  expect(sizes.reduce((sum, [, reported = NaN]) => sum + reported, 0) / total).toBeCloseTo(1, 0);
}

onEachDatabase("rows whose size jumps", (dialect) => {
  const body = { sqlite: "text", postgres: "text", mysql: "longtext" }[dialect];
  const time = { sqlite: "text", postgres: "timestamp(3)", mysql: "datetime(3)" }[dialect];
  const long = dialect === "sqlite" ? `printf('%.*c', ${LARGE}, 'x')` : `repeat('x', ${LARGE})`;

  test.for([
    ["tableReader", () => tableReader("t")],
    ["tableReader with a pageSize", () => tableReader("t", { pageSize: 200 })],
    ["queryReader with a key", () => queryReader(sql`select id, body from t`, { key: ["id"] })],
    ["a cursor", () => queryReader(sql`select id, body from t order by id`)],
    ["claimingReader", () => claimingReader("t")],
    ["indicatorReader", () => indicatorReader("t")],
  ] as const)("come from %s once each, in batches of a bounded size", async ([, readerOf]) => {
    const columns = `id integer primary key, body ${body}, status varchar(20), locked_by varchar(200), locked_at ${time}`;
    const { read } = await withTable(
      dialect,
      columns,
      IDS.map((id) => `${id}, ${lengthOf(id) > 1 ? long : "'x'"}, 'new', null, null`),
    );
    const sizes: [number, number?][] = [];

    const rows = await read(watched(readerOf(), (row) => row.body, sizes));

    expect(rows.map(({ id, body }) => [id, String(body).length])).toEqual(IDS.map((id) => [id, lengthOf(id)]));
    expectBounded(sizes, 30 * LARGE);
  });

  test("come from a cursor whole and in order, however few are asked for, and it closes in mid-fetch", async () => {
    const { repository } = await withTable(
      dialect,
      `id integer primary key, body ${body}`,
      range(1, 30).map((id) => `${id}, ${long}`),
    );
    const cursor = await repository.database.cursor(sql`select id, body from t order by id`);

    const parts = [await cursor.fetch(30), await cursor.fetch(2), await cursor.fetch(30)];
    await cursor.close();

    const ids = parts.flat().map(({ id }) => id);
    expect(parts.map(({ length }) => length)).toEqual([9, 2, expect.toSatisfy((count: number) => count <= 9)]);
    expect(ids).toEqual(range(1, ids.length));
  });

  test("come from rejectReader in batches of a bounded size", async () => {
    const { launcher } = await testBatch(dialect);
    const [lines, sizes]: [unknown[], [number, number?][]] = [[], []];
    const steps = [
      step("load", { chunkSize: 4, skip: { limit: 20 } })
        .read(iterableReader(() => range(1, 20).map(() => "x".repeat(LARGE))))
        .process(() => Promise.reject(new ValidationError("No.")))
        .write(() => {}),
      step("report")
        .read(watched(rejectReader(), ({ item }) => item, sizes))
        .write((rejects) => lines.push(...rejects.map(({ line }) => line))),
    ];

    await launcher.run(job("j", { steps }));

    expect(lines).toEqual(range(1, 20));
    expectBounded(sizes, 20 * LARGE);
  });
});

test.for([3, 1000, 1001])("a page of SQLite's with %i columns keeps their names, and is cut by size", async (width) => {
  const others = range(4, width).map((n) => `, c${n} integer default ${n}`);
  const { repository } = await withTable(
    "sqlite",
    `id integer primary key, body text, "true" real${others.join("")}`,
    [],
  );
  const { database } = repository;
  const rows = range(1, 12).map((id) => sql`(${id}, ${"x".repeat(LARGE)}, 2)`);
  await database.execute(sql`insert into t (id, body, "true") values ${sql.join(rows)}`);
  const query = sql`select * from t order by id desc limit 11`;

  const page = await database.page(query);
  expect(page.meter.isCut).toBe(true);
  expect(page.rows).toEqual((await database.query(query)).slice(0, 9));

  await database.execute(sql`alter table t rename column "true" to renamed`, sql`alter table t add added default 7`);
  expect((await database.page(query)).rows[0]).toMatchObject({ id: 12, renamed: 2, added: 7 });
});
