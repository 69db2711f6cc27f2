import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { expect, it } from "vitest";
import { range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { startProcess } from "../support/processes.ts";
import { ALL, numbersJob } from "./numbers-job.ts";

onEachDatabase("a signal", (dialect) => {
  it.each(["SIGTERM", "SIGINT"] as const)("%s lets the chunk in hand commit, and stores STOPPED", async (signal) => {
    const job = await numbersJob(dialect);
    const running = await job.interrupted("wait at write 35");
    running.child.kill(signal);
    await running.printed(new RegExp(`Got ${signal}`));
    job.release();
    expect(await running.ended).toMatchObject({ code: 5, stderr: expect.stringContaining("To resume") });
    expect(await job.items()).toEqual(range(1, 40));
    expect(await job.endings()).toEqual(["STOPPED STOPPED"]);

    expect(await job.run()).toMatchObject({ code: 0 });
    expect(await job.items()).toEqual(ALL);
  });

  it("that comes a second time rolls a stuck chunk back", async () => {
    const job = await numbersJob(dialect);
    const running = await job.interrupted("hang at write 35");
    running.child.kill("SIGTERM");
    await running.printed(/Got SIGTERM/);
    expect(await running.end("SIGTERM")).toMatchObject({ code: 5 });
    expect(await job.items()).toEqual(range(1, 30));
    expect(await job.endings()).toEqual(["STOPPED STOPPED"]);
  });
});

onEachDatabase("a promise that never settles", (dialect) => {
  it("fails the step at its timeout, names the item, and leaves the job restartable", async () => {
    const job = await numbersJob(dialect);
    const { code, stderr } = await job.start({ INTERRUPT: "hang at process 5", STEP_TIMEOUT: "2s" }).ended;
    expect(code).toBe(1);
    expect(stderr).toMatch(/TimeoutError: .* 2s[^]*Item: +5\n/);
    expect(await job.items()).toEqual([]);
    expect(await job.endings()).toEqual(["FAILED FAILED"]);

    expect(await job.run()).toMatchObject({ code: 0 });
    expect(await job.items()).toEqual(ALL);
  });
});

onEachDatabase("a stop from another process", (dialect) => {
  const STOPPABLE = fileURLToPath(new URL("jobs/stoppable.js", import.meta.url));
  /** From `beforeJob` to `afterJob`: two hooks for each of three steps, and five commits. */
  const MOMENTS = 13;

  it(
    "ends the job as STOPPED or COMPLETED at 200 random moments, and loses nothing",
    { timeout: 600_000 },
    async () => {
      const { url, query, column, operator, explorer } = await testBatch(dialect);
      await query("create table marks (round integer, n integer)");
      const owner = startProcess(process.execPath, [STOPPABLE, url]);
      let id = 0;
      const launch = (round) => (owner.child.stdin.write(`${round}\n`), ++id);
      const outcome = async () => (await owner.printed(new RegExp(`execution ${id} ended (.*);`)))[1];

      const outcomes = new Set();
      for (const [round, moment] of fc.sample(fc.noBias(fc.nat(MOMENTS - 1)), { seed: 4, numRuns: 200 }).entries()) {
        await owner.printed(new RegExp(`execution ${launch(round)} is at ${moment};`));
        await operator.stop(id);
        const status = await outcome();
        outcomes.add(status);
        const stored = await explorer.execution(id);
        expect(stored.status).toBe(status);
        expect(stored.steps.filter((step) => !["COMPLETED", status].includes(step.status))).toEqual([]);
        if (status === "STOPPED") {
          launch(round);
          expect(await outcome()).toBe("COMPLETED");
        }
        expect(await column(`select n from marks where round = ${round} order by n`)).toEqual(range(0, 7));
      }
      expect(outcomes).toEqual(new Set(["STOPPED", "COMPLETED"]));
    },
  );
});
