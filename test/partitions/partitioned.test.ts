import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  decider,
  exitCode,
  goTo,
  iterableReader,
  job,
  JobInstanceAlreadyCompleteError,
  JobStoppedError,
  partitioned,
  SkipLimitExceededError,
  split,
  step,
  tasklet,
  TimeoutError,
  ValidationError,
  type ChunkStepOptions,
  type JobExecution,
  type Partitioner,
  type StepScope,
} from "batchwright";
import { csvReader, csvWriter } from "batchwright/files";
import { database, evenSplit, tableReader, type KeyedPart } from "batchwright/sql";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { failureOf, insertItems, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachDatabase, scratchDirectory, testDatabase } from "../support/databases.ts";

type Range = readonly [number, number];

/** `count` ranges of ten numbers each, named p1, p2 and so on. */
const tens = (count: number) =>
  Object.fromEntries(range(1, count).map((n): [string, Range] => [`p${n}`, [10 * n - 9, 10 * n]]));

const copy =
  (process: (n: number, scope: StepScope) => number | PromiseLike<number> = (n) => n, options: ChunkStepOptions = {}) =>
  ([first, last]: Range) =>
    step("copy", { chunkSize: 5, ...options })
      .read(iterableReader(() => range(first, last)))
      .process(process)
      .write(insertItems);

const statuses = ({ steps }: JobExecution) => Object.fromEntries(steps.map(({ name, status }) => [name, status]));

function failAt(bad: Set<number>) {
  return (n: number) => {
    if (bad.has(n)) throw new ValidationError(`${n} is bad`);
    return n;
  };
}

function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

