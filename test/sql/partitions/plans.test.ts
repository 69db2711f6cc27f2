import { job, partitioned, step } from "batchwright";
import {
  evenSplit,
  hashColumn,
  inPartition,
  keyHash,
  keyRanges,
  partitionTable,
  queryReader,
  rebalanceHashColumn,
  sql,
  tableReader,
  tableWriter,
} from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, insertItems, range } from "../../support/batch.ts";
import { onEachDatabase } from "../../support/databases.ts";
import { ascending, withRows } from "./dividing.ts";

const sizes = (shares: number[][]) => shares.map(({ length }) => length);

onEachDatabase("dividing a table", (dialect) => {
  const numbered = (count: number) => withRows(dialect, "n integer primary key", range(1, count).map(String));

  test("splits evenly where ranges of equal width do not, with an index or without", async () => {
    const { shares } = await withRows(
      dialect,
      "n integer primary key, copy integer",
      range(1, 30).map((n) => `${n ** 4}, ${n ** 4}`),
    );

    expect(sizes(await shares(evenSplit("t", { partitions: 4 })))).toEqual([7, 8, 7, 8]);
    expect(sizes(await shares(evenSplit("t", { key: ["copy"], partitions: 4 })))).toEqual([7, 8, 7, 8]);
    expect(sizes(await shares(keyRanges("t", { partitions: 4 })))).toEqual([21, 4, 2, 3]);
  });

  test("keeps the rows of one key together, and makes no more partitions than there are keys", async () => {
    const { shares } = await withRows(
      dialect,
      "n integer primary key, k integer",
      range(1, 12).map((n) => `${n}, ${n < 3 ? 1 : n < 12 ? 2 : 3}`),
    );

    expect(await shares(evenSplit("t", { key: ["k"], partitions: 50 }))).toEqual([[1, 2], range(3, 11), [12]]);
  });

  test("chooses the number of partitions from the rows and the workers", async () => {
    const { shares } = await numbered(9000);

    expect(await shares(evenSplit("t"))).toHaveLength(4);
    expect(await shares(keyRanges("t"), undefined, 2)).toHaveLength(8);
    expect(sizes(await shares(evenSplit("t"), undefined, 3))).toEqual(Array(9).fill(1000));
    expect(await shares(keyHash("t", { where: sql`n < 2500` }))).toHaveLength(2);
  });

  test("spreads keys with a common factor evenly by their hash", async () => {
    const { shares } = await withRows(
      dialect,
      "n integer primary key",
      range(1, 2000).map((n) => String(n * 64)),
    );

    expect(Math.min(...sizes(await shares(keyHash("t", { partitions: 4 }))))).toBeGreaterThan(400);
  });

  test("reads another table or a join by the same ranges, beyond the first and last key too", async () => {
    const { shares, query } = await numbered(4);
    await query("create table used (n integer primary key, account integer)");
    await query("insert into used values (1, 4), (2, 1), (3, 9), (4, 2), (5, 0), (6, 3)");
    const by = evenSplit("t", { partitions: 2 });
    const partitionKey = ["account"];
    const join = sql`select u.n, u.account from used u left join t on t.n = u.account`;
    const expected = [
      [2, 4, 5],
      [1, 3, 6],
    ];

    expect(await shares(by, (partition) => tableReader("used", { partition, partitionKey, pageSize: 1 }))).toEqual(
      expected,
    );
    expect(await shares(by, (partition) => queryReader(join, { key: ["n"], partition, partitionKey }))).toEqual(
      expected,
    );
    expect(await shares(by, (part) => tableReader("used", { where: inPartition(part, partitionKey) }))).toEqual(
      expected,
    );
  });

  test("pages backwards within each partition", async () => {
    const { shares } = await numbered(6);
    const key = [{ column: "n", order: "desc" }] as const;

    expect(
      await shares(evenSplit("t", { partitions: 2 }), (partition) => tableReader("t", { key, pageSize: 1, partition })),
    ).toEqual([
      [3, 2, 1],
      [6, 5, 4],
    ]);
  });

  test("keeps its plan on a restart after rows were inserted and the number of partitions was changed", async () => {
    const { launcher, query, items } = await withRows(
      dialect,
      "n integer primary key",
      range(1, 40).map((n) => String(10 * n)),
    );
    const copy = (partitions: number, bad?: number) =>
      job("j", {
        steps: [
          partitioned("all", {
            by: evenSplit("t", { partitions }),
            onFailure: "stop",
            step: (partition) =>
              step("copy", { chunkSize: 2 })
                .read(tableReader<{ n: number }>("t", { partition }))
                .process(({ n }) => (n === bad ? Promise.reject(new Error("no")) : n))
                .write(insertItems),
          }),
        ],
      });

    await failureOf(launcher.run(copy(4, 250)));
    await query(`insert into t values ${[...range(1, 9), 395, 401].map((n) => `(${n})`).join()}`);
    const { steps } = await launcher.run(copy(7));

    expect(steps.map(({ name }) => name)).toEqual(["all", "copy:3", "copy:4"]);
    expect(await items()).toEqual([...range(1, 39).map((n) => 10 * n), 395, 400]);
  });

  test("does not read the rows that an earlier partition adds to the table", async () => {
    const { launcher, column } = await numbered(6);
    const double = partitioned("all", {
      by: evenSplit("t", { partitions: 3 }),
      step: (partition) =>
        step("double")
          .read(tableReader<{ n: number }>("t", { partition }))
          .process(({ n }) => ({ n: n + 6 }))
          .write(tableWriter("t")),
    });

    await launcher.run(job("j", { steps: [double] }));

    expect(await column("select n from t order by n")).toEqual(range(1, 12));
  });

  test("takes composite, open and exclusive bounds from a partition table with other columns", async () => {
    const { divide, query } = await withRows(dialect, "a integer, n integer, primary key (a, n)", [
      "1, 1",
      "1, 2",
      "2, 3",
      "10, 4",
    ]);
    await query("create table kept (pgm integer, part integer, a1 varchar(5), n1 integer, a2 varchar(5), n2 integer)");
    await query(
      "insert into kept values (7, 10, null, null, '1', 2), (7, 20, '1', 2, '10', 0), (7, 30, '10', 0, null, null)",
    );
    const columns = { program: "pgm", number: "part", low: ["a1", "n1"], high: ["a2", "n2"] };

    expect(await divide(partitionTable("t", { rangesIn: "kept", program: 7, columns, high: "exclusive" }))).toEqual({
      10: [1],
      20: [2, 3],
      30: [4],
    });
  });

  test("rebalances a hash column across a failure, writes only what moves, and divides by it", async () => {
    const { launcher, shares, column } = await withRows(
      dialect,
      "n integer primary key, owner integer, bucket integer",
      range(1, 300).map((n) => `${n}, ${n % 100}, ${n % 2 ? "null" : 77}`),
    );
    let chunks = 0;
    const listeners = [{ beforeWrite: () => (++chunks === 3 ? Promise.reject(new Error("no")) : undefined) }];
    const options = { table: "t", column: "bucket", buckets: 3, key: ["owner"], chunkSize: 50, listeners };
    const rebalance = job("rebalance", { steps: [rebalanceHashColumn("spread", options)] });

    await failureOf(launcher.run(rebalance));
    await expect(shares(hashColumn("t", { column: "bucket" }))).rejects.toThrow(/"bucket" is null/);
    const resumed = await launcher.run(rebalance);
    const again = await launcher.run(rebalance, {}, { next: true });

    expect([resumed, again].map(({ steps }) => steps[0]?.written)).toEqual([200, 0]);
    expect(await column("select distinct bucket from t order by 1")).toEqual([0, 1, 2]);
    const byColumn = await shares(hashColumn("t", { column: "bucket" }));
    expect(byColumn).toEqual(await shares(keyHash("t", { key: ["owner"], partitions: 3 })));
    expect(byColumn.flat().sort(ascending)).toEqual(range(1, 300));
  });
});
