import { join } from "node:path";
import { iterableReader, job, JobOperator, jobStep, partitioned, step, tasklet, type Steps } from "batchwright";
import { csvWriter } from "batchwright/files";
import { database, tableReader, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { range, testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory, testDatabase } from "../support/databases.ts";
import { countsOf, dump, listing } from "./support.ts";

const tried = (steps: Steps, name = "tried") => job(name, { dryRun: true, steps });

/** Reads ten numbers from `first` on, in chunks of two, and fails at `bad`. */
const loading = (name: string, first: number, bad?: number) =>
  step(name, { chunkSize: 2 })
    .read(iterableReader(() => range(first, first + 9)))
    .process((n) => {
      if (n === bad) throw new Error("A bug.");
      return { n };
    });

onEachDatabase("a dry run after a failure", (dialect) => {
  test("goes on where the real restart does, and leaves the instance as it was", async () => {
    const batch = await testBatch(dialect);
    const definition = (bad?: number) =>
      tried([
        tasklet("first", ({ jobContext }) => jobContext.set("base", 100)),
        partitioned("parts", {
          by: () => ({ a: 1, b: 11, c: 21 }),
          workers: 1,
          step: (first) => loading("load", first, bad).write(tableWriter("numbers")),
        }),
        step("count")
          .read(tableReader<{ n: number }>("numbers"))
          .process(({ n }, { jobContext }) => n + Number(jobContext.get("base")))
          .write(() => {}),
      ]);
    await batch.query("create table numbers (n integer primary key)");
    await expect(batch.launcher.run(definition(15))).rejects.toThrow("A bug.");
    const before = await dump(batch);

    const { steps } = await batch.launcher.dryRun(definition());
    const limited = await batch.launcher.dryRun(definition(), {}, { limit: 3 });

    expect(limited.steps.filter(({ partition }) => partition)).toMatchObject([{ read: 3 }]);
    expect(await dump(batch)).toEqual(before);
    expect(countsOf(steps)).toEqual(countsOf((await batch.launcher.run(definition())).steps));
    expect(steps.find(({ name }) => name === "parts").samples[0]).toMatchObject({ read: 15 });
    expect(steps.at(-1)).toMatchObject({ read: 30, samples: [{ written: 101 }, {}, {}] });
  });
});

test("a dry run is refused where a restart needs more than the repository, and not where that step has completed", async () => {
  const { launcher } = await testBatch("sqlite");
  const [directory, other] = [scratchDirectory(), await testDatabase("sqlite")];
  await other.query("create table copies (n integer)");
  const copies = tableWriter("copies", { database: database(other.url) });
  const cases = {
    "unfinished output": (bad?: number) => [loading("write", 1, bad).write(csvWriter(join(directory, "a.csv")))],
    "business database": (bad?: number) => [loading("copy", 1, bad).write(copies)],
    "nested job": (bad?: number) => [jobStep("nest", tried([loading("load", 1, bad).write(tableWriter("items"))]))],
  };
  for (const [reason, steps] of Object.entries(cases)) {
    const name = reason.replace(" ", "-");
    await expect(launcher.run(tried(steps(5), name))).rejects.toThrow("A bug.");
    await expect(launcher.dryRun(tried(steps(), name))).rejects.toThrow(reason);
  }

  const late = (bad?: number) =>
    tried(
      [loading("write", 1).write(csvWriter(join(directory, "b.csv"))), loading("copy", 1, bad).write(copies)],
      "late",
    );
  await expect(launcher.run(late(1))).rejects.toThrow("A bug.");
  const before = [listing(directory), await dump(other)];
  expect(await launcher.dryRun(late())).toMatchObject({ steps: [{ name: "copy", written: 10 }], files: [] });
  expect([listing(directory), await dump(other)]).toEqual(before);
});

test("an instance that has been undone is tried from its beginning", async () => {
  const batch = await testBatch("sqlite");
  await batch.query("create table fees (n integer primary key)");
  const fees = job("fees", { dryRun: true, undoable: "1d", steps: [loading("post", 1).write(tableWriter("fees"))] });
  const { id } = await batch.launcher.run(fees);
  await (
    await new JobOperator(batch.repository).undo(fees, id)
  ).completion;
  expect((await batch.launcher.dryRun(fees)).steps).toMatchObject([{ written: 10 }]);
});
