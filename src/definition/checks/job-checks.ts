import { types } from "node:util";
import { checkRetryPolicy } from "../../domain/retry.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { isRemote as isUrl } from "../../stores/paths.ts";
import { ageMilliseconds, milliseconds } from "../../values/duration.ts";
import { checkKeys, checkName, checkWhole, isVariable } from "../../values/option-checks.ts";
import { isPlainObject } from "../../values/value-kinds.ts";
import { checkAlerts } from "../alerts.ts";
import type { ChunkStepOptions } from "../chunk-step.ts";
import { checkInbox } from "../inbox.ts";
import { isJob, MISSED_POLICIES, OVERLAP_POLICIES, type Job, type Schedule } from "../job.ts";
import { checkListeners } from "../listeners.ts";
import type { PartitionedStep } from "../partitioned.ts";
import { checkLocks, databasesOf, isRemote, type Step } from "../step.ts";
import type { Tasklet } from "../tasklet.ts";
import { checkChunkStep, CHUNK_OPTIONS } from "./chunk-step-checks.ts";

const JOB_OPTIONS = [
  "params",
  "nonIdentifying",
  "secrets",
  "schedules",
  "inbox",
  "alerts",
  "steps",
  "restartable",
  "undoable",
  "dryRun",
  "timeout",
  "exitCodes",
  "locks",
  "listeners",
  "stores",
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
  checkStores(job.stores ?? {}, what);
  checkSchedules(job.schedules ?? [], what);
  if (job.inbox !== undefined) checkInbox(job.inbox, job.nonIdentifying ?? [], what);
  if (job.alerts !== undefined) checkAlerts(job.alerts, job.inbox !== undefined, what);
  if (typeof job.locks !== "function") checkLocks(job.locks, what);
  if (job.undoable !== undefined) ageMilliseconds(job.undoable, `${what}: undoable`);
  if (job.timeout !== undefined) milliseconds(job.timeout, `${what}: timeout`);
  for (const [status, code] of Object.entries(job.exitCodes ?? {})) {
    checkWhole(code, 0, 255, `${what}: the exit code for "${status}"`);
  }
}

function checkSecrets(secrets: unknown, what: string): void {
  if (isPlainObject(secrets) && Object.values(secrets).every((value) => value === false || isVariable(value))) return;
  // The message does not show the wrong value, which may be the secret itself.
  throw new JobDefinitionError(
    `${what}: secrets maps parameters to the names of environment variables, in capitals, as in { apiKey: "API_KEY" }.`,
  );
}

function checkStores(stores: unknown, what: string): void {
  const isStore = (value: unknown): boolean => typeof value === "object" && value !== null && "open" in value;
  if (isPlainObject(stores) && Object.entries(stores).every(([url, store]) => isUrl(url) && isStore(store))) return;
  throw new JobDefinitionError(
    `${what}: stores maps the start of a URL to a store, as in { "s3://archive": s3Store({ client }) }.`,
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

const BACKOFF_OPTIONS = ["initial", "multiplier", "max", "jitter"];
const COMMON_OPTIONS = ["on", "startLimit", "allowStartIfComplete", "timeout", "locks", "listeners"];
const STEP_OPTIONS: Readonly<Record<Step["type"], readonly string[]>> = {
  chunk: [...COMMON_OPTIONS, ...CHUNK_OPTIONS, "undo"],
  tasklet: [...COMMON_OPTIONS, "retry", "database", "reads", "makes", "undo"],
  flow: COMMON_OPTIONS,
  job: [...COMMON_OPTIONS, "params"],
  partitioned: [...COMMON_OPTIONS, "by", "step", "workers", "onFailure", "aggregate", "failIfEmpty"],
  decider: ["on"],
  split: ["on"],
};

export function checkStep(step: Step, owner: string): void {
  const known = STEP_OPTIONS[(step as Step | undefined)?.type as Step["type"]] as readonly string[] | undefined;
  if (!known) {
    throw new JobDefinitionError(`${owner} holds something that is not a step. A chunk step ends with .write(…).`);
  }
  const what = `Step "${step.name}"`;
  checkName(step.name, "A step");
  if (step.type === "decider" && (typeof step.decide !== "function" || !step.options)) {
    throw new JobDefinitionError(`${what} needs a function and its branches: decider(name, decide, { on }).`);
  }
  checkKeys(step.options, known, what);

  const { startLimit, timeout, retry, locks, undo, listeners = [] }: Omit<ChunkStepOptions, "workers"> = step.options;
  checkListeners(listeners, what);
  checkLocks(locks, what);
  if (undo !== undefined && undo !== "none" && typeof undo !== "function") {
    throw new JobDefinitionError(`${what}: undo takes a function, or "none".`);
  }
  if (startLimit !== undefined) checkWhole(startLimit, 1, Number.MAX_SAFE_INTEGER, `${what}: startLimit`);
  if (timeout !== undefined) milliseconds(timeout, `${what}: timeout`);
  if (retry !== undefined) {
    checkKeys(retry, ["attempts", "on", "backoff"], `${what}: retry`);
    if (typeof retry.backoff === "object") checkKeys(retry.backoff, BACKOFF_OPTIONS, `${what}: backoff`);
    checkRetryPolicy(retry, `${what}: retry`);
  }
  if (step.type === "chunk") checkChunkStep(step, what);
  if (step.type === "partitioned") checkPartitionedStep(step, what);
  databasesOf(step);
  if (step.type === "job") checkJob(step.job);
  if (step.type === "tasklet") checkTasklet(step, what);
}

function checkTasklet({ run, options }: Tasklet, what: string): void {
  if (typeof run !== "function") throw new JobDefinitionError(`${what} needs a function: tasklet(name, run, options).`);
  if (types.isGeneratorFunction(run)) {
    throw new JobDefinitionError(`${what} must not be a generator. To be called again, a tasklet returns repeat().`);
  }
  for (const option of ["reads", "makes"] as const) {
    if ([options[option] ?? []].flat().every((path) => typeof path === "string" && path !== "")) continue;
    throw new JobDefinitionError(`${what}: ${option} takes a path or a glob, or a list of them.`);
  }
}

const MAX_AT_ONCE = 1000;
const MAX_THREADS = 256;

function checkPartitionedStep({ options }: PartitionedStep, what: string): void {
  const { by, step, workers = 1, onFailure = "continue", aggregate } = options;
  const refuse = (why: string): Error => new JobDefinitionError(`${what}: ${why}.`);
  if (typeof by !== "function" && typeof by?.plan !== "function") {
    throw refuse("by takes a strategy, or a function that returns each partition's values by its name");
  }
  if (typeof step !== "function") throw refuse("step takes a function from a partition's values to its step");
  if (aggregate !== undefined && typeof aggregate !== "function") throw refuse("aggregate takes a function");
  if (onFailure !== "continue" && onFailure !== "stop") throw refuse('onFailure is "continue" or "stop"');
  if (isRemote(workers)) return;
  if (typeof workers === "number") return checkWhole(workers, 1, MAX_AT_ONCE, `${what}: workers`);
  if (typeof workers !== "object" || workers === null) throw refuse("workers takes a number, { threads } or remote()");
  checkKeys(workers, ["threads"], `${what}: workers`);
  checkWhole(workers.threads, 1, MAX_THREADS, `${what}: workers.threads`);
}
