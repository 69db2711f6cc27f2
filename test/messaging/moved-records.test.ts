import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  compositeWriter,
  idempotencyKey,
  iterableReader,
  job,
  step,
  type ChunkStepOptions,
  type ItemWriter,
  type StepScope,
  type WriteFunction,
} from "batchwright";
import { csvReader, csvWriter } from "batchwright/files";
import { tableReader, tableWriter } from "batchwright/sql";
import { describe, expect, test } from "vitest";
import { failureOf, testBatch } from "../support/batch.ts";
import { scratchDirectory } from "../support/databases.ts";

interface Way {
  readonly options?: ChunkStepOptions;
  readonly from?: "iterable";
  readonly inWriter?: true | "pipelined";
  /** The names for which no key is asked. */
  readonly free?: RegExp;
}

/** A step that charges each name, and then fails if that is `bad`. */
async function setUp({ options, from, inWriter, free }: Way = {}) {
  const { launcher, column } = await testBatch("sqlite");
  const path = join(scratchDirectory(), "in.csv");
  const charges = new Map<string, string>();
  const charge = (record: { name?: string }, scope: StepScope) => {
    const { name = "" } = record;
    const key = free?.test(name) ? undefined : idempotencyKey(scope, record);
    if (key && !charges.has(key)) charges.set(key, name);
    if (name === "bad") throw new TypeError("Refused.");
    return record;
  };
  const run = (list: string) => {
    const names = list.split(" ");
    writeFileSync(path, `name\n${names.join("\n")}\n`);
    const reader = from ? iterableReader<{ name?: string }>(() => names.map((name) => ({ name }))) : csvReader(path);
    const items = step("charge", { chunkSize: 3, ...options }).read(reader);
    const write: WriteFunction<{ name?: string }> = (records, scope) => records.map((record) => charge(record, scope));
    const charging = inWriter
      ? items.write(inWriter === "pipelined" ? { open: () => ({ pipelined: true, write }) } : write)
      : items.process(charge).write(() => {});
    return launcher.run(job("charge", { steps: [charging] }));
  };
  return { run, column, charged: () => [...charges.values()].join(" ") };
}

const WAYS: Record<string, Way> = {
  "a file": {},
  "an iterable": { from: "iterable" },
  "a file in a writer": { inWriter: true },
  "a file in chunks of one": { options: { chunkSize: 1 } },
  "a file in an atomic step": { options: { atomic: true } },
  "a file under concurrency": { options: { concurrency: 2 } },
};

describe.each(Object.entries(WAYS))("keys for the places of %s", (_, way) => {
  test("refuse records that have moved, and go on once one is mended where it stands", async () => {
    const { run, charged, column } = await setUp(way);
    await failureOf(run("a b c d e bad f g"));
    const before = charged();

    for (const edited of ["a b c d e f g", "a b c d e new bad f g", "a b c d e f bad g"]) {
      expect((await failureOf(run(edited))).message, edited).toContain("added, removed or moved");
    }
    expect(charged()).toBe(before);
    await run("a b c d e good f g");
    expect(charged().split(" ").sort().join(" ")).toBe("a b bad c d e f g");
    expect(await column("select count(*) from batch_issued_keys")).toEqual([0]);
  });
});

test.each([
  ["no key was issued for it", /bad/, "a b c d e f"],
  ["the step uses no keys", /./, ""],
])("a bad line can be removed if %s", async (_, free, expected) => {
  const { run, charged } = await setUp({ free });
  await failureOf(run("a b c d bad e f"));
  await run("a b c d e f");
  expect(charged()).toBe(expected);
});

test.each([undefined, "iterable"] as const)(
  "records are watched however late the first key comes (%s)",
  async (from) => {
    const { run } = await setUp({ free: /^.$/, ...(from && { from }) });
    await failureOf(run("a b c d e f g h i paid bad next"));
    expect((await failureOf(run("a b c d e f g h i bad next"))).message).toContain(from ? "iterable:10" : "in.csv:11");
  },
);

test("a pipelined writer's first keys are guarded too", async () => {
  const { run } = await setUp({ from: "iterable", inWriter: "pipelined" });
  await failureOf(run("a b bad c"));

  expect((await failureOf(run("b a good c"))).message).toContain("added, removed or moved");
});

test("a step whose code only takes members of its scope stores nothing", async () => {
  const { launcher, query, column } = await testBatch("sqlite");
  await query("create table t (id integer primary key, n integer)");
  await query("insert into t values (1, 0)");
  type Item = { id: number; n: number };
  const writers: Record<string, ItemWriter<Item> | WriteFunction<Item>> = {
    destructured: (_items, { tx }) => tx.sql`select 1`,
    member: (_items, scope) => scope.tx.sql`select 1`,
    update: tableWriter<Item>("t", { mode: "update", columns: { id: "id", n: "n" } }),
    composite: compositeWriter<Item>([tableWriter("t", { mode: "upsert" }), () => {}]),
    pipelined: compositeWriter<Item>([
      tableWriter("t", { mode: "upsert" }),
      csvWriter(join(scratchDirectory(), "out.csv")),
    ]),
    passing: (_items, scope) => Object.keys(scope),
  };
  for (const [name, writer] of Object.entries(writers)) {
    const failing = step("load", { chunkSize: 1 })
      .read(iterableReader(() => [0, 1].map((n) => ({ id: 1, n }))))
      .process((item, scope) => (item.n === 0 ? item : Promise.reject(new TypeError(scope.step.key))))
      .write(writer);
    await failureOf(launcher.run(job(name, { steps: [failing] })));
    expect(await column("select count(*) from batch_issued_keys"), name).toEqual([name === "passing" ? 1 : 0]);
  }
});

test("groups whose key comes again have different keys", async () => {
  const { launcher, query } = await testBatch("sqlite");
  await query("create table t (id integer primary key, tag text)");
  await query("insert into t (tag) values ('a'), ('b'), ('a'), ('b')");
  const keys = new Set<string>();
  const groups = step("charge")
    .read(tableReader("t"))
    .groupBy((row) => row.tag)
    .write((all, scope) => all.map((group) => keys.add(idempotencyKey(scope, group))));
  await launcher.run(job("charge", { steps: [groups] }));
  expect(keys.size).toBe(4);
});

test("a step that release 0.1.0 began keeps the keys of its rows' places", async () => {
  const { launcher, query } = await testBatch("sqlite");
  await query("create table t (id integer primary key)");
  await query("insert into t values (10), (20), (30)");
  const [given, expected]: [string[], string[]] = [[], []];
  const run = (failAt?: number) => {
    const charge = step("charge", { chunkSize: 1 })
      .read(tableReader<{ id: number }>("t"))
      .process((row, scope) => {
        if (row.id === failAt) throw new TypeError("Down.");
        if (failAt) return row;
        given.push(idempotencyKey(scope, row).slice(0, 8));
        const identity = JSON.stringify([scope.step.key, String(row.id / 10 - 1), ""]);
        expected.push(createHash("sha256").update(identity).digest("hex").slice(0, 8));
        return row;
      })
      .write(() => {});
    return launcher.run(job("charge", { steps: [charge] }));
  };
  await failureOf(run(20));
  // As the upgrade of the tables marks an unfinished step.
  await query("update batch_checkpoint set key_version = 1");
  await run();
  expect([given.length, given]).toEqual([2, expected]);
});
