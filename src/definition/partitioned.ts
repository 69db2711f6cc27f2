import type { ContextEntries } from "../domain/execution-context.ts";
import type { Partition, PlannedPartition } from "../domain/partition.ts";
import type { StepScope } from "../domain/scope.ts";
import type { StepCounts } from "../domain/step-execution.ts";
import type { Partitioner } from "../item/partitioner.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import type { Hint } from "../values/key-types.ts";
import type { ChunkStep } from "./chunk-step.ts";
import type { RemoteWorkers, StepOptions } from "./step.ts";
import type { Tasklet } from "./tasklet.ts";

/** Where partitions run: so many at once in this thread, one in each of so many threads, or on remote workers. */
export type Workers = number | { readonly threads: number } | RemoteWorkers;

/** A partition that has completed. */
export interface PartitionResult<Values = unknown> extends PlannedPartition<Values> {
  readonly exitCode: string;
  /** The work of all its executions. */
  readonly counts: StepCounts;
  readonly context: ContextEntries;
  /** What it has set in the job's context, with undefined for what it has deleted. */
  readonly jobContextChanges: ContextEntries;
}

export interface PartitionedOptions<Values = unknown> extends StepOptions {
  /** A strategy, or a function that returns each partition's values by its name. */
  readonly by: Partitioner<Values> | Partitioner<Values>["plan"];
  /** Builds one partition's step. It must depend on its arguments and the job's parameters alone. */
  readonly step: (
    values: Values,
    partition: Partition,
  ) => ChunkStep | Tasklet | Hint<"End the step with .write(writer)">;
  /** Default: one at a time, in this thread. */
  readonly workers?: Workers | undefined;
  /** Whether the other partitions go on when one fails, or stop after the chunk in hand. Default `"continue"`. */
  readonly onFailure?: "continue" | "stop";
  /** Fails the step if no partition has read a record. */
  readonly failIfEmpty?: boolean | undefined;
  /** Called once all have completed, in whichever executions. What it sets in the contexts is kept. */
  readonly aggregate?: (partitions: readonly PartitionResult<Values>[], scope: StepScope) => Awaitable<unknown>;
}

export interface PartitionedStep {
  readonly type: "partitioned";
  readonly name: string;
  readonly options: PartitionedOptions;
  /** The step of its one partition, where that is known without a plan. */
  readonly only?: ChunkStep | Tasklet;
}

/** A step whose input is divided into partitions. Each has its own step execution, checkpoint and lease. */
export function partitioned<Values>(name: string, options: PartitionedOptions<Values>): PartitionedStep {
  // The cast forgets the type of the values, which only pass from `by` to `step` and `aggregate`.
  return { type: "partitioned", name, options: options as PartitionedOptions };
}

export function stepOf({ options }: PartitionedStep, partition: PlannedPartition): ChunkStep | Tasklet {
  // No value is a Hint.
  return options.step(partition.values, partition) as ChunkStep | Tasklet;
}
