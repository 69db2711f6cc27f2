import type { EndStatus } from "../domain/batch-status.ts";
import type { ExitStatus } from "../domain/exit-status.ts";
import type { Failure } from "../domain/failure.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import type { Skip } from "../domain/reject.ts";
import type { RetryEvent } from "../domain/retry.ts";
import type { StepIdentity, StepScope, WriteScope } from "../domain/scope.ts";
import type { Phase, PhaseTimes, StepCounts } from "../domain/step-execution.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";

/** A step's committed work. */
export interface StepProgress {
  readonly step: StepIdentity;
  /** In this execution. */
  readonly counts: StepCounts;
  /** The part of `counts` that earlier executions committed. Only a partitioned step, which counts all its partitions, has any. */
  readonly carried: StepCounts;
  /** In this execution and those that it resumes. */
  readonly totals: StepCounts;
  /** The share of the input that is done, from 0 to 1, if the reader knows it. */
  readonly fraction: number | undefined;
  /** How long this execution of a chunk step has waited for each phase. A partitioned step has its ended partitions' sums. */
  readonly time: PhaseTimes;
}

/** How a step is about to end. */
export interface StepResult extends StepProgress {
  readonly status: EndStatus;
  readonly exitStatus: ExitStatus;
  readonly failures: readonly Failure[];
}

/**
 * Hooks into a step. Give only those that you need: the others cost nothing.
 *
 * `before` hooks run in the order of the listeners, and the rest in reverse. A hook that throws fails the step, and is
 * never skipped or retried. Hooks run at least once; only what `onSkip` and the write hooks do through `tx` is exact.
 */
export interface StepListener {
  beforeStep?(scope: StepScope): Awaitable<unknown>;
  /** May return `exitCode(…)` for a step that completed. What it sets in the contexts of such a step is kept. */
  afterStep?(result: StepResult, scope: StepScope): Awaitable<unknown>;

  beforeChunk?(scope: StepScope): Awaitable<unknown>;
  /** After each commit. */
  afterChunk?(progress: StepProgress): Awaitable<unknown>;
  /** When a chunk has been rolled back and given up. */
  onChunkError?(error: unknown, scope: StepScope): Awaitable<unknown>;

  /** Before each batch is asked of the reader. */
  beforeRead?(scope: StepScope): Awaitable<unknown>;
  afterRead?(item: unknown, scope: StepScope): Awaitable<unknown>;
  onReadError?(error: unknown, scope: StepScope): Awaitable<unknown>;

  beforeProcess?(item: unknown, scope: StepScope): Awaitable<unknown>;
  /** `result` is null for an item that was filtered. */
  afterProcess?(item: unknown, result: unknown, scope: StepScope): Awaitable<unknown>;
  onProcessError?(error: unknown, item: unknown, scope: StepScope): Awaitable<unknown>;

  beforeWrite?(items: readonly unknown[], scope: WriteScope): Awaitable<unknown>;
  afterWrite?(items: readonly unknown[], scope: WriteScope): Awaitable<unknown>;
  onWriteError?(error: unknown, items: readonly unknown[], scope: StepScope): Awaitable<unknown>;

  /** For each skipped record, inside the transaction that commits its chunk. */
  onSkip?(skip: Skip, scope: WriteScope): Awaitable<unknown>;
  onRetry?(retry: RetryEvent & { readonly phase: Phase | "tasklet" }, scope: StepScope): Awaitable<unknown>;
}

/** Hooks into a job. Its step hooks apply to each of the job's steps. A hook that throws fails the job. */
export interface JobListener extends StepListener {
  beforeJob?(execution: JobExecution): Awaitable<unknown>;
  /** `execution` shows the status in which the job is about to end. */
  afterJob?(execution: JobExecution): Awaitable<unknown>;
  /**
   * When this process is done with the execution, even if another hook has thrown or the end could not be stored.
   * `error` is what the launch is about to throw. The outcome is final, so an error of this hook is ignored.
   */
  onSettled?(outcome: { readonly executionId: number; readonly error: unknown }): Awaitable<unknown>;
}

export const HOOK_NAMES = [
  ...(["beforeJob", "afterJob", "beforeStep", "afterStep", "beforeChunk", "afterChunk", "onChunkError"] as const),
  ...(["beforeRead", "afterRead", "onReadError", "beforeProcess", "afterProcess", "onProcessError"] as const),
  ...(["beforeWrite", "afterWrite", "onWriteError", "onSkip", "onRetry", "onSettled"] as const),
] satisfies (keyof JobListener)[];

export const AROUND_WORK = Symbol("aroundWork");

/** One of our own listeners, which runs a step's work inside an asynchronous context. */
export interface WrappingListener extends JobListener {
  [AROUND_WORK]?<T>(step: StepIdentity, work: () => T): T;
}

export function checkListeners(listeners: readonly JobListener[], what: string): void {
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
