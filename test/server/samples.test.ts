import { setTimeout as sleep } from "node:timers/promises";
import { decider, goTo, job, partitioned, step, type WriteScope } from "batchwright";
import type { Api } from "batchwright/server";
import type Sqlite from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { jobFile } from "../cli/job-files.ts";
import { failureOf, insertItems, numbers, range } from "../support/batch.ts";
import { describePostgres, onEachDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { testHandler } from "./support.ts";

/** A clock that can be put forward, so that a step seems to take long. */
function hastenedClock() {
  const now = performance.now.bind(performance);
  let ahead = 0;
  const spy = vi.spyOn(performance, "now").mockImplementation(() => now() + ahead);
  onTestFinished(() => spy.mockRestore());
  return (milliseconds: number) => void (ahead += milliseconds);
}

function slowLoad(count: number, write: (items: readonly number[], scope: WriteScope) => unknown = insertItems) {
  const pass = hastenedClock();
  return step("load", { chunkSize: 1 })
    .read(numbers(count))
    .write(async (items, scope) => {
      pass(1100);
      await write(items, scope);
    });
}

test("a long step keeps a bounded number of samples, which cover all of it", { tags: "slow" }, async () => {
  const { launcher, api } = await testHandler("sqlite");
  await launcher.run(job("long", { steps: [slowLoad(500)] }));
  const reads = (await api.get("/api/executions/1")).steps[0].samples.map(({ read }: Api.Sample) => read);
  expect(reads.length).toBeGreaterThanOrEqual(60);
  expect(reads.length).toBeLessThanOrEqual(120);
  expect([reads[0], reads.at(-1)]).toEqual([1, 500]);
  expect(Math.max(...reads.slice(1).map((read: number, index: number) => read - reads[index]))).toBeLessThan(20);
});

test("sampling never gets in the way of a writer that uses SQLite synchronously", async () => {
  const { launcher, logged, items } = await testHandler("sqlite");
  const write = ([n]: readonly number[], { tx }: WriteScope) =>
    (tx.connection as Sqlite.Database).prepare("insert into items values (?)").run(n);
  const { steps } = await launcher.run(job("direct", { steps: [slowLoad(50, write)] }));
  expect(steps).toMatchObject([{ commits: 50, rollbacks: 0 }]);
  expect(logged.filter(({ level }) => level === "warn")).toEqual([]);
  expect(await items()).toEqual(range(1, 50));
});

test("each visit to a step has its own samples, and a partitioned step has its partitions' time", async () => {
  const { launcher, api, query } = await testHandler("sqlite");
  let visits = 0;
  const nap = (name: string) =>
    step(name)
      .read(numbers(1))
      .write(() => sleep(visits === 0 ? 110 : 400));
  const again = decider("again", () => (++visits < 2 ? "YES" : "NO"), { on: { YES: [goTo("nap")], NO: [] } });
  const parts = partitioned("parts", { by: () => ({ a: 1, b: 2 }), workers: 2, step: () => nap("part") });
  await launcher.run(job("visits", { steps: [nap("nap"), again, parts] }));

  const [first, second, all] = (await api.get("/api/executions/1")).steps.map(({ time }: Api.Step) => time?.write);
  expect(first).toBeGreaterThan(100);
  expect(second).toBeGreaterThan(390);
  expect(second).not.toBe(first);
  expect(all).toBeGreaterThan(780);
  expect(await query("select * from batch_step_sample")).toHaveLength(3);
});

onEachDatabase("A step", (dialect) => {
  test("completes although its samples cannot be stored", async () => {
    const { launcher, query, items } = await testHandler(dialect);
    await query("drop table batch_step_sample");
    expect(await launcher.run(job("blind", { steps: [slowLoad(5)] }))).toMatchObject({ steps: [{ rollbacks: 0 }] });
    expect(await items()).toEqual(range(1, 5));
  });
});

describePostgres("A step on PostgreSQL", () => {
  test("completes, and its repository closes, while the table of samples is locked", async () => {
    const { launcher, repository, query } = await testHandler("postgres");
    await query("begin");
    onTestFinished(async () => {
      await query("rollback");
    });
    await query("lock table batch_step_sample");
    expect(await launcher.run(job("blocked", { steps: [slowLoad(30)] }))).toMatchObject({ status: "COMPLETED" });
    await repository.close();
  });
});

test("a partitioned step has the time of partitions that ran in threads", async () => {
  const { api, url } = await testHandler("sqlite");
  const text = jobFile(`import { partitioned } from "batchwright";
    export default job("parts", { steps: [partitioned("parts", {
      by: () => ({ a: 1, b: 2 }),
      workers: { threads: 2 },
      step: () => step("nap").read(iterableReader(() => [1])).write(() => sleep(150)),
    })] });`);
  await testProject({ "job.js": text }, { BATCHWRIGHT_DB: url }).cli("run job.js");
  expect((await api.get("/api/executions/1")).steps[0].time.write).toBeGreaterThan(290);
});

test("the samples of a restarted partitioned step leave out the work before, which would make its rate leap", async () => {
  const { launcher, api } = await testHandler("sqlite");
  let failures = 0;
  const part = (isLast: boolean) =>
    step("part")
      .read(numbers(5))
      .write(() => (isLast && failures++ === 0 ? Promise.reject(new Error("no")) : sleep(110)));
  const twice = job("twice", { steps: [partitioned("parts", { by: () => ({ a: false, b: true }), step: part })] });
  await failureOf(launcher.run(twice));
  await launcher.run(twice);
  const [{ counts, samples }] = (await api.get("/api/executions/2")).steps;
  expect([counts.read, samples[0].read, samples.at(-1).read]).toEqual([5, 0, 5]);
});
