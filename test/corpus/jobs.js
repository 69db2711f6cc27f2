import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { iterableReader, job, JobLauncher, openRepository, step } from "batchwright";

const scratch = mkdtempSync(join(tmpdir(), "batchwright-corpus-"));
process.once("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** A new, empty directory that is removed at the end of the run. */
export function directory() {
  return mkdtempSync(join(scratch, "check-"));
}

/** Runs the steps as a job, in a repository of their own. */
export async function runSteps(...steps) {
  const repository = await openRepository(`sqlite:${join(directory(), "batch.db")}`);
  try {
    return await new JobLauncher(repository, { log: () => undefined }).run(job("corpus", { steps: () => steps }), {});
  } finally {
    await repository.close();
  }
}

/** The items that a job gets from `reader`. */
export async function readAll(reader) {
  const all = [];
  await runSteps(
    step("read", { chunkSize: 100 })
      .read(reader)
      .write((items) => all.push(...items)),
  );
  return all;
}

/** Has a job write `items` with the writer that `writerAt` makes for a new file of that name. Returns its path. */
export async function written(name, writerAt, items) {
  const path = join(directory(), name);
  await runSteps(
    step("write", { chunkSize: 100 })
      .read(iterableReader(() => items))
      .write(writerAt(path)),
  );
  return path;
}
