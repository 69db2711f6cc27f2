import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { job, JobExecutionError, jobStep, step, tasklet, type JobParameters, type Schedule } from "batchwright";
import { csvReader } from "batchwright/files";
import { listOwed, listSchedules, purge, Scheduler } from "batchwright/operations";
import { enqueue } from "batchwright/workers";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { localRunner } from "../operations/local-runner.ts";
import { failureOf, testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory } from "../support/databases.ts";

const DAY = "2026-03-03";
const nightly: Schedule = { cron: "30 22 * * *", params: ({ day }) => ({ day }) };
const at = (time: string) => ({ "schedule.time": new Date(time) });
const tick = { day: DAY, ...at(`${DAY}T22:30Z`) };

/** A job that notes the parameters of each run that does its work, and fails while `state.isDown`. */
function posting(options: object = {}) {
  const runs: JobParameters[] = [];
  const state = { isDown: false };
  const work = tasklet("post", ({ params }) => {
    if (state.isDown) throw new Error("The ledger is down.");
    runs.push(params);
  });
  return { post: job("post", { ...options, steps: [work] }), runs, state, days: () => runs.map(({ day }) => day) };
}

function inputFile() {
  const directory = scratchDirectory();
  const file = join(directory, "in.csv");
  writeFileSync(file, "n\n1\n2\n3\n");
  mkdirSync(join(directory, "sub"));
  symlinkSync(file, join(directory, "link.csv"));
  return { directory, file, link: join(directory, "link.csv") };
}

const codeOf = async (launch: Promise<unknown>) => (await failureOf(launch)).code;

onEachDatabase("one piece of work", (dialect) => {
  test("is done once by launches that race, and is still refused after a purge", async () => {
    const { launcher, repository } = await testBatch(dialect);
    const { file, link } = inputFile();
    const { post, runs } = posting({ schedules: [{ ...nightly, params: ({ day }: typeof tick) => ({ day, file }) }] });
    const around = (name: string) => job(name, { steps: [jobStep("post", post, { params: { day: DAY, file } })] });
    const direct = [{ ...tick, file }, ...[file, link, relative(".", file)].map((each) => ({ day: DAY, file: each }))];

    const outcomes = await Promise.allSettled([
      ...direct.map((params) => launcher.run(post, params)),
      launcher.run(around("first")),
    ]);
    expect(outcomes.filter((each) => "reason" in each && !(each.reason instanceof JobExecutionError))).toEqual([]);
    expect(runs).toHaveLength(1);

    await launcher.run(around("first")).catch(() => {});
    await purge(repository, { olderThan: "0s", job: "post" });
    for (const params of direct) expect(await codeOf(launcher.run(post, params))).toBe("ALREADY_COMPLETE");
    await launcher.run(around("second"));
    expect(runs).toHaveLength(1);
  });

  test("that a person has done is passed over by its schedule, and the other way round", async () => {
    const batch = await testBatch(dialect);
    const { post, days } = posting({ schedules: [nightly] });
    const runner = localRunner(batch.launcher, post);
    let now = Date.parse(`${DAY}T12:00Z`);
    const scheduler = new Scheduler(batch.repository, runner, {
      log: (each) => batch.logged.push(each),
      now: () => now,
    });
    await scheduler.register();
    await batch.launcher.run(post, { day: DAY });

    for (const day of [DAY, "2026-03-04"]) {
      now = Date.parse(`${day}T22:30Z`);
      await scheduler.startDue();
      await runner.ended();
    }

    expect(await codeOf(batch.launcher.run(post, { day: "2026-03-04" }))).toBe("ALREADY_COMPLETE");
    expect(days()).toEqual([DAY, "2026-03-04"]);
    expect(await listSchedules(batch.repository)).toMatchObject([{ next: new Date("2026-03-05T22:30Z"), error: null }]);
    expect(batch.logged.filter(({ level }) => level === "warn" || level === "error")).toMatchObject([
      { level: "warn", message: expect.stringMatching(/^Passed over the tick of 2026-03-03.*execution 1/) },
    ]);
  });

  test.each([false, true])("is a tick's own failed run only if its file has changed (%s)", async (isChanged) => {
    const { launcher, operator, repository } = await testBatch(dialect);
    const { file } = inputFile();
    const { load, rows } = loading();
    const scheduled = { ...load, schedules: [{ ...nightly, params: ({ day }: { day: string }) => ({ day, file }) }] };
    const runner = localRunner(launcher, scheduled);
    let now = Date.parse(`${DAY}T12:00Z`);
    const scheduler = new Scheduler(repository, runner, { log: () => {}, now: () => now });
    await scheduler.register();
    await launcher.run(scheduled, { day: DAY, file });
    if (isChanged) writeFileSync(file, "n\n7\n");
    now = Date.parse(`${DAY}T22:30Z`);
    await scheduler.startDue();
    await runner.ended();

    const last = isChanged ? { executionId: 2, status: "FAILED" } : { executionId: 1, status: "COMPLETED" };
    expect(await listSchedules(repository)).toMatchObject([{ last, next: new Date("2026-03-04T22:30Z") }]);
    expect(rows).toHaveLength(3);
    if (!isChanged) return;
    expect((await operator.waitFor(2)).exitStatus.description).toContain("has changed since");
    expect(await listOwed(repository)).toContainEqual(expect.objectContaining({ kind: "ticks", executionId: 2 }));
    await (
      await operator.restart(scheduled, 2)
    ).completion;
    expect(rows.slice(3)).toEqual([`${file}:7`]);
  });
});

