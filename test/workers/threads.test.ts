import { describe, expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { testCluster } from "./cluster.ts";

const RUN = "run jobs.js --job parts count=6";
const IN_THREADS = { WHERE: "threads" };

onEachDatabase("partitions in threads", (dialect) => {
  test("outlast a kill, an error and a thread that exits", async () => {
    const { project, items, explorer } = await testCluster(undefined, dialect, IN_THREADS);

    const killed = await project.cli(RUN, { env: { DIE_AT: "235" } });
    const failed = await project.json(RUN, { env: { FAIL_AT: "415", EXIT_AT: "525" } });
    const resumed = await project.json(RUN);

    expect(killed.signal).toBe("SIGKILL");
    expect(failed.error.message).toMatch(/2 of 6 partitions failed: "p5", "p6".*415 is bad/);
    expect((await explorer.execution(2))?.failures).toContainEqual(
      expect.objectContaining({ step: "copy:p6", code: "THREAD_DIED" }),
    );
    expect(resumed.steps.map(({ read }: { read: number }) => read).sort((a: number, b: number) => a - b)).toEqual([
      80, 90, 600,
    ]);
    expect(await items()).toEqual(range(1, 600));
    expect((await explorer.execution(3))?.context.get("sum")).toBe(180_300n);
  });
});

describe("partitions in threads", () => {
  test("stop with their job, and log through it", async () => {
    const { project, allow, waiting, items } = await testCluster(undefined, "sqlite", IN_THREADS);
    allow(0);
    const manager = project.start(RUN);
    await waiting(manager);

    manager.child.kill("SIGTERM");
    await manager.printed(/Got SIGTERM/);
    allow(600);
    expect(await manager.ended).toMatchObject({ code: 5 });

    expect(await project.cli(RUN)).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 600));
  });

  test("end at the step's timeout, even in an endless loop", async () => {
    const { project } = await testCluster(undefined, "sqlite", IN_THREADS);

    const { error, steps } = await project.json(RUN, { env: { SPIN_AT: "15", TIMEOUT: "2s" } });

    expect(error.code).toBe("TIMED_OUT");
    expect(steps.filter(({ status }: { status: string }) => status === "STARTED")).toEqual([]);
  });
});
