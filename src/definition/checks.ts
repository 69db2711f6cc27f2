import { types } from "node:util";
import { milliseconds } from "../domain/duration.ts";
import { checkMatcher } from "../domain/error-kinds.ts";
import { JobDefinitionError } from "../domain/errors.ts";
import { checkRetryPolicy } from "../domain/retry.ts";
import type { ChunkStep, ChunkStepOptions } from "./chunk-step.ts";
import { isJob, type Job } from "./job.ts";
import { HOOK_NAMES, type JobListener } from "./listeners.ts";
import { databasesOf } from "./step-database.ts";
import type { Locks } from "./locks.ts";
import type { Step } from "./step.ts";

// Job files are run without a type check, and may be JavaScript. So what the types say is checked here once more.

const MAX_NAME_LENGTH = 100;
const MAX_CHUNK_SIZE = 1_000_000;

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
];
const BACKOFF_OPTIONS = ["initial", "multiplier", "max", "jitter"];
const COMMON_OPTIONS = ["on", "startLimit", "allowStartIfComplete", "timeout", "locks", "listeners"];
const STEP_OPTIONS: Readonly<Record<Step["type"], readonly string[]>> = {
  chunk: [...COMMON_OPTIONS, "chunkSize", "commitAfter", "atomic", "skip", "retry", "database"],
  tasklet: [...COMMON_OPTIONS, "retry", "database"],
  flow: COMMON_OPTIONS,
  job: [...COMMON_OPTIONS, "params"],
  decider: ["on"],
  split: ["on"],
};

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

  const { startLimit, timeout, retry, locks, listeners = [] }: ChunkStepOptions = step.options;
  checkListeners(listeners, what);
  checkLocks(locks, what);
  if (startLimit !== undefined) checkWhole(startLimit, 1, Number.MAX_SAFE_INTEGER, `${what}: startLimit`);
  if (timeout !== undefined) milliseconds(timeout, `${what}: timeout`);
  if (retry !== undefined) {
    checkKeys(retry, ["attempts", "on", "backoff"], `${what}: retry`);
    if (typeof retry.backoff === "object") checkKeys(retry.backoff, BACKOFF_OPTIONS, `${what}: backoff`);
    checkRetryPolicy(retry, `${what}: retry`);
  }
  if (step.type === "chunk") checkChunkStep(step, what);
  databasesOf(step);
  if (step.type === "job") checkJob(step.job);
  if (step.type === "tasklet" && typeof step.run !== "function") {
    throw new JobDefinitionError(`${what} needs a function: tasklet(name, run, options).`);
  }
  if (step.type === "tasklet" && types.isGeneratorFunction(step.run)) {
    throw new JobDefinitionError(`${what} must not be a generator. To be called again, a tasklet returns repeat().`);
  }
}

function checkChunkStep({ options, reader, writer }: ChunkStep, what: string): void {
  const { chunkSize, commitAfter, atomic, skip } = options;
  if (typeof reader?.open !== "function") {
    throw new JobDefinitionError(`${what}: .read() takes a reader. Wrap an iterable in iterableReader(() => items).`);
  }
  if (typeof writer?.open !== "function")
    throw new JobDefinitionError(`${what}: .write() takes a writer or a function.`);
  if (chunkSize !== undefined) checkWhole(chunkSize, 1, MAX_CHUNK_SIZE, `${what}: chunkSize`);
  if (commitAfter !== undefined) milliseconds(commitAfter, `${what}: commitAfter`);
  if (commitAfter !== undefined && atomic) {
    throw new JobDefinitionError(`${what} is atomic, so it commits only at its end and cannot have commitAfter.`);
  }
  if (skip !== undefined) {
    checkKeys(skip, ["limit", "on"], `${what}: skip`);
    checkMatcher(skip.on, `${what}: skip`);
    if (skip.limit !== Infinity) checkWhole(skip.limit, 0, Number.MAX_SAFE_INTEGER, `${what}: skip.limit`);
  }
}

export function checkLocks(locks: Locks | undefined, what: string): void {
  if (locks === undefined) return;
  const isObject = typeof locks === "object" && locks !== null && !Array.isArray(locks);
  const lists = isObject ? [locks.shared ?? [], locks.exclusive ?? []] : [];
  if (!isObject || !lists.every(Array.isArray)) {
    throw new JobDefinitionError(
      `${what}: locks takes lists of names, as in { exclusive: ["ledger"], shared: ["rates"] }.`,
    );
  }
  checkKeys(locks, ["shared", "exclusive", "timeout"], `${what}: locks`);
  for (const resource of lists.flat()) checkName(resource, `${what}: a resource`);
  if (locks.timeout !== undefined) milliseconds(locks.timeout, `${what}: locks.timeout`);
}

function checkListeners(listeners: readonly JobListener[], what: string): void {
  if (!Array.isArray(listeners) || !listeners.every((each) => typeof each === "object" && each !== null)) {
    throw new JobDefinitionError(`${what}: listeners must be an array of objects, such as [{ afterStep() {} }].`);
  }
  // A listener may keep state of its own, so only what is named like a hook is taken for a misspelt one.
  const hooks: readonly string[] = HOOK_NAMES;
  const unknown = listeners
    .flatMap(Object.keys)
    .find((key) => /^(before|after|on)[A-Z]/.test(key) && !hooks.includes(key));
  if (unknown === undefined) return;
  throw new JobDefinitionError(`${what} has a listener whose "${unknown}" is none of the hooks: ${hooks.join(", ")}.`);
}

function checkName(name: unknown, what: string): void {
  if (typeof name === "string" && name.length <= MAX_NAME_LENGTH && /^[^\p{Cc}]+$/u.test(name)) return;
  throw new JobDefinitionError(
    `${what} needs a name of 1 to ${MAX_NAME_LENGTH} characters on one line, not ${JSON.stringify(name)}.`,
  );
}

function checkKeys(options: object, known: readonly string[], what: string): void {
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new JobDefinitionError(`${what} has no option "${unknown}". Its options are: ${known.join(", ")}.`);
}

function checkWhole(value: number, least: number, most: number, what: string): void {
  if (Number.isInteger(value) && value >= least && value <= most) return;
  const range = most === Number.MAX_SAFE_INTEGER ? `${least} or more` : `from ${least} to ${most}`;
  throw new JobDefinitionError(`${what} must be a whole number, ${range}, not ${value}.`);
}
