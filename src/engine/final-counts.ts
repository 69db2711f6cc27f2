import { allSteps, type FlowGraph } from "../definition/flow-graph.ts";
import { databasesOf, type Step } from "../definition/step.ts";
import type { JobInstance } from "../domain/job-instance.ts";
import { lastCheckpoint } from "../repository/checkpoints/checkpoint.ts";
import { provisionalUnder } from "../repository/checkpoints/provisional-counts.ts";
import { confirmCounts } from "../repository/checkpoints/target-checkpoint.ts";
import type { Store } from "../repository/job-repository.ts";
import type { Lease } from "../repository/launches/lease.ts";
import { loadPlan } from "../repository/partitions/partitions.ts";
import { checkedStepOf } from "./partitions/planning.ts";

/**
 * Asks the business databases what the holder of a lost lease committed last. Its execution is then closed with counts
 * and rejects that no restart has to correct.
 */
export async function finalizeCounts(
  store: Store,
  graph: FlowGraph,
  instance: Pick<JobInstance, "jobName" | "key">,
  lease: Lease,
): Promise<void> {
  const provisional = await provisionalUnder(store, lease);
  if (provisional.size === 0) return;
  const confirm = async (name: string, step: () => Step): Promise<void> => {
    const checkpoint = provisional.get(name);
    const target = checkpoint && (await store.business.target(databasesOf(step()).target));
    if (target) await confirmCounts(store, lease.instanceId, target, { instance, name }, checkpoint);
  };
  for (const step of allSteps(graph)) {
    await confirm(step.name, () => step);
    if (step.type !== "partitioned") continue;
    const plan = await lastCheckpoint(store, store.database, lease.instanceId, step.name);
    for (const partition of plan ? await loadPlan(store, plan.key) : []) {
      await confirm(partition.stepName, () => checkedStepOf(step, partition));
    }
  }
}
