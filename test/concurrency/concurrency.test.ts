import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { idempotencyKey, iterableReader, job, step, tasklet, ValidationError } from "batchwright";
import { indicatorReader } from "batchwright/sql";
import { describe, expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

function jobOf(options, count, process, write = insertItems) {
  return job("numbers", { steps: [step("numbers", options).read(numbers(count)).process(process).write(write)] });
}

const aborted = (signal) => new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
const until = (condition) => expect.poll(condition).toBe(true);

onEachDatabase("chunks that are processed at once", (dialect) => {
  test("are each written once when a slow one fails after later ones have finished", async () => {
    const { launcher, items } = await testBatch(dialect);
    const finished = new Set();
    let isMended = false;
    const slow = jobOf({ chunkSize: 10, concurrency: 4 }, 40, async (n) => {
      if (n === 15 && !isMended) {
        await until(() => range(21, 40).every((later) => finished.has(later)));
        throw new Error("Fifteen is broken.");
      }
      finished.add(n);
      return n;
    });

    const { execution } = await failureOf(launcher.run(slow));
    expect(execution.steps[0].failures).toMatchObject([{ message: "Fifteen is broken.", item: "15" }]);
    expect(await items()).toEqual(range(1, 10));
    isMended = true;
    await launcher.run(slow);
    expect(await items()).toEqual(range(1, 40));
  });

  test("share one skip limit, and a restart after it loses no good item", async () => {
    const { launcher, items } = await testBatch(dialect);
    let bad = range(0, 9).map((chunk) => chunk * 10 + 5);
    const spotted = jobOf({ chunkSize: 10, concurrency: 100, skip: { limit: 1 } }, 100, async (n) => {
      await sleep((100 - n) / 5);
      if (bad.includes(n)) throw new ValidationError(`${n} is bad.`);
      return n;
    });

    const { execution } = await failureOf(launcher.run(spotted));
    expect(execution.steps[0].failures).toMatchObject([{ code: "SKIP_LIMIT_EXCEEDED", item: "15" }]);
    bad = [];
    await launcher.run(spotted);
    expect(await items()).toEqual(range(1, 100).filter((n) => n !== 5));
  });
});

describe("concurrency", () => {
  test("leaves an atomic step all or nothing, with one skip limit over its chunks", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const check = async (n) => (n % 10 === 0 ? Promise.reject(new ValidationError("Round.")) : n);
    const atomic = (limit) => jobOf({ chunkSize: 4, concurrency: 9, atomic: true, skip: { limit } }, 30, check);
    const { execution } = await failureOf(launcher.run(atomic(2)));
    expect([execution.steps[0].failures[0].item, await items()]).toEqual(["30", []]);
    await launcher.run(atomic(3));
    expect(await items()).toHaveLength(27);
  });

  test("works with a reader that learns of each commit", async () => {
    const { launcher, query, column, items } = await testBatch("sqlite");
    await query("create table work (n integer primary key, status text, locked_by text, locked_at text)");
    await query(
      `insert into work (n, status) values ${range(1, 30)
        .map((n) => `(${n}, 'new')`)
        .join()}`,
    );
    const working = step("work", { chunkSize: 4, concurrency: 9 })
      .read(indicatorReader("work"))
      .process(({ n }) => sleep(1, n))
      .write(insertItems);
    await launcher.run(job("work", { steps: [working] }));
    expect([await items(), await column("select distinct status from work")]).toEqual([range(1, 30), ["done"]]);
  });

  test.each([1, 7, 500])("is used in full and never exceeded, with chunks of %i", async (chunkSize) => {
    const { launcher } = await testBatch("sqlite");
    // An item is let go only while all lanes are taken, so the job ends only if each lane is refilled at once.
    const waiting = [];
    let most = 0;
    const hold = (n) =>
      new Promise((resolve) => {
        most = Math.max(
          most,
          waiting.push(() => resolve(n)),
        );
        if (n === 120) for (const release of waiting) release();
        else if (waiting.length === 20) setImmediate(() => waiting.shift()());
      });
    await launcher.run(jobOf({ chunkSize, concurrency: 20 }, 120, hold));
    expect(most).toBe(20);
  });

  test("goes on while a chunk is written, but reads only so far ahead", async () => {
    const { launcher } = await testBatch("sqlite");
    let processed = 0;
    const count = async (n) => (processed = n);
    const stuck = async () => {
      await until(() => processed >= 30);
      for (let turn = 0; turn < 200; turn++) await nextTurn();
      throw new Error("Enough.");
    };
    await failureOf(launcher.run(jobOf({ chunkSize: 10, concurrency: 4 }, 100_000, count, stuck)));
    expect(processed).toBeLessThanOrEqual(60);
  });

  test("runs processChunk for several chunks at once", async () => {
    const { launcher, items } = await testBatch("sqlite");
    let calls = 0;
    const together = async (all) => {
      calls++;
      await until(() => calls >= 5);
      return all;
    };
    const steps = [step("all", { chunkSize: 100, concurrency: 5 }).read(numbers(600)).processChunk(together)];
    await launcher.run(job("all", { steps: steps.map((each) => each.write(insertItems)) }));
    expect(await items()).toEqual(range(1, 600));
  });

  test("gives each item in flight the idempotency key that it has after a restart", async () => {
    const { launcher } = await testBatch("sqlite");
    const keys = [];
    const keyed = (concurrency, write) =>
      jobOf(
        { chunkSize: 10, concurrency },
        10,
        async (n, scope) => (await sleep(10 - n), keys.push([n, idempotencyKey(scope, n)]), n),
        write,
      );
    await failureOf(launcher.run(keyed(10, () => Promise.reject(new Error("No.")))));
    const first = new Map(keys.splice(0));
    await launcher.run(keyed(1, insertItems));
    expect(first).toEqual(new Map(keys));
    expect(new Set(first.values()).size).toBe(10);
  });

  test("cancels later work at a failure, waits for it, and lets earlier chunks commit", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const [started, ended] = [[], []];
    const failing = jobOf({ chunkSize: 2, concurrency: 6 }, 100, async (n, { signal }) => {
      started.push(n);
      if (n <= 2) return until(() => ended.length >= 2).then(() => n);
      if (n === 3) return until(() => started.length === 6).then(() => Promise.reject(new Error("Three.")));
      return aborted(signal).finally(() => sleep(30).then(() => ended.push(n)));
    });
    const { execution } = await failureOf(launcher.run(failing));
    expect(execution.steps[0].failures).toMatchObject([{ message: "Three." }]);
    expect([started, ended.toSorted((a, b) => a - b), await items()]).toEqual([range(1, 6), [4, 5, 6], [1, 2]]);
  });

  test("stops after the chunk in hand, and goes on from there", async () => {
    const { launcher, operator, items } = await testBatch("sqlite");
    const stopping = jobOf({ chunkSize: 5, concurrency: 8 }, 60, async (n, { step: { executionId }, signal }) => {
      if (executionId === 1 && n === 7) await operator.stop(executionId);
      return executionId === 1 && n > 20 ? aborted(signal) : n;
    });
    expect((await failureOf(launcher.run(stopping))).execution.status).toBe("STOPPED");
    await launcher.run(stopping);
    expect(await items()).toEqual(range(1, 60));
  });

  test("times out on the item that hangs, and aborts its signal", async () => {
    const { launcher } = await testBatch("sqlite");
    let hanging;
    const hang = (n, { signal }) => (n === 3 ? new Promise(() => (hanging = signal)) : n);
    const { execution } = await failureOf(launcher.run(jobOf({ concurrency: 4, timeout: "1s" }, 9, hang)));
    expect(execution.steps[0].failures).toMatchObject([{ code: "TIMED_OUT", phase: "process", item: "3" }]);
    expect(hanging.reason.code).toBe("TIMED_OUT");
  });

  test.each([
    [{ concurrency: 0 }, /concurrency must be a whole number/],
    [{ threads: "2" }, /threads must be a whole number/],
    [{ threads: 4, concurrency: 2 }, /at least 4/],
    [{ workers: 2 }, /give threads/],
    [{ rateLimit: 10 }, /calls: 10, per: "1s"/],
    [{ rateLimit: { calls: 10, per: 1000 } }, /rateLimit.per must be a duration/],
  ])("refuses %j", async (options, message) => {
    const { launcher } = await testBatch("sqlite");
    await expect(launcher.run(jobOf(options, 1, (n) => n))).rejects.toThrow(message);
  });
});

