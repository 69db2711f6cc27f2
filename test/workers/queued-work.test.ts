import { readFileSync } from "node:fs";
import { job, JobOperator, tasklet } from "batchwright";
import { enqueue } from "batchwright/workers";
import { Queue } from "bullmq";
import { Redis } from "ioredis";
import { describe, expect, onTestFinished, test } from "vitest";
import { gate } from "../operations/local-runner.ts";
import { range } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { describeRedis, emptyQueues, localWorker, queuePrefix, testCluster } from "./cluster.ts";

const queue = String(process.env.BATCHWRIGHT_TEST_REDIS);
const fixture = (name: string) => readFileSync(new URL(`../fixtures/0.1.0/queued/${name}`, import.meta.url), "utf8");

describeRedis("with a queue in Redis", () => {
  onEachDatabase("each request for the next run", (dialect) => {
    test("gets a run of its own, after the one before", async () => {
      const { repository, column } = await testCluster("redis", dialect);
      const [events, first] = [[] as string[], gate()];
      const work = tasklet("t", async ({ params }) => {
        events.push(`start ${String(params["run.id"])}`);
        await first.opened;
        events.push("end");
      });
      const definition = job("j", { version: 1, steps: [work] });
      const ask = () => enqueue(repository, definition, {}, { queue, next: true });
      await Promise.all([localWorker(repository, definition, { slots: 3 }), ask()]);
      await expect.poll(() => events).toEqual(["start 1"]);

      await ask();
      await ask();
      const reasons = () => column("select refusal from batch_queued_launch where refusal is not null");
      await expect.poll(reasons).toEqual(Array(2).fill("The run before it has to end first."));
      first.open();

      await expect.poll(() => events).toEqual(range(1, 3).flatMap((n) => [`start ${n}`, "end"]));
    });
  });

  describe("a queued launch", () => {
    /** A job whose second step notes its version. Its first step waits for `held`. */
    const release = (version: number, ran: number[], held = Promise.resolve()) =>
      job("j", { version, steps: [tasklet("first", () => held), tasklet("second", () => void ran.push(version))] });

    test("waits for a worker of its own version, and goes on under new code once there is none", async () => {
      const { repository, column } = await testCluster("redis", "sqlite");
      const [ran, held] = [[] as number[], gate()];
      const old = await localWorker(repository, release(1, ran, held.opened));
      for (const day of ["mon", "tue"]) await enqueue(repository, release(1, ran), { day }, { queue });
      await old.logs(/started as execution 1/);
      await (await localWorker(repository, release(2, ran))).logs(/it is for version 1, and this worker has version 2/);

      const draining = old.drain();
      await expect.poll(() => column("select start_count from batch_queued_launch")).toEqual([0, 0]);
      held.open();
      await draining;

      await expect.poll(() => ran).toEqual([2, 2]);
    });

    test("of new code is not taken by a worker that has yet to get that code", async () => {
      const { repository } = await testCluster("redis", "sqlite");
      const ran: number[] = [];
      const old = await localWorker(repository, release(1, ran));

      await enqueue(repository, release(2, ran), {}, { queue });
      await old.logs(/it is for version 2/);
      await localWorker(repository, release(2, ran));

      await expect.poll(() => ran).toEqual([2]);
    });

    test("is refused for an instance that completed and was purged", async () => {
      const { project, column } = await testCluster("redis", "sqlite");
      await project.cli("run jobs.js --job plain");
      expect((await project.cli("purge --older-than 0s")).code).toBe(0);
      expect(await column("select job_name from batch_job_instance")).toEqual([]);

      expect(await project.cli("enqueue jobs.js --job plain")).toMatchObject({ code: 3 });
    });

    test("stays stopped after its worker was killed, until it is asked for again", async () => {
      const { repository, project, worker, allow, waiting, column, items } = await testCluster("redis");
      allow(0);
      const [killed] = await Promise.all([worker(), project.cli("enqueue jobs.js --job plain")]);
      await waiting(killed);
      await killed.end("SIGKILL");
      await new JobOperator(repository).stop(1);
      allow(200);

      const next = await worker();
      await expect.poll(() => column("select launch_id from batch_queued_launch")).toEqual([]);
      expect(await items()).toEqual(range(1, 40));

      await project.cli("enqueue jobs.js --job plain");
      await next.printed(/COMPLETED/);
      expect(await items()).toEqual(range(1, 200));
    });

    test("that has lost five workers stays, with that reason, until it is asked for again", async () => {
      const { repository, project, query } = await testCluster("redis", "sqlite");
      const ran: number[] = [];
      await enqueue(repository, release(1, ran), {}, { queue });
      await query("update batch_queued_launch set start_count = 5");

      await (await localWorker(repository, release(1, ran))).logs(/has lost 5 workers/);
      expect((await project.json("workers")).queued).toMatchObject([
        { reason: expect.stringContaining("lost 5 workers") },
      ]);
      await enqueue(repository, release(1, ran), {}, { queue });

      await expect.poll(() => ran).toEqual([1]);
    });
  });

  test("the items of a manager that was killed are only in keys that expire", async () => {
    const { project, column } = await testCluster("redis", "sqlite");
    const name = `${queuePrefix(await column("select repository_id from batch_schema"))}-chunks`;
    const chunks = new Queue(name, { connection: { url: queue } });
    const redis = new Redis(queue);
    onTestFinished(() => chunks.close().then(() => redis.disconnect()));
    const manager = project.start("run jobs.js --job chunks");
    await expect.poll(() => chunks.getWaitingCount()).toBeGreaterThan(0);
    await manager.end("SIGKILL");

    for (const { data } of await chunks.getWaiting()) {
      const key = `bull:${name}:parcel:${data.request}`;
      expect(JSON.stringify(data)).not.toContain("é");
      expect(await redis.ttl(key)).toBeGreaterThan(0);
      expect(await redis.getdel(key)).toContain("é");
    }
  });

  test.each([
    ["the same code", ""],
    ["new code", "// A later release."],
  ])("what release 0.1.0 had queued, and its plan of remote partitions, go on under %s", async (_, change) => {
    const { url, query, column } = await testDatabase("sqlite");
    const project = testProject(
      { "jobs.js": fixture("jobs.js") + change },
      { BATCHWRIGHT_DB: url, BATCHWRIGHT_QUEUE: queue },
    );
    const dump = fixture("repository.sql").replaceAll("/srv/jobs", project.directory);
    for (const statement of dump.split(";\n")) if (statement.trim()) await query(statement);
    const prefix = queuePrefix(await column("select repository_id from batch_schema"));
    onTestFinished(() => emptyQueues("redis", prefix).then(() => {}));
    const partitions = new Queue(`${prefix}-partitions`, { connection: { url: queue } });
    await partitions.add("partition", {
      plan: String(await column("select max(plan_key) from batch_step_partition")),
      executionId: 1,
    });
    await partitions.close();

    const worker = project.start("worker jobs.js");

    await worker.printed(/"parts", execution \d: COMPLETED/);
    await expect.poll(() => column("select launch_id from batch_queued_launch")).toEqual([]);
    expect(await column("select n from items order by n")).toEqual(range(1, 80));
    expect((await worker.end("SIGTERM")).stderr).not.toMatch(/error/i);
  });
});
