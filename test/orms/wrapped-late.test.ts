import { job, tasklet } from "batchwright";
import { expect, onTestFinished, test } from "vitest";
import { testBatch } from "../support/batch.ts";
import { describePostgres } from "../support/databases.ts";
import { poolOf } from "./applications.js";

// It has a file of its own, since no pool may have been wrapped in its process before.
describePostgres("a process's first transactional pool", () => {
  test("refuses the statements of a tasklet that had begun before it was made", async () => {
    const { launcher, url, items } = await testBatch("postgres");
    const lazy = tasklet("t", async () => {
      const pool = poolOf(url);
      onTestFinished(() => pool.end());
      await pool.query("insert into items values (1)");
    });

    await expect(launcher.run(job("j", { steps: [lazy] }))).rejects.toThrow(/Wrap the pool before any job is launched/);

    expect(await items()).toEqual([]);
  });
});
