import {
  eachQuery,
  eachView,
  evenSplit,
  hashColumn,
  indicatorReader,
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
import fc from "fast-check";
import { expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { EXACT_TYPES, onEachDatabase } from "../../support/databases.ts";
import { ascending, withRows } from "./dividing.ts";

const pad = (n: number, width: number) => String(n).padStart(width, "0");

/** Keys that rise with a number from 0 to 99. Neighbours differ by less than a double, a Date or a byte order can tell. */
const KEYS = {
  big: (at: number) => String(9_007_199_254_740_900n + BigInt(at) + 100n),
  amount: (at: number) => `12345678901234567.${pad(at, 2)}`,
  moment: (at: number) => `2026-01-15T10:00:00.${pad(at, 6)}`,
  word: (at: number) => "aBcDeFgHiJ".charAt(at / 10) + "kLmNoPqRsT".charAt(at % 10),
};

const CASELESS = {
  sqlite: "text collate nocase",
  postgres: 'text collate "und-x-icu"',
  mysql: "varchar(9) collate utf8mb4_general_ci",
};

/** Many rows have one key, as in real data. */
const skewed = fc.array(fc.oneof(fc.nat(99), fc.constant(42), fc.nat(3)), { maxLength: 40, size: "max" });
const cuts = fc.uniqueArray(fc.integer({ min: 1, max: 99 }), { maxLength: 3 }).map((some) => some.sort(ascending));

onEachDatabase("each strategy covers each row once", (dialect) => {
  const types = EXACT_TYPES[dialect];
  const columns = `n integer primary key, big bigint, amount ${types.decimal(2)}, moment ${types.time},
    word ${CASELESS[dialect]}, small integer, status varchar(12), locked_by varchar(36), locked_at ${types.time}`;

  /** Each takes a column, the places at which to cut its keys and the table, and gives the strategy and any reader. */
  const strategies = {
    "an even split": (key, at) => [evenSplit("t", { key: [key], partitions: at.length + 1 })],
    "an even split along an index": (key, at) => [evenSplit("t", { key: [key, "n"], partitions: at.length + 2 })],
    "an even split by three columns": (key, at) => [
      evenSplit("t", { key: ["small", key, "n"], partitions: at.length + 2 }),
      (part) => tableReader("t", { key: ["small", key], pageSize: 3, partition: part }),
    ],
    "an even split of a query": (key, at) => [
      evenSplit(sql`select * from t where n > ${0}`, { key: [key], partitions: at.length + 2 }),
      (part) => queryReader(sql`select * from t where n > ${0}`, { key: [key, "n"], pageSize: 3, partition: part }),
    ],
    "an even split in the user's own SQL": (key, at) => [
      evenSplit("t", { key: [key], partitions: at.length + 2 }),
      (part) =>
        queryReader(sql`select a.n from t a join t b on b.n = a.n where ${inPartition(part, [`b.${key}`])} order by 1`),
    ],
    "computed ranges": (_, at) => [keyRanges("t", { key: ["big"], partitions: at.length + 2 })],
    "given ranges": (key, at) => {
      const bounds = [undefined, ...at.map(KEYS[key])];
      const ranges = Object.fromEntries(bounds.map((from, n) => [`r${n}`, { from, below: bounds[n + 1] }]).reverse());
      return [keyRanges("t", { key: [key], ranges })];
    },
    lists: (key, at) => {
      const lists = Object.fromEntries(
        [0, ...at].map((first, n) => [`l${n}`, range(first, (at[n] ?? 100) - 1).map(KEYS[key])]),
      );
      return [keyLists("t", { key: [key], lists })];
    },
    "a partition table": async (key, at, { query }) => {
      await query("drop table if exists kept");
      await query(
        "create table kept (program_id varchar(9), partition_number integer, low_key char(30), high_key char(30))",
      );
      const rows = [0, ...at].map((low, n) => `('j', ${n}, '${KEYS[key](low)}', '${KEYS[key]((at[n] ?? 100) - 1)}')`);
      await query(`insert into kept values ${rows.join()}, ('other', 1, null, null)`);
      return [partitionTable("t", { key: [key], rangesIn: "kept" })];
    },
    views: async (_, at, { query }) => {
      const views = range(0, at.length).map((n) => `v${n}`);
      for (const [n, view] of views.entries()) {
        await query(`drop view if exists ${view}`);
        await query(`create view ${view} as select * from t where n % ${views.length} = ${n}`);
      }
      return [eachView(views, { of: "t" }), (part) => tableReader(part, { key: ["n"] })];
    },
    queries: (_, at) => {
      const queries = range(0, at.length).map((n) => [
        `q${n}`,
        sql`select n from t where n % ${at.length + 1} = ${n} order by n;`,
      ]);
      return [eachQuery(Object.fromEntries(queries), { of: "t" }), (part) => queryReader(part)];
    },
    "a hash": (key, at) => [keyHash("t", { key: [key, "locked_by"], partitions: at.length + 2 })],
    "a hash column": (_, at) => [hashColumn("t", { column: "small", ...(at.length % 2 ? { partitions: 2 } : {}) })],
    "shared claims": (_, at) => [sharedClaims({ partitions: at.length + 1 }), () => indicatorReader("t"), 2],
  };

  test.each(Object.entries(strategies))("%s", async (_, strategy) => {
    const table = await withRows(dialect, columns);
    for (const key of Object.keys(KEYS)) await table.query(`create unique index by_${key} on t (${key}, n)`);

    for (const [seed, key] of Object.keys(KEYS).entries()) {
      const property = fc.asyncProperty(skewed, cuts, async (places, at) => {
        const rows = places.map((place, n) => {
          const keys = Object.values(KEYS).map((keyAt) => `'${keyAt(place)}'`);
          return `(${n + 1}, ${keys.join()}, ${place % 3}, 'new', null, null)`;
        });
        await table.query("delete from t");
        if (rows.length > 0) await table.query(`insert into t values ${rows.join()}`);
        const [by, reader, workers] = await strategy(key, at, table);

        const shares = await table.shares(by, reader, workers);

        expect(shares.flat().sort(ascending)).toEqual(range(1, rows.length));
      });
      await fc.assert(property, { seed, numRuns: 2, endOnFailure: true });
    }
  });
});
