import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
  compositeWriter,
  InputChangedError,
  iterableReader,
  job,
  JobDefinitionError,
  ParseError,
  routingWriter,
  sequenceReader,
  step,
  Unreadable,
  ValidationError,
  type Items,
  type ItemReader,
  type WriteScope,
} from "batchwright";
import { csvWriter } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { z } from "zod";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory, type Dialect } from "../support/databases.ts";

/** Runs a step, failing it once after each of its commits, and resolves to the chunks in the order written. */
async function restartingAtEachCommit<Item>(dialect: Dialect, source: Items<Item>) {
  const { launcher, explorer } = await testBatch(dialect);
  const chunks: (readonly Item[])[] = [];
  for (;;) {
    let writes = 0;
    const load = source.write((items, { tx }) => {
      if (writes++ > 0) throw new Error("Once more.");
      tx.onCommit(() => void chunks.push(items));
    });
    const launch = launcher.run(job("j", { steps: [load] }));
    const done = await launch.catch((error: Error) => (error.message.endsWith("Once more.") ? undefined : launch));
    if (done) return { chunks, rejects: (await explorer.rejects(done.instance.id)).items };
  }
}

/** Hands `records` over in batches of at most `size`. */
function inBatches<Item>(records: readonly (Item | Unreadable)[], size: number): ItemReader<Item, number> {
  return {
    open: (position = 0) => ({
      read: (limit) =>
        position < records.length ? { records: records.slice(position, (position += Math.min(limit, size))) } : null,
      position: () => position,
    }),
  };
}

onEachDatabase("processors", (dialect) => {
  test("validate hands on the schema's output, and fails, skips or filters what it refuses", async () => {
    const { launcher, items, explorer } = await testBatch(dialect);
    const schema = z.object({ n: z.coerce.number().refine(async (n) => n > 0, "must be positive") });
    const run = (name: string, options: object, onInvalid?: "filter") => {
      const load = step("load", options)
        .read(iterableReader(() => [{ n: "1" }, { n: "-2" }]))
        .validate(schema, { onInvalid })
        .process(({ n }) => n + 1)
        .write(insertItems);
      return launcher.run(job(name, { steps: [load] }));
    };

    expect((await failureOf(run("fails", {}))).cause).toEqual(new ValidationError("n: must be positive"));
    expect((await run("filters", {}, "filter")).steps[0]).toMatchObject({ written: 1, filtered: 1 });
    const { instance } = await run("skips", { skip: { limit: 1 } });
    expect((await explorer.rejects(instance.id)).items).toMatchObject([{ item: { n: "-2" }, phase: "process" }]);
    expect(await items()).toEqual([2, 2]);
  });

  test("processChunk is called once a chunk, with what earlier processors have left", async () => {
    const { launcher, items } = await testBatch(dialect);
    const calls: (readonly number[])[] = [];
    const load = step("load", { chunkSize: 3 })
      .read(numbers(9))
      .process((n) => (n === 2 || n > 6 ? null : n))
      .processChunk((chunk) => (calls.push(chunk), chunk.map((n) => (n === 5 ? null : n * 10))))
      .process((n) => n + 1)
      .write(insertItems);

    const { steps } = await launcher.run(job("j", { steps: [load] }));

    expect(calls).toEqual([
      [1, 3],
      [4, 5, 6],
    ]);
    expect(await items()).toEqual([11, 31, 41, 61]);
    expect(steps[0]).toMatchObject({ read: 9, written: 4, filtered: 5 });
  });

  test.for([[[1]], [[1, undefined]], [undefined]])(
    "processChunk may not return %j for two items",
    async ([results]) => {
      const { launcher } = await testBatch(dialect);
      const load = step("load", { skip: { limit: 9, on: Error } })
        .read(numbers(2))
        .processChunk(() => results as number[])
        .write(insertItems);

      expect((await failureOf(launcher.run(job("j", { steps: [load] })))).cause).toBeInstanceOf(JobDefinitionError);
    },
  );

  test("flatMap's items are written or skipped together, and count as the one that they came from", async () => {
    const { launcher, query, column, explorer } = await testBatch(dialect);
    await query("create table target (n integer check (n <> 32))");
    const load = step("load", { skip: { limit: 1 } })
      .read(iterableReader(() => range(0, 4)))
      .flatMap((n) => range(1, n).map((part) => n * 10 + part))
      .process(async (n) => (n === 11 || n === 42 ? null : { n }))
      .write(tableWriter("target"));

    const { steps, instance } = await launcher.run(job("j", { steps: [load] }));

    expect(await column("select n from target order by n")).toEqual([21, 22, 41, 43, 44]);
    expect(steps[0]).toMatchObject({ read: 5, written: 2, filtered: 2, skipped: { write: 1 } });
    expect((await explorer.rejects(instance.id)).items).toMatchObject([{ item: [{ n: 31 }, { n: 32 }, { n: 33 }] }]);
  });

  const STAGES: Record<string, [stage: (items: Items<number>) => Items<number>, model: (n: number) => number[]]> = {
    process: [(items) => items.process((n) => (n % 5 === 0 ? null : n + 1)), (n) => (n % 5 === 0 ? [] : [n + 1])],
    processChunk: [(items) => items.processChunk((chunk) => chunk.map((n) => n * 2)), (n) => [n * 2]],
    flatMap: [(items) => items.flatMap((n) => [n, n + 7]), (n) => [n, n + 7]],
    validate: [(items) => items.validate(z.number().min(3), { onInvalid: "filter" }), (n) => (n < 3 ? [] : [n])],
  };

  test("of every kind can follow each other in any order", async () => {
    const { launcher } = await testBatch(dialect);
    const kinds = Object.entries(STAGES);
    for (const chain of kinds.flatMap((a) => kinds.flatMap((b) => kinds.map((c) => [a, b, c])))) {
      const name = chain.map(([kind]) => kind).join(", ");
      const written: number[] = [];
      const load = chain
        .reduce<Items<number>>((items, [, [stage]]) => stage(items), step("load", { chunkSize: 4 }).read(numbers(6)))
        .write((items) => written.push(...items));

      await launcher.run(job(name, { steps: [load] }));

      expect(written, name).toEqual(chain.reduce((items, [, [, model]]) => items.flatMap(model), range(1, 6)));
    }
  });
});

