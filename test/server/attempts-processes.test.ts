import { createHandler, type Api } from "batchwright/server";
import { stringify } from "devalue";
import { describe, expect, test, vi } from "vitest";
import { describePostgres } from "../support/databases.ts";
import { testCluster } from "../workers/cluster.ts";
import { ATTEMPT_FILES } from "./attempt-project.ts";
import { client, testServer } from "./support.ts";

/** The jobs, and the API on their repository. If they are remote, that is PostgreSQL, and `workers` serve it. */
async function setUp(isRemote: boolean, workers = 2) {
  const cluster = await (isRemote
    ? testCluster("postgres", "postgres", { REMOTE: "yes" })
    : testCluster(undefined, "sqlite"));
  const { project, repository } = cluster;
  for (const [name, text] of Object.entries(ATTEMPT_FILES)) project.write(name, text);
  const started = Array.from({ length: isRemote ? workers : 0 }, () => project.start("worker jobs.js"));
  for (const worker of started) await worker.printed(/Serving/);
  const handler = createHandler({ repository, token: false });
  const api = await client((path, init) => handler(new Request(`http://localhost${path}`, init)));
  const partitions = async (id: number, query = ""): Promise<Api.Partition[]> =>
    (await api.get(`/api/executions/${id}/partitions?${query}`)).items;
  return { ...cluster, api, partitions, workers: started };
}

function partitionsAndCrashes(isRemote: boolean) {
  test("each attempt at a partitioned job has its own figures, and keeps them", async () => {
    const { project, api, partitions } = await setUp(isRemote);
    await project.cli("run jobs.js --job bill");
    const failed: Api.ExecutionDetail = await api.get("/api/executions/1");
    expect(failed.steps).toMatchObject([{ counts: { read: 5600 }, partitions: { COMPLETED: 5, FAILED: 1 } }]);
    expect(failed.mainFailures).toMatchObject([{ message: "There is no rate.", item: "600" }]);

    const left = await partitions(1);
    expect(left.map(({ owner }) => owner?.pid)).toEqual(left.map(() => expect.any(Number)));

    const rejects = await api.get("/api/executions/1/rejects?step=invoice&limit=1000");
    expect(rejects.items).toHaveLength(300);
    expect((await api.get("/api/executions/1/rejects.csv?step=invoice")).match(/Too small/g)).toHaveLength(300);
    expect((await api.get(`/api/executions/1/rejects?step=${rejects.items[0].step}&limit=1000`)).items).toHaveLength(
      50,
    );

    project.write("rate", "");
    await project.cli("run jobs.js --job bill");
    const resumed: Api.ExecutionDetail = await api.get("/api/executions/2");
    const [{ counts, time, duration, partitions: tally }] = resumed.steps as [Api.Step];
    expect({ counts, tally }).toMatchObject({ counts: { read: 400, commits: 2 }, tally: { COMPLETED: 6 } });
    // Only one partition has run, so no phase can have taken longer than its step.
    expect(time?.process).toBeGreaterThan(0);
    expect(time?.process).toBeLessThanOrEqual(duration);
    expect(resumed.decisions).toEqual({ "month end?": "NO" });

    expect(await api.get("/api/executions/1")).toMatchObject({ steps: failed.steps, way: failed.way });
    expect(await partitions(1)).toEqual(left);
    expect((await api.get("/api/executions/1")).decisions).toEqual({});
    expect(failed.way.nodes).toMatchObject([{ state: "FAILED" }]);
    expect(await partitions(1, "state=FAILED")).toMatchObject([
      { name: "shop 3", totals: { read: 600 }, executionId: 1, exitMessage: expect.stringContaining("no rate") },
    ]);

    project.write("printer", "");
    await project.cli("run jobs.js --job bill");
    expect(await api.get("/api/executions/3")).toMatchObject({
      steps: [{ name: "report" }],
      earlierSteps: [{ name: "invoice", partitions: { COMPLETED: 6 } }, { name: "report" }],
    });
    expect((await partitions(3)).map(({ executionId }) => executionId)).toEqual([1, 1, 2, 1, 1, 1]);
  });

  test("two parts of a file show a rising percent and a time left, and once killed, a crash and its length", async () => {
    const { project, api, partitions, query, workers } = await setUp(isRemote);
    const server = await testServer(project, "jobs.js --no-auto-resume");
    const manager = project.start("run jobs.js --job halves");
    await manager.printed(/started as execution/);
    await api.until(1, { progress: [{ read: 400, fraction: expect.closeTo(0.2, 1) }] });
    project.write("first gate", "");
    await api.until(1, { progress: [{ read: 1200, fraction: expect.closeTo(0.6, 1), timeLeft: expect.any(Number) }] });

    await vi.waitUntil(async () => (await api.get("/api/schedules")).items.length > 0, { timeout: 30_000 });
    await query("update batch_schedule set last_tick_ms = 0, last_instance_id = 1, last_execution_id = 1");
    await manager.end("SIGKILL");
    // This waits for a heartbeat that was still being committed.
    await query("update batch_lease set beat = beat");
    for (const [index, worker] of workers.entries()) {
      // A worker goes on with its partition when the manager has died.
      const alive = await partitions(1, "state=STARTED");
      expect(alive.map(({ run }) => run?.state)).toEqual(workers.slice(index).map(() => "STARTED"));
      await worker.end("SIGKILL");
    }
    const crashed: Api.ExecutionDetail = await api.get("/api/executions/1");
    expect(crashed).toMatchObject({ state: "CRASHED", steps: [{ state: "CRASHED", partitions: { CRASHED: 2 } }] });
    expect(await partitions(1)).toMatchObject([1, 2].map(() => ({ state: "CRASHED", run: { state: "CRASHED" } })));
    expect(await server.api.get("/api/schedules")).toMatchObject({ items: [{ last: { state: "CRASHED" } }] });
    const headline = async () => /(?:for|after) (.*)\./.exec((await project.cli("status 1")).stdout)?.[1];
    const told = await headline();

    await project.start("run jobs.js --job halves").printed(/started as execution 2/);
    const { duration, steps } = crashed;
    expect(await api.get("/api/executions/1")).toMatchObject({
      exitCode: "CRASHED",
      duration,
      steps: steps.map((step) => ({ duration: step.duration, counts: step.counts, partitions: { CRASHED: 2 } })),
    });
    expect(await headline()).toBe(String(told));
  });
}

