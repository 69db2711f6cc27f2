import { modulePath, type StepAddress } from "../../definition/step-address.ts";
import { toFailure } from "../../domain/failure.ts";
import { BatchError } from "../../errors/errors.ts";
import type { Store } from "../../repository/job-repository.ts";
import type { Outcome } from "../../repository/launches/trail.ts";
import { isHeld } from "../../repository/partitions/partition-offers.ts";
import type { OfferedPartition } from "../../repository/partitions/partition-ownership.ts";
import { settled, untilAborted } from "../../runtime/awaitable.ts";
import { settlesWithin } from "../abort.ts";
import type { StepHost } from "../job-run.ts";
import { unpackError, type PackedError } from "../threads/crossing-errors.ts";
import { Thread } from "../threads/thread.ts";
import { runInSlots, noteEnd, type PartitionHandler, type Dispatch } from "./partition-handler.ts";

export interface PartitionRequest {
  readonly repository: ReturnType<Store["source"]>;
  readonly address: StepAddress;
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
    needs: { threads: size },
    async handle(dispatch) {
      const { run, stopping, signal } = dispatch;
      const threads = new Map<number, Thread<PartitionCalls>>();
      const stop = (): void => threads.forEach((thread) => void settled(thread.call("stop", undefined)));
      modulePath(run.address);
      stopping.addEventListener("abort", stop);
      const working = runInSlots(dispatch, size, async (offer, slot) => {
        const thread =
          threads.get(slot) ?? new Thread<PartitionCalls>("partition", { title: "Its thread", log: run.job.log });
        threads.set(slot, thread);
        if (!(await runIn(thread, dispatch, offer))) threads.delete(slot);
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
    const ended = await thread.call(
      "run",
      { repository: ownership.store.source(), address: run.address, instance, offer },
      signal,
    );
    if (ended) noteEnd(dispatch, offer, { status: ended.status, error: unpackError(ended.error) });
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