onEachDatabase("a partitioned step", (dialect) => {
  test("runs its partitions at once, tells each which it is, and keeps the next step waiting", async () => {
    const { launcher, items, logged } = await testBatch(dialect);
    const [all, seen] = [gate(), new Map()];
    const meet = async (n: number, { step, log }: StepScope) => {
      if (!seen.has(step.name)) log.info("here");
      seen.set(step.name, step.partition);
      if (seen.size === 16) all.open();
      return all.opened.then(() => n);
    };
    const count = tasklet("count", async ({ tx, context }) =>
      context.set("rows", (await tx.sql`select n from items`).length),
    );

    const { steps } = await launcher.run(
      job("j", { steps: [partitioned("load", { by: () => tens(16), step: copy(meet), workers: 16 }), count] }),
    );

    expect(await items()).toEqual(range(1, 160));
    expect(steps[0]).toMatchObject({ name: "load", read: 160, written: 160, commits: 32 });
    expect(steps.find(({ name }) => name === "copy:p3")).toMatchObject({
      read: 10,
      partition: { step: "load", name: "p3", number: 3 },
    });
    expect(steps.at(-1)?.context.get("rows")).toBe(160);
    expect(seen.get("copy:p3")).toEqual({ name: "p3", number: 3, count: 16, values: [21, 30] });
    expect(logged.map(({ fields }) => fields)).toContainEqual(
      expect.objectContaining({ step: "copy:p3", partition: "p3" }),
    );
  });

  test("keeps its plan on a restart, runs only what is unfinished, and aggregates all", async () => {
    const { launcher, items } = await testBatch(dialect);
    const bad = new Set([27]);
    const summing = (n: number, { context }: StepScope) => {
      context.set("sum", (context.get<number>("sum") ?? 0) + failAt(bad)(n));
      return n;
    };
    const define = (count: number, workers: number) =>
      job("j", {
        steps: [
          partitioned("load", {
            by: () => tens(count),
            step: copy(summing),
            workers,
            aggregate: (all, { jobContext }) =>
              jobContext.set(
                "sums",
                all.map(({ name, context, counts }) => [name, context.get("sum"), counts.read]),
              ),
          }),
        ],
      });

    const failed = await failureOf(launcher.run(define(4, 1)));
    bad.clear();
    const resumed = await launcher.run(define(9, 3));

    expect(statuses(failed.execution)).toEqual({
      load: "FAILED",
      "copy:p1": "COMPLETED",
      "copy:p2": "COMPLETED",
      "copy:p3": "FAILED",
      "copy:p4": "COMPLETED",
    });
    expect(failed.cause).toMatchObject({
      message: '1 of 4 partitions failed: "p3". Step "copy:p3": iterable:7: 27 is bad',
      cause: expect.any(ValidationError),
    });
    expect(resumed.steps).toMatchObject([
      { name: "load", read: 40, written: 40 },
      { name: "copy:p3", read: 5 },
    ]);
    expect(resumed.context.get("sums")).toEqual([
      ["p1", 55, 10],
      ["p2", 155, 10],
      ["p3", 255, 10],
      ["p4", 355, 10],
    ]);
    expect(await items()).toEqual(range(1, 40));
  });

  test("stops the others when one fails, if told to", async () => {
    const { launcher, items } = await testBatch(dialect);
    const bad = new Set([17]);
    const load = partitioned("load", { by: () => tens(4), step: copy(failAt(bad)), onFailure: "stop" });

    const { execution } = await failureOf(launcher.run(job("j", { steps: [load] })));
    expect(statuses(execution)).toEqual({ load: "FAILED", "copy:p1": "COMPLETED", "copy:p2": "FAILED" });

    bad.clear();
    await launcher.run(job("j", { steps: [load] }));
    expect(await items()).toEqual(range(1, 40));
  });

  test.for(["the repository", "another database"])(
    "holds the skip limit for all partitions together, in %s",
    async (where) => {
      const batch = await testBatch(dialect);
      const target = where === "the repository" ? batch : await testDatabase(dialect);
      if (target !== batch) await target.query("create table items (n integer)");
      const bad = new Set(range(0, 9).map((n) => 10 * n + 7));
      const load = partitioned("load", {
        by: () => tens(10),
        step: copy(failAt(bad), { skip: { limit: 1 }, database: database(target.url) }),
        workers: 10,
      });

      const failed = await failureOf(batch.launcher.run(job("j", { steps: [load] })));
      const rejects = (await batch.explorer.rejects(1)).items.map(({ item }) => item);
      const again = await failureOf(batch.launcher.run(job("j", { steps: [load] })));
      bad.clear();
      await batch.launcher.run(job("j", { steps: [load] }));

      expect(rejects).toHaveLength(1);
      expect((failed.cause as Error).cause).toBeInstanceOf(SkipLimitExceededError);
      for (const { execution } of [failed, again]) expect(execution.steps[0]?.skipped.process).toBe(1);
      expect(await target.column("select n from items order by n")).toEqual(
        range(1, 100).filter((n) => n !== rejects[0]),
      );
    },
  );

  test("stops with its job, and goes on from there", async () => {
    const { launcher, operator, items } = await testBatch(dialect);
    const stopping = async (n: number, { step }: StepScope) => {
      if (n === 13 && step.executionId === 1) await operator.stop(1);
      return n;
    };
    const definition = job("j", { steps: [partitioned("load", { by: () => tens(4), step: copy(stopping) })] });

    const stopped = await failureOf(launcher.run(definition));
    expect(stopped).toBeInstanceOf(JobStoppedError);
    expect(statuses(stopped.execution)).toEqual({ load: "STOPPED", "copy:p1": "COMPLETED", "copy:p2": "STOPPED" });

    await launcher.run(definition);
    expect(await items()).toEqual(range(1, 40));
  });

  test("plans afresh on each visit of a loop, and beside another that names its partitions alike", async () => {
    const { launcher, items } = await testBatch(dialect);
    const plans = [tens(2), tens(3)];
    const both = split("both", [
      [partitioned("left", { by: () => plans.shift() ?? {}, step: copy() })],
      [partitioned("right", { by: () => tens(1), step: copy() })],
    ]);
    const again = decider("again", () => (plans.length > 0 ? "YES" : "NO"), { on: { YES: [goTo("both")], NO: [] } });

    const { steps } = await launcher.run(job("j", { steps: [both, again] }));

    expect(steps.filter(({ name }) => name === "left").map(({ read }) => read)).toEqual([20, 30]);
    expect(await items()).toEqual([20, 30, 10, 10].flatMap((last) => range(1, last)).sort((a, b) => a - b));
  });

  test("completes with no partitions", async () => {
    const { launcher } = await testBatch(dialect);

    const execution = await launcher.run(
      job("j", { steps: [partitioned("load", { by: () => tens(0), step: copy() })] }),
    );

    expect(statuses(execution)).toEqual({ load: "COMPLETED" });
  });
});

