import { messageOf } from "../errors/errors.ts";
import { createLog } from "../secrets/log.ts";
import {
  failToStart,
  partitionedStepOf,
  runPartition,
  type PartitionHost,
} from "../engine/partitions/partition-run.ts";
import {
  nextOffer,
  takePartition,
  type Hint,
  type OfferedPartition,
} from "../repository/partitions/partition-ownership.ts";
import type { Workplace } from "./workplace.ts";

/** For how long one message keeps a worker taking partitions, before the work of other steps has its turn. */
const TURN_MS = 1000;

/** Runs the first partition that waits in the plan which a message names, and more of them if they are short. */
export async function servePartitions(workplace: Workplace, hint: Hint): Promise<void> {
  const { store } = workplace.environment;
  const turnEnds = performance.now() + TURN_MS;
  let host: PartitionHost | undefined;
  for (let offer = await nextOffer(store, hint, 0); offer; offer = await nextOffer(store, hint, offer.number)) {
    host ??= await hostOrFail(workplace, offer);
    if (!host || host.stopping.aborted) return;
    const wasTaken = await serve(host, offer);
    if (wasTaken && performance.now() > turnEnds) return;
  }
}

function hostOrFail(workplace: Workplace, offer: OfferedPartition): Promise<PartitionHost | undefined> {
  const { store } = workplace.environment;
  return hostFor(workplace, offer).catch(async (error: unknown) => {
    // The job is the right one and still cannot be built, as without one of its secrets. Its owner must hear of that.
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
