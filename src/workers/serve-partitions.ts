import { messageOf } from "../domain/errors.ts";
import { createLog } from "../domain/log.ts";
import {
  failToStart,
  partitionedStepOf,
  runPartition,
  type PartitionHost,
} from "../engine/partitions/partition-run.ts";
import { readOffer, takePartition, type Offer, type OfferedPartition } from "../repository/partition-ownership.ts";
import type { Workplace } from "./workplace.ts";

/** Runs the partition that a message names, if the repository says that it still waits. */
export async function servePartition(workplace: Workplace, message: Offer): Promise<void> {
  const { store } = workplace.environment;
  const offer = await readOffer(store, message);
  if (!offer) return;
  const host = await hostFor(workplace, offer).catch(async (error: unknown) => {
    // The job is the right one and still cannot be built, as without one of its secrets. Its owner must hear of that.
    const ownership = await takePartition(store, offer);
    if (ownership) await failToStart(ownership, error);
    throw error;
  });
  if (!host || host.stopping.aborted) return;

  const { stepName: step, executionId, partition } = offer;
  const log = createLog(host.log, { job: host.job.name, executionId, step, partition: partition.name });
  log.debug("Taken.");
  const result = await runPartition(host, offer).catch((error: unknown) => log.warn(messageOf(error)));
  if (result)
    log[result.status === "FAILED" ? "error" : "info"](`${result.status}. ${result.description ?? ""}`.trim());
}

async function hostFor(workplace: Workplace, offer: OfferedPartition): Promise<PartitionHost | undefined> {
  const { environment, controls } = workplace;
  const assignment = await workplace.assignment(offer.executionId, offer.terms.version);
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
