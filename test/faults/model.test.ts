import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
  compositeWriter,
  iterableReader,
  job,
  JobExecutionError,
  step,
  Unreadable,
  ValidationError,
  type Items,
  type StepScope,
  type WriteFunction,
  type WriteScope,
} from "batchwright";
import { csvWriter } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import fc from "fast-check";
import { expect, test } from "vitest";
import { testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory } from "../support/databases.ts";

type Phase = "read" | "process" | "write";

/** What is wrong with a record for good. A duplicate and a negative amount break real constraints. */
const flaw = fc.oneof(
  { weight: 12, arbitrary: fc.constant("none") },
  { weight: 5, arbitrary: fc.constantFrom("filtered", "unreadable", "invalid", "stubborn", "duplicate", "negative") },
);

/** What befalls a record for a while: a hiccup passes when retried, and a fatal fault is mended before the restart. */
const mishap = fc.oneof(
  { weight: 16, arbitrary: fc.constant("none") },
  { weight: 2, arbitrary: fc.constantFrom("hiccup in read", "hiccup in process", "hiccup in write") },
  { weight: 2, arbitrary: fc.constantFrom("fatal in read", "fatal in process", "fatal in write", "stop") },
);

const plans = fc.record({
  records: fc.array(fc.record({ flaw, mishap }), { maxLength: 40, size: "max" }),
  chunkSize: fc.oneof(fc.integer({ min: 1, max: 8 }), fc.integer({ min: 9, max: 50 })),
  limit: fc.oneof(fc.nat(6), fc.constant(Infinity)),
  processing: fc.constantFrom("process", "processChunk", "flatMap"),
  logsSkips: fc.boolean(),
});

type Plan = typeof plans extends fc.Arbitrary<infer Value> ? Value : never;

interface Row {
  readonly id: number;
  readonly line: number;
  readonly amount: number;
}

/** The rows that a record becomes. Only the last of them has the record's flaw. */
function rowsOf({ records, processing }: Plan, line: number): Row[] {
  const { flaw } = records[line - 1] ?? {};
  const last = { id: flaw === "duplicate" ? line >> 1 : line, line, amount: flaw === "negative" ? -1 : line };
  return processing === "flatMap" ? [{ id: 100 + line, line, amount: 0 }, last] : [last];
}

/** The model: what comes of the first `count` records, taken one by one. */
function oneByOne(plan: Plan, count: number) {
  const rows: Row[] = [];
  const rejects: { line: number; phase: Phase }[] = [];
  let [written, filtered, processed] = [0, 0, 0];
  plan.records.slice(0, count).forEach(({ flaw }, index) => {
    const line = index + 1;
    if (flaw === "unreadable") return rejects.push({ line, phase: "read" });
    if (flaw === "invalid" || flaw === "stubborn") return rejects.push({ line, phase: "process" });
    processed += line;
    if (flaw === "filtered") return filtered++;
    const isRefused = rowsOf(plan, line).some(({ id, amount }) => amount < 0 || rows.some((row) => row.id === id));
    if (isRefused) return rejects.push({ line, phase: "write" });
    rows.push(...rowsOf(plan, line));
    return written++;
  });
  const skips = (phase: Phase) => rejects.filter((reject) => reject.phase === phase).length;
  const counts = [count - skips("read"), written, filtered, skips("read"), skips("process"), skips("write")];
  return { rows, rejects, counts, processed };
}

/** Whether a record gets as far as a phase, so that a mishap there can befall it. */
function reaches(flaw: string, phase: string) {
  return phase === "read" || (phase === "process" ? flaw !== "unreadable" : /^(none|duplicate|negative)$/.test(flaw));
}

class Hiccup extends Error {}
class Stubborn extends ValidationError {}

/** What changes from one launch to the next. */
interface Conditions {
  limit: number;
  /** The mishaps that are still to come, by line. */
  readonly mishaps: Map<number, string>;
  stop(): void;
}

const WRITERS = {
  "a function": (_path: string, own: WriteFunction<Row>) => own,
  "tableWriter, which runs ahead": () => tableWriter<Row>("target"),
  "tableWriter and csvWriter": (path: string) => compositeWriter<Row>([tableWriter("target"), csvWriter(path)]),
  "csvWriter and a function": (path: string, own: WriteFunction<Row>) => compositeWriter([csvWriter<Row>(path), own]),
};

type Writer = keyof typeof WRITERS;

