import { createHash } from "node:crypto";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { dialectOf } from "../../database/dialect.ts";
import type { BatchStatus } from "../../domain/batch-status.ts";
import type { Failure } from "../../domain/failure.ts";
import type { FlowDrawing } from "../../domain/flow-drawing.ts";
import type { JobExecution, JobExecutionSummary } from "../../domain/job-execution.ts";
import { shownParameter, type JobParameter } from "../../domain/job-parameters.ts";
import { JobOperationError } from "../../domain/launch-errors.ts";
import { sql } from "../../domain/sql.ts";
import type { StepExecution } from "../../domain/step-execution.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { COUNT_COLUMNS, toCounts, toDate, readable, toContext, decodeFailure, type CountsRow } from "../rows.ts";
import { searchExecutions } from "./execution-search.ts";

/** What job and step executions have in common. */
interface ExecutionRow {
  readonly id: number;
  readonly name: string;
  readonly status: BatchStatus;
  readonly code: string | null;
  readonly description: string | null;
  readonly created: string;
  readonly started: string | null;
  readonly ended: string | null;
  readonly updated: string | null;
}

const EXECUTION_COLUMNS = sql`
  status as status, exit_code as code, exit_message as description, create_time as created, start_time as started,
  end_time as ended, last_updated as updated`;

function toExecution(
  row: ExecutionRow,
): Pick<StepExecution, "id" | "status" | "exitStatus" | "endTime" | "lastUpdated"> {
  return {
    id: row.id,
    status: row.status,
    exitStatus: { code: row.code ?? "UNKNOWN", description: row.description ?? "" },
    endTime: row.ended === null ? null : toDate(row.ended),
    lastUpdated: toDate(row.updated ?? row.created),
  };
}

/** Those of `ids` that are there, newest first. */
export async function findExecutions(store: Store, ids: readonly number[]): Promise<JobExecutionSummary[]> {
  if (ids.length === 0) return [];
  const { database, tables } = store;
  const rows = await database.query<ExecutionRow & { instance: number; key: string }>(sql`
    select e.job_execution_id as id, i.job_instance_id as instance, job_name as name, job_key as "key", ${EXECUTION_COLUMNS}
    from ${tables.execution} e join ${tables.instance} i on i.job_instance_id = e.job_instance_id
    where e.job_execution_id in (${sql.join(ids)}) order by e.job_execution_id desc`);
  const parameters = await loadParameters(store, ids);
  return rows.map((row) => ({
    ...toExecution(row),
    instance: { id: row.instance, jobName: row.name, key: row.key },
    parameters: Object.fromEntries(
      (parameters.get(row.id) ?? []).map((each) => [
        each.name,
        readable<unknown>(each.text, () => shownParameter(each)),
      ]),
    ),
    createTime: toDate(row.created),
    startTime: row.started === null ? null : toDate(row.started),
  }));
}

export async function loadParameters(store: Store, ids: readonly number[]): Promise<Map<number, JobParameter[]>> {
  const byExecution = new Map(ids.map((id) => [id, [] as JobParameter[]]));
  if (ids.length === 0) return byExecution;
  const rows = await store.database.query<Omit<JobParameter, "identifying"> & { id: number; flag: string }>(sql`
    select job_execution_id as id, parameter_name as name, parameter_type as type, parameter_value as text,
      identifying as flag
    from ${store.tables.params} where job_execution_id in (${sql.join(ids)})`);
  rows.sort((a, b) => (a.name < b.name ? -1 : 1));
  for (const { id, flag, ...parameter } of rows) byExecution.get(id)?.push({ ...parameter, identifying: flag === "Y" });
  return byExecution;
}

export async function findExecution(store: Store, id: number): Promise<JobExecution | undefined> {
  const { database, tables } = store;
  const [summary] = Number.isSafeInteger(id) ? await findExecutions(store, [id]) : [];
  if (!summary) return undefined;
  const [job] = await database.query<{ context: string }>(sql`
    select serialized_context as context from ${tables.jobContext} where job_execution_id = ${id}`);
  const steps = await database.query<ExecutionRow & CountsRow & { context: string }>(sql`
    select s.step_execution_id as id, step_name as name, ${EXECUTION_COLUMNS}, ${COUNT_COLUMNS}, serialized_context as context
    from ${tables.step} s left join ${tables.stepContext} c on c.step_execution_id = s.step_execution_id
    where job_execution_id = ${id} order by s.step_execution_id`);
  const failures = await database.query<{ step: number | null; detail: string }>(sql`
    select step_execution_id as step, detail as detail from ${tables.failure}
    where job_execution_id = ${id} order by failure_id`);
  const failuresByStep = new Map<number | null, Failure[]>(failures.map(({ step }) => [step, []]));
  for (const row of failures) failuresByStep.get(row.step)?.push(decodeFailure(row));
  const partitions = await partitionsAmong(store, summary.instance.id, steps);
  return {
    ...summary,
    context: toContext(job?.context),
    failures: failures.map(decodeFailure),
    steps: steps.map((row) => ({
      ...toExecution(row),
      ...toCounts(row),
      name: row.name,
      ...(partitions.has(row.name) && { partition: partitions.get(row.name) }),
      startTime: toDate(row.started ?? row.created),
      context: toContext(row.context),
      failures: failuresByStep.get(row.id) ?? [],
    })),
  };
}

