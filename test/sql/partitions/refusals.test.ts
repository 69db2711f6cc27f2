import { lateBound } from "batchwright";
import {
  eachQuery,
  eachView,
  evenSplit,
  inPartition,
  keyHash,
  keyLists,
  keyRanges,
  partitionTable,
  queryReader,
  sharedClaims,
  sql,
  tableReader,
} from "batchwright/sql";
import { describe, expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { describeMysql, EXACT_TYPES, onEachDatabase } from "../../support/databases.ts";
import { TWO_SPELLINGS } from "../tables.ts";
import { withRows } from "./dividing.ts";

onEachDatabase("an unsound plan is refused before any work", (dialect) => {
  async function refusals(columns: string, rows: readonly string[]) {
    const table = await withRows(dialect, columns, rows);
    const opened = () => lateBound(() => Promise.reject(new Error("A partition has started.")));
    return { ...table, refuses: (by, message: string) => expect(table.divide(by, opened)).rejects.toThrow(message) };
  }
  const ranges = (given, options = {}) => keyRanges("t", { ranges: given, ...options });

  test("of ranges that overlap, leave a gap, run backwards or miss rows", async () => {
    const { refuses, divide } = await refusals("n integer primary key", ["1", "9", "30", "31"]);

    await refuses(ranges({ b: { from: 9 }, a: { below: 10 } }), "a (below 10) and b (from 9) of t overlap");
    await refuses(ranges({ a: { to: "10" }, b: { from: 10 } }), 'a (up to "10") and b (from 10) of t overlap');
    await refuses(ranges({ a: {}, b: { below: 3 } }), "overlap");
    await refuses(ranges({ a: { below: 10 }, b: { from: 11 } }), "none covers the keys from 10 and below 11");
    await refuses(ranges({ a: { to: 10 }, b: { from: 12 } }), "none covers the keys above 10 and below 12");
    await refuses(ranges({ a: { from: "10", below: "9" } }), "does not end after it starts");
    await refuses(ranges({ a: { from: 2 } }), "the keys below 2, and t has 1 row there");
    await refuses(ranges({ a: { to: 9 } }), "the keys above 9, and t has 2 rows there");
    await refuses(ranges({ a: { from: [1, 2] } }), "needs bounds with a value for each of (n)");
    await refuses(
      ranges({ a: { to: 5 }, b: { from: 30 } }, { allowEmptyGaps: true }),
      "above 5 and below 30, and t has 1 row",
    );
    expect(await divide(ranges({ a: { to: 9 }, b: { from: 30 } }, { allowEmptyGaps: true }))).toEqual({
      a: [1, 9],
      b: [30, 31],
    });
    expect(await divide(ranges({ a: { to: 9 } }, { where: sql`n < 30` }))).toEqual({ a: [1, 9] });
  });

  test("of bounds that differ only beyond a double or a millisecond", async () => {
    const { refuses } = await refusals(`n bigint primary key, at ${EXACT_TYPES[dialect].time}`, [
      "1, '2026-01-31T10:00:00'",
    ]);
    const moments = { a: { below: "2026-01-15T10:00:00.000002" }, b: { from: "2026-01-15T10:00:00.000001" } };

    await refuses(ranges({ a: { below: 2n ** 53n + 1n }, b: { from: 2n ** 53n } }), "(below 9007199254740993) and b");
    await refuses(ranges(moments, { key: ["at"] }), "overlap");
  });

  test("of a partition table that is wrong, or whose inclusive days miss the times between them", async () => {
    const { refuses, query } = await refusals(`n integer primary key, at ${EXACT_TYPES[dialect].time}`, [
      "1, '2026-01-31T10:00:00'",
    ]);
    await query("create table kept (program_id varchar(9), partition_number integer, low_key text, high_key text)");
    await query(`insert into kept values ('twice', 1, '1', '2'), ('twice', 1, '3', '4'),
      ('shared', 1, '1', '100'), ('shared', 2, '100', '200'), ('gap', 1, '1', '99'), ('gap', 2, '101', '200'),
      ('days', 1, '2026-01-01', '2026-01-31'), ('days', 2, '2026-02-01', '2026-02-28')`);
    const kept = (program: string, key = ["n"]) => partitionTable("t", { rangesIn: "kept", program, key });

    await refuses(kept("none"), 'kept has no partitions for program "none"');
    await refuses(kept("twice"), "kept has partition 1 twice");
    await refuses(kept("shared"), '1 (from "1" and up to "100") and 2 (from "100" and up to "200") of t overlap');
    await refuses(kept("gap"), 'none covers the keys above "99" and below "101"');
    await refuses(kept("days", ["at"]), 'the keys above "2026-01-31" and below "2026-02-01", and t has 1 row');
  });

  test("with a row in one of very many gaps", async () => {
    const { refuses } = await refusals("n integer", ["1", "5995"]);
    const many = Object.fromEntries(range(0, 999).map((n) => [`r${n}`, { from: 10 * n, to: 10 * n + 4 }]));

    await refuses(ranges(many, { key: ["n"], allowEmptyGaps: true }), "above 5994 and below 6000, and t has 1 row");
  });

  test("of a key that is null", async () => {
    const { refuses } = await refusals("n integer primary key, k integer", ["1, 1", "2, null"]);
    const key = ["k"] as const;

    for (const by of [
      evenSplit("t", { key: ["n", "k"] }),
      evenSplit(sql`select * from t`, { key }),
      keyRanges("t", { key }),
      ranges({ all: {} }, { key }),
      keyLists("t", { key, lists: { a: [1] } }),
    ]) {
      await refuses(by, 'in which "k" is null');
    }
  });

  test("of lists that miss a value, or share one in two spellings", async () => {
    const [type, one, other] = TWO_SPELLINGS[dialect];
    const { refuses } = await refusals(`n integer primary key, k ${type}`, [`1, '${one}'`, `2, '${one}'`]);

    await refuses(
      keyLists("t", { key: ["k"], lists: { a: [one], b: [other] } }),
      `a and b of t overlap: both have "${other}"`,
    );
    await refuses(keyLists("t", { key: ["n"], lists: { a: [1], b: [3] } }), "the rows of t in which n is 2");
  });

  test("of views or queries that share a row or miss one", async () => {
    const { refuses, query, divide } = await refusals("n integer primary key, k integer", ["1, 1", "2, 2", "3, null"]);
    await query("create view low as select * from t where k < 2");
    await query("create view high as select * from t where k >= 2");
    const queries = { a: sql`select n from t where n <= 2`, b: sql`select n from t where n >= 2` };

    await refuses(eachView(["low", "high"], { of: "t" }), "No partition covers the row of t in which n is 3");
    await refuses(eachView(["low", "lost"], { of: false }), 'There is no table "lost"');
    await refuses(eachQuery(queries, { of: "t" }), "a and b overlap: both have the row of t in which n is 2");
    expect(await divide(eachView(["low", "high"], { of: false }), (part) => tableReader(part, { key: ["n"] }))).toEqual(
      { low: [1], high: [2] },
    );
  });

  test("of a key that cannot be divided so", async () => {
    const { refuses } = await refusals("n integer, k varchar(5)", ["1, '1'", "2, '20'"]);

    await refuses(evenSplit("t"), "There is no primary key in t");
    await refuses(keyRanges("t", { key: ["k"], partitions: 2 }), "only of one integer column");
    await refuses(keyHash("t", { key: ["kk"] }), 'no column "kk"');
  });
});

onEachDatabase("a reader in a partition", (dialect) => {
  test("is refused if it would read the same rows in each, unless it says that it means to", async () => {
    const { shares } = await withRows(dialect, "n integer primary key", ["1", "2"]);
    const halves = evenSplit("t", { partitions: 2 });
    const all = sql`select n from t`;
    const strategies = [
      halves,
      keyHash("t"),
      sharedClaims(),
      eachView(["items"], { of: false }),
      eachQuery({ a: sql`select 1` }, { of: false }),
    ];

    for (const by of strategies) {
      await expect(shares(by, () => tableReader("t", { where: sql`n > 0` }))).rejects.toThrow(
        "does not use its partition",
      );
      await expect(shares(by, () => lateBound(() => queryReader(all)))).rejects.toThrow("does not use its partition");
    }
    await expect(shares(halves, () => queryReader(all, { key: ["n"] }))).rejects.toThrow("does not use its partition");
    expect(await shares(halves, () => tableReader("t", { partition: false }))).toEqual([
      [1, 2],
      [1, 2],
    ]);
    expect(
      await shares(
        () => ({ a: 1, b: 2 }),
        (n) => tableReader("t", { where: sql`n = ${n}` }),
      ),
    ).toEqual([[1], [2]]);
  });

  test("of another table must name the columns, which must not be null or sort otherwise", async () => {
    const [caseless, binary] = {
      sqlite: ["text collate nocase", "text"],
      postgres: ['text collate "und-x-icu"', 'text collate "C"'],
      mysql: ["varchar(5) collate utf8mb4_general_ci", "varchar(5)"],
    }[dialect];
    const { shares, query } = await withRows(dialect, `n integer primary key, k ${caseless}`, [
      "1, 'a'",
      "2, 'b'",
      "3, 'C'",
    ]);
    await query(`create table other (n integer primary key, k ${binary}, void ${caseless})`);
    await query("insert into other select n, k, null from t");
    const read = (partitionKey?: string[]) =>
      shares(evenSplit("t", { key: ["k"], partitions: 3 }), (partition) =>
        tableReader("other", { partition, partitionKey }),
      );

    await expect(read()).rejects.toThrow("Name its columns that hold that key");
    await expect(read(["k", "n"])).rejects.toThrow("one column for each");
    await expect(read(["void"])).rejects.toThrow('rows of other in which "void" is null');
    await expect(read(["k"])).rejects.toThrow('"k" of other does not sort as the key of t does');
    const ofQuery = evenSplit(sql`select k from t`, { key: ["k"], partitions: 3 });
    const other = (partition) => queryReader(sql`select * from other`, { key: ["n"], partition, partitionKey: ["k"] });
    await expect(shares(evenSplit("t", { key: ["k"] }), other)).rejects.toThrow("does not sort as the key of t does");
    await expect(shares(ofQuery, other)).rejects.toThrow('sorts "C" before "b"');
    const joined = sql`select o.n, t.k as owner from other o join t on t.n = o.n`;
    const join = (partition) => queryReader(joined, { key: ["n"], partition, partitionKey: ["owner"] });
    expect(await shares(evenSplit("t", { key: ["k"], partitions: 3 }), join)).toEqual([[1], [2], [3]]);
  });
});

describeMysql("an enum on MySQL", () => {
  test("can be divided by lists, and not by ranges", async () => {
    const { divide } = await withRows("mysql", "n integer primary key, k enum('z', 'a')", ["1, 'z'", "2, 'a'"]);

    expect(await divide(keyLists("t", { key: ["k"], lists: { a: ["a"], z: ["z"] } }))).toEqual({ a: [2], z: [1] });
    await expect(divide(evenSplit("t", { key: ["k"] }))).rejects.toThrow("does not compare enum");
    await expect(divide(evenSplit(sql`select k from t`, { key: ["k"] }))).rejects.toThrow("does not compare enum");
  });
});

describe("a strategy or reader that is defined wrongly", () => {
  test.each([
    [() => evenSplit("t", { partitions: 0 }), "from 1 to 10000"],
    [() => evenSplit("t", { key: "id" }), "a list of column names"],
    [() => evenSplit("t", { gridSize: 4 }), 'no option "gridSize"'],
    [() => keyRanges("t", { ranges: {} }), "the number of ranges"],
    [() => keyRanges("t", { ranges: { a: [1, 5] } }), "{ from, below } or { from, to }"],
    [() => keyRanges("t", { ranges: { a: { from: 1, until: 5 } } }), "{ from, below } or { from, to }"],
    [() => keyLists("t", { key: ["k"], lists: { a: [null] } }), "no null"],
    [() => partitionTable("t", {}), "the table that holds the ranges"],
    [() => eachView(["a", "b"]), "name the whole"],
    [() => inPartition({ from: 1 }), "A partition is what `step` is given"],
    [() => queryReader(sql`select 1`, { partition: {} }), "put the partition in the query"],
    [() => queryReader(sql`select 1`, { where: sql`n > 1` }), 'no option "where"'],
    [() => tableReader("t", { filter: sql`n > 1` }), 'no option "filter"'],
  ])("is refused at once: %#", (define, message) => {
    expect(define).toThrow(message);
  });
});
