import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, utimesSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { job, tasklet } from "batchwright";
import { expect, onTestFinished, test, vi } from "vitest";
import { taskletFile } from "../cli/job-files.ts";
import { testProject } from "../support/processes.ts";
import { testHandler, testServer, TOKEN } from "./support.ts";

const JOBS = `
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { job, tasklet } from "batchwright";
import { z } from "zod";

if (existsSync("hang")) for (;;);

export const waits = job("waits", { steps: [tasklet("wait", async () => { while (!existsSync("go")) await sleep(20); })] });
export const plain = job("plain", { steps: [tasklet("check", ({ params }) => { if (params.fails) throw new Error("No."); })] });
export const typed = job("typed", {
  params: z.object({ note: z.string().nullable(), days: z.array(z.date()), id: z.bigint() }),
  schedules: process.env.TICKING ? [{ cron: "* * * * * *", missed: "latest", params: { note: null, days: [new Date(0)], id: 7 } }] : [],
  steps: [tasklet("note", ({ params: { note, days, id } }) => writeFileSync("seen", inspect([note, days, id])))],
});
`;

test("a launch's passwords stand on no command line", async () => {
  const { launch, api } = await testServer(testProject({ "jobs.js": JOBS }), "jobs.js");
  const { pid } = await launch("waits", { source: "postgres://me:damson@db/x", apiKey: "greengage-key" });
  const command = execFileSync("ps", ["-ww", "-o", "args=", "-p", String(pid)], { encoding: "utf8" });
  expect(command).toContain("--job=waits");
  expect(command).not.toMatch(/damson|greengage/);
  await api.until(1, { parameters: [{ name: "apiKey" }, { name: "source" }] });
});

test("a mounted handler does not pass the token on to its jobs", async () => {
  vi.stubEnv("BATCHWRIGHT_TOKEN", TOKEN);
  onTestFinished(() => void vi.unstubAllEnvs());
  const project = testProject({ "job.js": taskletFile(`return exitCode(typeof process.env.BATCHWRIGHT_TOKEN);`) });
  const one = job("one", { module: pathToFileURL(project.path("job.js")).href, steps: [tasklet("work", () => {})] });
  const { api } = await testHandler("sqlite", { jobs: [one], token: TOKEN });
  await api.post("/api/executions", { job: "one" });
  await api.until(1, { state: "COMPLETED", exitCode: "undefined" });
});

test("a scheduled run gets its parameters with their types", async () => {
  const project = testProject({ "jobs.js": JOBS, seen: "" });
  const server = await testServer(project, "jobs.js", { env: { TICKING: "1" } });
  await expect
    .poll(() => readFileSync(project.path("seen"), "utf8"))
    .toBe("[ null, [ 1970-01-01T00:00:00.000Z ], 7n ]");
  await server.end("SIGTERM");
});

test("a module that hangs while it loads is killed, and gives its place up", async () => {
  const project = testProject({ "jobs.js": JOBS });
  const { api } = await testServer(project, "jobs.js --max-running 1 --start-timeout 1s");
  project.write("hang", "");
  for (const _ of [1, 2]) {
    expect(await api.post("/api/executions", { job: "plain" })).toMatchObject({
      status: 504,
      body: { error: { code: "START_TIMEOUT", message: expect.stringContaining("batchwright-logs") } },
    });
  }
});

test("a standing purge deletes the logs of what it has purged, and no others", async () => {
  const project = testProject({ "jobs.js": JOBS });
  const logs = () => readdirSync(project.path("batchwright-logs")).sort();
  const pathOf = (name: string) => project.path(`batchwright-logs/${name}`);
  const first = await testServer(project, "jobs.js");
  await first.api.until((await first.launch("plain")).id, { state: "COMPLETED" });
  await first.launch("plain", { fails: "yes" });
  await first.end("SIGTERM");
  const [completed = "", failed = ""] = [1, 2].map((id) => logs().find((name) => name.endsWith(`execution-${id}.log`)));
  await expect.poll(() => readFileSync(pathOf(failed), "utf8")).toContain("batchwright restart 2");
  const others = ["20200101T000000Z-7.0badf00d.execution-1.log", "notes.log"];
  for (const name of others) project.write(`batchwright-logs/${name}`, "");
  for (const name of logs()) utimesSync(pathOf(name), 0, 0);
  expect(logs()).toContain(completed);

  await testServer(project, "jobs.js --purge-older-than 1ms");
  await expect.poll(logs).toEqual([failed, ...others].sort());
});

test("a restart goes past a late statement only if it says that it accepts that", async () => {
  const jobs = `
    import { job, tasklet } from "batchwright";
    let kept;
    const steps = [tasklet("keep", ({ tx }) => void (kept = tx)), tasklet("use", () => kept && kept.sql\`select 1\`)];
    export default job("late", { steps });`;
  const { launch, api } = await testServer(testProject({ "jobs.js": jobs }), "jobs.js");
  const ending = (id: number) => expect.poll(async () => (await api.get(`/api/executions/${id}`)).status);
  const { id } = await launch("late");
  await ending(id).toBe("FAILED");

  const refused = await api.post(`/api/executions/${id}/restart`, {});
  const accepted = await api.post(`/api/executions/${id}/restart?acceptLateStatement=true`, {});

  expect(refused).toMatchObject({ status: 409, body: { error: { code: "LATE_STATEMENT" } } });
  await ending(accepted.body.executionId).toBe("COMPLETED");
});
