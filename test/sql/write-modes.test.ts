import { bulkSqlWriter, sql, sqlWriter, tableReader, tableWriter } from "batchwright/sql";
import fc from "fast-check";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { describePostgres, onEachDatabase } from "../support/databases.ts";
import { TWO_SPELLINGS, withTable } from "./tables.ts";

const text = fc.constantFrom("", "NULL", "a,b", '"', "\\", "'?;", "{x}", "é🙂\n", null, undefined);
const changes = fc.array(
  fc.record({ a: fc.integer({ min: 1, max: 3 }), b: fc.constantFrom("x", "y"), p: text, q: text, n: fc.nat(9) }),
  { maxLength: 40 },
);

onEachDatabase("tableWriter's modes", (dialect) => {
  test.each(["upsert", "update", "delete"] as const)("%s gives the result of writing one by one", async (mode) => {
    const { write, query } = await withTable(
      dialect,
      "a integer, b varchar(1), p text, q text, n integer, primary key (a, b)",
    );
    for (const items of fc.sample(changes, { seed: 5, numRuns: 8 })) {
      await query("delete from t");
      await query("insert into t values (1, 'x', 'p', 'q', 0), (1, 'y', 'p', 'q', 0), (2, 'y', 'p', 'q', 0)");
      const model = new Map((await query("select * from t")).map((row) => [[row.a, row.b].join(), row]));
      for (const item of items) {
        const key = [item.a, item.b].join();
        const given = Object.fromEntries(Object.entries(item).filter(([, value]) => value !== undefined));
        if (mode === "delete") model.delete(key);
        else if (mode === "upsert" || model.has(key)) model.set(key, { p: null, q: null, ...model.get(key), ...given });
      }

      await write(items, tableWriter("t", { mode, ...(mode === "update" && { ifMissing: "ignore" }) }));

      expect(await query("select * from t order by a, b")).toEqual(
        [...model.keys()].sort().map((key) => model.get(key)),
      );
    }
  });

  test("takes a chunk with more values than a statement can bind", async () => {
    const { write, query } = await withTable(dialect, "id integer primary key, a integer, b integer, c integer");
    const items = (a: number) => range(1, 17_000).map((id) => ({ id, a, b: id, c: 0 }));
    const totals = async () => Object.values((await query("select count(*) as n, sum(a) as a from t"))[0] ?? {});

    await write(items(1), tableWriter("t", { mode: "upsert" }), { chunkSize: 20_000 });
    await write(items(2), tableWriter("t", { mode: "update" }), { chunkSize: 20_000 });
    expect(await totals()).toEqual([17_000, 34_000]);
    await write(items(0).slice(1), tableWriter("t", { mode: "delete" }), { chunkSize: 20_000 });
    expect(await totals()).toEqual([1, 2]);
  });

  test.each(["upsert", "update"] as const)("%s lets the later of two spellings of a key win", async (mode) => {
    const [type, one, other] = TWO_SPELLINGS[dialect];
    const { write, column } = await withTable(dialect, `k ${type} primary key, n integer`, [`'${one}', 0`]);

    await write(
      [
        { k: one, n: 1 },
        { k: other, n: 2 },
      ],
      tableWriter("t", { mode }),
    );

    expect(await column("select n from t")).toEqual([2]);
  });

  test("an upsert never overwrites a row that has another key", async () => {
    const { write, rows } = await withTable(dialect, "id integer primary key, email varchar(9) unique, n integer", [
      "1, 'a', 0",
    ]);
    const items = [
      { id: 2, email: "a", n: 2 },
      { id: 3, email: "c", n: 3 },
    ];

    const { steps } = await write(items, tableWriter("t", { mode: "upsert" }), { skip: { limit: 1 } });

    expect(steps).toMatchObject([{ written: 1, skipped: { write: 1 } }]);
    expect(await rows()).toEqual([
      [1, "a", 0],
      [3, "c", 3],
    ]);
    await write([{ id: 9, email: "c" }], tableWriter("t", { mode: "upsert", key: ["email"] }));
    expect(await rows()).toEqual([
      [1, "a", 0],
      [9, "c", 3],
    ]);
  });

  test("an upsert needs a unique key, and a value for it", async () => {
    const { write } = await withTable(dialect, "id integer primary key, n integer");

    await expect(write([{ n: 1 }], tableWriter("t", { mode: "upsert", key: ["n"] }))).rejects.toThrow(
      /unique index on just \(n\)/,
    );
    await expect(write([{ n: 1 }], tableWriter("t", { mode: "upsert" }))).rejects.toThrow(/has no "id"/);
  });

  test("an update that finds no row fails or is skipped, and one that changes nothing is neither", async () => {
    const { write, rows } = await withTable(dialect, "id integer primary key, n integer", ["1, 0", "3, 3"]);
    const items = range(1, 3).map((id) => ({ id, n: id }));

    await expect(write(items, tableWriter("t", { mode: "update" }))).rejects.toThrow(/no row with id 2/);
    expect(await rows()).toEqual([
      [1, 0],
      [3, 3],
    ]);
    const { steps } = await write(items, tableWriter("t", { mode: "update" }), { skip: { limit: 1 } });

    expect(steps).toMatchObject([{ written: 2, skipped: { write: 1 } }]);
    expect(await rows()).toEqual([
      [1, 1],
      [3, 3],
    ]);
  });

  test("an item that updates two rows does not hide one that updates none", async () => {
    const { write } = await withTable(dialect, "id integer, n integer", ["1, 0", "1, 0"]);

    await expect(
      write(
        [
          { id: 1, n: 1 },
          { id: 2, n: 2 },
        ],
        tableWriter("t", { mode: "update", key: ["id"] }),
      ),
    ).rejects.toThrow(/no row with id 2/);
  });

  test("a number finds the text key that spells it, and no other", async () => {
    const { write, column } = await withTable(dialect, "k varchar(5) primary key", ["'1'", "'01'", "'1x'"]);

    await write([{ k: 1, other: "ignored" }], tableWriter("t", { mode: "delete" }));

    expect(await column("select k from t order by k")).toEqual(["01", "1x"]);
  });

  test("writes the chosen keys to their columns, and no others", async () => {
    const { write, rows } = await withTable(dialect, "id integer primary key, full_name text");
    const columns = { number: "id", name: "full_name" };

    await write([{ number: 1, name: "Ana", extra: 1 }, { number: 2 }], tableWriter("t", { columns }));
    await write([{ number: 2, name: "Bo", extra: 1 }], tableWriter("t", { columns, mode: "update" }));

    expect(await rows()).toEqual([
      [1, "Ana"],
      [2, "Bo"],
    ]);
  });

  test.each(["upsert", "update"] as const)(
    "%s keeps JSON, bytes, big numbers and nulls, and names an unknown key",
    async (mode) => {
      const [json, bytes, decimal] = {
        sqlite: ["text", "blob", "text"],
        postgres: ["jsonb", "bytea", "numeric"],
        mysql: ["json", "blob", "decimal(30, 2)"],
      }[dialect];
      const { write, read } = await withTable(dialect, `id bigint primary key, j ${json}, b ${bytes}, d ${decimal}`, [
        "9007199254740992, null, null, null",
        "9007199254740993, '1', null, 1",
      ]);
      const items = [
        { id: 2n ** 53n, j: [{ a: '"\\' }, [1]], b: Buffer.from([0, 92, 255]), d: "12345678901234567.89" },
        { id: 2n ** 53n + 1n, j: null, b: Buffer.alloc(0), d: null },
      ];

      await write(items, tableWriter("t", { mode }));

      const asRead = items.map((item) => ({
        ...item,
        j: dialect === "sqlite" && item.j ? JSON.stringify(item.j) : item.j,
      }));
      expect(await read(tableReader("t"))).toEqual(asRead);
      await expect(write([{ id: 1, typo: 1 }], tableWriter("t", { mode }))).rejects.toThrow(/no column "typo"/);
    },
  );

  test("runs custom SQL for each item in order, and skips the item whose statement fails", async () => {
    const { write, rows, items } = await withTable(dialect, "id integer primary key, n integer check (n < 1000)", [
      "1, 0",
    ]);
    const writer = sqlWriter((n: number) => [
      sql`insert into items values (${n})`,
      sql`update t set n = n * 10 + ${n}`,
    ]);

    await write([1, 2, 999, 3], writer, { skip: { limit: 1 } });
    await write(
      [7, 8],
      bulkSqlWriter((all) => sql`insert into items values ${sql.join(all.map((n) => sql`(${n})`))}`),
    );

    expect(await rows()).toEqual([[1, 123]]);
    expect(await items()).toEqual([1, 2, 3, 7, 8]);
    await expect(
      write(
        [1],
        sqlWriter(() => sql`commit`),
      ),
    ).rejects.toThrow(/COMMIT is not allowed/);
  });
});

