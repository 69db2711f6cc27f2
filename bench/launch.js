// Runs a job file as a program of one's own would, through JobLauncher. It takes the arguments of `batchwright run`.
import { parseArgs } from "node:util";
import { JobLauncher, openRepository } from "batchwright";
import { loadJob } from "./load-job.js";

const text = { type: "string" };
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { job: text, db: text, "table-prefix": text, next: { type: "boolean" } },
});
const [file, ...pairs] = positionals;
const params = Object.fromEntries(pairs.map((pair) => pair.split(/=(.*)/s, 2)));

const job = await loadJob(file, values.job);
const repository = await openRepository(values.db, { tablePrefix: values["table-prefix"] });
await new JobLauncher(repository).run(job, params, { next: values.next });
await repository.close();
