import { describeFailure, withoutContent } from "../domain/failure.ts";
import {
  failToStart,
  partitionedStepOf,
  runPartition,
  type PartitionHost,
} from "../engine/partitions/partition-run.ts";
import { checkedStepOf } from "../engine/partitions/planning.ts";
import { messageOf } from "../errors/errors.ts";
import { nextOffer, takePartition, type OfferedPartition } from "../repository/partitions/partition-offers.ts";
import { createLog } from "../secrets/log.ts";
import { shareOf, type Share } from "./handshake.ts";
import type { PartitionSummons } from "./remote.ts";
import type { WorkerContext } from "./worker-context.ts";

/** For how long one message keeps a worker taking partitions, before the work of other steps has its turn. */
const TURN_MS = 1000;

/** Runs the first partition that waits in the plan which a message names, and more of them if they are short. */
export async function servePartitions(context: WorkerContext, message: PartitionSummons): Promise<void> {
  const { store } = context;
  const turnEnds = performance.now() + TURN_MS;
  let host: PartitionHost | undefined;
  let offer = await nextOffer(store, message, 0);
  // A copy of the repository has no such offer either, and its worker should say so.
  if (!offer) await context.assignment(message);
  for (; offer; offer = await nextOffer(store, message, offer.number)) {
    let share: Share;
    try {
      host ??= await hostFor(context, message, offer);
      if (!host) return;
      share = shareOf(host.job, checkedStepOf(host.step, offer.partition));
    } catch (error) {
      // The step cannot be built here, as when a secret is not set. Failing the partition tells the manager why.
      const ownership = await takePartition(store, offer);
      if (ownership) await failToStart(ownership, error);
      throw error;
    }
    if (!(await context.meetsTerms(message, offer.number, share)) || host.stopping.aborted) return;
    const wasTaken = await takeAndRun(context, host, offer);
    if (wasTaken && performance.now() > turnEnds) return;
  }
}

/** Resolves to false if another worker was first. */
async function takeAndRun(
  { environment }: WorkerContext,
  host: PartitionHost,
  offer: OfferedPartition,
): Promise<boolean> {
  const { stepName: step, executionId, partition } = offer;
  const log = createLog(environment.log, { job: host.job.name, executionId, step, partition: partition.name });
  try {
    const result = await runPartition(host, offer);
    if (!result) return false;
    const failure = result.failures?.at(-1);
    const reason = failure ? describeFailure(withoutContent(failure)) : (result.description ?? "");
    log[result.status === "FAILED" ? "error" : "info"](`${result.status}. ${reason}`.trim());
  } catch (error) {
    log.warn(messageOf(error));
  }
  return true;
}

async function hostFor(
  context: WorkerContext,
  summons: PartitionSummons,
  offer: OfferedPartition,
): Promise<PartitionHost | undefined> {
  const { store, environment, controls } = context;
  const assignment = await context.assignment(summons);
  if (!assignment) return undefined;
  const { job, params } = assignment;
  return {
    ...assignment,
    store,
    step: partitionedStepOf(job, params, offer.step),
    listeners: [...environment.listeners, ...(job.listeners ?? [])],
    log: environment.executionLogs.of(offer.executionId),
    stopping: controls.stop.signal,
    signal: controls.abort.signal,
  };
}