function stepFor(plan: Plan, now: Conditions, writer: Writer, atomic: boolean, path: string) {
  const suffer = (phase: Phase, line: number) => {
    if (now.mishaps.get(line) === `fatal in ${phase}`) throw new TypeError(`Fatal at ${line}.`);
    if (now.mishaps.get(line) === `hiccup in ${phase}` && now.mishaps.delete(line)) throw new Hiccup();
  };
  const reader = iterableReader(function* () {
    for (const [index, { flaw }] of plan.records.entries()) {
      suffer("read", index + 1);
      yield flaw === "unreadable" ? new Unreadable(new ValidationError("Unreadable.")) : index + 1;
    }
  });
  const expand = (line: number, { context }: StepScope) => {
    const { flaw } = plan.records[line - 1] ?? {};
    context.set("processed", (context.get<number>("processed") ?? 0) + line);
    if (now.mishaps.get(line) === "stop" && now.mishaps.delete(line)) now.stop();
    suffer("process", line);
    if (flaw === "invalid") throw new ValidationError("Invalid.");
    if (flaw === "stubborn") throw new Stubborn("Retried, and then skipped.");
    // tableWriter knows nothing of mishaps, and is given a column that the table lacks.
    const extra = writer.includes("tableWriter") && now.mishaps.get(line) === "fatal in write" && { missing: 1 };
    return flaw === "filtered" ? [] : rowsOf(plan, line).map((row) => ({ ...row, ...extra }));
  };
  const own: WriteFunction<Row> = async (rows, { tx }) => {
    for (const { id, line, amount } of rows) {
      suffer("write", line);
      await tx.sql`insert into target values (${id}, ${line}, ${amount})`;
    }
  };
  const hiccups = plan.records.filter(({ mishap }) => mishap.startsWith("hiccup")).length;
  const read = step("load", {
    chunkSize: plan.chunkSize,
    atomic,
    skip: { limit: now.limit },
    retry: { attempts: hiccups + 2, on: [Hiccup, Stubborn], backoff: "0ms" },
    listeners: plan.logsSkips
      ? [{ onSkip: ({ origin }, { tx }: WriteScope) => tx.sql`insert into items values (${origin?.line})` }]
      : [],
  }).read(reader);
  const processed: Record<Plan["processing"], Items<Row>> = {
    process: read.process((line, scope) => expand(line, scope)[0] ?? null),
    processChunk: read.processChunk((lines, scope) => lines.map((line) => expand(line, scope)[0] ?? null)),
    flatMap: read.flatMap(expand),
  };
  return processed[plan.processing].write(WRITERS[writer](path, own));
}

onEachDatabase("whatever the faults and restarts, a step does what taking the records one by one would", (dialect) => {
  const cases = (Object.keys(WRITERS) as Writer[]).flatMap((writer) => [
    { writer, atomic: false, how: "in chunks" },
    { writer, atomic: true, how: "atomically" },
  ]);

  test.for(cases)("writing $how to $writer", { tags: "slow", timeout: 300_000 }, async ({ writer, atomic }) => {
    const { launcher, explorer, query, items } = await testBatch(dialect);
    await query("create table target (id integer unique, line integer, amount integer check (amount >= 0))");
    const directory = scratchDirectory();
    let instances = 0;

    const check = async (plan: Plan) => {
      await query("delete from target");
      await query("delete from items");
      const name = `job ${++instances}`;
      const path = join(directory, `${name}.csv`);
      const total = plan.records.length;
      const mishaps = plan.records.flatMap(({ flaw, mishap }, index): [number, string][] =>
        reaches(flaw, mishap.split(" in ")[1] ?? "process") ? [[index + 1, mishap]] : [],
      );
      const now: Conditions = { limit: plan.limit, mishaps: new Map(mishaps), stop() {} };
      let counts = [0, 0, 0, 0, 0, 0];

      for (let done = 0, status = ""; status !== "COMPLETED";) {
        const fatal = [...now.mishaps].find(([, mishap]) => mishap.startsWith("fatal"))?.[0] ?? Infinity;
        const excess = oneByOne(plan, total).rejects[now.limit]?.line ?? Infinity;
        const bad = Math.min(fatal, excess);
        const reachable = bad > total ? total : atomic ? 0 : bad - 1 - ((bad - 1) % plan.chunkSize);

        const running = await launcher.start(job(name, { steps: [stepFor(plan, now, writer, atomic, path)] }));
        let wasStopped = false;
        now.stop = () => ((wasStopped = true), running.stop());
        const execution = await running.completion.catch((error: JobExecutionError) => error.execution);

        const [load] = execution.steps;
        if (!load) throw new Error("The step did not run.");
        const { read, written, filtered, skipped } = load;
        const added = [read, written, filtered, skipped.read, skipped.process, skipped.write];
        counts = counts.map((count, index) => count + (added[index] ?? NaN));
        done += read + skipped.read;
        status = execution.status;
        if (status === "STOPPED")
          expect({ wasStopped, fits: done <= reachable }).toEqual({ wasStopped: true, fits: true });
        else expect({ status, done }).toEqual({ status: bad > total ? "COMPLETED" : "FAILED", done: reachable });

        const model = oneByOne(plan, done);
        const rejects = (await explorer.rejects(execution.instance.id)).items;
        expect(counts).toEqual(model.counts);
        expect(await query("select * from target order by line, amount")).toEqual(model.rows);
        expect(rejects.map(({ line, phase }) => ({ line, phase }))).toEqual(model.rejects);
        expect(await items()).toEqual(plan.logsSkips ? model.rejects.map(({ line }) => line) : []);
        expect(load.context.get("processed") ?? 0).toBe(model.processed);
        expect(existsSync(path)).toBe(writer.includes("csv") && status === "COMPLETED");

        if (status === "FAILED" && fatal <= excess) now.mishaps.delete(fatal);
        else if (status === "FAILED") now.limit += 2;
      }

      if (!writer.includes("csv")) return;
      const lines = oneByOne(plan, total).rows.map(({ id, line, amount }) => `${id},${line},${amount}`);
      expect(readFileSync(path, "utf8").split("\n").slice(1, -1)).toEqual(lines);
    };

    const { BATCHWRIGHT_TEST_SEED: seed = 20_240_229, BATCHWRIGHT_TEST_RUNS: runs = 25 } = process.env;
    await fc.assert(fc.asyncProperty(plans, check), { seed: Number(seed), numRuns: Number(runs) });
  });
});
