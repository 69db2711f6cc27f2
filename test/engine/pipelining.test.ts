import { iterableReader, job, step, type ItemWriter } from "batchwright";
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

  test("are written again behind a failed one if their writer takes its own state back", async () => {
    const { launcher } = await testBatch("sqlite");
    const target = await testDatabase("postgres");
    await target.query("create table items (n integer unique, ordinal integer)");
    // Each insert takes long enough for the next chunk to be written meanwhile.
    await target.query("alter table items add waited text default pg_sleep(0.02)::text");
    const table = tableWriter("items", { database: database(target.url) });
    const numbering: ItemWriter<number> = {
      ...table,
      async open(_state, opening) {
        const writer = await table.open(undefined, opening);
        let count = 0;
        return {
          pipelined: true,
          write(items, scope) {
            const before = count;
            scope.tx.onRollback(() => (count = before));
            const rows = items.map((n) => ({ n, ordinal: ++count }));
            return writer.write(rows, scope);
          },
        };
      },
    };
    const load = step("load", { chunkSize: 2, skip: { limit: 1 } })
      .read(iterableReader(() => [1, 2, 2, 3, 4, 5, 6, 7]))
      .write(numbering);

    await launcher.run(job("j", { steps: [load] }));

    expect(await target.column("select ordinal from items order by n")).toEqual(range(1, 7));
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