test("a person resumes a tick that failed, with its time, and either execution can be restarted", async () => {
  const { launcher, operator } = await testBatch("sqlite");
  const { post, runs, state } = posting({ schedules: [nightly] });
  state.isDown = true;
  const first = await failureOf(launcher.run(post, tick));
  const second = await failureOf(launcher.run(post, { day: DAY }));
  state.isDown = false;
  await (
    await operator.restart(post, second.execution.id)
  ).completion;

  expect(second.execution.instance).toEqual(first.execution.instance);
  expect(runs).toEqual([tick]);
});

test("a day that its schedule has done is not queued", async () => {
  const { launcher, repository } = await testBatch("sqlite");
  const { post } = posting({ schedules: [nightly] });
  await launcher.run(post, tick);

  expect(await codeOf(enqueue(repository, post, { day: DAY }))).toBe("ALREADY_COMPLETE");
});

test("a day is not done again when its schedule is moved to a later time", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post } = posting({ schedules: [nightly] });
  await launcher.run(post, tick);
  const moved = { ...post, schedules: [{ ...nightly, cron: "0 23 * * *" }] };

  expect(await codeOf(launcher.run(moved, { day: DAY, ...at(`${DAY}T23:00Z`) }))).toBe("ALREADY_COMPLETE");
});

test("a day that a schedule did before work had keys is not done again", async () => {
  const { launcher, query } = await testBatch("sqlite");
  const { post } = posting({ schedules: [nightly] });
  await launcher.run(post, tick);
  await query("delete from batch_work_key");

  expect(await codeOf(launcher.run(post, { day: DAY }))).toBe("ALREADY_COMPLETE");
});

test.each<[string, Schedule[], JobParameters]>([
  ["no parameters", [{ cron: "0 * * * *" }], {}],
  ["constant ones", [{ cron: "0 10 * * *", params: { since: "2020-01-01" } }], { since: "2020-01-01" }],
  ["the day, every hour", [{ ...nightly, cron: "0 * * * *" }], { day: DAY }],
  ["the day, from two schedules", ["0 10 * * *", "0 11 * * *"].map((cron) => ({ ...nightly, cron })), { day: DAY }],
])("a poller with %s runs at each tick, before and after a run by hand", async (_, schedules, params) => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting({ schedules });
  for (const time of [at(`${DAY}T10:00Z`), {}, at(`${DAY}T11:00Z`)]) await launcher.run(post, { ...params, ...time });

  expect(runs).toHaveLength(3);
});

