import { existsSync, realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { checkJob } from "../definition/checks/job-checks.ts";
import { type Exports, importJobModule, jobsAmong, moduleFile } from "../definition/job-module.ts";
import { isJob, loadTimeOf, type Job } from "../definition/job.ts";
import { UNBUNDLE } from "../runtime/own-package.ts";
import { UsageError } from "./exit-codes.ts";
import { otherInstallation } from "./installation.ts";

/** The real path of a job file, which is the same through whichever link it is named. */
export function locateJobFile(file: string): string {
  if (statSync(file, { throwIfNoEntry: false })?.isFile()) return realpathSync(file);
  throw new UsageError(`There is no job file ${resolve(file)}.`);
}

/** Every job that the modules at `paths` export. */
export async function loadJobs(paths: readonly string[]): Promise<Job[]> {
  const all = new Map<Job, string>();
  for (const path of paths) for (const job of (await importJobs(path)).jobs) all.set(job, all.get(job) ?? path);
  return Promise.all([...all].map(([job, path]) => from(path, job)));
}

/** The job named `name` among those that the module at `path` exports, or else its default or only one. */
export async function loadJob(path: string, name: string | undefined): Promise<Job> {
  const { exports, jobs } = await importJobs(path);
  const unnamed = isJob(exports.default) ? [exports.default] : jobs;
  const [chosen, ...others] = name === undefined ? unnamed : jobs.filter((job) => job.name === name);
  if (chosen && others.length === 0) return from(path, chosen);
  const names = jobs.map((job) => job.name).join(", ");
  if (name === undefined) throw new UsageError(`${path} exports several jobs. Choose one with --job: ${names}.`);
  throw new UsageError(`${path} exports ${chosen ? "more than one" : "no"} job named "${name}". It has: ${names}.`);
}

async function importJobs(path: string): Promise<{ exports: Exports; jobs: Job[] }> {
  const other = otherInstallation(path);
  if (other) throw new UsageError(`${path} uses another copy of Batchwright. Run it with that one: ${other}`);
  const exports = await importJobModule(path);
  const jobs = jobsAmong(exports);
  if (jobs.length === 0) throw new UsageError(`${path} exports no job. Write: export default job("name", { steps })`);
  // The engine tells errors apart by their classes, so it would not skip those of another copy's readers.
  if (jobs.some((job) => loadTimeOf(job) === Infinity)) {
    throw new UsageError(`${path} holds or imports a second copy of Batchwright, as a bundle does. ${UNBUNDLE}`);
  }
  return { exports, jobs };
}

/** Sets the job's `module`. A re-exported job keeps its own, so its version is the same from any file. */
async function from(path: string, job: Job): Promise<Job> {
  checkJob(job);
  const module = pathToFileURL(path).href;
  const own = job.module !== module && moduleFile(job.module);
  const isFromThere = own && existsSync(own) && jobsAmong(await importJobModule(own)).includes(job);
  return isFromThere ? job : { ...job, module };
}
