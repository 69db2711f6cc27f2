import { BatchError, job, tasklet } from "batchwright";
import {
  abandonTicks,
  listOwed,
  listSchedules,
  purge,
  Scheduler,
  type JobRunner,
  type Schedule,
} from "batchwright/operations";
import { expect, test } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, type Dialect } from "../support/databases.ts";
import { gate, localRunner } from "./local-runner.ts";

const MINUTE = 60_000;
const START = Date.parse("2024-01-01T00:00Z");

/** Servers of one job, on a clock that counts minutes. `ran` has the minute of each tick that has run. */
async function site(dialect: Dialect, work = async (_params: Record<string, unknown>) => {}) {
  const batch = await testBatch(dialect);
  const ran: number[] = [];
  let now = START;
  const version = (schedules: Schedule[]) =>
    job("tick", {
      schedules,
      steps: [
        tasklet("note", ({ params }) => {
          ran.push((Number(params["schedule.time"]) - START) / MINUTE);
          return work(params);
        }),
      ],
    });
  const setClock = (minute: number) => void (now = START + minute * MINUTE);
  const serve = async (minute: number, schedules: Schedule[], limit = (runner: JobRunner) => runner) => {
    setClock(minute);
    const runner = localRunner(batch.launcher, version(schedules));
    const options = { log: batch.logged.push.bind(batch.logged), now: () => now };
    const scheduler = new Scheduler(batch.repository, limit(runner), options);
    await scheduler.register();
    /** Runs all that is due. A round in which the server only takes the schedules over starts nothing. */
    const catchUp = async (at?: number) => {
      if (at !== undefined) setClock(at);
      while ((await scheduler.startDue()) + (await runner.ended(), await scheduler.startDue()) > 0)
        await runner.ended();
    };
    return { scheduler, runner, catchUp };
  };
  const said = () => batch.logged.map(({ message }) => message).join("\n");
  return { ...batch, ran, version, serve, setClock, said };
}

const hourly = { cron: "0 * * * *" };
const halfPast = { cron: "30 * * * *" };
const yearly = { cron: "0 0 1 6 *" };

onEachDatabase("a deployment", (dialect) => {
  test("that changes a schedule runs the ticks that the old one owed, and then the new ones", async () => {
    const { serve, ran, repository } = await site(dialect);
    await serve(10, [hourly]);
    const changed = await serve(130, [halfPast]);
    expect(await listSchedules(repository)).toMatchObject([{ ...halfPast, next: new Date(START + 60 * MINUTE) }]);
    await changed.catchUp(220);
    expect(ran).toEqual([60, 120, 150, 210]);
  });

  test("that removes a schedule leaves its ticks waiting, until a person gives them up", async () => {
    const { serve, ran, repository } = await site(dialect);
    await serve(10, [hourly]);
    await (await serve(190, [])).catchUp(600);
    await purge(repository, { olderThan: "0s" });

    const what = expect.stringMatching(/^3 ticks are due, from 2024-01-01T01:00\S+ to 2024-01-01T03:00/);
    expect(await listOwed(repository)).toMatchObject([
      { kind: "ticks", what, reason: expect.stringMatching(/removed/) },
    ]);
    expect(await abandonTicks(repository, "tick")).toMatchObject([{ what }]);
    expect([await listOwed(repository), ran]).toEqual([[], []]);
    await expect(abandonTicks(repository, "tock")).rejects.toThrow(/No server has stored/);
  });
});

test("the ticks of a schedule that has been removed show as waiting at once", async () => {
  const { serve, repository } = await site("sqlite");
  const quarters = Math.floor((4 * (Date.now() - START)) / MINUTE);
  await serve((quarters - 1) / 4, [{ cron: "*/15 * * * * *" }]);
  await serve(quarters / 4, []);
  expect(await listOwed(repository)).toMatchObject([{ kind: "ticks", reason: expect.stringMatching(/removed/) }]);
});

test("a renamed schedule waits for the run that it started under its old name", async () => {
  const held = gate();
  const { serve, ran, setClock } = await site("sqlite", () => held.opened);
  const old = await serve(10, [hourly]);
  setClock(60);
  await old.scheduler.startDue();
  const renamed = await serve(130, [{ ...hourly, name: "close" }]);
  expect(await renamed.scheduler.startDue()).toBe(0);
  held.open();
  await old.runner.ended();
  await renamed.catchUp(180);
  expect(ran).toEqual([60, 120, 180]);
});

test("one schedule's ticks are not run with the parameters of another", async () => {
  const { serve, ran } = await site("sqlite");
  await serve(10, [{ ...hourly, name: "europe" }]);
  await (await serve(70, [{ ...halfPast, name: "asia" }])).catchUp(90);
  expect(ran).toEqual([90]);
});

test.each([
  ["has had no tick", yearly, 200, [60, 120, 180, 240]],
  ["has had ticks", halfPast, 160, [60, 90, 150, 180, 240]],
])("after a rollback from a schedule that %s, no time is lost or run twice", async (_title, next, back, expected) => {
  const { serve, ran } = await site("sqlite");
  await (await serve(10, [hourly])).catchUp(60);
  await (await serve(70, [next])).catchUp(back);
  await (await serve(back, [hourly])).catchUp(240);
  expect(ran).toEqual(expected);
});

test("a schedule that comes back after more than a day counts as new", async () => {
  const { serve, ran } = await site("sqlite");
  await serve(10, [hourly]);
  await serve(20, []);
  await (await serve(3010, [hourly])).catchUp(3060);
  expect(ran).toEqual([3060]);
});

