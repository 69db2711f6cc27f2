import { sql, type Sql } from "../../domain/sql.ts";
import { NO_COUNTS, type StepCounts } from "../../domain/step-execution.ts";
import { groupBy } from "../../values/group-by.ts";
import type { Store } from "../job-repository.ts";
import { withinStep } from "../partitions/partitions.ts";
import { COUNT_COLUMNS, toCounts, type CountsRow } from "../rows.ts";
import type { ExecutionState } from "./execution-state.ts";
import { loadRuns, type StepRun } from "./step-history.ts";

// A plan's rows and its step's counts say how the instance stands now. How one attempt left the partitions, and what
// work it did, is in their step executions, which no later attempt touches. A step never runs beside itself, so a
// partition's run belongs to the step's run before it.

/** One run of a partitioned step. */
export interface PartitionedRun extends StepRun {
  readonly plan: string;
  /** How many partitions the plan has. */
  readonly size: number;
  /** The step's runs in this visit, from the first to this one. A completion ends a visit. */
  readonly visit: readonly StepRun[];
  /** The runs of its partitions have lower ids than this. */
  readonly untilId: number;
}

interface PlanHead extends Pick<PartitionedRun, "plan" | "size" | "name"> {
  readonly visit: number;
}

/** Each run of a partitioned step in the execution and the attempts before it, by step, and then oldest first. */
export async function loadPartitionedRuns(store: Store, { id, instanceId }: ExecutionState): Promise<PartitionedRun[]> {
  const { database, tables } = store;
  const plans = await database.query<PlanHead>(sql`
    select plan_key as plan, partition_count as size, parent_name as name, visit as visit from ${tables.partition}
    where job_instance_id = ${instanceId} and partition_number = 1 and coalesce(plan_execution_id, 0) <= ${id}`);
  const attempts = sql`
    select e.job_execution_id from ${tables.execution} e
    where e.job_instance_id = ${instanceId} and e.job_execution_id + 0 <= ${id}`;
  const found: PartitionedRun[] = [];
  for (const [name, heads] of groupBy(plans, (plan) => plan.name)) {
    const runs = await loadRuns(store, sql`job_execution_id in (${attempts}) and step_name = ${name}`);
    let [number, visit] = [1, [] as StepRun[]];
    for (const [index, run] of runs.entries()) {
      visit = [...visit, run];
      const head = heads.find((each) => each.visit === number);
      const untilId = runs[index + 1]?.id ?? Number.MAX_SAFE_INTEGER;
      if (head) found.push({ ...run, plan: head.plan, size: head.size, visit, untilId });
      if (run.status === "COMPLETED") [number, visit] = [number + 1, []];
    }
  }
  return found;
}

/** The executions in which a visit has run so far. */
export function executionsOf({ visit }: PartitionedRun): Sql {
  return sql.join([...new Set(visit.map(({ executionId }) => executionId))]);
}

/** Whether a step execution is one of the visit's, up to the end of this run. */
export function isWithinVisit(run: PartitionedRun): Sql {
  return sql`job_execution_id in (${executionsOf(run)})
    and step_execution_id + 0 > ${run.visit[0]?.id} and step_execution_id + 0 < ${run.untilId}`;
}

const SUMS = ["read", "written", "filtered", "read_skips", "process_skips", "write_skips", "commits", "rollbacks"];

/** The work of each run alone, by its id. The counts that are stored with it are those of all attempts. */
export async function loadOwnCounts(
  { database, tables }: Store,
  instanceId: number,
  runs: readonly PartitionedRun[],
): Promise<Map<number, StepCounts>> {
  const found = new Map(runs.map(({ id }) => [id, NO_COUNTS]));
  for (const [name, ofStep] of groupBy(runs, (run) => run.name)) {
    const cases = ofStep.map(
      ({ id, untilId }, index) =>
        sql`when step_execution_id > ${id} and step_execution_id < ${untilId} then ${sql.raw(String(index))}`,
    );
    const rows = await database.query<CountsRow & { place: number | null }>(sql`
      select place as place, ${sql.raw(SUMS.map((column) => `sum(s.${column}) as "${column}"`).join(", "))} from (
        select case ${sql.join(cases, " ")} end as place, ${COUNT_COLUMNS} from ${tables.step}
        where job_execution_id in (${sql.join([...new Set(ofStep.map(({ executionId }) => executionId))])})
          and ${withinStep(tables, instanceId, name)}) s
      group by place`);
    for (const { place, ...sums } of rows) {
      const run = place === null ? undefined : ofStep[place];
      // A server gives a sum as a decimal.
      const numbers = Object.fromEntries(Object.entries(sums).map(([column, sum]) => [column, Number(sum)]));
      if (run) found.set(run.id, toCounts(numbers as CountsRow));
    }
  }
  return found;
}
