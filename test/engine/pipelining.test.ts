import { iterableReader, job, step } from "batchwright";
import { database, tableWriter } from "batchwright/sql";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { range, testBatch } from "../support/batch.ts";
import { describePostgres, testDatabase } from "../support/databases.ts";
import { faultyProxy } from "../support/faulty-proxy.ts";

function poolOf(config: pg.PoolConfig) {
  const pool = new pg.Pool(config);
  onTestFinished(() => pool.end());
  return pool;
}

describePostgres("chunks that travel to PostgreSQL", () => {
  test("leave a new connection usable when its first one fails with the next already behind it", async () => {
    const { launcher } = await testBatch("sqlite");
    const target = await testDatabase("postgres");
    await target.query("create table items (n integer unique)");
    let onCopy = () => {};
    const copying = new Promise<void>((resolve) => (onCopy = resolve));
    const proxy = await faultyProxy(target.url, (sent) => {
      if (sent.includes("from stdin")) onCopy();
      return undefined;
    });
    const pool = poolOf({ connectionString: proxy.url });
    async function* rows() {
      yield { n: 1 };
      // The writer has opened by now, so the first chunk is the first to use the next connection.
      while (pool.idleCount > 0) (await pool.connect()).release(true);
      yield { n: 1 };
      await copying;
      yield* range(2, 5).map((n) => ({ n }));
    }
    const load = step("load", { chunkSize: 2, skip: { limit: 1 } })
      .read(iterableReader(rows))
      .write(tableWriter("items", { database: database(pool) }));

    await launcher.run(job("j", { steps: [load] }));

    expect(await target.column("select n from items order by n")).toEqual(range(1, 5));
  });

  test("leave no timer behind, and so no rows in memory, in a pool that has a query_timeout", async () => {
    const { launcher } = await testBatch("sqlite");
    const target = await testDatabase("postgres");
    await target.query("create table items (n integer)");
    const pool = poolOf({ connectionString: target.url, query_timeout: 60_000 });
    const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;
    const load = step("load", { chunkSize: 1 })
      .read(iterableReader(() => range(1, 50).map((n) => ({ n }))))
      .write(tableWriter("items", { database: database(pool) }));
    const before = timers();

    await launcher.run(job("j", { steps: [load] }));

    expect(timers() - before).toBeLessThan(10);
  });
});
