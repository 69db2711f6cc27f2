import { evenSplit, keyHash, keyLists, keyRanges, sql, tableReader } from "batchwright/sql";
import { expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { describeMysql, describePostgres, onEachServer } from "../../support/databases.ts";
import { withRows } from "./dividing.ts";

onEachServer("a table that the database partitions by range", (dialect) => {
  /** The database divides it at 10, 20 and 40, and has no row from 10 to 21. */
  async function native() {
    const table = await withRows(dialect, "n integer");
    const create = "create table t (n integer primary key, k integer) partition by range (n)";
    const bounds = ["minvalue", 10, 20, 40, "maxvalue"];
    await table.query("drop table t");
    if (dialect === "mysql") {
      await table.query(
        `${create} (${range(1, 4)
          .map((n) => `partition t${n} values less than (${bounds[n]})`)
          .join()})`,
      );
    } else {
      await table.query(create);
      for (const n of [3, 1, 4, 2])
        await table.query(`create table t${n} partition of t for values from (${bounds[n - 1]}) to (${bounds[n]})`);
    }
    await table.query(
      `insert into t values ${[...range(1, 9), ...range(22, 42)].map((n) => `(${n}, ${n % 2})`).join()}`,
    );
    return table;
  }

  test("is cut at the database's own bounds, and then where most rows are", async () => {
    const { shares } = await native();

    for (const strategy of [evenSplit, keyRanges]) {
      expect(await shares(strategy("t", { partitions: 4 }))).toEqual([
        range(1, 9),
        range(22, 30),
        range(31, 39),
        range(40, 42),
      ]);
      expect(await shares(strategy("t", { partitions: 1 }))).toEqual([range(1, 9), range(22, 39), range(40, 42)]);
    }
    const where = sql`n < 40`;
    expect(await shares(evenSplit("t", { where }), (partition) => tableReader("t", { where, partition }))).toEqual([
      range(1, 9),
      range(22, 39),
    ]);
  });

  test("refuses a plan that would span two of them, unless that is allowed", async () => {
    const { shares } = await native();
    const ranges = (...cuts: number[]) => ({
      a: { below: cuts[0] },
      b: { from: cuts[0], below: cuts[1] },
      c: { from: cuts[1] },
    });

    expect(await shares(keyRanges("t", { ranges: ranges(20, 40) }))).toHaveLength(3);
    await expect(shares(keyRanges("t", { ranges: ranges(20, 41) }))).rejects.toThrow(
      /b \(from 20 and below 41\) spans t[34] and t[34]/,
    );
    await expect(shares(keyLists("t", { key: ["n"], lists: { a: [1, 22] } }))).rejects.toThrow(
      /a spans t[13] and t[13]/,
    );
    await expect(shares(keyHash("t"))).rejects.toThrow("spanNative");
    await expect(shares(evenSplit("t", { key: ["k"] }))).rejects.toThrow(
      /ranges of \(k\) cannot keep t\d apart from t\d/,
    );
    expect(await shares(evenSplit("t", { key: ["k"], partitions: 2, spanNative: true }))).toHaveLength(2);
  });
});

const DAYS = ["2024-12-31", "2025-01-01", "2025-12-31", "2026-01-01", "2027-06-01", "2028-01-01"];
const DAY_ROWS = DAYS.map((day, n) => `('${day}', ${n})`).join();

describePostgres("a default partition on PostgreSQL", () => {
  test("is kept apart before, between and after the others", async () => {
    const { query, shares } = await withRows("postgres", "n integer");
    await query(`drop table t; create table t (day date, n integer, primary key (day, n)) partition by range (day);
      create table rest partition of t default;
      create table y25 partition of t for values from ('2025-01-01') to ('2026-01-01');
      create table y27 partition of t for values from ('2027-01-01') to ('2028-01-01');
      insert into t values ${DAY_ROWS}`);

    expect(await shares(evenSplit("t"))).toEqual([[0], [1, 2], [3], [4], [5]]);
  });
});

describeMysql("partitions by an expression on MySQL", () => {
  test("are kept apart", async () => {
    const { query, shares } = await withRows("mysql", "day date, n integer, primary key (day, n)");
    await query(`alter table t partition by range (year(day)) (partition a values less than (2025),
      partition b values less than (2026), partition c values less than maxvalue)`);
    await query(`insert into t values ${DAY_ROWS}`);

    expect(await shares(evenSplit("t"))).toEqual([[0], [1, 2], [3, 4, 5]]);
  });
});
