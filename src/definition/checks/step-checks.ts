import { types } from "node:util";
import { milliseconds } from "../../values/duration.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { checkRetryPolicy } from "../../domain/retry.ts";
import { checkKeys, checkName, checkWhole } from "../../values/value-checks.ts";
import type { ChunkStepOptions } from "../chunk-step.ts";
import { databasesOf } from "../step-database.ts";
import type { Step } from "../step.ts";
import { checkChunkStep, CHUNK_OPTIONS } from "./chunk-step-checks.ts";
import { checkJob } from "./job-checks.ts";
import { checkPartitionedStep } from "./partitioned-checks.ts";
import { checkListeners, checkLocks } from "./shared-checks.ts";

const BACKOFF_OPTIONS = ["initial", "multiplier", "max", "jitter"];
const COMMON_OPTIONS = ["on", "startLimit", "allowStartIfComplete", "timeout", "locks", "listeners"];
const STEP_OPTIONS: Readonly<Record<Step["type"], readonly string[]>> = {
  chunk: [...COMMON_OPTIONS, ...CHUNK_OPTIONS],
  tasklet: [...COMMON_OPTIONS, "retry", "database"],
  flow: COMMON_OPTIONS,
  job: [...COMMON_OPTIONS, "params"],
  partitioned: [...COMMON_OPTIONS, "by", "step", "workers", "onFailure", "aggregate"],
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

  const { startLimit, timeout, retry, locks, listeners = [] }: Omit<ChunkStepOptions, "workers"> = step.options;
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
  if (step.type === "partitioned") checkPartitionedStep(step, what);
  databasesOf(step);
  if (step.type === "job") checkJob(step.job);
  if (step.type === "tasklet" && typeof step.run !== "function") {
    throw new JobDefinitionError(`${what} needs a function: tasklet(name, run, options).`);
  }
  if (step.type === "tasklet" && types.isGeneratorFunction(step.run)) {
    throw new JobDefinitionError(`${what} must not be a generator. To be called again, a tasklet returns repeat().`);
  }
}
