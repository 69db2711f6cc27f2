import type { PartitionedStep } from "../../definition/partitioned.ts";
import type { PartitionOffers } from "../../repository/partitions/partition-offers.ts";
import type { OfferedPartition } from "../../repository/partitions/partition-ownership.ts";
import type { LockScope } from "../lock-scope.ts";
import type { Result } from "../result.ts";
import type { StepRun } from "../step-run.ts";

/** The partitions that one execution of a partitioned step has offered. */
export interface Shift {
  readonly run: StepRun;
  readonly step: PartitionedStep;
  readonly locks: LockScope;
  readonly offers: PartitionOffers;
  readonly partitions: readonly OfferedPartition[];
  /** Aborts when no more are to start, and those that run are to stop after the chunk in hand. */
  readonly stopping: AbortSignal;
  /** Aborts when those that run are to end at once. */
  readonly signal: AbortSignal;
  /** Tells that a partition has failed, with the error itself where that is at hand. */
  failed(number: number, error?: unknown): void;
}

/** Where partitions run. A crew only gets them run: how each has ended is then read from the repository. */
export interface Crew {
  /** How many run at once. */
  readonly size: number;
  /** What that asks of this process's databases. */
  readonly needs: { readonly steps?: number; readonly threads?: number };
  /** The version of the job that its members must have, if they load the job by themselves. */
  versionOf?(run: StepRun): string;
  /** Resolves when none of the partitions runs, and none is going to. */
  work(shift: Shift): Promise<void>;
}

/** Has `size` members take the partitions in order. If one throws, the others finish what they have, and take no more. */
export async function inTurns(
  { partitions, stopping, signal }: Shift,
  size: number,
  run: (partition: OfferedPartition, member: number) => Promise<void>,
): Promise<void> {
  const errors: unknown[] = [];
  const queue = partitions.values();
  const work = async (member: number): Promise<void> => {
    for (const partition of queue) {
      if (stopping.aborted || signal.aborted || errors.length > 0) return;
      await run(partition, member).catch((error: unknown) => errors.push(error));
    }
  };
  await Promise.all(Array.from({ length: size }, (_, member) => work(member)));
  if (errors.length > 0) throw errors[0];
}

/** Tells the shift how a partition has ended in this process. */
export function noteEnd(
  shift: Shift,
  { number }: OfferedPartition,
  { status, error }: Pick<Result, "status" | "error">,
): void {
  if (status === "FAILED") shift.failed(number, error);
  // A partition's commit can learn of a stop before the job's heartbeat does.
  if (status === "STOPPED" && !shift.stopping.aborted && !shift.signal.aborted) shift.run.job.stop();
}
