import { setTimeout as sleep } from "node:timers/promises";
import {
  InputChangedError,
  iterableReader,
  job,
  JobDefinitionError,
  lateBound,
  repeat,
  step,
  tasklet,
  type ItemWriter,
} from "batchwright";
import { tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

onEachDatabase("a chunk step", (dialect) => {
  test("reads, filters and writes, and counts each item once", async () => {
    const { launcher, items } = await testBatch(dialect);
    const load = step("load", { chunkSize: 3 })
      .read(numbers(7))
      .process((n) => (n % 2 === 0 ? null : n))
      .process(async (n) => ({ n: n * 10 }))
      .write(tableWriter("items"));

    const execution = await launcher.run(job("j", { steps: [load] }));

    expect(await items()).toEqual([10, 30, 50, 70]);
    expect(execution.steps).toMatchObject([
      { name: "load", status: "COMPLETED", read: 7, written: 4, filtered: 3, commits: 3, rollbacks: 0 },
    ]);
  });

  test("gives the writer no empty chunk, and still moves past it", async () => {
    const { launcher } = await testBatch(dialect);
    const chunks: (readonly number[])[] = [];
    const load = step("load", { chunkSize: 2 })
      .read(numbers(6))
      .process((n) => (n === 3 || n === 4 ? null : n))
      .write((items) => chunks.push(items));

    const execution = await launcher.run(job("j", { steps: [load] }));

    expect(chunks).toEqual([range(1, 2), range(5, 6)]);
    expect(execution.steps[0]).toMatchObject({ read: 6, commits: 3 });
  });

  test("fails on a processor that forgets to return", async () => {
    const { launcher, items } = await testBatch(dialect);
    const load = step("load", { skip: { limit: 10, on: [Error] } })
      .read(numbers(3))
      // @ts-expect-error The types refuse it too.
      .process((n) => (n === 2 ? undefined : n))
      .write(insertItems);

    const { cause, execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(cause).toBeInstanceOf(JobDefinitionError);
    expect(execution.failures).toMatchObject([{ step: "load", phase: "process", item: "2", origin: { line: 2 } }]);
    expect(await items()).toEqual([]);
  });

  test("restarts at the first item of the chunk that rolled back", async () => {
    const { launcher, items } = await testBatch(dialect);
    const written: number[] = [];
    let hasFailed = false;
    const load = step("load", { chunkSize: 5 })
      .read(numbers(10))
      .write(async (chunk, scope) => {
        for (const n of chunk) {
          if (n === 7 && !hasFailed) throw ((hasFailed = true), new Error("no sevens"));
          written.push(n);
          await insertItems([n], scope);
        }
      });
    const flaky = job("j", { steps: [load] });

    const { execution } = await failureOf(launcher.run(flaky));
    expect(execution.steps).toMatchObject([{ status: "FAILED", read: 5, written: 5, commits: 1, rollbacks: 1 }]);
    expect(await items()).toEqual(range(1, 5));

    written.length = 0;
    await launcher.run(flaky);
    expect(written).toEqual(range(6, 10));
    expect(await items()).toEqual(range(1, 10));
  });

  test("commits a running total with its own chunk, though later chunks are processed early", async () => {
    const { launcher, query } = await testBatch(dialect);
    await query("create table checked (n integer check (n <> 13))");
    const load = step("load", { chunkSize: 4 })
      .read(numbers(40))
      .process((n, { context }) => {
        context.set("sum", (context.get<number>("sum") ?? 0) + n);
        return { n };
      })
      .write(tableWriter("checked"));
    const summing = job("j", { steps: [load] });

    const { execution } = await failureOf(launcher.run(summing));
    expect(execution.steps[0]?.context.get("sum")).toBe(78);
    expect(execution.failures).toMatchObject([{ phase: "write", origin: { line: 13 }, item: '{"n":13}' }]);

    await query("alter table checked rename to strict_rows");
    await query("create table checked as select n from strict_rows");
    expect((await launcher.run(summing)).steps[0]?.context.get("sum")).toBe(820);
  });

  test("lets a processor see all that earlier chunks wrote, even one that is only sometimes asynchronous", async () => {
    const { launcher } = await testBatch(dialect);
    const seen = new Map<number, unknown>();
    const load = step("load", { chunkSize: 10 })
      .read(numbers(100))
      .process((n, { database }) => {
        if (n !== 51 && n !== 81) return { n };
        return database.sql`select count(*) as found from items`.then(([row]) => (seen.set(n, row?.found), { n }));
      })
      .write(tableWriter("items"));

    await launcher.run(job("j", { steps: [load] }));

    expect(Object.fromEntries(seen)).toEqual({ 51: 50, 81: 80 });
  });

  test("commits what a reader sets in the context with the chunk that it was reading", async () => {
    const { launcher } = await testBatch(dialect);
    const reader = iterableReader(function* ({ context }) {
      for (const n of range(1, 9)) yield (context.set("last", n), n);
    });
    const load = step("load", { chunkSize: 3 })
      .read(reader)
      .write(async (items) => {
        await sleep(0);
        if (items.includes(4)) throw new Error("no");
      });

    const { execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(execution.steps[0]?.context.get("last")).toBe(3);
  });

  test("fails on an error in closing the writer, publishes nothing, and finishes on a restart", async () => {
    const { launcher } = await testBatch(dialect);
    const calls: string[] = [];
    const writer: ItemWriter<number> = {
      open: () => ({
        write: (items) => calls.push(`write ${items.join()}`),
        close() {
          if (calls.push("close") === 2) throw new Error("the upload broke off");
        },
      }),
      publish: () => void calls.push("publish"),
    };
    const steps = [step("load").read(numbers(2)).write(writer), tasklet("next", () => calls.push("next"))];

    const { message } = await failureOf(launcher.run(job("j", { steps })));
    expect(message).toContain("the upload broke off");
    await launcher.run(job("j", { steps }));

    expect(calls).toEqual(["write 1,2", "close", "close", "publish", "next"]);
  });

  test.each([
    ["an item more at its start", [0, ...range(1, 6)]],
    ["too few items", [1, 2]],
  ])("refuses to resume an iterable that has %s", async (_, shifted) => {
    const { launcher, items } = await testBatch(dialect);
    const over = (source: number[]) =>
      job("j", {
        steps: [
          step("load", { chunkSize: 3 })
            .read(iterableReader(() => source))
            .process((n) => (n === 5 ? Promise.reject<number>(new Error("no")) : n))
            .write(insertItems),
        ],
      });
    await failureOf(launcher.run(over(range(1, 6))));

    expect((await failureOf(launcher.run(over(shifted)))).cause).toBeInstanceOf(InputChangedError);
    expect(await items()).toEqual([1, 2, 3]);
  });

  test("binds a reader and a writer late, from what an earlier step left", async () => {
    const { launcher, items } = await testBatch(dialect);
    const steps = [
      tasklet("plan", ({ jobContext }) => jobContext.set("plan", { count: 3, table: "items" })),
      step("load")
        .read(lateBound(({ jobContext }) => numbers(jobContext.get<{ count: number }>("plan")!.count)))
        .process((n) => ({ n }))
        .write(lateBound(({ jobContext }) => tableWriter(jobContext.get<{ table: string }>("plan")!.table))),
    ];

    await launcher.run(job("j", { steps }));

    expect(await items()).toEqual([1, 2, 3]);
  });

  test("commits a chunk that is not full once commitAfter has passed", async () => {
    const { launcher, items } = await testBatch(dialect);
    const slow = iterableReader(async function* () {
      yield* [1, 2];
      while ((await items()).length < 2) await sleep(5);
      yield 3;
    });

    const load = step("load", { commitAfter: "20ms" }).read(slow).write(insertItems);
    const execution = await launcher.run(job("j", { steps: [load] }));

    expect(await items()).toEqual([1, 2, 3]);
    expect(execution.steps[0]?.commits).toBe(2);
  });

  test("writes all or nothing when it is atomic", async () => {
    const { launcher, items } = await testBatch(dialect);
    const failingAt = (bad: number) => {
      const load = step("load", { chunkSize: 2, atomic: true })
        .read(numbers(9))
        .process((n) => (n === bad ? Promise.reject<number>(new Error("no")) : n))
        .write(insertItems);
      return job("j", { steps: [load] });
    };

    const { execution } = await failureOf(launcher.run(failingAt(8)));
    expect(execution.steps).toMatchObject([{ read: 0, written: 0, commits: 0, rollbacks: 1 }]);
    expect(await items()).toEqual([]);

    expect((await launcher.run(failingAt(0))).steps).toMatchObject([{ read: 9, written: 9, commits: 1 }]);
    expect(await items()).toEqual(range(1, 9));
  });
});

onEachDatabase("a tasklet", (dialect) => {
  test("commits each call that asks to be repeated, and resumes after the last that committed", async () => {
    const { launcher, items } = await testBatch(dialect);
    let hasFailed = false;
    const counting = tasklet("count", async (scope) => {
      const n = (scope.context.get<number>("n") ?? 0) + 1;
      scope.context.set("n", n);
      scope.jobContext.set("n", n);
      await insertItems([n], scope);
      if (n === 3 && !hasFailed) throw ((hasFailed = true), new Error("no"));
      return n < 4 ? repeat() : undefined;
    });

    const { execution } = await failureOf(launcher.run(job("j", { steps: [counting] })));
    expect([execution.steps[0]?.context.get("n"), execution.context.get("n")]).toEqual([2, 2]);

    expect((await launcher.run(job("j", { steps: [counting] }))).steps).toMatchObject([{ commits: 2 }]);
    expect(await items()).toEqual([1, 2, 3, 4]);
  });
});

test("a predicate that rules an error out is not fooled by that error's cause", async () => {
  const { launcher, items } = await testBatch("sqlite");
  const load = step("load", { skip: { limit: 1, on: (error) => !(error instanceof RangeError) } })
    .read(numbers(1))
    .process(() => Promise.reject<number>(new RangeError("fatal", { cause: new Error("inner") })))
    .write(insertItems);

  expect((await failureOf(launcher.run(job("j", { steps: [load] })))).cause).toBeInstanceOf(RangeError);
  expect(await items()).toEqual([]);
});
