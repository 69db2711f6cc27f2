import { expect, test } from "vitest";
import { testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

// The repository's copy of such a step's checkpoint follows at intervals, so a kill leaves it behind.
const JOB = `
  import { subscribe } from "node:diagnostics_channel";
  import { iterableReader, job, step } from "batchwright";
  import { database } from "batchwright/sql";
  const { KILL, FAIL } = process.env;
  let total = 0;
  subscribe("batchwright.protocol", ({ point }) => {
    if (point + " " + total === KILL) process.kill(process.pid, "SIGKILL");
  });
  const write = ([n], { context }) => {
    if (FAIL) throw new Error("no");
    context.set("total", (total = (context.get("total") ?? 0) + n));
  };
  const sum = step("sum", { chunkSize: 1, database: database("sqlite:business.db") });
  export default job("j", { steps: [sum.read(iterableReader(() => [1, 2, 3, 4])).write(write)] });`;

onEachDatabase("a step in a business database that resumes and commits nothing", (dialect) => {
  test.each([
    ["it had sealed", "after seal 10", {}, "COMPLETED", 10],
    ["it fails at once", "before commit 10", { FAIL: "1" }, "FAILED", 6],
  ])("shows the committed context when %s", async (_, KILL, env, status, total) => {
    const { url, explorer } = await testBatch(dialect);
    const { cli } = testProject({ "job.js": JOB, "business.db": "" }, { BATCHWRIGHT_DB: url });
    expect((await cli("run job.js", { env: { KILL } })).signal).toBe("SIGKILL");

    await cli("run job.js", { env });

    const context = new Map([["total", total]]);
    expect((await explorer.execution(1))?.steps).toMatchObject([{ context }]);
    expect((await explorer.execution(2))?.steps).toMatchObject([{ status, context }]);
  });
});
