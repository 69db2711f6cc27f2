import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { describePostgres } from "../support/databases.ts";
import { onEachBackend, testCluster } from "./cluster.ts";

onEachBackend("remote chunking", (backend) => {
  test("processes on workers, and outlasts a killed one, a lost queue and a killed manager", async () => {
    const { project, worker, allow, waiting, loseQueues, items, column, explorer } = await testCluster(backend);
    allow(0);
    const killed = await worker();
    const manager = project.start("run jobs.js --job chunks");
    await waiting(killed);
    await killed.end("SIGKILL");
    expect(await loseQueues()).toBeGreaterThan(0);

    allow(100);
    const second = await worker("--slots 8");
    await expect.poll(async () => (await items()).length).toBeGreaterThan(90);
    await manager.end("SIGKILL");
    allow(300);

    expect(await project.cli("run jobs.js --job chunks")).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 300).filter((n) => n !== 7));
    expect(await column(`select n from items where pid not in (${killed.pid}, ${second.pid})`)).toEqual([]);
    expect((await explorer.rejects(1)).items).toMatchObject([{ phase: "process", error: "7 is bad" }]);
  });

  test("does not wait for ever where there is no worker", async () => {
    const { project } = await testCluster(backend, "postgres", { WAIT_FOR: "300ms" });

    const { error } = await project.json("run jobs.js --job chunks");

    expect(error.message).toMatch(/None in pool "default" has job "chunks"/);
  });

  test("gives up items that end every worker", async () => {
    const { project } = await testCluster(backend, "postgres", { DIE_AT: "1" });
    const manager = project.start("run jobs.js --job chunks");

    // The worker after the fifth gets no call for the item, and so lives.
    for (const _ of range(1, 5)) await project.cli("worker jobs.js --slots 8 --lease 500ms");
    project.start("worker jobs.js --slots 8 --lease 500ms");

    expect(await manager.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("5 workers in a row") });
  });
});

describePostgres("remote chunking", () => {
  test("does not wait for ever for the only worker, which has died with a request in hand", async () => {
    const { project, worker, allow, waiting, query } = await testCluster("postgres", "postgres", { WAIT_FOR: "1s" });
    allow(0);
    const only = await worker("--slots 8");
    const manager = project.json("run jobs.js --job chunks");
    await waiting(only);
    await only.end("SIGKILL");
    await query("update batch_worker set renewed_time = renewed_time - interval '1 minute'");

    expect((await manager).error).toMatchObject({ code: "NO_WORKERS" });
  });

  test("stops at once while it waits for a worker", async () => {
    const { project } = await testCluster("postgres");
    const manager = project.start("run jobs.js --job chunks");
    await manager.printed(/Waiting up to 1m for a worker/);

    expect(await manager.end("SIGTERM")).toMatchObject({ code: 5 });
  });
});
