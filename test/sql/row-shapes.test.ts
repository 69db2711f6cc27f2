import { sql, tableReader } from "batchwright/sql";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { withTable } from "./tables.ts";

onEachDatabase("the rows of a query", (dialect) => {
  test("have all of three hundred columns, in their order", async () => {
    const names = range(1, 300).map((n) => `c${n}`);
    const columns = `${names.map((name) => `${name} integer`).join()}, primary key (c1)`;
    const { read } = await withTable(dialect, columns, [range(1, 300).join()]);

    expect((await read(tableReader("t"))).map(Object.entries)).toEqual([names.map((name, at) => [name, at + 1])]);
  });

  test("follow a change of the table's columns", async () => {
    const { read, query } = await withTable(dialect, "id integer primary key, a integer, b integer", ["1, 2, 3"]);
    expect(await read(tableReader("t"))).toEqual([{ id: 1, a: 2, b: 3 }]);

    await query("alter table t drop column a");

    expect(await read(tableReader("t"))).toEqual([{ id: 1, b: 3 }]);
  });
});

test("SQLite gives a column named __proto__ as a key like any other", async () => {
  const { read } = await withTable("sqlite", `id integer primary key, "__proto__" text`, ["1, 'x'"]);

  expect(JSON.stringify(await read(tableReader("t")))).toBe('[{"id":1,"__proto__":"x"}]');
});

test("sql.join takes more values than a function can have arguments", () => {
  const { texts, values } = sql.join(range(1, 300_000));

  expect([texts.length, values.length, values.at(-1)]).toEqual([300_001, 300_000, 300_000]);
});
