import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { preloading } from "../../src/testing/crash-points.ts";
import { onEachDatabase, scratchDirectory, testDatabase } from "../support/databases.ts";
import { expectSafeOrder } from "./rules.ts";
import { describeTraced } from "./strace.ts";
import { tracedJob } from "./traced-job.ts";

const CSV = `files.csvWriter("out/new/copy.csv")`;

/** Each output, and how many files it publishes. */
const OUTPUTS: [string, string, number][] = [
  ["JSON in gzip, with its closing bracket", `files.jsonWriter("out/copy.json.gz")`, 1],
  ["files that roll over", `files.csvWriter("out/{n}.csv", { itemsPerFile: 70 })`, 9],
  ["files that roll over within a chunk", `files.csvWriter("out/{n}.csv", { itemsPerFile: 24 })`, 25],
  ["xlsx", `files.xlsxWriter("out/copy.xlsx")`, 1],
  ["Parquet that rolls over", `files.parquetWriter("out/{n}.parquet", { itemsPerFile: 220 })`, 3],
  ["a split", `files.splitWriter({ by: ({ id }) => id % 3, to: (n) => files.csvWriter("out/" + n + ".csv") })`, 3],
  [
    "a split of records, which is pipelined",
    `files.splitWriter({ by: ({ id }) => id > 400 ? 2 : id % 2, to: (n) => files.verbatim("out/" + n + ".csv") })`,
    3,
  ],
];

describeTraced("the order of syncs", () => {
  onEachDatabase("with the checkpoint", (dialect) => {
    test("holds for a file whose chunks are pipelined", async () => {
      const { url } = await testDatabase(dialect);
      const history = await tracedJob(`copyTo(${CSV})`, { BATCHWRIGHT_DB: url }).trace();

      expectSafeOrder(history);
      expect(history.find("rename")).toHaveLength(1);
      const [firstCommit = 0] = history.passed("after commit");
      expect(history.find("write", /staged$/).filter(({ began }) => began < firstCommit).length).toBeGreaterThan(1);
    });

    test("holds for a file beside a table in a business database, and for the copy that a successor makes", async () => {
      const { url, query } = await testDatabase(dialect);
      await query("create table items (id integer, note text)");
      const table = `tableWriter("items", { database: database(process.env.TARGET) })`;
      const job = tracedJob(`copyTo(compositeWriter([${table}, ${CSV}]))`, { TARGET: url });
      await job.killAt({ point: "after commit", step: "copy", nth: 4 });
      const old = [...job.output().keys()];

      const history = await job.trace();

      expectSafeOrder(history);
      const witness = expect.stringMatching(/\.witness\.staged$/);
      expect(history.find("remove", /staged$/).map(({ path }) => path)).toEqual([...old, witness]);
    });
  });

  test.each(OUTPUTS)("holds for %s, before and after a kill", async (_, writer, count) => {
    const job = tracedJob(`copyTo(${writer})`);
    await job.killAt({ point: "after commit", step: "copy", nth: 5 });

    const history = await job.trace();

    expectSafeOrder(history);
    expect(history.find("rename")).toHaveLength(count);
  });

  test.each(["out", "out/new"])("holds for a successor that finds %s made, and not yet synced", async (made) => {
    const job = tracedJob(`copyTo(${CSV})`, { BATCHWRIGHT_DB: `sqlite:${join(scratchDirectory(), "batch.db")}` });
    const dying = preloading(`
      const fs = process.getBuiltinModule("fs");
      fs.mkdirSync("${made}", { recursive: true });
      if (${made !== "out"}) fs.fsyncSync(fs.openSync(".", "r"));
      process.kill(process.pid, "SIGKILL");`);
    expect(await job.attempt("fsync:delay_enter=1ms", undefined, dying)).toMatchObject({ signal: "SIGKILL" });

    expectSafeOrder(await job.trace());
  });

  test("holds for a successor that finds the output sealed, and has only to rename it", async () => {
    const job = tracedJob(`copyTo(${CSV})`);
    await job.killAt({ point: "after seal", step: "copy", nth: 1 });

    const history = await job.trace();

    expectSafeOrder(history);
    expect(history.find("rename")[0]?.began).toBeGreaterThan(history.passed("step claimed")[1] ?? Infinity);
  });

  test("holds for a sort that is killed, whose runs outlast the seal of its output", async () => {
    const job = tracedJob(`files.sortStep("sort", {
      from: input, by: [{ text: "note" }], to: files.csvWriter("out/sorted.csv"), memory: "64KiB", chunkSize: 50 })`);
    await job.killAt({ point: "after commit", step: "sort.read", nth: 6 });

    const history = await job.trace();

    expectSafeOrder(history);
    const runs = history.find("remove", /staged$/);
    expect(runs.length).toBeGreaterThan(2);
    expect(runs.at(-3)?.began).toBeGreaterThan(history.passed("after seal")[1] ?? Infinity);
  });

  test("holds for the parts of a merged output, which outlast the seal of the whole", async () => {
    const job = tracedJob(`((parts, output) => [
      partitioned("copy", { by: parts, step: (part) => step("part", { chunkSize: 50 }).read(parts.reader(part)).write(output.part) }),
      output.merge("merge"),
    ])(files.fileParts(input, { parts: 3 }), files.mergedOutput(${CSV}))`);

    const history = await job.trace();

    expectSafeOrder(history);
    expect(history.find("rename").map(({ path }) => basename(path))).toEqual(["1", "2", "3", "copy.csv"]);
    const [removal] = history.find("remove", /\.parts\/\d$/);
    expect(removal?.began).toBeGreaterThan(history.passed("after seal").at(-1) ?? Infinity);
  });
});
