import { existsSync, readdirSync, readFileSync } from "node:fs";
import type { Api } from "batchwright/server";
import { expect, test, vi } from "vitest";
import { faultyProxy } from "../support/faulty-proxy.ts";
import { describePostgres, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { testServer, TOKEN } from "./support.ts";

/** `gated` spins, without a turn of the event loop, until the file `go` is there. `mended` fails until then. */
const JOBS = `
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { iterableReader, job, step, tasklet } from "batchwright";
import { z } from "zod";

export const gated = job("gated", { steps: [tasklet("spin", () => {
  while (!existsSync("go")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
})] });

export const endless = job("endless", { steps: [
  step("count", { chunkSize: 1 })
    .read(iterableReader(function* () { for (let n = 0; !existsSync("go") || n < 1000; n++) yield n; }))
    .write(() => existsSync("go") || sleep(20)),
] });

export const picky = job("picky", { steps: [
  step("even", { skip: { limit: 1, on: Error } }).read(iterableReader(() => [1])).write(([n]) => { if (n % 2) throw new Error("Odd."); }),
] });

export const mended = job("mended", {
  dryRun: true,
  undoable: "1d",
  params: z.object({ day: z.date(), count: z.number().int().default(1), tags: z.array(z.string()).optional(), note: z.string().optional() }),
  steps: [tasklet("check", ({ params }) => {
    writeFileSync("seen.json", JSON.stringify({ ...params, token: process.env.BATCHWRIGHT_TOKEN }));
    if (!existsSync("go")) throw new Error("Not yet.");
  }, { undo: "none" })],
});
`;

const refusal = (status: number, code: string, more = {}) => ({ status, body: { error: { code, ...more } } });

test("launches, restarts, stops and abandons, says why when it will not, and answers as it is described", async () => {
  const project = testProject({ "jobs.js": JOBS });
  const { api, launch } = await testServer(project, "jobs.js", { env: { BATCHWRIGHT_TOKEN: TOKEN } });
  const post = (body: unknown) => api.post("/api/executions", body);

  const { items } = await api.get("/api/jobs");
  expect(items.map(({ name }: Api.RegisteredJob) => name)).toEqual(["endless", "gated", "mended", "picky"]);
  expect(items[2].schema).toMatchObject({ required: ["day"], properties: { count: { type: "integer", default: 1 } } });

  const parameters = { day: "2024-02-29", count: "7", tags: ["a,b", "--db"], note: "--db=sqlite:other.db $(x)" };
  await api.until((await launch("mended", parameters)).id, {
    state: "FAILED",
    actions: ["restart", "abandon", "undo"],
  });
  const seen = JSON.parse(readFileSync(project.path("seen.json"), "utf8"));
  expect(seen).toEqual({ ...parameters, day: "2024-02-29T00:00:00.000Z", count: 7 });
  expect(await post({ job: "mended", parameters: { day: "2024-02-29", count: 1.5 } })).toMatchObject(
    refusal(400, "INVALID_JOB_PARAMETERS", { message: expect.stringContaining("count") }),
  );
  expect(await post({ job: "gated", parameters: { "a=b": "c" } })).toMatchObject(
    refusal(400, "INVALID_JOB_PARAMETERS"),
  );
  expect(await post({ job: "./jobs.js" })).toMatchObject(refusal(404, "UNKNOWN_JOB"));

  await launch("endless");
  expect(await post({ job: "endless" })).toMatchObject(refusal(409, "ALREADY_RUNNING", { executionId: 2 }));
  expect(await api.post("/api/executions/2/abandon")).toMatchObject(refusal(409, "ALREADY_RUNNING"));
  expect(await api.post("/api/executions/2/stop")).toMatchObject({ status: 200 });
  await api.until(2, { state: "STOPPED" });
  expect((await api.post("/api/executions/2/abandon")).body).toMatchObject({ state: "ABANDONED" });
  expect(await api.post("/api/executions/2/restart")).toMatchObject(refusal(409, "ABANDONED"));
  expect(await api.post("/api/executions/9/stop")).toMatchObject(refusal(404, "NOT_FOUND"));

  project.write("go", "");
  expect(await api.post("/api/executions/1/restart")).toMatchObject({ status: 202, body: { executionId: 3 } });
  await api.until(3, { state: "COMPLETED", instanceId: 1 });
  expect(await post({ job: "mended", parameters })).toMatchObject(refusal(409, "ALREADY_COMPLETE", { executionId: 3 }));
  expect(readdirSync(project.path("batchwright-logs"))).toHaveLength(3);

  expect(await api.post("/api/parameter-checks", { job: "mended", parameters })).toMatchObject({ status: 200 });
  expect(await api.post("/api/dry-runs", { job: "gated" })).toMatchObject(refusal(409, "DRY_RUN_REFUSED"));
  expect(await api.post("/api/dry-runs", { job: "mended", parameters, next: true })).toMatchObject({
    body: { status: "COMPLETED" },
  });
  expect(await api.get("/metrics")).toContain('batchwright_job_last_outcome{job_name="mended",outcome="completed"} 1');
  const operations = Object.entries<Record<string, { operationId: string }>>(api.description.paths).flatMap(
    ([path, methods]) => Object.entries(methods).map(([method, { operationId }]) => ({ path, method, operationId })),
  );
  for (const { path, method } of operations)
    if (method === "get") await api.get(path.replace("{id}", "1").replace("/days", "/days?job=gated"));
  await api.until((await api.post("/api/executions/1/undo")).body.executionId, { state: "COMPLETED" });
  await api.until((await api.post("/api/executions/1/redo")).body.executionId, { state: "COMPLETED" });
  const backfill = { job: "picky", parameter: "day", values: ["2024-03-01"] };
  expect(await api.post("/api/backfills", backfill)).toMatchObject({ body: { values: 1 } });
  await expect.poll(() => api.ids("job=picky&status=COMPLETED")).toHaveLength(1);
  expect(await api.post("/api/backfills/cancel?job=gated")).toMatchObject({ body: { cancelled: 0 } });
  const [rejecting] = await api.ids("job=picky");
  const replay = await api.post(`/api/executions/${rejecting}/replay`, { rejects: [{ id: 1, text: "2" }] });
  await api.until(replay.body.executionId, { state: "COMPLETED", exitCode: "COMPLETED" });
  expect([...api.answered].sort()).toEqual(operations.map(({ operationId }) => operationId).sort());
});

test("a job that blocks its thread does not stall the server, counts against the limit, and outlives it", async () => {
  const project = testProject({ "jobs.js": JOBS });
  const server = await testServer(project, "jobs.js --max-running 1");
  await server.launch("gated");
  await server.api.until(1, { steps: [{ state: "STARTED" }] });
  expect(await server.api.post("/api/executions", { job: "endless" })).toMatchObject(refusal(429, "TOO_MANY_RUNNING"));
  expect(await server.end("SIGTERM")).toMatchObject({ code: 0 });

  const { api } = await testServer(project, "");
  expect(await api.get("/api/executions/1")).toMatchObject({ state: "STARTED" });
  project.write("go", "");
  await api.until(1, { state: "COMPLETED" });
});

test("a killed job is shown as crashed, frees its place, and is resumed by a server that may", async () => {
  const project = testProject({ "jobs.js": JOBS });
  const { api, launch } = await testServer(project, "jobs.js --no-auto-resume --max-running 1");
  const { id, pid } = await launch("gated");
  process.kill(pid, "SIGKILL");
  await api.until(id, { status: "STARTED", state: "CRASHED", actions: ["restart", "abandon"] });
  project.write("go", "");
  await expect.poll(async () => (await api.post("/api/executions", { job: "endless" })).status).toBe(202);
  await api.until(2, { state: "COMPLETED" });

  await testServer(project, "jobs.js");
  await expect.poll(() => api.ids("job=gated&status=COMPLETED")).toEqual([3]);
});

test("never loads the module that an execution has stored", async () => {
  const planted = (name: string) => `
    import { writeFileSync } from "node:fs";
    import { job, tasklet } from "batchwright";
    if (process.env.WATCHED) writeFileSync("loaded", "");
    export default job("${name}", { steps: [tasklet("spin", () => { throw new Error("No."); })] });`;
  const project = testProject({ "jobs.js": JOBS, "other.js": planted("other"), "twin.js": planted("gated"), go: "" });
  await project.cli("run other.js");
  await project.cli("run twin.js");
  const { api } = await testServer(project, "jobs.js", { env: { WATCHED: "1" } });

  expect(await api.post("/api/executions/1/restart")).toMatchObject(refusal(404, "UNKNOWN_JOB"));
  expect(await api.post("/api/executions/2/restart")).toMatchObject({ status: 202 });
  await api.until(3, { state: "COMPLETED" });
  expect(existsSync(project.path("loaded"))).toBe(false);
});

test("runs schedules and a standing purge, and neither when it is read-only", async () => {
  const ticking = `
    import { job, tasklet } from "batchwright";
    export default job("tick", { schedules: [{ cron: "* * * * * *", missed: "latest" }], steps: [tasklet("tick", ({ log }) => log.info("Tock."))] });`;
  const project = testProject({ "jobs.js": JOBS, "tick.js": ticking, go: "" });
  await project.cli("run jobs.js --job gated");
  const viewer = await testServer(project, "jobs.js tick.js --read-only");
  expect(await viewer.api.get("/api/schedules")).toEqual({ items: [] });

  const server = await testServer(project, "jobs.js tick.js --purge-older-than 1s --purge-archive old");
  const schedule = { job: "tick", timeZone: "UTC", last: { status: "COMPLETED" } };
  await expect.poll(() => viewer.api.get("/api/schedules")).toMatchObject({ items: [schedule] });
  // The purge may remove any run, so each try asks for the newest that has completed.
  await vi.waitFor(
    async () => {
      const [id] = await viewer.api.ids("job=tick&status=COMPLETED");
      const { items } = await viewer.api.get(`/api/executions/${id}/log`);
      expect(items).toContainEqual(expect.objectContaining({ step: "tick", message: "Tock." }));
    },
    { timeout: 30_000 },
  );
  await server.end("SIGTERM");
  await testServer(project, "--purge-older-than 1s --purge-archive old");
  await expect.poll(() => viewer.api.ids("job=gated")).toEqual([]);
  await expect.poll(() => viewer.api.ids("status=STARTED")).toEqual([]);
  expect(readdirSync(project.path("old"))).not.toEqual([]);
});

test.each([
  ["--host 0.0.0.0", {}, "needs a token"],
  ["--allow-host batch.example", {}, "needs a token"],
  ["jobs.js", { BATCHWRIGHT_TOKEN: "" }, "at least 16"],
  ["--token-file missing", {}, "Cannot read the token"],
  ["--read-only --purge-older-than 1d", {}, "cannot be used with"],
  ["jobs.js --purge-older-than soon", {}, "soon"],
  ["", {}, "No job has run there"],
])("serve %s %j does not start", async (args, env, reason) => {
  const ended = await testProject({ "jobs.js": JOBS }).cli(`serve --port 0 ${args}`.trim(), { env });
  expect(ended).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(reason) });
});

