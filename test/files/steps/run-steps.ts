import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { job } from "batchwright";
import { failureOf, testBatch } from "../../support/batch.ts";
import { scratchDirectory } from "../../support/databases.ts";

/** A directory of files, and a repository in which every `run` is of one job instance. */
export async function testSteps(files = {}, dialect = "sqlite") {
  const batch = await testBatch(dialect);
  const directory = scratchDirectory();
  const path = (name) => join(directory, name);
  const write = (name, content) => writeFileSync(path(name), content);
  for (const [name, content] of Object.entries(files)) write(name, content);
  const run = (...steps) => batch.launcher.run(job("steps", { steps }), {});
  return {
    ...batch,
    path,
    write,
    run,
    read: (name) => readFileSync(path(name), "utf8"),
    names: (folder = "") => readdirSync(path(folder), { recursive: true, encoding: "utf8" }).sort(),
    /** The message with which a run fails. */
    failure: async (...steps) => (await failureOf(run(...steps))).message,
  };
}

/** A listener that fails the named step just after its `count`th commit. */
export function failAfter(name, count) {
  return {
    afterChunk({ step, counts }) {
      if (step.name === name && counts.commits === count) throw new Error("Interrupted.");
    },
  };
}
