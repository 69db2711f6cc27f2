import {
  iterableReader,
  job,
  JobDefinitionError,
  retry,
  step,
  tasklet,
  ValidationError,
  type RetryEvent,
  type RetryPolicy,
  type StepListener,
  type WriteScope,
} from "batchwright";
import { tableWriter } from "batchwright/sql";
import { describe, expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, onEachServer } from "../support/databases.ts";

/** A function that throws on its first `times` calls, and counts them all. */
function flaky(times: number, error: unknown = new Error("Try again.")) {
  const call = () => {
    if (call.calls++ < times) throw error;
  };
  call.calls = 0;
  return call;
}

/** A step that writes 1 to 5, and calls `trouble` in one phase when it gets to 3. */
function troubled(phase: string, trouble: () => void, options: Parameters<typeof step>[1]) {
  const pass = (here: string, n: number) => (here === phase && n === 3 && trouble(), n);
  const write = async (chunk: readonly number[], scope: WriteScope) => {
    for (const n of chunk) await insertItems([pass("write", n)], scope);
  };
  if (phase === "tasklet") {
    return tasklet("load", (scope) => insertItems(range(1, 5), scope).then(trouble), options);
  }
  const source = function* () {
    for (const n of range(1, 5)) yield pass("read", n);
  };
  return step("load", { chunkSize: 4, ...options })
    .read(iterableReader(source))
    .process((n) => pass("process", n))
    .write(write);
}

const PHASES = ["read", "process", "write", "tasklet"];
const AT_ONCE = { attempts: 3, backoff: "0ms" } as const;

onEachDatabase("retrying", (dialect) => {
  test.for(PHASES)("in %s waits longer each time, and repeats no row", async (phase) => {
    const { launcher, items } = await testBatch(dialect);
    const events: object[] = [];
    const policy: RetryPolicy = { attempts: 4, backoff: { initial: "2ms", multiplier: 3, max: "10ms", jitter: 0 } };
    const load = troubled(phase, flaky(3), { retry: policy, listeners: [{ onRetry: (event) => events.push(event) }] });

    await launcher.run(job("j", { steps: [load] }));

    expect(await items()).toEqual(range(1, 5));
    expect(events).toMatchObject([2, 6, 10].map((delay, index) => ({ phase, attempt: index + 1, delay })));
  });

  test.for(PHASES)("in %s gives up after its attempts, with the last error", async (phase) => {
    const { launcher, items } = await testBatch(dialect);
    const error = new Error("Still down.");
    const trouble = flaky(Infinity, error);

    const { cause } = await failureOf(
      launcher.run(job("j", { steps: [troubled(phase, trouble, { retry: AT_ONCE })] })),
    );

    expect([cause, trouble.calls, await items()]).toEqual([error, 3, []]);
  });

  test.for(["process", "write"])("in %s comes before skipping", async (phase) => {
    const { launcher, items } = await testBatch(dialect);
    const trouble = flaky(Infinity, new RangeError("Always."));
    const load = troubled(phase, trouble, { retry: AT_ONCE, skip: { limit: 1, on: RangeError } });

    const { steps } = await launcher.run(job("j", { steps: [load] }));

    expect(await items()).toEqual([1, 2, 4, 5]);
    expect(steps[0]?.skipped).toMatchObject({ [phase]: 1 });
    expect(trouble.calls).toBeGreaterThanOrEqual(3);
  });

  test("leaves bad data alone by default, and whatever `on` does not name", async () => {
    const { launcher } = await testBatch(dialect);
    const [invalid, other] = [flaky(1, new ValidationError("Bad.")), flaky(1)];

    await failureOf(launcher.run(job("a", { steps: [troubled("process", invalid, { retry: AT_ONCE })] })));
    const onlyRange = { retry: { ...AT_ONCE, on: RangeError } };
    await failureOf(launcher.run(job("b", { steps: [troubled("process", other, onlyRange)] })));

    expect([invalid.calls, other.calls]).toEqual([1, 1]);
  });

  test("starts each attempt from the item and the contexts as they were", async () => {
    const { launcher, items } = await testBatch(dialect);
    const [inProcess, inWrite] = [flaky(2), flaky(2)];
    const load = step("load", { retry: AT_ONCE })
      .read(iterableReader(() => [{ n: 1 }]))
      .process((item, { context }) => {
        context.set("processed", (context.get<number>("processed") ?? 0) + 1);
        item.n *= 2;
        inProcess();
        return item;
      })
      .write(async (chunk, { tx, jobContext }) => {
        jobContext.set("written", (jobContext.get<number>("written") ?? 0) + 1);
        for (const item of chunk) await tx.sql`insert into items values (${(item.n *= 5)})`;
        inWrite();
      });

    const { steps, context } = await launcher.run(job("j", { steps: [load] }));

    expect([await items(), steps[0]?.context.get("processed"), context.get("written")]).toEqual([[10], 1, 1]);
  });

  test.for(PHASES.flatMap((phase) => ["attempt", "wait"].map((moment) => ({ phase, moment }))))(
    "in $phase ends at a stop during the $moment, and neither fails nor skips the item",
    async ({ phase, moment }) => {
      const { launcher, items } = await testBatch(dialect);
      const fails = flaky(1);
      const trouble = () => (moment === "attempt" && fails.calls === 0 && running.stop(), fails());
      const load = troubled(phase, trouble, {
        retry: { attempts: 2, backoff: "1h" },
        listeners: [{ onRetry: () => void setImmediate(() => running.stop()) }],
        ...(phase !== "tasklet" && { skip: { limit: 1, on: Error } }),
      });

      const running = await launcher.start(job("j", { steps: [load] }));

      expect((await failureOf(running.completion)).execution.status).toBe("STOPPED");
      await launcher.run(job("j", { steps: [load] }));
      expect(await items()).toEqual(range(1, 5));
    },
  );
});

