import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { job, step, type Inbox, type Job, type JobOptions, type Step } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { listArrivals, listOwed, poll } from "batchwright/operations";
import { insertItems, testBatch } from "../support/batch.ts";
import { scratchDirectory, type Dialect } from "../support/databases.ts";

export const csv = (...values: readonly (number | string)[]) => `n\n${values.map((value) => `${value}\n`).join("")}`;

export const loadStep = (file: unknown, options: object = {}) =>
  step("load", { chunkSize: 2 })
    .read(csvReader(String(file), { fields: { n: field.integer() }, ...options }))
    .process(({ n }) => n)
    .write(insertItems);

interface Setup extends Partial<Inbox> {
  readonly steps?: (file: string) => Step[];
  readonly options?: Partial<JobOptions>;
}

/** A folder, and a job that loads each of its files into `items`. */
export async function testInbox(
  dialect: Dialect,
  { steps = (file) => [loadStep(file)], options, ...inbox }: Setup = {},
) {
  const batch = await testBatch(dialect);
  const directory = join(scratchDirectory(), "in");
  mkdirSync(directory);
  const path = (name: string) => join(directory, name);
  const loader: Job = job("load-files", {
    inbox: { files: path("*.csv"), param: "file", ready: "0s", ...inbox },
    steps: ({ file }) => steps(String(file)),
    ...options,
  });
  const log = (entry: (typeof batch.logged)[number]) => void batch.logged.push(entry);
  return {
    ...batch,
    path,
    log,
    job: loader,
    send: (name: string, content: string | Uint8Array) => writeFileSync(path(name), content),
    poll: (signal?: AbortSignal) => poll(batch.repository, loader, { log, signal }),
    run: (name: string, next = false) => batch.launcher.run(loader, { file: path(name) }, { next }),
    /** Each file's name and state, oldest first. */
    states: async () =>
      (await listArrivals(batch.repository)).items.map(({ file, state }) => `${basename(file)} ${state}`).reverse(),
    owed: () => listOwed(batch.repository),
    /** Moves all that the inbox has seen an hour into the past. */
    age: () => batch.query("update batch_arrival set seen_ms = seen_ms - 3600000"),
  };
}