test("a schedule whose parameters come round again runs each time", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting({
    schedules: [{ ...nightly, params: ({ time }: { time: Date }) => ({ weekday: time.getUTCDay() }) }],
  });
  for (const day of [DAY, "2026-03-10"]) await launcher.run(post, { weekday: 2, ...at(`${day}T22:30Z`) });

  expect(runs).toHaveLength(2);
});

test("a daily schedule that leaves the day to a default shares it with a person", async () => {
  const { launcher } = await testBatch("sqlite");
  let today = DAY;
  const params = z.object({ day: z.string().default(() => today) });
  const { post, days } = posting({ params, schedules: [{ cron: nightly.cron }] });
  await launcher.run(post);
  expect(await codeOf(launcher.run(post, at(`${today}T22:30Z`)))).toBe("ALREADY_COMPLETE");
  today = "2026-03-04";
  await launcher.run(post, at(`${today}T22:30Z`));
  expect(await codeOf(launcher.run(post))).toBe("ALREADY_COMPLETE");

  expect(days()).toEqual([DAY, today]);
});

test("missed ticks that would all take today from a default wait, and run once the day comes from the tick", async () => {
  const { launcher, repository } = await testBatch("sqlite");
  const dayOf = (ago: number) => new Date(Date.now() - ago * 86_400_000).toISOString().slice(0, 10);
  const params = z.object({ day: z.string().default(() => dayOf(0)) });
  const { post, days } = posting({ params, schedules: [{ cron: "0 0 * * *" }] });
  const serve = async (served: typeof post, now = Date.now) => {
    const runner = localRunner(launcher, served);
    const scheduler = new Scheduler(repository, runner, { log: () => {}, now });
    await scheduler.register();
    for (const _ of [1, 2, 3]) await scheduler.startDue().then(runner.ended);
  };
  await serve(post, () => Date.parse(dayOf(3)) + 1000);

  await serve(post);
  expect(await listSchedules(repository)).toMatchObject([{ error: expect.stringContaining("from the clock") }]);
  await serve({ ...post, schedules: [{ ...nightly, cron: "0 0 * * *" }] });
  expect(days()).toEqual([2, 1, 0].map(dayOf));
});

test("a missed tick runs with a constant date", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting({ schedules: [{ cron: "0 0 * * *", params: { since: "2020-01-01" } }] });
  for (const day of ["2021-03-03", "2021-03-04"]) await launcher.run(post, { since: "2020-01-01", ...at(day) });

  expect(runs).toHaveLength(2);
});

test("jobs around a range of days do those that nobody has done", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, days } = posting();
  const all = ["2026-01-01", "2026-01-02", "2026-01-03", "2026-01-04"];
  const catchUp = job("catch-up", {
    params: z.object({ from: z.string(), to: z.string() }),
    steps: ({ from, to }) =>
      all.filter((day) => day >= from && day <= to).map((day) => jobStep(day, post, { params: { day } })),
  });
  await launcher.run(post, { day: "2026-01-01" });
  await launcher.run(catchUp, { from: "2026-01-01", to: "2026-01-03" });
  await launcher.run(catchUp, { from: "2026-01-02", to: "2026-01-04" });

  expect(await codeOf(launcher.run(post, { day: "2026-01-04" }))).toBe("ALREADY_COMPLETE");
  expect(days()).toEqual(all);
});

test("a nested job runs each time if its parameters are constant, or if the job around it repeats them", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting({ params: z.object({ day: z.string().optional(), keep: z.number().optional() }) });
  const cleans = job("cleans", { steps: [jobStep("clean", post, { params: { keep: 30 } })] });
  const twice = job("twice", { steps: [jobStep("before", post), jobStep("after", post)] });
  const regional = job("regional", { steps: [jobStep("refresh", post)] });

  await launcher.run(post, { keep: 30 });
  for (const day of [DAY, "2026-03-04"]) await launcher.run(cleans, { day });
  expect(runs.splice(0)).toHaveLength(3);
  await launcher.run(twice, { day: DAY });
  await launcher.run(twice, { day: DAY }, { next: true });
  expect(runs.splice(0)).toHaveLength(4);
  for (const region of ["eu", "us"]) await launcher.run(regional, { day: "2026-03-05", region });
  expect(runs).toHaveLength(2);
});

