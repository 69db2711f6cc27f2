import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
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
});