describePostgres("tableWriter's modes on PostgreSQL", () => {
  test.each(["upsert", "update"] as const)("%s takes arrays and padded types, and cuts no text short", async (mode) => {
    const { write, read, query } = await withTable(
      "postgres",
      "id integer primary key, tags text[], grid integer[], code char(3), bits bit(3)",
    );
    await query("create domain short as varchar(2); alter table t add name short; insert into t (id) values (1), (2)");
    const items = [
      {
        id: 1,
        tags: ['a"\\', null, "NULL"],
        grid: [
          [1, 2],
          [3, 4],
        ],
        code: "abc",
        bits: "101",
        name: "ab",
      },
      { id: 2, tags: [], grid: null, code: null, bits: null, name: null },
    ];

    await write(items, tableWriter("t", { mode }));

    expect(await read(tableReader("t"))).toEqual(items);
    await expect(write([{ id: 1, name: "abc" }], tableWriter("t", { mode }))).rejects.toThrow(/too long/);
    await expect(write([{ id: 1, code: "abcd" }], tableWriter("t", { mode }))).rejects.toThrow(/too long/);
  });
});

test.each([
  [{ mode: "merge" }, /mode is one of/],
  [{ key: ["id"] }, /an insert needs no key/],
  [{ mode: "upsert", version: "v" }, /need mode/],
  [{ mode: "update", onConflict: () => null }, /needs a version/],
])("tableWriter refuses the options %o", (options, message) => {
  expect(() => tableWriter("t", options as object)).toThrow(message);
});