test("a constant nested job runs after a person has run it, also in a job without parameters", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting();
  await launcher.run(post, { keep: 30 });
  for (const name of ["one", "other"]) {
    await launcher.run(
      job(name, { steps: [tasklet("load", () => {}), jobStep("clean", post, { params: { keep: 30 } })] }),
    );
  }

  expect(runs).toHaveLength(3);
});

test("a person runs a job whose constants a job around it has given", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting();
  await launcher.run(job("cleans", { steps: [jobStep("clean", post, { params: { keep: 30 } })] }), { day: DAY });
  await launcher.run(post, { keep: 30 });

  expect(runs).toHaveLength(2);
});

test("two jobs whose lists have the same one item do not both run it", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting();
  const around = (name: string) =>
    job(name, { steps: [17].map((batch) => jobStep(`post-${batch}`, post, { params: { batch } })) });
  await launcher.run(around("daily"), { day: DAY });

  expect((await failureOf(launcher.run(around("catch-up"), { day: DAY }))).message).toContain("cannot be told");
  expect(runs).toHaveLength(1);
});

test.each([true, false])("two jobs that end in one report must say whether to run it again (%s)", async (again) => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting();
  const around = (name: string, options = {}) =>
    job(name, { steps: [tasklet("load", () => {}), jobStep("refresh", post, options)] });
  await launcher.run(around("sales"), { day: DAY });

  expect((await failureOf(launcher.run(around("refunds"), { day: DAY }))).message).toContain("cannot be told");
  await launcher.run(around("refunds", { allowStartIfComplete: again }), { day: DAY });
  expect(runs).toHaveLength(again ? 2 : 1);
});

test.each<[string, (file: string) => JobParameters[]]>([
  ["batches", () => [{ batch: 17 }, { batch: 18 }]],
  ["one batch", () => [{ batch: 17 }]],
  ["one file", (file) => [{ file }]],
])("a day's list of %s does not repeat what a person has run", async (_, listOf) => {
  const { launcher } = await testBatch("sqlite");
  const list = listOf(inputFile().file);
  const { post, runs } = posting();
  const daily = (options = {}) =>
    job("daily", {
      steps: () => list.map((params) => jobStep(`post-${String(params.batch)}`, post, { params, ...options })),
    });
  await launcher.run(post, list[0]);

  expect((await failureOf(launcher.run(daily(), { day: DAY }))).message).toContain("cannot be told");
  await launcher.run(daily({ allowStartIfComplete: false }), { day: DAY });
  expect(runs).toHaveLength(list.length);
});

test("a job that runs a list of regions does so each day", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting();
  const daily = job("daily", { steps: ["eu", "us"].map((region) => jobStep(region, post, { params: { region } })) });
  for (const day of [DAY, "2026-03-04"]) await launcher.run(daily, { day });

  expect(runs).toHaveLength(4);
});

test("a job that computes its day does not post one that a backfill has posted", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, days } = posting();
  await launcher.run(job("catch-up", { steps: [jobStep("post", post, { params: { day: DAY } })] }));
  const each = job("each", { steps: [jobStep("post", post, { params: () => ({ day: DAY }) })] });
  await launcher.run(each, {}, { next: true });

  expect(days()).toEqual([DAY]);
});

test("a schedule's month is done once if it ticks monthly, and each time if it ticks daily", async () => {
  const { launcher } = await testBatch("sqlite");
  const params = ({ day }: { day: string }) => ({ month: day.slice(0, 7) });
  for (const [cron, month, count] of [
    ["0 0 1 * *", "2026-03", 1],
    ["0 0 * * *", "2026-04", 2],
  ] as const) {
    const { post, runs } = posting({ schedules: [{ cron, params }] });
    await launcher.run(post, { month });
    await Promise.allSettled([launcher.run(post, { month, ...at(`${month}-01T00:00Z`) })]);
    expect(runs).toHaveLength(count);
  }
});

