import { checkUndoable } from "../../definition/checks/undo-checks.ts";
import type { Job } from "../../definition/job.ts";
import type { PartitionedStep } from "../../definition/partitioned.ts";
import { stepAt } from "../../definition/step-address.ts";
import { databasesOf } from "../../definition/step.ts";
import type { JobParameters } from "../../domain/job-parameters.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Store } from "../../repository/job-repository.ts";
import {
  takePartition,
  type OfferedPartition,
  type PartitionOwnership,
} from "../../repository/partitions/partition-offers.ts";
import { exitDelays } from "../../runtime/exit-delay.ts";
import { Abort, Cancellation } from "../abort.ts";
import { kindOf, runChunks } from "../chunk/chunk-loop.ts";
import type { StepHost } from "../job-run.ts";
import { LockScope } from "../lock-scope.ts";
import { endingOf, resultOf, type Result } from "../result.ts";
import { runStep } from "../step-lifecycle.ts";
import { runTasklet } from "../tasklet-loop.ts";
import { checkedStepOf } from "./planning.ts";

/** What a thread or process needs in order to run the partitions of a step. */
export interface PartitionHost extends Pick<
  StepHost,
  "job" | "params" | "instance" | "listeners" | "log" | "stopping" | "outermost" | "rehearsal"
> {
  readonly store: Store;
  readonly step: PartitionedStep;
  /** Rolls the chunk in hand back. */
  readonly signal: AbortSignal;
  /** The locks of the partitioned step, if that runs in this thread. */
  readonly locks?: LockScope;
}

/**
 * Takes a partition and runs it to its end, as a step like any other. Resolves to nothing if the offer no longer stands.
 * It is the same in the job's own thread, in another, and on a remote worker.
 */
export async function runPartition(host: PartitionHost, offer: OfferedPartition): Promise<Result | undefined> {
  const ownership = await takePartition(host.store, offer);
  if (!ownership) return undefined;
  const [stopping, abort] = [new Abort(host.stopping), new Abort(host.signal)];
  const stop = (): void => stopping.abort(new Cancellation("The partition was asked to stop."));
  ownership.keepAlive({ onStopRequested: stop, onLost: (error) => abort.abort(error) });
  try {
    const job: StepHost = {
      ...host,
      ownership,
      part: { step: offer.step, partition: offer.partition },
      onMismatch: offer.settings.onMismatch,
      stopping: stopping.signal,
      stop,
    };
    const { partition, stepName: name, visit } = ownership.offer;
    const step = checkedStepOf(host.step, partition);
    checkUndoable(host.job, step);
    return await runStep(job, {
      name,
      visit,
      signal: abort.signal,
      options: step.options,
      databases: databasesOf(step),
      locks: new LockScope(ownership, { step: name, locks: undefined, steps: () => [] }, host.locks),
      kind: step.type === "chunk" ? kindOf(step) : step.type,
      reopen: false,
      tellsSkips: false,
      isContainer: false,
      work: (run) => (step.type === "chunk" ? runChunks(run, step) : runTasklet(run, step)),
      alongside:
        (result, { claim, clock }) =>
        (tx) =>
          ownership.conclude(tx, endingOf(result), claim.counts.rollbacks, clock.time),
    });
  } catch (error) {
    return await failToStart(ownership, error);
  } finally {
    ownership.stopHeartbeat();
    stopping.release();
    abort.release();
    await exitDelays();
  }
}

/** Stores that a partition has failed before it had a step execution. */
export async function failToStart(ownership: PartitionOwnership, error: unknown): Promise<Result> {
  const result = resultOf(error, { step: ownership.offer.stepName });
  await ownership.transaction((tx) => {
    ownership.conclude(tx, endingOf(result), 0);
    ownership.recordFailures(tx, result.failures ?? [], null);
  });
  return result;
}

/** The partitioned step of a job that was loaded anew. */
export function partitionedStepOf(job: Job, params: JobParameters, name: string): PartitionedStep {
  const step = stepAt(job, { params, step: name });
  if (step.type === "partitioned") return step;
  throw new JobDefinitionError(
    `Step "${name}" is not partitioned here. A job's steps must depend on its parameters alone.`,
  );
}