describe("a partitioned step", () => {
  test("ends its partitions at its timeout", async () => {
    const { launcher } = await testBatch("sqlite");
    const load = partitioned("load", {
      by: () => tens(3),
      step: copy(() => new Promise(() => {})),
      workers: 2,
      timeout: "300ms",
    });

    const { cause, execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(cause).toBeInstanceOf(TimeoutError);
    expect(new Set(Object.values(statuses(execution)))).toEqual(new Set(["FAILED"]));
  });

  test("exits with skips, or with the first code of a partition's own", async () => {
    const { launcher } = await testBatch("sqlite");
    const note = (name: string) => [tasklet(name, () => {})];
    const skipping = partitioned("a", {
      by: () => tens(2),
      step: copy(failAt(new Set([12])), { skip: { limit: 1 } }),
      on: { "COMPLETED WITH SKIPS": note("skips") },
    });
    const coded = partitioned("b", {
      by: () => ({ x: "COMPLETED", y: "ODD" }),
      step: (code) => tasklet("t", () => exitCode(code)),
      on: { ODD: note("odd") },
    });

    const execution = await launcher.run(job("j", { steps: [skipping, coded] }));

    expect(statuses(execution)).toMatchObject({ skips: "COMPLETED", odd: "COMPLETED" });
  });

  test("hands on what partitions set in the job's context, but never one value for another", async () => {
    const { launcher } = await testBatch("sqlite");
    const options = {
      by: ({ jobContext }: StepScope) => (jobContext.set("base", 10), { a: 1, b: 2 }),
      step: (n: number) =>
        tasklet("t", ({ jobContext }) => {
          jobContext.set(`own${n}`, Number(jobContext.get("base")) + n);
          jobContext.set("total", (jobContext.get<number>("total") ?? 0) + n);
        }),
    };

    const { cause } = await failureOf(launcher.run(job("j", { steps: [partitioned("load", options)] })));
    const mended = partitioned("load", {
      ...options,
      aggregate: (all, { jobContext }) =>
        jobContext.set(
          "total",
          all.reduce((sum, each) => sum + Number(each.jobContextChanges.get("total")), 0),
        ),
    });
    const { context } = await launcher.run(job("j", { steps: [mended] }));

    expect(String(cause)).toMatch(/Partitions "a" and "b" have both set "total"/);
    expect(Object.fromEntries(context)).toEqual({ base: 10, own1: 11, own2: 12, total: 3 });
  });

  test("tells when a completed partition's input has changed", async () => {
    const { launcher } = await testBatch("sqlite");
    const path = join(scratchDirectory(), "in.csv");
    const load = partitioned("load", {
      by: () => ({ only: path }),
      step: (file) =>
        step("s")
          .read(csvReader(file))
          .write(() => {}),
    });
    writeFileSync(path, "n\n1\n");
    await launcher.run(job("j", { steps: [load] }));
    writeFileSync(path, "n\n2\n");

    const refusal = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect((refusal as JobInstanceAlreadyCompleteError).changedInputs).toEqual([expect.stringContaining("in.csv")]);
  });

  test("groups its items only where the strategy says that it cuts no group", async () => {
    const { launcher, items, query } = await testBatch("sqlite");
    await query("create table lines (id integer primary key, order_id integer)");
    await query(
      `insert into lines values ${range(0, 8)
        .map((id) => `(${id}, ${Math.floor(id / 3)})`)
        .join()}`,
    );
    const sizes = (name: string, by: Partitioner<KeyedPart>) =>
      job(name, {
        steps: [
          partitioned("size", {
            by,
            step: (partition) =>
              step("orders")
                .read(tableReader("lines", { key: ["order_id"], partition }))
                .groupBy((line) => line.order_id)
                .process((lines) => lines.length)
                .write(insertItems),
          }),
        ],
      });

    await expect(launcher.run(sizes("cut", evenSplit("lines", { partitions: 2 })))).rejects.toThrow(/uses groupBy/);
    expect(await items()).toEqual([]);
    await launcher.run(
      sizes("whole", { ...evenSplit("lines", { key: ["order_id"], partitions: 2 }), keepsGroups: true }),
    );
    expect(await items()).toEqual([3, 3, 3]);
  });

  describe("whose strategy claims to keep groups", () => {
    const grouping = (
      keepsGroups: Partitioner<unknown>["keepsGroups"],
      plan: Record<string, number[]>,
      keyOf = (n: number): unknown => n,
    ) =>
      job("j", {
        steps: [
          partitioned("size", {
            by: { plan: () => plan, keepsGroups },
            step: (keys) =>
              step("orders", { chunkSize: 7 })
                .read(iterableReader(() => keys))
                .groupBy(keyOf)
                .write(() => {}),
          }),
        ],
      });
    const evens = range(1, 500).map((n) => 2 * n);
    const odds = evens.map((n) => n + 1);

    test.each([
      ["where two meet", { a: range(1, 500), empty: [], b: range(500, 999) }],
      ["here and there", { a: evens, b: odds.map((n, at) => (at % 5 === 2 ? n - 1 : n)) }],
    ])("fails if they are cut %s, until it says that keys repeat", async (_, plan) => {
      const { launcher } = await testBatch("sqlite");

      await expect(launcher.run(grouping(true, plan))).rejects.toThrow(
        /"a" and "b" each have a group with the same key/,
      );
      await expect(launcher.run(grouping(true, plan))).rejects.toThrow(/same key/);
      expect(await launcher.run(grouping("keys repeat", plan))).toMatchObject({ status: "COMPLETED" });
    });

    test("completes if its keys differ, but have no JSON form to show it", async () => {
      const { launcher } = await testBatch("sqlite");
      const orderOf = (id: number) => {
        const order = { id, lines: [] as unknown[] };
        order.lines.push({ order });
        return order;
      };

      expect(await launcher.run(grouping(true, { a: [1], b: [2] }, orderOf))).toMatchObject({ status: "COMPLETED" });
    });

    test("completes if none is cut", async () => {
      const { launcher } = await testBatch("sqlite");

      expect(await launcher.run(grouping(true, { a: [...evens, 2], b: odds }))).toMatchObject({ status: "COMPLETED" });
    });
  });

  test("does not complete with more skips than its limit, in however many databases", async () => {
    const { launcher } = await testBatch("sqlite");
    const shards = [await testDatabase("sqlite"), await testDatabase("sqlite")];
    for (const shard of shards) await shard.query("create table items (n integer)");
    const define = (limit: number) =>
      job("j", {
        steps: [
          partitioned("load", {
            by: () => tens(2),
            step: (values, { number }) =>
              copy(failAt(new Set([7, 17])), { skip: { limit }, database: database(String(shards[number - 1]?.url)) })(
                values,
              ),
          }),
        ],
      });

    await expect(launcher.run(define(1))).rejects.toThrow(/skipped 2 records in all their databases/);
    expect((await launcher.run(define(2))).steps).toMatchObject([{ name: "load", written: 18 }]);
  });

  test("refuses a running total in a concurrent processor, whatever it skips and retries", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const summing = (n: number, { context }: StepScope) => (
      context.set("sum", (context.get<number>("sum") ?? 0) + n),
      n
    );
    const always = () => true;
    const lenient = {
      concurrency: 4,
      skip: { limit: 99, on: always },
      retry: { attempts: 2, on: always, backoff: "1ms" },
    } as const;
    const load = partitioned("load", { by: () => tens(2), step: copy(summing, lenient), workers: 2 });

    await expect(launcher.run(job("j", { steps: [load] }))).rejects.toThrow(/2 of 2 partitions failed.*changed "sum"/);
    expect(await items()).toEqual([]);
  });

  const sameFile = () =>
    step("s")
      .read(iterableReader(() => [{ n: 1 }]))
      .write(csvWriter("out.csv"));
  test.for([
    [{ by: () => [1, 2] }, /by its name/],
    [{ by: () => ({ a: () => {} }), step: () => tasklet("t", () => {}) }, /values of partition "a"/],
    [{ by: () => ({ ["x".repeat(99)]: [1, 2] }) }, /longer than 100/],
    [{ by: () => tens(10_001) }, /limit is 10000/],
    [{ step: copy(undefined, { on: {} }) }, /cannot have "on"/],
    [{ step: () => step("s") }, /not a step/],
    [{ step: sameFile }, /"p1" and "p2" both write .*out\.csv/],
    [{ workers: 0 }, /workers must be a whole number/],
    [{ workers: { thread: 2 } }, /no option "thread"/],
    [{ onFailure: "halt" }, /"continue" or "stop"/],
  ] as const)("refuses before any work: %#", async ([options, message]) => {
    const { launcher, items } = await testBatch("sqlite");
    const load = partitioned("load", { by: () => tens(2), step: copy(), ...(options as object) });

    await expect(launcher.run(job("j", { steps: [load] }))).rejects.toThrow(message);
    expect(await items()).toEqual([]);
  });
});

describePostgres("the connections that partitions need", () => {
  test("are refused at the start by an application's pool that is too small, or by the server", async () => {
    const [{ launcher }, target] = [await testBatch("sqlite"), await testDatabase("postgres")];
    await target.query("create table items (n integer)");
    const pool = new pg.Pool({ connectionString: target.url, max: 4 });
    onTestFinished(() => pool.end());
    const run = (name: string, source: pg.Pool | string, workers: number) =>
      launcher.run(
        job(name, {
          steps: [
            partitioned("load", {
              by: () => tens(workers),
              step: copy(undefined, { database: database(source) }),
              workers,
            }),
          ],
        }),
      );

    await expect(run("pool", pool, 4)).rejects.toThrow(
      /4 partitions at once need a pool of 10 connections, and .* has 4/,
    );
    await expect(run("server", target.url, 1000)).rejects.toThrow(/1000 partitions at once need 1002 connections/);
    expect(await target.column("select n from items")).toEqual([]);
  });
});
