import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { describeMysql, describePostgres } from "../support/databases.ts";
import { describeRedis, onEachBackend, testCluster } from "./cluster.ts";

const RUN = "run jobs.js --job parts --lease 2s";

onEachBackend("partitions on workers", (backend) => {
  test(
    "outlast a killed worker, a frozen one, the loss of the queue and a killed manager",
    { timeout: 180_000 },
    async () => {
      const { project, worker, allow, waiting, completed, partitions, loseQueues, items, explorer } =
        await testCluster(backend);
      allow(400);
      const workers = await Promise.all([worker(), worker(), worker(), worker()]);
      const [killed, frozen] = workers;
      const manager = project.start(RUN);
      await Promise.all(workers.map(waiting));
      await completed(4);

      await killed.end("SIGKILL");
      await manager.printed(new RegExp(`process ${killed.pid} on \\S+ died`));
      frozen.child.kill("SIGSTOP");
      await manager.printed(new RegExp(`process ${frozen.pid} on \\S+ stopped renewing`));
      // Its partition is still unfinished, and its writer is free to go on to the commit as soon as it wakes.
      expect(await loseQueues()).toBeGreaterThan(4);
      allow(800);
      frozen.child.kill("SIGCONT");
      await frozen.printed(/taken over/);
      allow(1400);
      await completed(14);
      await expect.poll(() => partitions("status = 'STARTED'")).toEqual([15, 16]);
      await manager.end("SIGKILL");

      const second = project.start(RUN);
      await second.printed(/started as execution 2/);
      allow(1600);

      expect(await second.ended).toMatchObject({ code: 0 });
      expect(await items()).toEqual(range(1, 1600));
      const { steps = [], context } = (await explorer.execution(2)) ?? {};
      expect(steps[0]).toMatchObject({ name: "load", read: 1600, written: 1600 });
      expect(new Set(steps.slice(1).map(({ partition }) => partition?.number))).toEqual(new Set([15, 16]));
      expect(context?.get("sum")).toBe((1600n * 1601n) / 2n);
    },
  );

  test("are handed to another when a worker drains", async () => {
    const { project, worker, allow, waiting, items, column, explorer } = await testCluster(backend);
    allow(0);
    const first = await worker();
    const manager = project.start(`${RUN} count=2`);
    await waiting(first);

    first.child.kill("SIGTERM");
    await first.printed(/drains/);
    allow(200);
    expect(await first.ended).toMatchObject({ code: 0 });
    const second = await worker();

    expect(await manager.ended).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 200));
    expect(await column(`select max(n) from items where pid = ${first.pid}`)).toEqual([50]);
    expect((await explorer.execution(1))?.failures).toEqual([]);
    expect((await project.json("workers")).workers).toMatchObject([{ pid: second.pid, status: "working" }]);
  });
});

describePostgres("partitions on workers", () => {
  test("complete without a worker if there are none to run", async () => {
    const { project } = await testCluster("postgres");

    expect(await project.json(`${RUN} count=0`)).toMatchObject({ status: "COMPLETED", steps: [{ name: "load" }] });
  });

  test("are refused by a worker whose job imports other code, and the step does not wait for ever", async () => {
    const { project, worker, items } = await testCluster("postgres", "postgres", { WAIT_FOR: "4s" });
    const stale = await worker();
    project.write("rate.js", "export const RATE = 2;\n");

    const { status, error } = await project.json(`${RUN} count=2`);

    await stale.printed(/Refusing work of job "parts"/);
    expect(status).toBe("FAILED");
    expect(error.message).toMatch(
      /No worker has taken the work within 4s. This is version \w+ of job "parts", and the workers have \w+/,
    );
    expect(await items()).toEqual([]);
  });

  test("fail the step with a worker's error, and a restart runs only the one that failed", async () => {
    const { project, worker, items } = await testCluster("postgres");
    const faulty = await worker("--slots 3", { env: { FAIL_AT: "125" } });

    const failed = await project.json(`${RUN} count=3`);
    await faulty.end("SIGTERM");
    await worker();
    const resumed = await project.json(`${RUN} count=3`);

    expect(failed.error.message).toMatch(/1 of 3 partitions failed: "p2".*125 is bad/);
    expect(resumed.steps).toMatchObject([{ read: 300 }, { name: "copy:p2", read: 80 }]);
    expect(await items()).toEqual(range(1, 300));
  });

  test("stop with their job", async () => {
    const { project, worker, allow, waiting, partitions, items } = await testCluster("postgres");
    allow(0);
    const only = await worker();
    const manager = project.start(`${RUN} count=3`);
    await waiting(only);

    manager.child.kill("SIGTERM");
    await expect.poll(() => partitions("status = 'PENDING'")).toHaveLength(2);
    allow(300);
    expect(await manager.ended).toMatchObject({ code: 5 });

    expect(await project.cli(`${RUN} count=3`)).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 300));
  });

  test("give up one that kills every worker", async () => {
    const { project } = await testCluster("postgres", "postgres", { DIE_AT: "5" });
    const manager = project.json(`${RUN} count=1`);

    for (const _ of range(1, 5)) await project.cli("worker jobs.js");

    expect((await manager).error.message).toMatch(/5 workers in a row were lost before it could commit/);
  });

  test("run a whole step, with its exit code, its contexts and its secrets", async () => {
    const { project, worker, items, explorer } = await testCluster("postgres", "postgres", {
      PARTNER_KEY: "0123456789",
    });
    const { pid } = await worker();

    expect(await project.cli("run jobs.js --job whole")).toMatchObject({ code: 0 });

    const { steps = [], context } = (await explorer.execution(1)) ?? {};
    expect(steps.map(({ name }) => name)).toEqual(["copy", "copy:remote", "odd", "note", "note:remote"]);
    expect(steps[0]?.context.get("sum")).toBe(5050n);
    expect(context?.get("note")).toEqual({ pid, length: 10 });
    expect(await items()).toEqual(range(1, 100));
  });
});

describeRedis("partitions on workers, with a queue in Redis", () => {
  const outlastsAKill = (dialect: "sqlite" | "mysql") => async () => {
    const { project, worker, items } = await testCluster("redis", dialect);
    const doomed = await worker("", { env: { DIE_AT: "135" } });
    const manager = project.start(`${RUN} count=8`);
    await doomed.ended;
    await Promise.all([worker(), worker()]);

    expect(await manager.ended).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 800));
  };
  test("have their repository in SQLite", outlastsAKill("sqlite"));
  describeMysql("and MySQL", () => test("have their repository there", outlastsAKill("mysql")));
});

test("a worker says which queue it needs", async () => {
  const { project } = await testCluster(undefined, "sqlite");

  expect(await project.cli("worker jobs.js")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("set BATCHWRIGHT_QUEUE"),
  });
});