onEachDatabase("groupBy", (dialect) => {
  const groups = [1, 3, 1, 1, 300, 2, 251, 1, 4].map((size, key) => range(1, size).map((part) => `${key % 4}.${part}`));
  const keyOf = (record: string) => ({ key: record[0] });

  test.for([1, 2, 4].flatMap((chunkSize) => [1, 3, 1000].map((batch) => ({ chunkSize, batch }))))(
    "keeps groups whole through a restart at each commit, in chunks of $chunkSize from batches of $batch",
    async ({ chunkSize, batch }) => {
      const source = step("load", { chunkSize }).read(inBatches(groups.flat(), batch)).groupBy(keyOf);

      const { chunks } = await restartingAtEachCommit(dialect, source);

      expect(chunks.flat()).toEqual(groups);
      expect(chunks).toHaveLength(Math.ceil(groups.length / chunkSize));
    },
  );

  test("rejects the groups on both sides of an unreadable record, and skips each once", async () => {
    const bad = () => new Unreadable(new ParseError("No."));
    const source = step("load", { chunkSize: 1, skip: { limit: 8 } })
      .read(iterableReader(() => [bad(), "a1", bad(), "a2", bad(), "b1", "c1", "d1", bad()]))
      .groupBy(keyOf);

    const { chunks, rejects } = await restartingAtEachCommit(dialect, source);

    expect(chunks.flat()).toEqual([["c1"]]);
    expect(rejects.map(({ line }) => line)).toEqual([1, 2, 3, 4, 5, 6, 8, 9]);
  });

  test("counts and skips a group as one item, and refuses a restart if committed groups have changed", async () => {
    const { launcher, explorer } = await testBatch(dialect);
    const run = (...records: string[]) => {
      const load = step("load", { chunkSize: 2, skip: { limit: 1 } })
        .read(iterableReader(() => records))
        .groupBy(keyOf)
        .validate(z.array(z.string().endsWith("1")))
        .write(() => {});
      return failureOf(launcher.run(job("j", { steps: [load] })));
    };

    const { execution } = await run("a1", "a1", "b1", "b2", "c2");

    expect(execution.steps[0]).toMatchObject({ read: 2, written: 1, skipped: { process: 1 } });
    expect((await explorer.rejects(execution.instance.id)).items).toMatchObject([{ line: 3, item: ["b1", "b2"] }]);
    expect((await run("a1", "a0", "b1", "b2", "c1")).cause).toBeInstanceOf(InputChangedError);
  });
});

