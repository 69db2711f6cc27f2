import { NO_COUNTS } from "../domain/step-execution.ts";
import { loadExecutionState, type ExecutionState } from "../repository/history/execution-state.ts";
import {
  PartitionHistory,
  type PartitionGroup,
  type PartitionRecord,
} from "../repository/history/partition-history.ts";
import { loadOwnCounts, loadPartitionedRuns } from "../repository/history/partitioned-runs.ts";
import type { StepRun } from "../repository/history/step-history.ts";
import type { Store } from "../repository/job-repository.ts";
import { loadValues } from "../repository/partitions/partitions.ts";
import { groupBy } from "../values/group-by.ts";
import type * as Api from "./api-types.ts";
import { valueText } from "./execution-summaries.ts";
import type { Services } from "./routes.ts";
import { stepTimes, type PartitionFigures } from "./step-views.ts";

interface PartitionQuery {
  readonly step?: string | undefined;
  readonly state?: readonly Api.PartitionState[] | undefined;
  readonly status?: readonly Api.PartitionStatus[] | undefined;
  readonly cursor?: number | undefined;
  readonly limit: number;
}

/** The partitions of each step's last run in the execution, or else in an attempt before it. */
export async function partitionPage(
  { store }: Services,
  id: number,
  { step, state, status, cursor: offset = 0, limit }: PartitionQuery,
): Promise<Api.Page<Api.Partition>> {
  const execution = await loadExecutionState(store, id);
  const lastRuns = new Map((await loadPartitionedRuns(store, execution)).map((run) => [run.name, run]));
  const runs = [...lastRuns.values()]
    .filter(({ name }) => name === (step ?? name))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const items: Api.Partition[] = [];
  let total = 0;
  for (const run of runs) {
    const history = new PartitionHistory(store, execution, run);
    const groups = (await history.groups()).filter(
      (each) => (state?.includes(each.state) ?? true) && (status?.includes(each.status) ?? true),
    );
    const passed = Math.max(0, offset - total);
    total += sizeOf(groups);
    if (passed >= sizeOf(groups) || items.length === limit) continue;
    const page = await history.page(groups, passed, limit - items.length);
    const values = await loadValues(store, run.plan, [0, ...page.map(({ number }) => number)]);
    items.push(...page.map((each) => partitionView(each, values.get(each.number), execution)));
  }
  return { items, next: total > offset + limit ? offset + limit : null };
}

/** For those of the `steps` that are partitioned, by id. */
export async function partitionFigures(
  store: Store,
  execution: ExecutionState,
  steps: readonly StepRun[],
): Promise<Map<number, PartitionFigures>> {
  const ids = new Set(steps.map(({ id }) => id));
  const runs = (await loadPartitionedRuns(store, execution)).filter(({ id }) => ids.has(id));
  const counts = await loadOwnCounts(store, execution.instanceId, runs);
  const found = new Map<number, PartitionFigures>();
  for (const run of runs) {
    const byState = groupBy(await new PartitionHistory(store, execution, run).groups(), ({ state }) => state);
    const partitions = Object.fromEntries([...byState].map(([state, groups]) => [state, sizeOf(groups)]));
    found.set(run.id, { counts: counts.get(run.id) ?? NO_COUNTS, partitions });
  }
  return found;
}

function sizeOf(groups: readonly PartitionGroup[]): number {
  return groups.reduce((sum, { count }) => sum + count, 0);
}

function partitionView(partition: PartitionRecord, values: unknown, execution: ExecutionState): Api.Partition {
  const { step, name, number, status, state, executionId, exitMessage, owner, totals, lastRun } = partition;
  const own = lastRun?.executionId === execution.id ? stepTimes(lastRun, execution) : null;
  // It has a process of its own, which may outlive the job's or die before it.
  const isHeld = own?.endTime === null && (state === "STARTED" || state === "CRASHED" || state === "SILENT");
  const run = isHeld ? { ...own, state } : own;
  return { step, name, number, status, state, executionId, exitMessage, values: valueText(values), owner, totals, run };
}
