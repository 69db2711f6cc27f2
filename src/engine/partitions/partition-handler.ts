import { loadedCodeOf } from "../../definition/code-version.ts";
import type { PartitionedStep } from "../../definition/partitioned.ts";
import { isOtherCode, threadsRefusal, type StepAddress } from "../../definition/step-address.ts";
import { toFailure } from "../../domain/failure.ts";
import { BatchError, messageOf } from "../../errors/errors.ts";
import type { Store } from "../../repository/job-repository.ts";
import type { Outcome } from "../../repository/launches/trail.ts";
import { isHeld, type OfferedPartition, type PartitionOffers } from "../../repository/partitions/partition-offers.ts";
import { settled, untilAborted } from "../../runtime/awaitable.ts";
import { settlesWithin } from "../abort.ts";
import type { StepHost } from "../job-run.ts";
import type { LockScope } from "../lock-scope.ts";
import type { Result } from "../result.ts";
import type { StepRun } from "../step-run.ts";
import { unpackError, type PackedError } from "../threads/crossing.ts";
import { Thread } from "../threads/thread.ts";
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
  /** What each running partition is to this process, for which connections must be reserved. Nothing if it is remote. */
  readonly runsAs?: "steps" | "threads";
  /** Resolves when none of the partitions runs, and none is going to. */
  handle(dispatch: Dispatch): Promise<void>;
}

/** Runs the partitions in order, `size` at a time. If one throws, the others finish what they have, and take no more. */
async function runInSlots(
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
function noteEnd(dispatch: Dispatch, number: number, { status, error }: Pick<Result, "status" | "error">): void {
  if (status === "FAILED") dispatch.failed(number, error);
  // A stop request can reach a partition, through its commit, before the job's heartbeat sees it. So it is passed on.
  if (status === "STOPPED" && !dispatch.stopping.aborted && !dispatch.signal.aborted) dispatch.run.job.stop();
}

/** Runs partitions in the job's own thread. */
export function localHandler(size: number): PartitionHandler {
  return {
    size,
    runsAs: "steps",
    handle: (dispatch) => runInSlots(dispatch, size, (partition) => runHere(dispatch, partition)),
  };
}

async function runHere(dispatch: Dispatch, partition: OfferedPartition): Promise<void> {
  const { run, step, locks, stopping, signal } = dispatch;
  const result = await runPartition(
    { ...run.job, store: run.job.ownership.store, step, locks, stopping, signal },
    partition,
  );
  if (result) noteEnd(dispatch, partition.number, result);
}

export interface PartitionRequest {
  readonly repository: ReturnType<Store["source"]>;
  readonly address: StepAddress;
  readonly code: string | undefined;
  readonly instance: StepHost["instance"];
  readonly offer: OfferedPartition;
}

export interface PartitionCalls {
  run(
    request: PartitionRequest,
    signal: AbortSignal,
  ): Promise<{ status: Outcome["status"]; error: PackedError } | undefined>;
  /** Stops the thread's partition after its current chunk. */
  stop(nothing: undefined): void;
  close(nothing: undefined): Promise<void>;
}

/** How long a thread gets to wind up by itself, before it is ended wherever it is. */
const WIND_UP_MS = 3000;

/** Runs partitions in worker threads, one at a time in each. A thread loads the job, and opens its own connections. */
export function threadHandler(size: number): PartitionHandler {
  return {
    size,
    runsAs: "threads",
    async handle(dispatch) {
      const { run, stopping, signal } = dispatch;
      const threads = new Map<number, Thread<PartitionCalls>>();
      const stop = (): void => threads.forEach((thread) => void settled(thread.call("stop", undefined)));
      const refusal = threadsRefusal(run.address);
      if (refusal) run.scope.log.warn(refusal);
      stopping.addEventListener("abort", stop);
      /** Once a thread has refused, this one takes the rest in turn: code that had a thread to itself may rely on that. */
      let here: Promise<void> | undefined;
      const leaveHere = (offer: OfferedPartition): Promise<void> =>
        (here = (here ?? Promise.resolve()).then(() => (stopping.aborted ? undefined : runHere(dispatch, offer))));
      const working = runInSlots(dispatch, size, async (offer, slot) => {
        if (here || refusal) return leaveHere(offer);
        const thread =
          threads.get(slot) ?? new Thread<PartitionCalls>("partition", { title: "Its thread", log: run.job.log });
        threads.set(slot, thread);
        try {
          if (!(await runIn(thread, dispatch, offer))) threads.delete(slot);
        } catch (error) {
          if (!isOtherCode(error)) throw error;
          if (!here) run.scope.log.warn(messageOf(error));
          await leaveHere(offer);
        }
      });
      try {
        await settled(untilAborted(working, signal));
        if (await settlesWithin(working, WIND_UP_MS)) await working;
      } finally {
        stopping.removeEventListener("abort", stop);
        await Promise.all([...threads.values()].map(close));
      }
    },
  };
}

/** Runs one partition in a thread. Resolves to false if the thread has died. */
async function runIn(thread: Thread<PartitionCalls>, dispatch: Dispatch, offer: OfferedPartition): Promise<boolean> {
  const { run, offers, signal } = dispatch;
  const { ownership, instance } = run.job;
  try {
    const request = {
      repository: ownership.store.source(),
      address: run.address,
      code: loadedCodeOf(run.job.job),
      instance,
      offer,
    };
    const ended = await thread.call("run", request, signal);
    if (ended) noteEnd(dispatch, offer.number, { status: ended.status, error: unpackError(ended.error) });
    return true;
  } catch (error) {
    if (signal.aborted || !(error instanceof BatchError) || error.code !== "THREAD_DIED") throw error;
    const held = (await offers.open(0)).find((each) => each.number === offer.number && isHeld(each));
    if (!held) throw error;
    await offers.displace(held, error.message, toFailure(error, { step: offer.stepName }));
    dispatch.failed(offer.number, error);
    return false;
  }
}

async function close(thread: Thread<PartitionCalls>): Promise<void> {
  if (thread.load === 0) await settlesWithin(thread.call("close", undefined), WIND_UP_MS);
  await thread.close();
}