async function partitionsAmong(
  { database, tables }: Store,
  instanceId: number,
  steps: readonly ExecutionRow[],
): Promise<Map<string, StepExecution["partition"]>> {
  if (!steps.some(({ name }) => name.includes(":"))) return new Map();
  const rows = await database.query<NonNullable<StepExecution["partition"]> & { own: string }>(sql`
    select step_name as own, parent_name as step, partition_name as name, partition_number as number
    from ${tables.partition} where job_instance_id = ${instanceId} order by visit`);
  return new Map(rows.map(({ own, ...partition }) => [own, partition]));
}

export async function loadExecution(store: Store, id: number): Promise<JobExecution> {
  const execution = await findExecution(store, id);
  if (execution) return execution;
  throw new JobOperationError(`There is no execution ${id} in ${store.location}.`);
}

/** How an execution was launched, so that it can be launched again. */
export interface LaunchRecord {
  readonly givenKey: string;
  readonly module: string | null;
  /** The working directory, on which relative paths among the parameters depend. */
  readonly directory: string;
}

export async function loadLaunch({ database, tables }: Store, id: number): Promise<LaunchRecord | undefined> {
  const [launch] = await database.query<LaunchRecord>(sql`
    select given_key as "givenKey", module as module, directory as directory
    from ${tables.launch} where job_execution_id = ${id}`);
  return launch;
}

/** The job's newest execution that was launched with just these identifying parameters given. */
export async function lastExecution(
  store: Store,
  jobName: string,
  givenKey: string,
): Promise<JobExecutionSummary | undefined> {
  const [last] = await findExecutions(store, await searchExecutions(store, { job: jobName, givenKey }, 1));
  return last;
}

/** The value of a parameter in the newest of the job's instances that has it. */
export async function latestParameter(store: Store, jobName: string, name: string): Promise<string | undefined> {
  const { database, tables } = store;
  // Given "=", PostgreSQL may walk back through the instances of every job. Given a range, MySQL sorts all of this one's.
  const [ofJob, order] = dialectOf(database).prefersPrimaryKeyOrder
    ? [sql`job_name between ${jobName} and ${jobName}`, sql`job_name desc, job_instance_id desc`]
    : [sql`job_name = ${jobName}`, sql`job_instance_id desc`];
  const value = sql`(
    select max(parameter_value) from ${tables.params} where parameter_name = ${name} and job_execution_id =
      (select max(job_execution_id + 0) from ${tables.execution} e where e.job_instance_id = i.job_instance_id))`;
  const [latest] = await database.query<{ text: string }>(sql`
    select ${value} as text from ${tables.instance} i where ${ofJob} and ${value} is not null
    order by ${order} limit 1`);
  return latest?.text;
}

/** Files a new execution under its job's name, with its flow. A drawing is stored once, however many share it. */
export function recordFlow(
  { database, tables }: Store,
  tx: DatabaseTransaction,
  executionId: number,
  { jobName, flow }: { readonly jobName: string; readonly flow: FlowDrawing },
): void {
  const drawing = JSON.stringify(flow);
  const key = createHash("sha256").update(drawing).digest("hex").slice(0, 32);
  const into = sql`into ${tables.flow} (flow_key, drawing) values (${key}, ${drawing})`;
  tx.defer(dialectOf(database).insertIgnore(into));
  tx.defer(sql`
    insert into ${tables.executionFlow} (job_execution_id, job_name, flow_key)
    values (${executionId}, ${jobName}, ${key})`);
}

export async function loadFlow({ database, tables }: Store, executionId: number): Promise<FlowDrawing | undefined> {
  const [row] = await database.query<{ drawing: string }>(sql`
    select drawing as drawing from ${tables.executionFlow} e join ${tables.flow} f on f.flow_key = e.flow_key
    where job_execution_id = ${executionId}`);
  return row && (JSON.parse(row.drawing) as FlowDrawing);
}

/** The last execution of a purged instance, as far as that is still known. */
export async function findPurged(
  store: Store,
  jobName: string,
  key: string,
  source: Queryable = store.database,
): Promise<JobExecution | undefined> {
  type Row = { id: number; instanceId: number; status: "COMPLETED" | "ABANDONED"; ended: number };
  const [row] = await source.query<Row>(sql`
    select job_execution_id as id, job_instance_id as "instanceId", status as status, end_ms as ended
    from ${store.tables.purgedInstance} where job_name = ${jobName} and job_key = ${key}`);
  if (!row) return undefined;
  const ended = new Date(row.ended);
  return {
    id: row.id,
    instance: { id: row.instanceId, jobName, key },
    status: row.status,
    exitStatus: { code: row.status, description: "Its history has been purged." },
    createTime: ended,
    startTime: null,
    endTime: ended,
    lastUpdated: ended,
    parameters: {},
    context: new Map(),
    failures: [],
    steps: [],
  };
}

/** The highest `run.id` among the job's purged instances, or 0. */
export async function lastPurgedRunId({ database, tables }: Store, jobName: string): Promise<number> {
  const [job] = await database.query<{ id: number }>(
    sql`select last_run_id as id from ${tables.purgedJob} where job_name = ${jobName}`,
  );
  return job?.id ?? 0;
}

/** For each job with purged instances, when the last of them completed, in milliseconds, or 0. */
export function lastPurgedSuccesses({ database, tables }: Store): Promise<{ name: string; success: number }[]> {
  return database.query(sql`select job_name as name, last_success_ms as success from ${tables.purgedJob}`);
}
