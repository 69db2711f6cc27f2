import { job, JobOperator, JobRestartError, stop, tasklet } from "batchwright";
import { enqueue, startWorker } from "batchwright/workers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { gate } from "../operations/local-runner.ts";
import { onEachDatabase, type Dialect } from "../support/databases.ts";
import { describeRedis, testCluster } from "./cluster.ts";

const queue = process.env.BATCHWRIGHT_TEST_REDIS;

/** Each run of the job waits at its start, until the test settles its call. */
async function testRequests(dialect: Dialect, secrets = {}) {
  const { repository, explorer, column } = await testCluster("redis", dialect);
  const calls: { resolve(value?: unknown): void; reject(error: Error): void }[] = [];
  const definition = job("j", {
    version: 1,
    secrets,
    listeners: [{ beforeJob: () => new Promise((resolve, reject) => calls.push({ resolve, reject })) }],
    steps: [tasklet("t", () => {})],
  });
  const logged: string[] = [];
  return {
    calls,
    logged,
    operator: new JobOperator(repository),
    ask: () => enqueue(repository, definition, {}, { queue }),
    worker: async () => {
      const started = await startWorker(repository, [definition], {
        queue,
        log: ({ message }) => logged.push(message),
      });
      onTestFinished(() => started.abort());
      return started;
    },
    begun: (count: number) => expect.poll(() => calls.length).toBe(count),
    requests: () =>
      column("select coalesce(job_execution_id, 0) from batch_queued_launch").then((ids) => ids.map(Number)),
    statuses: async () => (await explorer.executions()).items.map(({ status }) => status),
  };
}

describeRedis("with a queue in Redis", () => {
  onEachDatabase("a request to run a job", (dialect) => {
    test("that is made again during the run is served by that run", async () => {
      const { ask, worker, begun, calls, requests, statuses } = await testRequests(dialect);
      await Promise.all([worker(), worker(), ask()]);
      await begun(1);
      await expect.poll(requests).toEqual([1]);

      await ask();
      expect(await requests()).toEqual([1]);
      calls[0]?.reject(new Error("It fails."));

      await expect.poll(requests).toEqual([]);
      expect(await statuses()).toEqual(["FAILED"]);
    });
  });

  describe("a request to run a job", () => {
    test("that is made while the last run stops is kept", async () => {
      const { ask, worker, begun, calls, requests, operator } = await testRequests("sqlite");
      await Promise.all([worker(), ask()]);
      await expect.poll(requests).toEqual([1]);
      await begun(1);

      await operator.stop(1);
      await ask();
      calls[0]?.reject(new Error("It fails."));

      await begun(2);
    });

    test("ends with an operator's stop, even if the worker then drains", async () => {
      const { ask, worker, begun, requests, operator, statuses } = await testRequests("sqlite");
      const [only] = await Promise.all([worker(), ask()]);
      await expect.poll(requests).toEqual([1]);
      await begun(1);

      await operator.stop(1);
      await only.abort();

      expect(await statuses()).toEqual(["STOPPED"]);
      expect(await requests()).toEqual([]);
    });

    test("does not get past a stop of its flow because its worker drains", async () => {
      const { repository, explorer, column } = await testCluster("redis", "sqlite");
      const [begun, ends] = [gate(), gate()];
      const prepare = tasklet("prepare", () => (begun.open(), ends.opened), { on: { COMPLETED: [stop()] } });
      const approved = job("j", { version: 1, steps: [prepare, tasklet("pay", () => {})] });
      const first = await startWorker(repository, [approved], { queue, log() {} });
      await enqueue(repository, approved, {}, { queue });
      await begun.opened;
      await expect.poll(() => column("select start_count from batch_queued_launch")).toEqual([1]);

      const draining = first.drain();
      await expect.poll(() => column("select start_count from batch_queued_launch")).toEqual([0]);
      ends.open();
      await draining;
      const second = await startWorker(repository, [approved], { queue, log() {} });
      onTestFinished(() => second.drain());

      await expect.poll(() => column("select job_name from batch_queued_launch")).toEqual([]);
      expect((await explorer.executions()).items.map(({ status }) => status)).toEqual(["STOPPED", "STOPPED"]);
    });

    test("waits for a worker that has its secret", async () => {
      const { ask, worker, begun, logged, requests } = await testRequests("sqlite", { key: "QUEUED_JOB_KEY" });
      onTestFinished(() => void vi.unstubAllEnvs());
      vi.stubEnv("QUEUED_JOB_KEY", "0123456789");
      await ask();
      vi.stubEnv("QUEUED_JOB_KEY", "");

      await worker();
      await expect.poll(() => logged.join()).toMatch(/Refusing work of job "j": .*QUEUED_JOB_KEY is not set/);
      expect(await requests()).toEqual([0]);

      vi.stubEnv("QUEUED_JOB_KEY", "0123456789");
      await begun(1);
    });

    test("is refused if the instance was abandoned", async () => {
      const { ask, worker, begun, calls, requests, operator } = await testRequests("sqlite");
      await Promise.all([worker(), ask()]);
      await begun(1);
      calls[0]?.reject(new Error("It fails."));
      await expect.poll(requests).toEqual([]);
      await operator.abandon(1);

      await expect(ask()).rejects.toThrow(JobRestartError);
    });
  });
});