onEachDatabase("sequenceReader", (dialect) => {
  test.for([1, 2, 3, 5])("reads each source once through a restart at each commit of %i", async (chunkSize) => {
    const sources = [[], [1, 2, 3], [], [], [4], [5, 6, 7], []].map((items) => iterableReader(() => items));

    const { chunks } = await restartingAtEachCommit(dialect, step("load", { chunkSize }).read(sequenceReader(sources)));

    expect(chunks.flat()).toEqual(range(1, 7));
  });

  test("closes each source, and does not open one that is done again", async () => {
    const events: string[] = [];
    const watched = (name: string, items: number[]): ItemReader<number, number> => ({
      async open(position, scope) {
        events.push(`open ${name}`);
        return { ...(await inBatches(items, 1).open(position, scope)), close: () => void events.push(`close ${name}`) };
      },
    });
    const source = step("load", { chunkSize: 2 }).read(sequenceReader([watched("a", [1]), watched("b", [2, 3])]));

    await restartingAtEachCommit(dialect, source);

    expect(events.toSorted()).toEqual(["close a", "close b", "close b", "open a", "open b", "open b"]);
  });
});

onEachDatabase("several writers", (dialect) => {
  test("compositeWriter gives each item to each, or to none", async () => {
    const { launcher, query, column, items } = await testBatch(dialect);
    await query("create table target (n integer check (n <> 2))");
    const load = step("load", { skip: { limit: 1 } })
      .read(numbers(3))
      .process((n) => ({ n }))
      .write(compositeWriter([tableWriter("items"), tableWriter("target")]));

    await launcher.run(job("j", { steps: [load] }));

    expect([await items(), await column("select n from target order by n")]).toEqual([
      [1, 3],
      [1, 3],
    ]);
  });

  test("routingWriter gives each item to its own, and publishes its files together after a restart", async () => {
    const { launcher, items } = await testBatch(dialect);
    const directory = scratchDirectory();
    const [odd, none] = [join(directory, "odd.csv"), join(directory, "none.csv")];
    const load = (failsAt: number) =>
      step("load", { chunkSize: 1 })
        .read(numbers(6))
        .process((n) => (n === failsAt ? JSON.parse("{") : { n }) as { n: number })
        .write(
          routingWriter(({ n }) => (n % 2 === 0 ? "even" : "odd"), {
            even: tableWriter("items"),
            odd: csvWriter(odd),
            none: csvWriter(none, { columns: ["n"] }),
          }),
        );

    await failureOf(launcher.run(job("j", { steps: [load(5)] })));
    expect(existsSync(odd)).toBe(false);
    await launcher.run(job("j", { steps: [load(0)] }));

    expect([await items(), readFileSync(odd, "utf8"), readFileSync(none, "utf8")]).toEqual([
      [2, 4, 6],
      "n\n1\n3\n5\n",
      "n\n",
    ]);
  });

  test("routingWriter fails on a route that it does not have, and does not skip the item", async () => {
    const { launcher } = await testBatch(dialect);
    const load = step("load", { skip: { limit: 9, on: Error } })
      .read(numbers(1))
      .write(routingWriter(() => "other" as "known", { known: insertItems }));

    expect((await failureOf(launcher.run(job("j", { steps: [load] })))).message).toContain('no writer named "other"');
  });
});

onEachDatabase("a commit", (dialect) => {
  test("is due after commitAfter, although the source has gone quiet", async () => {
    const { launcher, items } = await testBatch(dialect);
    const slow = async function* () {
      for (const n of range(1, 3)) {
        yield n;
        await expect.poll(items).toEqual(range(1, n));
      }
    };
    const load = step("load", { commitAfter: "20ms" }).read(iterableReader(slow)).write(insertItems);

    expect((await launcher.run(job("j", { steps: [load] }))).steps[0]).toMatchObject({ written: 3, commits: 3 });
  });

  test("of an atomic step comes once, at its end", async () => {
    const { launcher, items } = await testBatch(dialect);
    const visible: unknown[] = [];
    const write = async (chunk: readonly number[], scope: WriteScope) => {
      await insertItems(chunk, scope);
      visible.push(...(await items()));
    };
    const load = step("load", { chunkSize: 2, atomic: true }).read(numbers(5)).write(write);

    const { steps } = await launcher.run(job("j", { steps: [load] }));

    expect([visible, await items()]).toEqual([[], range(1, 5)]);
    expect(steps[0]).toMatchObject({ written: 5, commits: 1 });
  });
});
