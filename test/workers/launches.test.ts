import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { onEachBackend, testCluster } from "./cluster.ts";

onEachBackend("a queued launch", (backend) => {
  test("outlasts a lost queue, a killed worker and one that drains, and runs once", async () => {
    const { project, worker, allow, waiting, loseQueues, items, explorer } = await testCluster(backend);
    allow(0);
    for (const _ of range(1, 2))
      expect(await project.cli("enqueue jobs.js --job plain day=mon")).toMatchObject({ code: 0 });
    expect((await project.json("workers")).queued).toMatchObject([{ job: "plain", parameters: { day: "mon" } }]);
    expect(await loseQueues()).toBe(1);

    const killed = await worker();
    await waiting(killed);
    await killed.end("SIGKILL");
    const drained = await worker();
    await waiting(drained);
    drained.child.kill("SIGTERM");
    await drained.printed(/drains/);
    // A second signal rolls the chunk in hand back.
    expect(await drained.end("SIGTERM")).toMatchObject({ code: 0 });
    allow(200);
    const last = await worker();

    await last.printed(/execution 3: COMPLETED/);
    await expect.poll(async () => (await project.json("workers")).queued).toEqual([]);
    expect((await explorer.executions()).items.map(({ exitStatus }) => exitStatus.code)).toEqual([
      "COMPLETED",
      "STOPPED",
      "CRASHED",
    ]);
    expect(await items()).toEqual(range(1, 200));
    expect(await project.cli("enqueue jobs.js --job plain day=mon")).toMatchObject({ code: 3 });
  });

  test("can be cancelled while it waits, and not while it runs", async () => {
    const { project, worker, allow, waiting, explorer } = await testCluster(backend);
    allow(0);
    for (const day of ["mon", "tue"]) await project.cli(`enqueue jobs.js --job plain day=${day}`);
    const [monday, tuesday] = (await project.json("workers")).queued;

    expect(await project.cli(`dequeue ${monday.id}`)).toMatchObject({ code: 0 });
    expect(await project.cli(`dequeue ${monday.id}`)).toMatchObject({ code: 1 });
    const only = await worker();
    await waiting(only);
    expect(await project.cli(`dequeue ${tuesday.id}`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("batchwright stop 1"),
    });
    allow(200);

    await expect.poll(async () => (await project.json("workers")).queued).toEqual([]);
    expect((await explorer.executions()).items).toMatchObject([{ status: "COMPLETED", parameters: { day: "tue" } }]);
  });

  test("that fails is not run again, and one with partitions does not wait for its own slot", async () => {
    const { project, worker, explorer } = await testCluster(backend, "postgres", { FAIL_AT: "150" });
    const only = await worker();

    await project.cli("enqueue jobs.js --job parts count=2");

    await only.printed(/1 of 2 partitions failed/);
    await expect.poll(async () => (await project.json("workers")).queued).toEqual([]);
    expect((await explorer.executions()).items).toMatchObject([{ status: "FAILED" }]);
  });
});