describePostgres("A server on PostgreSQL", () => {
  test("says that its database is away, comes back with it, and shows its password nowhere", async () => {
    const url = new URL((await testDatabase("postgres")).url);
    // A server that trusts this host takes any password.
    url.password ||= "the-database-password";
    let isAway = false;
    const proxy = await faultyProxy(url.href, () => (isAway ? "dropped" : undefined));
    const leaky = `
      import { iterableReader, job, step, tasklet } from "batchwright";
      const url = process.env.BATCHWRIGHT_DB;
      export default job("leaky", { secrets: { key: "PARTNER_KEY" }, steps: ({ key }) => [
        tasklet("keep", ({ jobContext, log }) => {
          log.info("Using " + url + " and " + key);
          jobContext.set("settings", { url, "Note: ": 1, password: new URL(url).password });
          jobContext.set("keys", [new Map([["privateKey", process.env.KEPT_KEY]])]);
          jobContext.set("source", new URL(url));
          jobContext.set("accessToken", process.env.KEPT_TOKEN);
        }),
        step("load", { skip: { limit: 1, on: [Error] }, chunkSize: 1 })
          .read(iterableReader(() => [{ url }, { url }]))
          .process(() => { throw new Error("Cannot use " + key, { cause: new Error("Cannot reach " + url) }); })
          .write(() => {}),
      ] });`;
    const project = testProject({ "leaky.js": leaky, token: `${TOKEN}\n` });
    const kept = { KEPT_KEY: `${"-".repeat(99)}\nthe-kept-key`, KEPT_TOKEN: "the-kept-token" };
    const env = { BATCHWRIGHT_DB: proxy.url, BATCHWRIGHT_TOKEN: TOKEN, PARTNER_KEY: "the-partner-key", ...kept };
    const server = await testServer(project, "leaky.js --retry-for 1s --token-file token", { env });
    const { api } = server;
    await server.launch("leaky", { source: proxy.url });
    const key = { name: "key", type: "secret", text: "$PARTNER_KEY" };
    await api.until(1, { state: "FAILED", rejects: 1, parameters: [key, { name: "source" }] });

    const paths = Object.keys(api.description.paths).filter((path) => api.description.paths[path].get);
    const askAll = () => Promise.all(paths.map((path) => api.call("GET", path.replace("{id}", "1"))));
    const answers = await askAll();
    isAway = true;
    answers.push(...(await askAll()));
    expect(await api.call("GET", "/health")).toMatchObject({ status: 503, body: { status: "down" } });
    expect(await api.call("GET", "/api/overview")).toMatchObject(refusal(503, "DATABASE_AWAY"));
    isAway = false;
    await expect.poll(async () => (await api.call("GET", "/api/overview")).status).toBe(200);

    const { code, stdout, stderr } = await server.end("SIGTERM");
    const logs = readdirSync(project.path("batchwright-logs")).map((name) =>
      readFileSync(project.path(`batchwright-logs/${name}`), "utf8"),
    );
    // The password may be a word that is also the user's name, so it is sought where a password would stand.
    const shown = [...answers.map(({ text }) => text), stdout, stderr, ...logs].join("\n");
    for (const secret of [`:${url.password}@`, `'${url.password}'`, TOKEN, env.PARTNER_KEY, "the-kept-"])
      expect(shown).not.toContain(secret);
    expect(shown).toContain(":***@127.0.0.1");
    expect(code).toBe(0);
  });
});
