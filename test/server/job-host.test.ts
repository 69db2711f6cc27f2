import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { job, openRepository, step, tasklet, ValidationError, type Job, type JobProgress } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { JobHost, type JobHostOptions } from "batchwright/server";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { gate } from "../operations/local-runner.ts";
import { endPool, poolOf } from "../orms/applications.js";
import { insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, onEachServer, scratchDirectory, testDatabase, type Dialect } from "../support/databases.ts";

async function setUp(dialect: Dialect = "sqlite", options = {}) {
  const batch = await testBatch(dialect, options);
  const hostOf = (jobs: readonly Job[], more: JobHostOptions = {}) => {
    const host = new JobHost(batch.repository, { jobs, log() {}, stopTimeout: "1m", ...more });
    onTestFinished(() => host.stop());
    return host;
  };
  const statuses = async (name: string) =>
    (await batch.explorer.executions({ job: name })).items.map(({ status }) => status).reverse();
  return { ...batch, hostOf, statuses };
}

/** A job whose processor waits at its third item until the test lets it go on. */
function heldJob(name: string, write: typeof insertItems = async () => {}) {
  const [reached, release] = [gate(), gate()];
  const load = step("load", { chunkSize: 2 })
    .read(numbers(10))
    .process(async (n) => (n === 3 && (reached.open(), await release.opened), n))
    .write(write);
  return { job: job(name, { steps: [load] }), reached: reached.opened, release: release.open };
}

onEachDatabase("a host", (dialect) => {
  test("resumes what its shutdown has stopped, and not what somebody has", async () => {
    const { hostOf, statuses, items } = await setUp(dialect);
    const held = [heldJob("operator"), heldJob("handle"), heldJob("during"), heldJob("shutdown", insertItems)];
    const jobs = held.map((each) => each.job);
    const first = hostOf(jobs);
    await first.start();
    const runs = [];
    for (const each of held) runs.push(await first.launcher.start(each.job));
    await Promise.all(held.map(({ reached }) => reached));

    await first.operator.stop(runs[0].executionId);
    runs[1].stop();
    const stopping = first.stop();
    await first.operator.stop(runs[2].executionId);
    await expect(first.launcher.start(jobs[0], { other: 1 })).rejects.toMatchObject({ code: "SHUTTING_DOWN" });
    for (const { release } of held) release();
    await stopping;

    const progress = await Promise.all(runs.map(({ executionId }) => first.explorer.progress(executionId)));
    expect(progress).toMatchObject([true, true, true, false].map((isOver) => ({ state: "STOPPED", isOver })));
    expect(await items()).toEqual(range(1, 4));

    const second = hostOf(jobs);
    await second.start();
    await expect.poll(() => statuses("shutdown")).toEqual(["STOPPED", "COMPLETED"]);
    await second.stop();
    expect(await items()).toEqual(range(1, 10));
    for (const name of ["operator", "handle", "during"]) expect(await statuses(name)).toEqual(["STOPPED"]);
  });
});

onEachServer("a host on the application's pool", (dialect) => {
  test("runs no more jobs than that has connections for", async () => {
    const pool = poolOf(
      (await testDatabase(dialect)).url,
      dialect === "postgres" ? { max: 6 } : { connectionLimit: 6 },
    );
    onTestFinished(() => endPool(pool));
    const held = heldJob("held");
    await using repository = await openRepository(pool);
    await using host = new JobHost(repository, { jobs: [held.job] });

    const launches = await Promise.allSettled([1, 2, 3].map((n) => host.launcher.start(held.job, { n })));
    held.release();

    const refusals = launches.flatMap((each) => (each.status === "rejected" ? [each.reason.message] : []));
    expect(refusals).toEqual([expect.stringMatching(/limit of 2 jobs .* make the pool larger/)]);
  });
});

test("a chunk that outlasts stopTimeout rolls back, and two hosts resume it once", async () => {
  const { hostOf, statuses, items } = await setUp();
  const held = heldJob("slow", insertItems);
  const first = hostOf([held.job], { stopTimeout: "10ms" });
  await first.launcher.start(held.job);
  await held.reached;

  await first.stop();
  expect([await statuses("slow"), await items()]).toEqual([["STOPPED"], [1, 2]]);

  held.release();
  await Promise.all([hostOf([held.job]).start(), hostOf([held.job]).start()]);
  await expect.poll(() => statuses("slow")).toEqual(["STOPPED", "COMPLETED"]);
  expect(await items()).toEqual(range(1, 10));
});

test("a run whose end could not be stored is resumed, although its process lives", async () => {
  const { hostOf, statuses, query } = await setUp();
  const once = job("once", { steps: [tasklet("t", () => {})] });
  const host = hostOf([once]);
  await query("create trigger away before delete on BATCH_LEASE begin select raise(abort, 'away'); end");
  await expect(host.launcher.run(once)).rejects.toThrow(/away/);
  await query("drop trigger away");

  await host.start();

  await expect.poll(() => statuses("once")).toEqual(["FAILED", "COMPLETED"]);
});

test("it refuses a launch that it could not resume, or has no place for", async () => {
  const { hostOf } = await setUp();
  const held = heldJob("known");
  const host = hostOf([held.job], { maxRunning: 1 });

  await expect(host.launcher.run(heldJob("stranger").job)).rejects.toMatchObject({ code: "UNKNOWN_JOB" });
  await expect(host.operator.start(heldJob("known").job)).rejects.toThrow(/Another definition/);
  const running = await host.launcher.start(held.job);
  await expect(host.launcher.run(held.job, { n: 2 })).rejects.toMatchObject({ code: "TOO_MANY_RUNNING" });
  held.release();
  await running.completion;
  await host.launcher.run(held.job, { n: 2 });

  await host.start();
  expect(() => host.register(heldJob("late").job)).toThrow(/before the host is started/);
});

