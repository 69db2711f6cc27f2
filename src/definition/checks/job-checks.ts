import { JobDefinitionError } from "../../errors/errors.ts";
import { milliseconds } from "../../values/duration.ts";
import { checkKeys, checkName, checkWhole } from "../../values/option-checks.ts";
import { isPlainObject } from "../../values/value-kinds.ts";
import { isJob, type Job } from "../job.ts";
import { checkListeners } from "../listeners.ts";
import { checkLocks } from "../locks.ts";
import { MISSED_POLICIES, OVERLAP_POLICIES, type Schedule } from "../schedule.ts";

const JOB_OPTIONS = [
  "params",
  "nonIdentifying",
  "secrets",
  "schedules",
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
  checkSecrets(job.secrets ?? {}, what);
  checkSchedules(job.schedules ?? [], what);
  if (typeof job.locks !== "function") checkLocks(job.locks, what);
  if (job.timeout !== undefined) milliseconds(job.timeout, `${what}: timeout`);
  for (const [status, code] of Object.entries(job.exitCodes ?? {})) {
    checkWhole(code, 0, 255, `${what}: the exit code for "${status}"`);
  }
}

function checkSecrets(secrets: unknown, what: string): void {
  const isVariable = (value: unknown): boolean => typeof value === "string" && /^[A-Z_][A-Z\d_]*$/.test(value);
  if (isPlainObject(secrets) && Object.values(secrets).every((value) => value === false || isVariable(value))) return;
  // The message does not show the wrong value, which may be the secret itself.
  throw new JobDefinitionError(
    `${what}: secrets maps parameters to the names of environment variables, in capitals, as in { apiKey: "API_KEY" }.`,
  );
}

/** The scheduler checks the expression and the zone, which takes a library that a plain run does not load. */
function checkSchedules(schedules: readonly Schedule<unknown>[], what: string): void {
  const isSchedule = (each: unknown): boolean => isPlainObject(each) && typeof each.cron === "string";
  if (!Array.isArray(schedules as unknown) || !schedules.every(isSchedule)) {
    throw new JobDefinitionError(`${what}: schedules must be a list, such as [{ cron: "30 2 * * *" }].`);
  }
  for (const schedule of schedules) {
    checkKeys(schedule, ["cron", "timeZone", "name", "params", "missed", "overlap"], `${what}: a schedule`);
    for (const [option, choices] of [
      ["missed", MISSED_POLICIES],
      ["overlap", OVERLAP_POLICIES],
    ] as const) {
      if (schedule[option] === undefined || choices.some((choice) => choice === schedule[option])) continue;
      throw new JobDefinitionError(
        `${what}: a schedule's ${option} is one of ${choices.join(", ")}, not "${schedule[option]}".`,
      );
    }
  }
}