function loading(failsOnce = false) {
  const rows: string[] = [];
  const load = job("load", {
    steps: ({ file }) => [
      step("load", { chunkSize: 1 })
        .read(csvReader(String(file)))
        .write(([item]) => {
          if (failsOnce && rows.length === 1 && !(failsOnce = false)) throw new Error("no");
          rows.push(`${String(file)}:${item?.n}`);
        }),
    ],
  });
  return { load, rows };
}

test.each([false, true])("a load goes on under another spelling of its path (next: %s)", async (next) => {
  const { launcher } = await testBatch("sqlite");
  const { file, link } = inputFile();
  const { load, rows } = loading(true);
  await failureOf(launcher.run(load, { file }, { next }));
  await launcher.run(load, { file: relative(".", link) }, { next });

  expect(rows).toEqual([1, 2, 3].map((n) => `${file}:${n}`));
});

test("a path names the same work after its file has gone, and in a list, but not once its link leads elsewhere", async () => {
  const { launcher } = await testBatch("sqlite");
  const { directory, file, link } = inputFile();
  const { post, runs } = posting();
  await launcher.run(post, { files: [file] });
  expect(await codeOf(launcher.run(post, { files: [link] }))).toBe("ALREADY_COMPLETE");

  renameSync(file, join(directory, "other.csv"));
  expect(await codeOf(launcher.run(post, { files: [`${directory}/sub/../in.csv`] }))).toBe("ALREADY_COMPLETE");
  rmSync(link);
  symlinkSync("other.csv", link);
  await launcher.run(post, { files: [link] });
  expect(runs).toHaveLength(2);
});

test("a job around a load does not pass over a file that has changed since a person loaded it", async () => {
  const { launcher } = await testBatch("sqlite");
  const { file } = inputFile();
  const { load } = loading();
  await launcher.run(load, { file });
  writeFileSync(file, "n\n7\n");

  const { message } = await failureOf(launcher.run(job("around", { steps: [jobStep("load", load)] }), { file }));
  expect(message).toContain("has changed since");
});

test("a default is free again once a person has finished its instance by name", async () => {
  const { launcher } = await testBatch("sqlite");
  let today = "mon";
  const { post, days, state } = posting({ params: z.object({ day: z.string().default(() => today) }) });
  state.isDown = true;
  await failureOf(launcher.run(post));
  [today, state.isDown] = ["tue", false];
  await launcher.run(post, { day: "mon" });
  await launcher.run(post);

  expect(days()).toEqual(["mon", "tue"]);
});

test("a launch whose default is the time resumes as its own, unless the instance is another day's", async () => {
  const { launcher, query } = await testBatch("sqlite");
  const { post, runs, state } = posting({ params: z.object({ time: z.number().default(() => performance.now()) }) });
  const fail = async () => {
    state.isDown = true;
    await failureOf(launcher.run(post));
    state.isDown = false;
  };
  await fail();
  expect((await launcher.run(post)).instance.id).toBe(1);
  await fail();
  await query("update batch_job_execution set last_updated = '2020-01-01 00:00:00'");

  expect(await codeOf(launcher.run(post))).toBe("EARLIER_INSTANCE");
  expect(runs).toHaveLength(2);
});

test("a run's number that is given by hand names that run, and never holds up the next", async () => {
  const { launcher } = await testBatch("sqlite");
  const { post, runs } = posting();
  const next = () => launcher.run(post, {}, { next: true });
  for (const _ of [1, 2, 3]) await next();
  expect(await codeOf(launcher.run(post, { "run.id": "2" }))).toBe("ALREADY_COMPLETE");
  for (const id of ["1", "rerun"]) await launcher.run(post, { "run.id": id, other: true }).then(next);

  expect(runs.map((each) => each["run.id"])).toEqual([1, 2, 3, "1", 4, "rerun", 5]);
});

test("a job that nobody awaits logs its failure", async () => {
  const { launcher, logged } = await testBatch("sqlite");
  const { post, state } = posting();
  state.isDown = true;
  const { executionId } = await launcher.start(post);

  await vi.waitFor(
    () =>
      expect(logged.filter(({ level }) => level === "error")).toMatchObject([
        { message: expect.stringContaining("The ledger is down."), fields: { job: "post", executionId } },
      ]),
    30_000,
  );
});
