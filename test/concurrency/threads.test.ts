import { setEnvironmentData } from "node:worker_threads";
import { beforeEach, describe, expect, test } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import threaded, { Declined, seen, VALUES } from "./threaded-jobs.js";

beforeEach(() => void Object.assign(seen, { written: [], errors: [] }));

async function run(name: string) {
  return (await testBatch("sqlite")).launcher.run(threaded, { name });
}

describe("a step with threads", () => {
  test("keeps the types of items and results", async () => {
    await run("values");
    const [first, second] = VALUES.map((value) => ({ ...value, threadId: true }));
    expect(seen.written).toStrictEqual([first, second, { third: "0.3" }]);
  });

  test.each([
    ["strangeItem", /An item cannot go to another thread.*instance of a class at \.amount/],
    ["strangeResult", /A processor's result cannot go to another thread.* at \.amounts\[0\]/],
    ["setsContext", /changed "total" in context/],
    ["staleContext", /"written" in context was read for one chunk/],
    ["otherShape", /there it is step\({"chunkSize":6}\)\.process\(\) and not/],
    ["otherCode", /its processors have other code/],
    ["spins", /ran longer than its timeout/],
  ])("fails clearly on %s", async (name, message) => {
    expect((await failureOf(run(name))).message).toMatch(message);
  });

  test("keeps an error's class, code, cause and stack", async () => {
    await run("errors");
    const [error] = seen.errors;
    expect(error).toBeInstanceOf(Declined);
    expect(error.cause).toBeInstanceOf(RangeError);
    expect(error).toMatchObject({ code: "DECLINED", cause: { message: "Too much.", limit: 5n, socket: "[Money]" } });
    expect(error.stack).toContain("threaded-jobs.js");
  });

  test.each([
    ["exits", /A thread of step "compute" exited with code 3/],
    ["strayError", /died of an error that nothing caught: Stray/],
  ])("can be restarted after a thread has died (%s)", async (name, message) => {
    const { launcher } = await testBatch("sqlite");
    setEnvironmentData("broken", true);
    expect((await failureOf(launcher.run(threaded, { name }))).message).toMatch(message);
    setEnvironmentData("broken", false);
    await launcher.run(threaded, { name });
    expect(seen.written).toEqual(range(1, 40));
  });

  test("has one rate limit for all threads", async () => {
    const began = Date.now();
    await run("limited");
    expect(Math.max(...seen.written) - began).toBeGreaterThanOrEqual(600);
  });

  test("spreads its concurrency over the threads", async () => {
    setEnvironmentData("arrived", new Int32Array(new SharedArrayBuffer(4)));
    await run("overlaps");
    expect(new Set(seen.written).size).toBe(2);
  });

  test("asks for the module of a job that does not name it", async () => {
    const { launcher } = await testBatch("sqlite");
    const failure = await failureOf(launcher.run({ ...threaded, module: undefined }, { name: "values" }));
    expect(failure.message).toContain("module: import.meta.url");
  });
});

onEachDatabase("a processor in a thread", (dialect) => {
  test("can look things up, read the contexts and write to the job's log", async () => {
    const { launcher, query, url, logged } = await testBatch(dialect);
    await query("insert into items values (1), (2), (3)");
    await launcher.run(threaded, { name: "scope", url });
    expect(seen.written).toEqual([2, 1].map((found) => [found, 1, "n", "fatal", 7n]));
    const fields = { job: "threaded", executionId: 1, step: "compute", n: 2, strange: "[Money]" };
    expect(logged).toContainEqual({ level: "info", message: "Looking up.", fields });
  });
});
