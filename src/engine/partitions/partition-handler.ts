import type { PartitionedStep } from "../../definition/partitioned.ts";
import type { PartitionOffers } from "../../repository/partitions/partition-offers.ts";
import type { OfferedPartition } from "../../repository/partitions/partition-ownership.ts";
import type { LockScope } from "../lock-scope.ts";
import type { Result } from "../result.ts";
import type { StepRun } from "../step-run.ts";
import { runPartition } from "./partition-run.ts";

/** The partitions that one execution of a partitioned step has offered. */
export interface Dispatch {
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

/** Where partitions run. A handler only gets them run: how each has ended is then read from the repository. */
export interface PartitionHandler {
  /** How many run at once. */
  readonly size: number;
  /** How many steps and threads it runs in this process, for which connections must be reserved. */
  readonly needs: { readonly steps?: number; readonly threads?: number };
  /** The version of the job that its workers must have, if they load the job by themselves. */
  versionOf?(run: StepRun): string;
  /** Resolves when none of the partitions runs, and none is going to. */
  handle(dispatch: Dispatch): Promise<void>;
}

/** Runs the partitions in order, `size` at a time. If one throws, the others finish what they have, and take no more. */
export async function runInSlots(
  { partitions, stopping, signal }: Dispatch,
  size: number,
  run: (partition: OfferedPartition, slot: number) => Promise<void>,
): Promise<void> {
  const errors: unknown[] = [];
  const queue = partitions.values();
  const work = async (slot: number): Promise<void> => {
    for (const partition of queue) {
      if (stopping.aborted || signal.aborted || errors.length > 0) return;
      await run(partition, slot).catch((error: unknown) => errors.push(error));
    }
  };
  await Promise.all(Array.from({ length: size }, (_, slot) => work(slot)));
  if (errors.length > 0) throw errors[0];
}

/** Reports how a partition that ran in this process has ended. */
export function noteEnd(
  dispatch: Dispatch,
  { number }: OfferedPartition,
  { status, error }: Pick<Result, "status" | "error">,
): void {
  if (status === "FAILED") dispatch.failed(number, error);
  // A stop request can reach a partition, through its commit, before the job's heartbeat sees it. So it is passed on.
  if (status === "STOPPED" && !dispatch.stopping.aborted && !dispatch.signal.aborted) dispatch.run.job.stop();
}

/** Runs partitions in the job's own thread. */
export function localHandler(size: number): PartitionHandler {
  return {
    size,
    needs: { steps: size },
    handle(dispatch) {
      const { job } = dispatch.run;
      const { step, locks, stopping, signal } = dispatch;
      const host = { ...job, store: job.ownership.store, step, locks, stopping, signal };
      return runInSlots(dispatch, size, async (partition) => {
        const result = await runPartition(host, partition);
        if (result) noteEnd(dispatch, partition, result);
      });
    },
  };
}