describe("a busy SQLite database", () => {
  const logSkips: StepListener = { onSkip: (_skip, scope) => insertItems([0], scope) };
  const steps = (lock: () => Promise<unknown>) => {
    const first = async (n: number) => (n === 1 && (await lock()), n);
    const rows = (options = {}) => step("load", options).read(numbers(3)).process(first);
    return {
      "a tasklet": tasklet("load", (scope) => lock().then(() => insertItems([1, 2, 3], scope))),
      "a function": rows().write(insertItems),
      "an atomic step": rows({ atomic: true }).write(insertItems),
      tableWriter: rows()
        .process((n) => ({ n }))
        .write(tableWriter("items")),
    };
  };

  test.for(Object.keys(steps(async () => {})))("is waited for by %s, with no retry policy", async (name) => {
    const { launcher, query, items } = await testBatch("sqlite");
    let locked: Promise<unknown> | undefined;
    const lock = () => (locked ??= query("begin immediate").then(() => setTimeout(() => void query("commit"), 300)));

    await launcher.run(job("j", { steps: [steps(lock)[name as "tableWriter"]] }));

    expect(await items()).toEqual([1, 2, 3]);
  });

  test("is waited for by a listener that writes", async () => {
    const { launcher, query, items } = await testBatch("sqlite");
    const load = step("load", { skip: { limit: 1 }, listeners: [logSkips] })
      .read(numbers(1))
      .process(async (): Promise<number> => {
        await query("begin immediate");
        setTimeout(() => void query("commit"), 300);
        throw new ValidationError("Bad.");
      })
      .write(insertItems);

    await launcher.run(job("j", { steps: [load] }));

    expect(await items()).toEqual([0]);
  });

  test("fails the step once it has been busy for longer than retryFor", { tags: "slow" }, async () => {
    const { launcher, query } = await testBatch("sqlite", { retryFor: "200ms" });
    let locked: Promise<unknown> | undefined;
    const load = tasklet("load", (scope) => (locked ??= query("begin immediate")).then(() => insertItems([1], scope)), {
      listeners: [{ afterStep: () => query("commit") }],
    });

    const { cause } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(cause).toMatchObject({ kind: "conflict" });
  });
});

onEachServer("a deadlock", (dialect) => {
  test.for(["a writer", "an atomic step's writer", "a listener"])(
    "in %s is retried with no retry policy, and never skipped",
    async (where) => {
      const { launcher, query, column, items } = await testBatch(dialect);
      await query("create table accounts (id integer primary key, posted integer)");
      await query("insert into accounts values (1, 0), (2, 0)");
      const holders = new Set<number>();
      let attempts = 0;
      const transfer = (from: number, to: number) => {
        const post = async (_items: unknown, { tx }: WriteScope) => {
          attempts++;
          await tx.sql`update accounts set posted = posted + 1 where id = ${from}`;
          holders.add(from);
          await expect.poll(() => holders.size).toBe(2);
          await tx.sql`update accounts set posted = posted + 1 where id = ${to}`;
        };
        const inListener = where === "a listener";
        const load = step("post", {
          atomic: where.includes("atomic"),
          skip: { limit: 1, on: () => true },
          listeners: inListener ? [{ afterWrite: post }] : [],
        })
          .read(iterableReader(() => [from]))
          .write((chunk, scope) => insertItems(chunk, scope).then(() => (inListener ? undefined : post(chunk, scope))));
        return launcher.run(job(`from ${from}`, { steps: [load] }));
      };

      await Promise.all([transfer(1, 2), transfer(2, 1)]);

      expect([await column("select posted from accounts"), await items()]).toEqual([
        [2, 2],
        [1, 2],
      ]);
      expect(attempts).toBeGreaterThan(2);
    },
  );
});

describe("retry, for one's own calls", () => {
  test("resolves to the first result, and counts the attempts from 1", async () => {
    const fails = flaky(2);

    expect(await retry((attempt) => (fails(), attempt), AT_ONCE)).toBe(3);
  });

  test("takes a random share off each wait, and throws the last error", async () => {
    const events: RetryEvent[] = [];
    const backoff = { initial: "8ms", multiplier: 1, jitter: 0.75 } as const;

    const failing = retry((attempt) => Promise.reject(new Error(`No ${attempt}.`)), {
      attempts: 25,
      backoff,
      onRetry: (event) => void events.push(event),
    });

    await expect(failing).rejects.toThrow("No 25.");
    expect(events.filter(({ delay }) => delay >= 2 && delay <= 8)).toHaveLength(24);
    expect(new Set(events.map(({ delay }) => delay)).size).toBeGreaterThan(1);
  });

  test("stops waiting when its signal aborts", async () => {
    const waiting = retry(flaky(1), { attempts: 2, backoff: "1h", signal: AbortSignal.timeout(5) });

    await expect(waiting).rejects.toMatchObject({ name: "TimeoutError" });
  });

  test("refuses a policy that makes no sense, before any call", async () => {
    const work = flaky(0);

    await expect(retry(work, { attempts: 0 })).rejects.toThrow(JobDefinitionError);
    await expect(retry(work, { attempts: 2, backoff: { jitter: 2 } })).rejects.toThrow(JobDefinitionError);
    expect(work.calls).toBe(0);
  });
});
