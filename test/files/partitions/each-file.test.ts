import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { partitioned, step } from "batchwright";
import { csvReader, eachFile, field } from "batchwright/files";
import fc from "fast-check";
import { expect, test } from "vitest";
import { insertItems } from "../../support/batch.ts";
import { directory, scopeOf } from "../drive.ts";
import { testSteps } from "../steps/run-steps.ts";

const planOf = (path, options?) => eachFile(path, options).plan({ ...scopeOf(), workers: 1 });

const loading = (by, pathOf = ({ path }) => path) =>
  partitioned("load", {
    by,
    step: (file) =>
      step("file")
        .read(csvReader(pathOf(file), { fields: { n: field.integer() } }))
        .process(({ n }) => n)
        .write(insertItems),
  });

test("each file is in one partition, under a name that no file system takes for another's", async () => {
  const name = fc.string({ unit: fc.constantFrom("a", "A", "1", ".", " ", "[", ":", "é"), minLength: 1, maxLength: 3 });
  const names = fc.uniqueArray(fc.tuple(name, fc.constantFrom(".csv", ".tsv.gz")).map((parts) => `f${parts.join("")}`));
  await fc.assert(
    fc.asyncProperty(names, async (files) => {
      const folder = directory();
      for (const file of files) writeFileSync(join(folder, file), "");
      const plan = await planOf(join(folder, "*"), { allowNoFiles: true });
      expect(new Set([...plan.values()].map(({ path }) => path))).toEqual(
        new Set(files.map((file) => join(folder, file))),
      );
      expect(plan.size).toBe(files.length);
      expect(new Set([...plan.keys()].map((key) => key.toLowerCase())).size).toBe(files.length);
    }),
    { seed: 6, numRuns: 40 },
  );
});

test("partitions are named after their files, in the order of a reader", async () => {
  const { path } = await testSteps({ "day-10.csv": "", "day-2.csv.gz": "" });
  expect([...(await planOf(path("day-*"))).keys()]).toEqual(["day-2", "day-10"]);
});

test("the files are frozen in the plan, and one that failed may be mended", async () => {
  const { run, failure, path, write, items } = await testSteps({ "a.csv": "n\n1\n", "b.csv": "n\nx\n" });
  const load = loading(eachFile(path("*.csv")));
  expect(await failure(load)).toMatch(/1 of 2 partitions failed: "b"/);
  write("b.csv", "n\n2\n");
  write("c.csv", "n\n3\n");
  await run(load);
  expect(await items()).toEqual([1, 2]);
});

test("a restart refuses a completed file that has changed, and accepts one that has been moved away", async () => {
  const { run, failure, path, write, items } = await testSteps({ "a.csv": "n\n1\n", "b.csv": "n\nx\n" });
  const load = loading(eachFile(path("*.csv")));
  await failure(load);
  write("a.csv", "n\n9\n");
  write("b.csv", "n\n2\n");
  expect(await failure(load)).toMatch(/Partition "a" has completed, and .*a\.csv is not what it read/);
  expect(await items()).toEqual([1]);
  rmSync(path("a.csv"));
  await run(load);
  expect(await items()).toEqual([1, 2]);
});

test("files whose long names differ only at the end are each read", async () => {
  const { run, path, items } = await testSteps({
    [`${"x".repeat(200)}1.csv`]: "n\n1\n",
    [`${"x".repeat(200)}2.csv`]: "n\n2\n",
  });
  await run(loading(eachFile(path("*.csv"))));
  expect(await items()).toEqual([1, 2]);
});

test("a partition may not read all the files", async () => {
  const { failure, path, items } = await testSteps({ "a.csv": "n\n1\n", "b.csv": "n\n2\n" });
  expect(await failure(loading(eachFile(path("*.csv")), () => path("*.csv")))).toMatch(/would read all 2 files/);
  expect(await items()).toEqual([]);
});

test("no match, a missing file and a file that is listed twice are refused", async () => {
  const { path } = await testSteps({ "a.csv": "" });
  await expect(planOf(path("*.tsv"))).rejects.toThrow(/no file matches.*allowNoFiles/);
  await expect(planOf([path("a.csv"), path("b.csv")])).rejects.toThrow(/Cannot read .*b.csv/);
  await expect(planOf([path("a.csv"), `${path("")}/./a.csv`])).rejects.toThrow(/are one file/);
});
