import type { Awaitable } from "../runtime/awaitable.ts";
import type { ContextEntries } from "../domain/execution-context.ts";
import type { PlannedPartition } from "../domain/partition.ts";
import type { StepScope } from "../domain/scope.ts";

/** Each partition's values, by its name. The values are anything that an ExecutionContext can keep. */
export type Plan<Values> = Readonly<Record<string, Values>> | ReadonlyMap<string, Values>;

export interface PlanScope extends StepScope {
  /** How many partitions can run at once. For remote workers it is a guess. */
  readonly workers: number;
}

/** A way of dividing a step's input, so that each record is in one partition. */
export interface Partitioner<Values> {
  /**
   * Says that the items of one group are never in two partitions. Without it, a partition may not use `groupBy`. The step
   * fails if it finds a key in two partitions, unless this is `"keys repeat"`: those are then different groups.
   */
  readonly keepsGroups?: boolean | "keys repeat";
  /** Called once, before any work. Its plan is stored, and holds on every restart. It throws if the plan is unsound. */
  plan(scope: PlanScope): Awaitable<Plan<Values>>;
  /**
   * Called before a restart runs anything, and when all have completed. It throws if the plan no longer fits the input.
   * Those that have completed come with their step's `context`. Without it, a restart asks the readers of those.
   */
  verify?(
    partitions: readonly (PlannedPartition<Values> & { readonly context?: ContextEntries })[],
    scope: StepScope,
  ): Awaitable<void>;
}

export const MAX_PARTITIONS = 10_000;

/**
 * How many partitions to make of an input of `size`, when none is asked for: four for each worker, so that one slow
 * partition does not keep the others idle for long, but none smaller than `least`.
 */
export function partitionCount(size: number, least: number, { workers }: PlanScope): number {
  return Math.max(1, Math.min(4 * workers, Math.floor(size / least), MAX_PARTITIONS));
}

/** Names partitions by their numbers, padded so that the names sort in the order of the plan. */
export function numbered<Values>(all: readonly Values[]): Plan<Values> {
  const width = String(all.length).length;
  return new Map(all.map((values, index) => [String(index + 1).padStart(width, "0"), values]));
}
