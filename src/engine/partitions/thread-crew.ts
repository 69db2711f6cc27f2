import { modulePath, type StepAddress } from "../../definition/step-address.ts";
import { settled, untilAborted } from "../../runtime/awaitable.ts";
import { BatchError } from "../../errors/errors.ts";
import { toFailure } from "../../domain/failure.ts";
import type { Store } from "../../repository/job-repository.ts";
import { isHeld } from "../../repository/partitions/partition-offers.ts";
import type { OfferedPartition } from "../../repository/partitions/partition-ownership.ts";
import type { Outcome } from "../../repository/launches/trail.ts";
import { settlesWithin } from "../abort.ts";
import type { StepHost } from "../job-run.ts";
import { unpackError, type PackedError } from "../threads/crossing-errors.ts";
import { Thread } from "../threads/thread.ts";
import { inTurns, noteEnd, type Crew, type Shift } from "./crew.ts";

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
  /** After the chunk in hand. */
  stop(nothing: undefined): void;
  close(nothing: undefined): Promise<void>;
}

/** How long a thread gets to wind up by itself, before it is ended wherever it is. */
const WIND_UP_MS = 3000;

/** Runs partitions in worker threads, one at a time in each. A thread loads the job, and opens its own connections. */
export function threadCrew(size: number): Crew {
  return {
    size,
    needs: { threads: size },
    async work(shift) {
      const { run, stopping, signal } = shift;
      const threads = new Map<number, Thread<PartitionCalls>>();
      const stop = (): void => threads.forEach((thread) => void settled(thread.call("stop", undefined)));
      modulePath(run.address);
      stopping.addEventListener("abort", stop);
      const working = inTurns(shift, size, async (offer, member) => {
        const thread =
          threads.get(member) ?? new Thread<PartitionCalls>("partition", { title: "Its thread", log: run.job.log });
        threads.set(member, thread);
        if (!(await runIn(thread, shift, offer))) threads.delete(member);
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

/** Resolves to whether the thread is still there. */
async function runIn(thread: Thread<PartitionCalls>, shift: Shift, offer: OfferedPartition): Promise<boolean> {
  const { run, offers, signal } = shift;
  const { ownership, instance } = run.job;
  try {
    const ended = await thread.call(
      "run",
      { repository: ownership.store.source(), address: run.address, instance, offer },
      signal,
    );
    if (ended) noteEnd(shift, offer, { status: ended.status, error: unpackError(ended.error) });
    return true;
  } catch (error) {
    if (signal.aborted || !(error instanceof BatchError) || error.code !== "THREAD_DIED") throw error;
    const held = (await offers.open(0)).find((each) => each.number === offer.number && isHeld(each));
    if (!held) throw error;
    await offers.displace(held, error.message, toFailure(error, { step: offer.stepName }));
    shift.failed(offer.number, error);
    return false;
  }
}

async function close(thread: Thread<PartitionCalls>): Promise<void> {
  if (thread.load === 0) await settlesWithin(thread.call("close", undefined), WIND_UP_MS);
  await thread.close();
}