test("an old server leaves the job to a newer one while that lives, and then goes on by itself", async () => {
  const { serve, ran, said } = await site("sqlite");
  const old = await serve(10, [hourly]);
  const newer = await serve(20, [yearly]);
  await newer.catchUp(130);
  await old.catchUp();
  expect([ran, said()]).toEqual([[], expect.stringContaining("A newer server has other schedules")]);
  await old.catchUp(180);
  expect(ran).toEqual([60, 120, 180]);
});

test.each([1, 2, 3, 4])(
  "under renamings, rollbacks, outages and purges each tick runs once (seed %i)",
  async (seed) => {
    const random = (below: number) => (seed = (seed * 48_271) % 2_147_483_647) % below;
    const { serve, ran, repository } = await site("sqlite");
    const versions = [hourly, { ...hourly, name: "close" }, { ...hourly, name: "close", timeZone: "Europe/Berlin" }];
    const servers = [await serve(1, [hourly]), await serve(1, [hourly])];
    let minute = 1;
    for (const _ of range(1, 30)) {
      minute += random(90);
      const [action, which] = [random(5), random(2)];
      if (action < 2) servers[which] = await serve(minute, [versions[random(3)]!]);
      else if (action < 4) await servers[which]!.catchUp(minute);
      else await purge(repository, { olderThan: "0s" });
    }
    await servers[0]!.catchUp(++minute);
    expect(ran).toEqual(range(1, Math.floor(minute / 60)).map((hour) => hour * 60));
  },
);

/** Has three places. */
function limited(runner: JobRunner): JobRunner {
  let free = 3;
  return {
    ...runner,
    freePlaces: () => free,
    async start(...args) {
      if (free === 0) throw new BatchError("TOO_MANY_RUNNING", "No place is free.");
      free--;
      const started = await runner.start(...args);
      return { ...started, exited: started.exited.finally(() => free++) };
    },
  };
}

test("a backlog is reported, and leaves a place to other schedules, which say so if none is left", async () => {
  const held = gate();
  const names: unknown[] = [];
  const { serve, setClock, said, repository } = await site("sqlite", ({ name }) => (names.push(name), held.opened));
  const named = (name: string, cron: string): Schedule => ({ name, cron, overlap: "allow", params: { name } });
  const schedules = [named("feed", "* * * * *"), named("pay", "0 4 * * *"), named("tax", "1 4 * * *")];
  const { scheduler, runner } = await serve(0, schedules, limited);
  for (const minute of [200, 200, 200, 200, 240, 241]) {
    setClock(minute);
    await scheduler.startDue();
  }

  await expect.poll(() => names).toEqual(["feed", "feed", "pay"]);
  expect(said().match(/is behind\. More than 100 ticks are due, from 2024-01-01T00:01/g)).toHaveLength(1);
  expect((await listSchedules(repository)).at(-1)?.error).toMatch(/04:01.*No place is free/);
  held.open();
  await runner.ended();
});

test("the schedule that has waited longest gets the next place", async () => {
  const names: unknown[] = [];
  const { serve } = await site("sqlite", async ({ name }) => void names.push(name));
  let isTaken = false;
  const oneAtATime = (runner: JobRunner): JobRunner => ({
    ...runner,
    async start(...args) {
      if (isTaken) throw new BatchError("TOO_MANY_RUNNING", "No place is free.");
      isTaken = true;
      const started = await runner.start(...args);
      await started.exited.finally(() => (isTaken = false));
      return started;
    },
  });
  const schedules = ["a", "b"].map((name) => ({ ...hourly, name, params: { name } }));
  await (await serve(0, schedules, oneAtATime)).catchUp(180);
  expect(names.join("")).toBe("ababab");
});

test("runs that fail are reported, and wait until they are restarted or abandoned", async () => {
  const { serve, said, repository, operator } = await site("sqlite", () => Promise.reject(new Error("Away.")));
  await (await serve(0, [hourly])).catchUp(180);
  await expect.poll(said).toMatch(/03:00\S+ has failed, which makes 3 in a row.*Away/);

  await operator.abandon(1);
  expect(await listOwed(repository)).toContainEqual(
    expect.objectContaining({ executionId: 2, what: "The schedules have left 2 runs failed or stopped." }),
  );
});

test("a tick that a person has run and stopped is not started again by its schedule", async () => {
  let fails = true;
  const { serve, version, launcher, operator, ran } = await site("sqlite", async () => {
    if (fails) throw new Error("no");
  });
  const { catchUp } = await serve(0, [hourly]);
  await failureOf(launcher.run(version([hourly]), { "schedule.time": new Date(START + 60 * MINUTE) }));
  await operator.stop(1);
  fails = false;
  await catchUp(120);
  expect(ran).toEqual([60, 120]);
});

test.each([
  ["an earlier time that has passed", "0 22 * * *", 22.5, [22, 46]],
  ["an earlier time, after the day's run", "0 22 * * *", 23.5, [23, 46]],
  ["several times, of which one is to come", "0,45 22 * * *", 22.5, [22.75, 46]],
])("a daily schedule that is moved to %s has one run that day", async (_, cron, hour, hours) => {
  const { serve, ran } = await site("sqlite");
  await serve(10, [{ cron: "0 23 * * *" }]);
  await (await serve(hour * 60, [{ cron }])).catchUp(46 * 60);
  expect(ran).toEqual(hours.map((each) => each * 60));
});
