import { milliseconds } from "../../domain/duration.ts";
import { JobDefinitionError } from "../../domain/errors.ts";
import { isJob, type Job } from "../job.ts";
import { checkListeners, checkLocks } from "./shared-checks.ts";
import { checkKeys, checkName, checkWhole } from "./value-checks.ts";

const JOB_OPTIONS = [
  "params",
  "nonIdentifying",
  "steps",
  "restartable",
  "timeout",
  "exitCodes",
  "locks",
  "listeners",
  "module",
  "version",
];

export function checkJob(job: Job): void {
  if (!isJob(job)) throw new JobDefinitionError("This is not a job. Define one with job(name, { steps }).");
  const { type: _type, name, ...options } = job;
  const what = `Job "${name}"`;
  checkName(name, "A job");
  checkKeys(options, JOB_OPTIONS, what);
  checkListeners(job.listeners ?? [], what);
  if (job.params !== undefined && typeof job.params?.["~standard"]?.validate !== "function") {
    throw new JobDefinitionError(
      `${what}: params must be one Standard Schema, such as z.object({ file: z.string() }).`,
    );
  }
  if (typeof job.locks !== "function") checkLocks(job.locks, what);
  if (job.timeout !== undefined) milliseconds(job.timeout, `${what}: timeout`);
  for (const [status, code] of Object.entries(job.exitCodes ?? {})) {
    checkWhole(code, 0, 255, `${what}: the exit code for "${status}"`);
  }
}
