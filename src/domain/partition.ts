import type { BatchStatus } from "./batch-status.ts";
import type { StepCounts } from "./step-execution.ts";

/** Which part of a partitioned step this is. It is the same on every restart. */
export interface Partition {
  readonly name: string;
  /** From 1, in the order of the plan. */
  readonly number: number;
  /** How many partitions the plan has. */
  readonly count: number;
}

export interface PlannedPartition<Values = unknown> extends Partition {
  readonly values: Values;
}

/** The planned fields alone, without the stored state that a subtype adds. */
export function asPlanned({ name, number, count, values }: PlannedPartition): PlannedPartition {
  return { name, number, count, values };
}

/** A partition as it stands in the repository. */
export interface PartitionState extends PlannedPartition {
  /** The partitioned step. */
  readonly step: string;
  /** The name of the partition's own step executions. */
  readonly stepName: string;
  /** WAITING is for one that is offered to workers, and PENDING for one that has not run and is not offered. */
  readonly status: Extract<BatchStatus, "STARTED" | "COMPLETED" | "FAILED" | "STOPPED"> | "WAITING" | "PENDING";
  /** The process that runs it, or ran it last. */
  readonly owner: { readonly host: string; readonly pid: number } | null;
  /** The work of all its executions. */
  readonly totals: StepCounts;
}
