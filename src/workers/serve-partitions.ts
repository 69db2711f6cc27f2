import {
  failToStart,
  partitionedStepOf,
  runPartition,
  type PartitionHost,
} from "../engine/partitions/partition-run.ts";
import { messageOf } from "../errors/errors.ts";
import {
  nextOffer,
  takePartition,
  type OfferedPartition,
  type PartitionMessage,
} from "../repository/partitions/partition-offers.ts";
import { createLog } from "../secrets/log.ts";
import type { WorkerContext } from "./worker.ts";

/** For how long one message keeps a worker taking partitions, before the work of other steps has its turn. */
const TURN_MS = 1000;

/** Runs the first partition that waits in the plan which a message names, and more of them if they are short. */
export async function servePartitions(context: WorkerContext, message: PartitionMessage): Promise<void> {
  const { store } = context.environment;
  const turnEnds = performance.now() + TURN_MS;
  let host: PartitionHost | undefined;
  for (let offer = await nextOffer(store, message, 0); offer; offer = await nextOffer(store, message, offer.number)) {
    host ??= await hostOrFail(context, offer);
    if (!host || host.stopping.aborted) return;
    const wasTaken = await serve(host, offer);
    if (wasTaken && performance.now() > turnEnds) return;
  }
}

function hostOrFail(context: WorkerContext, offer: OfferedPartition): Promise<PartitionHost | undefined> {
  const { store } = context.environment;
  return hostFor(context, offer).catch(async (error: unknown) => {
    // The job cannot be built here, as when a secret is not set. Failing the partition tells the manager why.
    const ownership = await takePartition(store, offer);
    if (ownership) await failToStart(ownership, error);
    throw error;
  });
}

/** Resolves to false if another worker was first. */
async function serve(host: PartitionHost, offer: OfferedPartition): Promise<boolean> {
  const { stepName: step, executionId, partition } = offer;
  const log = createLog(host.log, { job: host.job.name, executionId, step, partition: partition.name });
  try {
    const result = await runPartition(host, offer);
    if (!result) return false;
    log[result.status === "FAILED" ? "error" : "info"](`${result.status}. ${result.description ?? ""}`.trim());
  } catch (error) {
    log.warn(messageOf(error));
  }
  return true;
}

async function hostFor(context: WorkerContext, offer: OfferedPartition): Promise<PartitionHost | undefined> {
  const { environment, controls } = context;
  const assignment = await context.assignment(offer.executionId, offer.settings.version);
  if (!assignment) return undefined;
  const { job, params } = assignment;
  return {
    ...assignment,
    store: environment.store,
    step: partitionedStepOf(job, params, offer.step),
    listeners: [...environment.listeners, ...(job.listeners ?? [])],
    log: environment.log,
    stopping: controls.stop.signal,
    signal: controls.abort.signal,
  };
}
