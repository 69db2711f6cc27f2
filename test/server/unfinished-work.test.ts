import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import type { Schedule } from "batchwright";
import { expect, test, vi } from "vitest";
import { testProject } from "../support/processes.ts";
import { testServer } from "./support.ts";

test("a launch that goes to an earlier day's instance is not answered as started", { tags: "slow" }, async () => {
  const project = testProject({
    today: "monday",
    "jobs.js": `import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { job, tasklet } from "batchwright";
import { z } from "zod";
export default job("close", {
  params: z.object({ day: z.string().default(() => readFileSync("today", "utf8")) }),
  steps: ({ day }) => [tasklet("close", () => {
    if (!existsSync("go")) throw new Error("Not yet.");
    appendFileSync("closed", day + " ");
  })],
});`,
  });
  const { api, launch } = await testServer(project, "jobs.js");
  await api.until((await launch("close")).id, { state: "FAILED" });
  writeFileSync(project.path("today"), "tuesday");
  mkdirSync(project.path("go"));

  const error = { code: "EARLIER_INSTANCE", executionId: 2, message: expect.stringContaining("day=tuesday") };
  expect(await api.post("/api/executions", { job: "close" })).toMatchObject({ status: 409, body: { error } });
  await api.until(2, { state: "COMPLETED" });
  await api.until((await launch("close")).id, { state: "COMPLETED" });
  expect(readFileSync(project.path("closed"), "utf8")).toBe("monday tuesday ");
});

/** A server whose one job runs for a long time, and tells each execution's process. */
async function countingServer(schedules: Schedule[]) {
  const project = testProject({
    "jobs.js": `import { renameSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { iterableReader, job, step } from "batchwright";
export default job("count", {
  schedules: ${JSON.stringify(schedules)},
  steps: [step("count", { chunkSize: 1 })
    .read(iterableReader(function* () { for (let n = 0; n < 1000; n++) yield n; }))
    .write((_, { step }) => {
      writeFileSync("pid.new", String(process.pid));
      renameSync("pid.new", "pid-" + step.executionId);
      return sleep(20);
    })],
});`,
  });
  const { api, launch } = await testServer(project, "jobs.js");
  const pidOf = (id: number) =>
    vi.waitFor(() => Number(readFileSync(project.path(`pid-${id}`), "utf8")), { timeout: 30_000 });
  const instanceOf = async (id: number) => (await api.get(`/api/executions/${id}`)).instanceId;
  return { api, launch, pidOf, instanceOf };
}

test("a run that was launched through the API is resumed after SIGTERM", { tags: "slow" }, async () => {
  const { api, launch, pidOf, instanceOf } = await countingServer([]);
  await launch("count");

  process.kill(await pidOf(1), "SIGTERM");
  await pidOf(2);
  expect(await instanceOf(2)).toBe(1);
  await api.post("/api/executions/2/stop");
  await api.until(2, { state: "STOPPED" });
});

test("a scheduled run is resumed after SIGTERM, and not after an operator's stop", { tags: "slow" }, async () => {
  const { api, pidOf, instanceOf } = await countingServer([{ cron: "* * * * * *", missed: "latest" }]);

  process.kill(await pidOf(1), "SIGTERM");
  await pidOf(2);
  expect([await instanceOf(1), await instanceOf(2)]).toEqual([1, 1]);

  await api.post("/api/executions/2/stop");
  await pidOf(3);
  expect(await instanceOf(3)).toBe(2);
  expect((await api.get("/api/executions?instance=1")).items).toHaveLength(2);
});