test("schedules, inboxes and the dashboard's buttons run jobs that have no module", async () => {
  const { hostOf, statuses } = await setUp();
  const directory = scratchDirectory();
  const seen = new Set<unknown>();
  const ticking = job("ticking", {
    schedules: [{ cron: "* * * * * *" }],
    steps: [tasklet("t", () => void seen.add("tick"))],
  });
  const arriving = job("arriving", {
    params: z.object({ file: z.string() }),
    inbox: { files: join(directory, "*.csv"), param: "file", ready: { marker: ".done" } },
    steps: ({ file }) => [
      step("s")
        .read(csvReader(file))
        .write(([row]) => void seen.add(row.name)),
    ],
  });
  const asked = job("asked", {
    params: z.object({ n: z.bigint(), url: z.string().optional() }),
    steps: ({ n }) => [
      tasklet("t", () => {
        if (seen.has(n)) return;
        seen.add(n);
        throw new Error("It fails once.");
      }),
    ],
  });
  writeFileSync(join(directory, "a.csv"), "name\nfile\n");
  writeFileSync(join(directory, "a.csv.done"), "");
  const host = hostOf([ticking, arriving, asked]);
  const dashboard = host.dashboard({ token: false });
  const post = async (path: string, body = {}) => {
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    return (await dashboard(new Request(`http://localhost/api/${path}`, init))).json();
  };
  await host.start();

  const { executionId } = await post("executions", { job: "asked", parameters: { n: "7" } });
  await host.operator.waitFor(executionId);
  await host.operator.waitFor((await post(`executions/${executionId}/restart`)).executionId);

  expect(await statuses("asked")).toEqual(["FAILED", "COMPLETED"]);
  const refusalOf = async (parameters) => (await post("executions", { job: "asked", parameters })).error.code;
  expect(await refusalOf({ n: "7" })).toBe("ALREADY_COMPLETE");
  expect(await refusalOf({ n: "8", url: "postgres://me:***@db/x" })).toBe("INVALID_JOB_PARAMETERS");
  await expect.poll(() => seen).toEqual(new Set([7n, "tick", "file"]));
});

test("progress follows an instance through a shutdown to its end, and its rejects can be downloaded", async () => {
  const { hostOf, explorer } = await setUp();
  const file = join(scratchDirectory(), "in.csv");
  writeFileSync(file, `n\n${range(1001, 2000).join("\n")}\n`);
  const holds = new Map([1501, 1701].map((n) => [n, gate()]));
  const load = step("load", { chunkSize: 100, skip: { limit: 10 } })
    .read(csvReader(file, { fields: { n: field.integer() } }))
    .process(async ({ n }) => {
      await holds.get(n)?.opened;
      if (n % 400 === 0) throw new ValidationError("Round.");
      return n;
    });
  const loading = job("loading", { steps: [load.write(() => {})] });
  const first = hostOf([loading]);
  const { executionId } = await first.launcher.start(loading);
  const seen: JobProgress[] = [];
  const following = (async () => {
    for await (const progress of explorer.follow(executionId, { every: "20ms" })) seen.push(progress);
  })();
  const near = (percent: number) => expect.closeTo(percent, 0);

  await expect.poll(() => seen.at(-1)).toMatchObject({ state: "STARTED", step: "load", percent: near(50), rejects: 1 });
  expect(seen.some(({ rate }) => rate > 0)).toBe(true);
  const stopping = first.stop();
  holds.get(1501).open();
  await stopping;
  await expect.poll(() => seen.at(-1)).toMatchObject({ state: "STOPPED", isOver: false, rate: null, rejects: 2 });
  const second = hostOf([loading]);
  await second.start();
  await expect.poll(() => seen.at(-1)).toMatchObject({ executionId: executionId + 1, percent: near(70) });
  holds.get(1701).open();
  await following;

  expect(seen.at(-1)).toMatchObject({ state: "COMPLETED", isOver: true, percent: 100, rejects: 3 });
  const percents = seen.map(({ percent }) => percent ?? 0);
  expect(percents).toEqual(percents.toSorted((a, b) => a - b));
  const download = await second.rejectsCsv(executionId, { columns: ["line", "raw"] });
  expect(await download.text()).toBe("line,raw\r\n201,1200\r\n601,1600\r\n1001,2000\r\n");
});

test("a host makes a dry run in its own process, and its shutdown ends one at once", async () => {
  const { hostOf, statuses, items } = await setUp();
  const held = heldJob("held", insertItems);
  const host = hostOf([{ ...held.job, dryRun: true }]);
  await host.start();
  const handler = host.dashboard({ token: false });
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: '{ "job": "held" }' };
  const dryRun = async (query: string) =>
    (await handler(new Request(`http://localhost/api/dry-runs${query}`, init))).json();
  expect(await dryRun("?limit=2")).toMatchObject({ status: "COMPLETED", steps: [{ written: 2 }] });

  const whole = dryRun("");
  await held.reached;
  await host.stop();

  expect(await whole).toMatchObject({ status: "STOPPED", steps: [{ written: 2 }] });
  expect([await statuses("held"), await items()]).toEqual([[], []]);
});
