import type { WriteScope } from "../domain/scope.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { checkKeys, checkName } from "../values/option-checks.ts";
import type { ChunkStep } from "./chunk-step.ts";
import type { Decider, FlowStep, JobStep, Split, Transition } from "./flow.ts";
import type { StepListener } from "./listeners.ts";
import type { PartitionedStep } from "./partitioned.ts";
import type { Tasklet } from "./tasklet.ts";

/** Anything that has a name and an exit code in a flow. */
export type Step = ChunkStep | Tasklet | Decider | Split | FlowStep | JobStep | PartitionedStep;

/** Steps to run in order, and where to go from them. */
export type Steps = readonly (Step | Transition)[];

export interface BranchOptions {
  /** Where to go on each exit code. In a pattern, `*` stands for any text and `?` for one character. */
  readonly on?: Readonly<Record<string, Steps>>;
}

export interface StepOptions extends BranchOptions {
  /** How often the step may be started in one instance. Starts that ended in a crash do not count. */
  readonly startLimit?: number;
  /** Runs the step again, from its beginning, on each restart even though it has completed. */
  readonly allowStartIfComplete?: boolean;
  /** Fails the step if one execution of it takes longer. */
  readonly timeout?: Duration;
  /** The resources that the step holds while it runs. */
  readonly locks?: Locks;
  readonly listeners?: readonly StepListener[];
}

export interface UndoOption {
  /**
   * In an undoable job, what takes back the step's work that is not recorded. It is called once, in a transaction, with
   * the contexts as the step last committed them. `"none"` says that there is no such work, or that it has to stay.
   */
  readonly undo?: ((scope: WriteScope) => Awaitable<unknown>) | "none" | undefined;
}

/** The processes that run `batchwright worker`, as `remote()` of `batchwright/workers` names them. */
export interface RemoteWorkers {
  readonly type: "remote";
}

export function isRemote(value: unknown): value is RemoteWorkers {
  return typeof value === "object" && value !== null && "type" in value && value.type === "remote";
}

/** The resources that a job or step needs. A name means whatever the jobs of one repository agree that it does. */
export interface Locks {
  /** Others may have these at the same time, if they share them too. */
  readonly shared?: readonly string[];
  readonly exclusive?: readonly string[];
  /** How long to wait for them before failing. Default `"10m"`. */
  readonly timeout?: Duration;
}

export const DEFAULT_LOCK_TIMEOUT: Duration = "10m";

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

/** A step's databases. Undefined stands for the repository's. */
export interface StepDatabases {
  /** What its readers, writers and look-ups use unless they name another. */
  readonly usual: DatabaseRef | undefined;
  /** Where its transactions run, and its checkpoint is kept. */
  readonly target: DatabaseRef | undefined;
}

/** Refuses a step that would write to two databases, since one checkpoint cannot commit together with both. */
export function databasesOf(step: Step): StepDatabases {
  const usual = step.type === "chunk" || step.type === "tasklet" ? step.options.database : undefined;
  const needed = step.type === "chunk" ? (step.writer.databases ?? []).map((each) => each ?? usual) : [];
  const all = usual ? [usual, ...needed] : needed;
  if (all.some((each) => each !== undefined && !each.source)) {
    throw new JobDefinitionError(`Step "${step.name}" names a database that was not made with database(url).`);
  }
  if (new Set(all.map((each) => each?.source)).size <= 1) return { usual, target: all[0] };
  throw new JobDefinitionError(
    `Step "${step.name}" writes to two databases, and a chunk can commit exactly once in only one. ` +
      "Use a step for each, or wrap the writers of one database in atLeastOnce().",
  );
}