describe("In one process", () => partitionsAndCrashes(false));

describePostgres("On PostgreSQL and remote workers", () => {
  partitionsAndCrashes(true);

  test("a worker is busy with a queued job, until it is dead", async () => {
    const { project, api, query, workers } = await setUp(true, 1);
    const listed = async () => (await api.get("/api/workers")).items;
    await project.cli("enqueue jobs.js --job locking");
    await expect.poll(listed, { interval: 100 }).toMatchObject([{ status: "working", busy: 1, slots: 1 }]);

    await workers[0]?.end("SIGKILL");
    // A heartbeat that was under way may commit after the first of these.
    const aged = () => query("update batch_worker set renewed_time = renewed_time - interval '1 minute'").then(listed);
    await expect.poll(aged).toMatchObject([{ status: "silent", busy: 0 }]);
  });
});

test("counts from a business database keep up with a quiet step, and after a kill are marked until they are confirmed", async () => {
  const { project, api } = await setUp(false);
  const run = project.start("run jobs.js --job elsewhere");
  await run.printed(/started as execution/);
  const steps = [{ counts: { written: 5 } }];
  await api.until(1, { steps, provisional: [] });
  await run.end("SIGKILL");
  expect((await api.get("/api/executions/1")).provisional).toEqual([{ step: "copy", executionId: 1 }]);
  expect((await api.get("/api/executions/1/log")).items.at(-1).message).toBe('Job "elsewhere" has crashed.');

  project.write("first gate", "");
  await project.cli("run jobs.js --job elsewhere");
  expect(await api.get("/api/executions/1")).toMatchObject({ steps, provisional: [] });
  expect(await api.get("/api/executions/2")).toMatchObject({ steps: [{ counts: { written: 1 } }], provisional: [] });
});

test("the command line hides in a context what the API hides", async () => {
  const { project, api, query } = await setUp(false);
  await project.cli("run jobs.js --job ledger");
  // Release 0.1.0 stored such a value as it was.
  const context = stringify(new Map([["keys", [new Map([["refreshToken", "MARKER"]])]]]));
  await query(`update batch_job_execution_context set serialized_context = '${context}'`);
  const printed = await Promise.all(["show 1", "show 1 --json"].map((command) => project.cli(command)));
  for (const text of [(await api.call("GET", "/api/executions/1")).text, ...printed.map(({ stdout }) => stdout)]) {
    expect(text).toContain("refreshToken");
    expect(text).not.toContain("MARKER");
  }
});
