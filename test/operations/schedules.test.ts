import { BatchError, iterableReader, job, JobOperator, step, tasklet } from "batchwright";
import { listSchedules, Scheduler, supervise, type JobRunner, type Schedule } from "batchwright/operations";
import { describe, expect, test } from "vitest";
import { testBatch } from "../support/batch.ts";
import { onEachDatabase, type Dialect } from "../support/databases.ts";
import { gate, localRunner } from "./local-runner.ts";

/** A scheduled job, and a clock that the test sets. `work` is awaited in each run. */
async function scheduled(dialect: Dialect, schedule: Schedule, start: string, work = async () => {}) {
  const batch = await testBatch(dialect);
  const runs: Record<string, unknown>[] = [];
  const steps = [
    step("work")
      .read(iterableReader(() => [1]))
      .process(async (n, { params }) => (runs.push(params), await work(), n))
      .write(() => {}),
  ];
  let now = Date.parse(start);
  const runner = localRunner(batch.launcher, job("tick", { schedules: [schedule], steps }));
  const another = async (own: JobRunner = runner) => {
    const made = new Scheduler(batch.repository, own, { log: (entry) => batch.logged.push(entry), now: () => now });
    await made.register();
    return made;
  };
  const scheduler = await another();
  const setClock = (time: string) => void (now = Date.parse(time));
  const runUntil = async (time: string) => {
    setClock(time);
    while ((await scheduler.startDue()) > 0) await runner.ended();
  };
  const times = () => runs.map((params) => (params["schedule.time"] as Date).toISOString().slice(5, 16));
  return { ...batch, runner, scheduler, another, setClock, runUntil, runs, times };
}

const hourly = { cron: "0 * * * *" };

onEachDatabase("a schedule", (dialect) => {
  test("runs every tick since it was registered, in order, with the day of its own zone", async () => {
    const daily: Schedule = { cron: "0 8 * * *", timeZone: "Pacific/Auckland", params: ({ day }) => ({ day }) };
    const { runUntil, runs, repository } = await scheduled(dialect, daily, "2024-01-01T00:00Z");
    await runUntil("2024-01-02T19:00Z");

    expect(runs).toEqual([
      { day: "2024-01-02", "schedule.time": new Date("2024-01-01T19:00Z") },
      { day: "2024-01-03", "schedule.time": new Date("2024-01-02T19:00Z") },
    ]);
    expect(await listSchedules(repository)).toMatchObject([
      {
        job: "tick",
        next: new Date("2024-01-03T19:00Z"),
        last: { time: new Date("2024-01-02T19:00Z"), status: "COMPLETED" },
      },
    ]);
  });

  test("is run once by two schedulers that both decided on it, even if it fails and its parameters differ", async () => {
    let calls = 0;
    const unsteady = { ...hourly, params: () => ({ call: calls++ }) };
    const fails = () => Promise.reject(new Error("no"));
    const { runner, another, setClock, runUntil, times, column } = await scheduled(
      dialect,
      unsteady,
      "2024-01-01T00:30Z",
      fails,
    );
    const slow = await another({
      ...runner,
      start: async (...args) => (await runUntil("2024-01-01T01:00Z"), runner.start(...args)),
    });
    setClock("2024-01-01T01:00Z");

    expect(await slow.startDue()).toBe(0);
    expect([calls, times()]).toEqual([2, ["01-01T01:00"]]);
    expect(await column("select count(*) from batch_job_instance")).toEqual([1]);
  });

  test("keeps a tick whose launch did not happen, and says why", async () => {
    const { runner, another, setClock, runUntil, times, repository } = await scheduled(
      dialect,
      hourly,
      "2024-01-01T00:30Z",
    );
    const broken = await another({ ...runner, start: () => Promise.reject(new Error("out of processes")) });
    setClock("2024-01-01T01:00Z");
    await broken.startDue();
    expect((await listSchedules(repository))[0]?.error).toMatch(/01:00:00.*out of processes/);

    await runUntil("2024-01-01T01:10Z");
    expect(times()).toEqual(["01-01T01:00"]);
    expect((await listSchedules(repository))[0]?.error).toBeNull();
  });
});

test("a launch that hangs holds up no other schedule", { tags: "slow" }, async () => {
  const { repository, launcher, explorer } = await testBatch("sqlite");
  const everySecond = (name: string) => ({ cron: "* * * * * *", name, params: { name } });
  const runner = localRunner(
    launcher,
    job("j", { schedules: ["stuck", "fine"].map(everySecond), steps: [tasklet("t", () => {})] }),
  );
  const start: JobRunner["start"] = (...args) =>
    args[1].name === "stuck" ? gate().opened.then(() => runner.start(...args)) : runner.start(...args);
  const supervisor = await supervise(repository, { ...runner, start }, { log() {} });
  await expect.poll(async () => (await explorer.executions()).items.length).toBeGreaterThan(1);
  await supervisor.stop();
  await runner.ended();
});

