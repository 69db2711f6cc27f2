import { promises, readdirSync, rmSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { iterableReader, job, step } from "batchwright";
import { csvWriter } from "batchwright/files";
import { expect, test, vi } from "vitest";
import { failureOf, testBatch } from "../support/batch.ts";
import { scratchDirectory } from "../support/databases.ts";

/** Two files on the local disk. `run` takes what is to stand around their publication. */
async function setUp() {
  const [directory, { launcher }] = [scratchDirectory(), await testBatch("sqlite")];
  const writer = csvWriter(join(directory, "{n}.csv"), { itemsPerFile: 1 });
  const run = (around = (publish: () => void | PromiseLike<void>) => Promise.resolve(publish())) => {
    const publish = (state, scope) => around(() => writer.publish?.(state, scope));
    const write = step("export")
      .read(iterableReader(() => [{ n: 1 }, { n: 2 }]))
      .write({ ...writer, publish });
    return launcher.run(job("export", { steps: [write] }));
  };
  return { run, names: () => readdirSync(directory).sort(), remove: (name) => rmSync(join(directory, name)) };
}

const interrupt = () => Promise.reject(new Error("Interrupted."));

test.each([1, 2])("a restart fails if %i of its sealed files were swept away", async (count) => {
  const { run, names, remove } = await setUp();
  await failureOf(run(interrupt));
  names().slice(0, count).forEach(remove);
  expect((await failureOf(run())).cause).toMatchObject({ code: "STAGING_DAMAGED" });
  expect(names()).not.toContain("2.csv");
});

test("a restart completes if its files were collected after their clean-up", async () => {
  const { run, names, remove } = await setUp();
  await failureOf(run((publish) => Promise.resolve(publish()).then(interrupt)));
  expect(names()).toEqual(["1.csv", "2.csv"]);
  names().forEach(remove);
  await run();
  expect(names()).toEqual([]);
});

test.each([
  ["completes if the first was collected", (name: string) => name === "1.csv", ["2.csv"]],
  ["fails if the second was swept away", (name: string) => name.startsWith("."), undefined],
])("after an interruption between two renames, a restart %s", async (_, isTaken, expected) => {
  const { run, names, remove } = await setUp();
  const { rename } = promises;
  const spy = vi.spyOn(promises, "rename");
  spy.mockImplementation((from, to) => (String(to).endsWith("2.csv") ? interrupt() : rename(from, to)));
  syncBuiltinESMExports();
  await failureOf(run()).finally(() => (spy.mockRestore(), syncBuiltinESMExports()));
  names().filter(isTaken).forEach(remove);
  if (expected) expect(await run().then(names)).toEqual(expected);
  else expect((await failureOf(run())).cause).toMatchObject({ code: "STAGING_DAMAGED" });
});