describe("the contexts of a concurrent step", () => {
  const options = { chunkSize: 2, concurrency: 4 };
  const prepare = tasklet("prepare", ({ jobContext }) => jobContext.set("rates", [2]));
  const prepared = (process, write = insertItems) =>
    job("prepared", { steps: [prepare, step("use", options).read(numbers(10)).process(process).write(write)] });
  const total = (all, { context }) =>
    context.set(
      "total",
      all.reduce((sum, n) => sum + n, context.get("total") ?? 0),
    );

  test("can be read by a processor and changed by the writer", async () => {
    const { launcher } = await testBatch("sqlite");
    const { steps } = await launcher.run(prepared((n, { jobContext }) => n * jobContext.get("rates")[0], total));
    expect(steps[1].context.get("total")).toBe(110);
  });

  test.each([
    ["sets a key", (n, scope) => total([n], scope), /changed "total" in context.*in the writer/],
    ["changes a value in place", (n, { jobContext }) => jobContext.get("rates").push(n), /"rates" in jobContext/],
    ["swallows the refusal", (n, scope) => (async () => total([n], scope))().catch(() => {}), /changed "total"/],
  ])("fail the step, with nothing written, if a processor %s", async (_, change, message) => {
    const { launcher, items } = await testBatch("sqlite");
    const failure = await failureOf(launcher.run(prepared(async (n, scope) => (await change(n, scope), n))));
    expect(failure.message).toMatch(message);
    expect(await items()).toEqual([]);
  });

  test("fail the step if a processor has read what an earlier chunk's writer changed", async () => {
    const { launcher } = await testBatch("sqlite");
    const failure = await failureOf(launcher.run(prepared((n, { context }) => n + (context.get("total") ?? 0), total)));
    expect(failure.message).toMatch(/"total" in context was read for one chunk/);
    expect(failure.execution.steps[1].written).toBe(2);
  });

  test("commit what the reader sets only with the chunk that it was reading", async () => {
    const { launcher } = await testBatch("sqlite");
    const source = iterableReader(() => range(1, 20));
    const reader = {
      async open(position, scope) {
        const open = await source.open(position, scope);
        const read = (limit) => (total([1], scope), open.read(limit));
        return { read, position: () => open.position() };
      },
    };
    let furthest = 0;
    const write = async ([first]) => {
      await until(() => furthest === 20);
      if (first === 5) throw new Error("No more.");
    };
    const reading = step("read", options)
      .read(reader)
      .process((n) => (furthest = n))
      .write(write);
    const { execution } = await failureOf(launcher.run(job("reading", { steps: [reading] })));
    expect(execution.steps[0].context.get("total")).toBe(2);
  });
});

describe("a rate limit", () => {
  test.each([1, 10])("holds for every period, retries included, with concurrency %i", async (concurrency) => {
    const { launcher, items } = await testBatch("sqlite");
    const starts = [];
    const failed = new Set();
    const options = { concurrency, rateLimit: { calls: 4, per: "100ms" }, retry: { attempts: 2, backoff: "0ms" } };
    const began = performance.now();
    await launcher.run(
      jobOf(options, 10, (n) => {
        starts.push(performance.now() - began);
        if (failed.size < failed.add(n).size) throw new Error("Busy.");
        return n;
      }),
    );
    expect([starts.length, await items()]).toEqual([20, range(1, 10)]);
    expect(starts.filter((start, at) => start < Math.floor(at / 4) * 100)).toEqual([]);
  });

  test("does not hold up a timeout", async () => {
    const { launcher } = await testBatch("sqlite");
    const options = { concurrency: 5, rateLimit: { calls: 1, per: "1h" }, timeout: "200ms" };
    expect((await failureOf(launcher.run(jobOf(options, 10, (n) => n)))).message).toMatch(/timeout/);
  });
});