describe("missed ticks", () => {
  test.each([
    ["all", "03:30", ["01-01T01:00", "01-01T02:00", "01-01T03:00"]],
    ["latest", "03:30", ["01-01T03:00"]],
    ["latest", "03:00", ["01-01T03:00"]],
    ["skip", "03:30", []],
    ["skip", "03:00:40", ["01-01T03:00"]],
  ] as const)("under %s, for a scheduler that is back at %s", async (missed, back, expected) => {
    const { runUntil, times, logged } = await scheduled("sqlite", { ...hourly, missed }, "2024-01-01T00:30Z");
    await runUntil(`2024-01-01T${back}Z`);
    await runUntil("2024-01-01T04:00Z");
    expect(times()).toEqual([...expected, "01-01T04:00"]);
    expect(logged.some(({ message }) => message.startsWith("Passed over"))).toBe(missed !== "all");
  });

  test("are not made up for a schedule whose times have changed", async () => {
    const { another, runner, setClock, repository } = await scheduled(
      "sqlite",
      { cron: "@monthly" },
      "2024-01-01T00:30Z",
    );
    setClock("2024-01-20T00:30Z");
    await another({ ...runner, jobs: new Map([["tick", job("tick", { schedules: [hourly], steps: [] })]]) });
    expect(await listSchedules(repository)).toMatchObject([{ cron: hourly.cron, next: new Date("2024-01-20T01:00Z") }]);
  });
});

test.each([
  ["wait", 0, ["01-01T01:00", "01-01T02:00", "01-01T03:00"]],
  ["allow", 1, ["01-01T01:00", "01-01T02:00", "01-01T03:00"]],
  ["skip", 0, ["01-01T01:00", "01-01T03:00"]],
] as const)("a tick that finds the last run going, under %s", async (overlap, started, expected) => {
  const { opened, open } = gate();
  const { scheduler, runner, setClock, runUntil, times } = await scheduled(
    "sqlite",
    { ...hourly, overlap },
    "2024-01-01T00:30Z",
    () => opened,
  );
  setClock("2024-01-01T01:00Z");
  await scheduler.startDue();
  await expect.poll(times).toHaveLength(1);
  setClock("2024-01-01T02:00Z");
  expect(await scheduler.startDue()).toBe(started);
  open();
  await runner.ended();
  await runUntil("2024-01-01T03:00Z");
  // Runs that overlap may reach their step in either order.
  expect(overlap === "allow" ? times().sort() : times()).toEqual(expected);
});

describe("a change of the clocks", () => {
  // Berlin went from 02:00 to 03:00 at 01:00Z on 31 March 2024, and from 03:00 to 02:00 at 01:00Z on 27 October.
  test.each([
    [
      "a time that does not exist runs right after the gap",
      "30 2 * * *",
      "03-30T12:00",
      "04-01T12:00",
      ["03-31T01:00", "04-01T00:30"],
    ],
    ["so does one in a list", "30 2,14 * * *", "03-30T20:00", "03-31T20:00", ["03-31T01:00", "03-31T12:30"]],
    ["a time that occurs twice runs once", "30 2 * * *", "10-26T12:00", "10-28T12:00", ["10-27T00:30", "10-28T01:30"]],
    [
      "an interval keeps its pace in spring",
      "30 * * * *",
      "03-31T00:00",
      "03-31T02:00",
      ["03-31T00:30", "03-31T01:30"],
    ],
    ["and in autumn", "30 * * * *", "10-27T00:00", "10-27T03:00", ["10-27T00:30", "10-27T01:30", "10-27T02:30"]],
  ])("%s", async (_title, cron, from, to, expected) => {
    const { runUntil, times } = await scheduled("sqlite", { cron, timeZone: "Europe/Berlin" }, `2024-${from}Z`);
    await runUntil(`2024-${to}Z`);
    expect(times()).toEqual(expected);
  });

  test("a clock that is set back repeats nothing, even for a scheduler that starts afresh", async () => {
    const { runUntil, another, times } = await scheduled("sqlite", hourly, "2024-01-01T00:30Z");
    await runUntil("2024-01-01T02:00Z");
    await runUntil("2024-01-01T00:10Z");
    await another();
    await runUntil("2024-01-01T03:00Z");
    expect(times()).toEqual(["01-01T01:00", "01-01T02:00", "01-01T03:00"]);
  });
});

test.each([
  [{ cron: "61 * * * *" }, /Job "tick", schedule "61 \* \* \* \*": .*61/],
  [{ cron: "0 0 30 2 *" }, /never falls due/],
  [{ cron: "@daily", timeZone: "Europe/Berlim" }, /Europe\/Berlim/],
])("the schedule %o is refused at the start", async (schedule, message) => {
  await expect(scheduled("sqlite", schedule, "2024-01-01T00:00Z")).rejects.toThrow(message);
});

test("a tick that someone runs by hand is not tried again and again, and is no error if they give it up", async () => {
  const held = gate();
  const work = () => held.opened.then(() => Promise.reject(new Error("no")));
  const { runner, another, setClock, runUntil, logged, repository } = await scheduled(
    "sqlite",
    hourly,
    "2024-01-01T00:30Z",
    work,
  );
  const { executionId } = await runner.start("tick", { "schedule.time": new Date("2024-01-01T01:00Z") });
  let tries = 0;
  const running = () => (tries++, Promise.reject(new BatchError("ALREADY_RUNNING", "It runs.")));
  const eager = await another({ ...runner, start: running });
  setClock("2024-01-01T01:00Z");
  for (const _ of [1, 2, 3]) await eager.startDue();
  expect(tries).toBe(1);

  held.open();
  await runner.ended();
  await new JobOperator(repository).abandon(executionId);
  await runUntil("2024-01-01T01:00Z");
  expect(await listSchedules(repository)).toMatchObject([{ next: new Date("2024-01-01T02:00Z"), error: null }]);
  expect(logged.filter(({ message }) => message.includes("will try again"))).toEqual([]);
});
