import { setTimeout as sleep } from "node:timers/promises";
import { flow, job, jobStep, LockTimeoutError, split, tasklet, type Job, type Locks, type Step } from "batchwright";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { failureOf, testBatch } from "../support/batch.ts";
import { onEachDatabase, type Dialect } from "../support/databases.ts";

/** A step that stays at work until it is let go. */
function gate(name: string, locks?: Locks) {
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  const state = { hasEntered: false, open, step: undefined as unknown as Step };
  state.step = tasklet(name, () => ((state.hasEntered = true), opened), { ...(locks && { locks }) });
  return state;
}

const idle = (name: string, locks: Locks = {}) => tasklet(name, () => {}, { locks });

async function setUp(dialect: Dialect) {
  const batch = await testBatch(dialect);
  const listed = async () =>
    (await batch.explorer.locks()).map(
      (lock) => `${lock.resource} ${lock.mode} ${lock.state} ${lock.job}/${lock.step ?? ""}`,
    );
  /** Starts a job that holds or awaits `locks` until it is let go. */
  const hold = async (name: string, locks: Locks) => {
    const work = gate("work");
    const running = await batch.launcher.start(job(name, { locks, steps: [work.step] }));
    await expect.poll(async () => (await listed()).some((line) => line.endsWith(` ${name}/`))).toBe(true);
    return { ...running, finish: () => (work.open(), running.completion) };
  };
  return { ...batch, listed, hold };
}

onEachDatabase("locks", (dialect) => {
  it("are shared or exclusive, and go to those who wait in the order of asking", async () => {
    const { listed, hold, column } = await setUp(dialect);
    const readers = [
      await hold("a", { shared: ["rates"] }),
      await hold("b", { shared: ["rates"], exclusive: ["Rates"] }),
    ];
    const writer = await hold("c", { exclusive: ["rates"] });
    const late = await hold("d", { shared: ["rates"] });
    expect((await listed()).sort()).toEqual([
      "Rates exclusive held b/",
      "rates exclusive waiting c/",
      "rates shared held a/",
      "rates shared held b/",
      "rates shared waiting d/",
    ]);
    for (const reader of readers) await reader.finish();
    await expect.poll(listed).toEqual(["rates exclusive held c/", "rates shared waiting d/"]);
    await writer.finish();
    await late.finish();
    expect(await column("select count(*) from BATCH_RESOURCE_LOCK")).toEqual([0]);
  });

  it("fail the one that waits too long, which names the holder, runs nothing and can be restarted", async () => {
    const { launcher, hold, listed } = await setUp(dialect);
    const holder = await hold("billing", { exclusive: ["ledger"] });
    const ran: string[] = [];
    const listeners = [{ beforeStep: () => void ran.push("hook") }];
    const locks = { shared: ["ledger"], timeout: "150ms" } as const;
    const report = job("report", { steps: [tasklet("sum", () => ran.push("sum"), { locks, listeners })] });
    const { cause, execution } = await failureOf(launcher.run(report));
    expect(cause).toBeInstanceOf(LockTimeoutError);
    expect(execution.steps[0]?.exitStatus.description).toContain(
      `"ledger" is held (exclusive) by job "billing" (execution 1, process ${process.pid} on`,
    );
    expect([ran, await listed()]).toEqual([[], ["ledger exclusive held billing/"]]);
    await holder.finish();
    await launcher.run(report);
    expect(ran).toEqual(["hook", "sum"]);
  });

  it("are held by a step only while it runs, however it ends", async () => {
    const { launcher, listed } = await setUp(dialect);
    const seen: string[][] = [];
    const look = async () => void seen.push(await listed());
    const failing = tasklet("post", () => look().then(() => Promise.reject(new Error("Not now."))), {
      locks: { exclusive: ["ledger"] },
      on: { FAILED: [tasklet("after", look)] },
    });
    await failureOf(launcher.run(job("billing", { steps: [tasklet("before", look), failing] })));
    expect(seen).toEqual([[], ["ledger exclusive held billing/post"], []]);
  });

  it("let a job that waits be stopped", async () => {
    const { hold, listed } = await setUp(dialect);
    const [holder, waiter] = [await hold("a", { exclusive: ["x"] }), await hold("b", { exclusive: ["x"] })];
    waiter.stop();
    expect((await failureOf(waiter.completion)).execution).toMatchObject({ status: "STOPPED", steps: [] });
    expect(await listed()).toEqual(["x exclusive held a/"]);
    await holder.finish();
  });

  it("of a job include its steps', which then wait for each other and for nobody else", async () => {
    const { launcher, listed, hold } = await setUp(dialect);
    const gates = [gate("left", { exclusive: ["x"] }), gate("right", { exclusive: ["x"] })];
    const steps = [
      split(
        "both",
        gates.map(({ step }) => [step]),
      ),
    ];
    const running = await launcher.start(
      job("a", { locks: ({ day }) => ({ shared: ["x", `day ${String(day)}`] }), steps }),
      { day: 1 },
    );
    await expect.poll(async () => (await listed()).filter((line) => line.includes("waiting"))).toHaveLength(1);
    expect(await listed()).toEqual(expect.arrayContaining(["day 1 shared held a/", "x exclusive held a/"]));
    const stranger = await hold("b", { shared: ["x"] });
    await expect.poll(() => gates.filter(({ hasEntered }) => hasEntered)).toHaveLength(1);
    for (const { open } of gates) open();
    await running.completion;
    await stranger.finish();
  });

  it("never deadlock and never clash, however jobs, flows, splits and nested jobs name them", async () => {
    const { launcher } = await setUp(dialect);
    const names = fc.subarray(["a", "b", "c"], { maxLength: 2 });
    const drawn = fc.sample(fc.record({ shared: names, exclusive: names }), { seed: 7, numRuns: 60 });
    const next = (): Locks => ({ ...drawn.pop(), timeout: "45s" });
    const active = new Set<Locks>();
    const clashes: string[] = [];
    let finished = 0;
    const work = (name: string) => {
      const locks = next();
      const run = async () => {
        const clash = (one: Locks, other: Locks) =>
          one.exclusive?.some((each) => [other.shared, other.exclusive].flat().includes(each));
        if ([...active].some((other) => clash(locks, other) || clash(other, locks))) clashes.push(name);
        active.add(locks);
        await sleep(5);
        active.delete(locks);
        finished++;
      };
      return tasklet(name, run, { locks });
    };
    const tangle = (index: number): Job => {
      const inner = job(`inner ${index}`, { locks: next(), steps: [work("deep")] });
      const branches = [[work("left")], [flow("flow", [work("right")], { locks: next() })], [jobStep("nest", inner)]];
      return job(`outer ${index}`, { locks: index % 2 ? next() : {}, steps: [split("all", branches)] });
    };
    await Promise.all([0, 1, 2, 3].map((index) => launcher.run(tangle(index))));
    expect([clashes, finished]).toEqual([[], 12]);
  });
});

