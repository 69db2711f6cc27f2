import { instanceKey, PARENT, toStoredParameters } from "../../domain/job-parameters.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { toDate } from "../rows.ts";
import type { Tables } from "../schema/tables.ts";
import { latestOfInstance, type ExecutionState } from "./execution-state.ts";
import { MAX_STEPS, type StepRecord } from "./step-history.ts";

// A nested job's executions have the key of their job step's checkpoint as a parameter.

/** The key of the parameters that the visit `parent` to a job step gives when it launches its job. */
export function nestedLaunchKey(parent: string): string {
  return instanceKey(toStoredParameters({ [PARENT]: parent }, []));
}

/** Whether the execution `e` is a nested job's. */
export function isNested({ params }: Tables): Sql {
  return sql`exists (select 1 from ${params} p where p.job_execution_id = e.job_execution_id and parameter_name = ${PARENT})`;
}

/** The job around a nested one. */
export interface Outer {
  readonly job: string;
  readonly step: string;
  /** The execution that launched the nested one. */
  readonly executionId: number;
  /** The last execution of its instance, and that one's status. */
  readonly latestId: number;
  readonly status: ExecutionState["status"];
}

/** For those of the executions that are nested, by id, the job around each. */
export async function loadOuters({ database, tables }: Store, ids: readonly number[]): Promise<Map<number, Outer>> {
  if (ids.length === 0) return new Map();
  const rows = await database.query<Outer & { id: number }>(sql`
    select p.job_execution_id as id, i.job_name as job, e.step_name as step, l.job_execution_id as "latestId",
      l.status as status, (select max(o.job_execution_id + 0) from ${tables.execution} o
        where o.job_instance_id = e.job_instance_id and o.job_execution_id + 0 < p.job_execution_id) as "executionId"
    from ${tables.params} p join ${tables.checkpoint} e on e.checkpoint_key = p.parameter_value
    join ${tables.instance} i on i.job_instance_id = e.job_instance_id
    join ${tables.execution} l on l.job_execution_id = ${latestOfInstance(tables)}
    where p.job_execution_id in (${sql.join(ids)}) and p.parameter_name = ${PARENT}`);
  return new Map(rows.map(({ id, ...outer }) => [id, outer]));
}

export interface Nested {
  readonly id: number;
  readonly job: string;
}

/** For the runs of one job step in an execution, by their ids, the execution that each launched or found complete. */
export async function loadNested(
  { database, tables }: Store,
  execution: Pick<ExecutionState, "id" | "instanceId">,
  name: string,
  runs: readonly StepRecord[],
): Promise<Map<number, Nested>> {
  const visits = await database.query<{ key: string }>(sql`
    select checkpoint_key as "key" from ${tables.checkpoint}
    where job_instance_id = ${execution.instanceId} and step_name = ${name} order by visit desc limit ${MAX_STEPS}`);
  const nextAttempt = sql`
    select min(job_execution_id + 0) from ${tables.execution}
    where job_instance_id = ${execution.instanceId} and job_execution_id + 0 > ${execution.id}`;
  const launched = await database.query<Nested & { created: string }>(sql`
    select e.job_execution_id as id, job_name as job, e.create_time as created
    from ${tables.launch} l join ${tables.execution} e on e.job_execution_id = l.job_execution_id
    join ${tables.instance} i on i.job_instance_id = e.job_instance_id
    where l.given_key in (${sql.join(["", ...visits.map(({ key }) => nestedLaunchKey(key))])})
      and e.job_execution_id + 0 < coalesce((${nextAttempt}), e.job_execution_id + 1)
    order by e.job_execution_id + 0`);

  const found = new Map<number, Nested>();
  let last = launched.findLast(({ id }) => id < execution.id);
  const own = launched.filter(({ id }) => id > execution.id);
  for (const [index, run] of runs.entries()) {
    while (own[0] && toDate(own[0].created) < run.startTime) last = own.shift();
    const until = runs[index + 1]?.startTime;
    const hasLaunched = own[0] !== undefined && (!until || toDate(own[0].created) <= until);
    if (hasLaunched) last = own.shift();
    if (last && (hasLaunched || run.status === "COMPLETED")) found.set(run.id, { id: last.id, job: last.job });
  }
  return found;
}
