import { iterableReader, job, step, tasklet } from "batchwright";
import { database, tableWriter } from "batchwright/sql";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { range, testBatch } from "../support/batch.ts";
import { describePostgres, testDatabase } from "../support/databases.ts";

/** A pool that resets each session when it is given back, to a date style that is not ours. */
function resettingPool(url: string) {
  const address = new URL(url);
  address.searchParams.set("options", `${address.searchParams.get("options")} -cdatestyle=German`);
  const pool = new pg.Pool({ connectionString: address.href, max: 3 });
  pool.on("release", (error, client) => {
    if (!error) client.query("discard all").catch(() => {});
  });
  onTestFinished(() => pool.end());
  return pool;
}

describePostgres("an application's pool that runs DISCARD ALL between uses", () => {
  test("takes every chunk", async () => {
    const { launcher } = await testBatch("sqlite");
    const target = await testDatabase("postgres");
    await target.query("create table items (n integer)");
    const load = step("load", { chunkSize: 2 })
      .read(iterableReader(() => range(1, 20).map((n) => ({ n }))))
      .write(tableWriter("items", { database: database(resettingPool(target.url)) }));

    await launcher.run(job("j", { steps: [load] }));

    expect(await target.column("select n from items order by n")).toEqual(range(1, 20));
  });

  test("gives dates in the same form each time", async () => {
    const { launcher } = await testBatch("sqlite");
    const pool = resettingPool((await testDatabase("postgres")).url);
    const rows: unknown[] = [];
    const look = tasklet("look", async ({ connect }) => {
      const reader = await connect(database(pool));
      while (rows.length < 3) rows.push(...(await reader.sql`select date '2026-01-02' as day`));
    });

    await launcher.run(job("j", { steps: [look] }));

    expect(rows).toEqual(range(1, 3).map(() => ({ day: "2026-01-02" })));
  });
});

describePostgres("an application's pool that leaves its sessions alone", () => {
  test("costs one round trip for each look-up", async () => {
    const { launcher } = await testBatch("sqlite");
    const pool = new pg.Pool({ connectionString: (await testDatabase("postgres")).url, max: 1 });
    onTestFinished(() => pool.end());
    let answers = 0;
    pool.on("connect", (client) => client.connection.on("readyForQuery", () => answers++));
    const look = tasklet("look", async ({ connect }) => {
      const reader = await connect(database(pool));
      answers = 0;
      for (const n of range(1, 5)) await reader.sql`select ${n}::int`;
    });

    await launcher.run(job("j", { steps: [look] }));

    expect(answers).toBe(5);
  });
});