describe("locks", () => {
  it("of a nested job that depend on its parameters must be named outside, if anything there holds locks", async () => {
    const { launcher } = await setUp("sqlite");
    const inner = job("inner", { steps: () => [idle("work", { exclusive: ["x"] })] });
    const outer = (name: string, own: Locks, named: Locks) =>
      job(name, { locks: own, steps: [jobStep("nest", inner, { locks: named })] });
    const refused = await failureOf(launcher.run(outer("a", { shared: ["x"] }, {})));
    expect(refused.message).toContain("Name it in the locks of its jobStep");
    await launcher.run(outer("b", { shared: ["x"] }, { exclusive: ["x"] }));
    await launcher.run(outer("c", {}, {}));
  });

  it.each([
    [["ledger"], "lists of names"],
    [{ exclusive: "ledger" }, "lists of names"],
    [{ exclusiv: ["ledger"] }, 'no option "exclusiv"'],
    [{ shared: [""] }, "a resource needs a name"],
    [{ shared: ["x"], timeout: 5 }, "locks.timeout must be a duration"],
  ])("are refused as %j before anything is stored", async (locks: never, message) => {
    const { launcher, explorer } = await setUp("sqlite");
    await expect(launcher.run(job("a", { steps: [idle("work", locks)] }))).rejects.toThrow(message);
    await expect(launcher.run(job("b", { locks: () => locks, steps: [idle("work")] }))).rejects.toThrow(message);
    expect((await explorer.executions()).items).toEqual([]);
  });
});
