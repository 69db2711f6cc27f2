import { dialectOf } from "../../database/dialect.ts";
import type { BatchStatus } from "../../domain/batch-status.ts";
import type { ContextEntries } from "../../domain/execution-context.ts";
import type { Failure } from "../../domain/failure.ts";
import type { PartitionState } from "../../domain/partition.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { PhaseTimes, StepCounts } from "../../domain/step-execution.ts";
import { untilAborted } from "../../runtime/awaitable.ts";
import type { Store } from "../job-repository.ts";
import { COUNT_COLUMNS, toCounts, toDate, toContext, decodeFailure, type CountsRow } from "../rows.ts";
import type { ExecutionState } from "./execution-state.ts";

// An execution may have thousands of partitions, visits and failures, and is asked for every second while it is
// watched. So these queries give it in bounded parts, where `findExecution` gives it whole.

/** One step execution, without its context and failures. */
export interface StepRecord extends SampledStep {
  readonly id: number;
  readonly executionId: number;
  readonly status: BatchStatus;
  readonly exitCode: string;
  readonly exitMessage: string;
  readonly startTime: Date;
  readonly endTime: Date | null;
  readonly counts: StepCounts;
}

type Execution = Pick<ExecutionState, "id" | "instanceId">;

export const MAX_STEPS = 1000;

/** The execution's last steps, oldest first, without partitions. */
export function loadSteps(store: Store, { id, instanceId }: Execution): Promise<StepRecord[]> {
  return findSteps(store, sql`job_execution_id = ${id} and ${isNoPartition(store, instanceId)}`);
}

/** The last run of each step in the given executions of an instance, without partitions. */
export async function loadLastRuns(store: Store, instanceId: number, ids: readonly number[]): Promise<StepRecord[]> {
  if (ids.length === 0) return [];
  const where = sql`job_execution_id in (${sql.join(ids)}) and ${isNoPartition(store, instanceId)}`;
  return findSteps(store, where, "last");
}

/** The last run of each of the named steps or partitions in one execution. */
export async function loadNamedRuns(store: Store, id: number, names: readonly string[]): Promise<StepRecord[]> {
  if (names.length === 0) return [];
  return findSteps(store, sql`job_execution_id = ${id} and step_name in (${sql.join(names)})`, "last");
}

function isNoPartition({ tables }: Store, instanceId: number): Sql {
  return sql`step_name not in (select step_name from ${tables.partition} where job_instance_id = ${instanceId})`;
}

async function findSteps({ database, tables }: Store, where: Sql, which?: "last"): Promise<StepRecord[]> {
  type Row = Omit<StepRecord, "startTime" | "endTime" | "counts"> &
    CountsRow & { started: string; ended: string | null };
  const rows = await database.query<Row>(sql`
    select * from (
      select step_execution_id as id, job_execution_id as "executionId", step_name as name, status as status,
        coalesce(exit_code, 'UNKNOWN') as "exitCode", coalesce(exit_message, '') as "exitMessage",
        coalesce(start_time, create_time) as started, end_time as ended, ${COUNT_COLUMNS},
        row_number() over (partition by step_name order by step_execution_id) - 1 as ordinal,
        count(*) over (partition by step_name) as runs
      from ${tables.step} where ${where}) s
    ${which ? sql`where ordinal = runs - 1` : sql``} order by id desc limit ${MAX_STEPS}`);
  return rows.reverse().map((row) => {
    const { id, executionId, name, ordinal, status, exitCode, exitMessage, started, ended } = row;
    const times = { startTime: toDate(started), endTime: ended === null ? null : toDate(ended) };
    return { id, executionId, name, ordinal, status, exitCode, exitMessage, ...times, counts: toCounts(row) };
  });
}

/** The job's context, and each of the given steps' by its id. */
export async function loadContexts(
  { database, tables }: Store,
  executionId: number,
  stepIds: readonly number[],
): Promise<{ job: ContextEntries; steps: Map<number, ContextEntries> }> {
  const [job] = await database.query<{ text: string | null }>(sql`
    select serialized_context as text from ${tables.jobContext} where job_execution_id = ${executionId}`);
  const steps = await database.query<{ id: number; text: string | null }>(sql`
    select step_execution_id as id, serialized_context as text from ${tables.stepContext}
    where step_execution_id in (${sql.join([0, ...stepIds])})`);
  return { job: toContext(job?.text), steps: new Map(steps.map(({ id, text }) => [id, toContext(text)])) };
}

/** The execution's last failures, oldest first. */
export async function loadFailures(
  { database, tables }: Store,
  executionId: number,
  limit: number,
): Promise<Failure[]> {
  // With "+ 0" no planner finds the order by walking back through the failures of all executions.
  const rows = await database.query<{ detail: string }>(sql`
    select detail as detail from ${tables.failure}
    where job_execution_id = ${executionId} order by failure_id + 0 desc limit ${limit}`);
  return rows.reverse().map(decodeFailure);
}

export async function countRejects({ database, tables }: Store, instanceId: number): Promise<number> {
  const [row] = await database.query<{ count: number }>(sql`
    select count(*) as count from ${tables.reject} where job_instance_id = ${instanceId}`);
  return row?.count ?? 0;
}

export type PartitionTally = Partial<Record<PartitionState["status"], number>>;

/** For the last visit to each partitioned step of an instance, how many partitions are in each status. */
export async function tallyPartitions(
  { database, tables }: Store,
  instanceId: number,
): Promise<Map<string, PartitionTally>> {
  type Row = { step: string; visit: number; status: PartitionState["status"] | "STOPPING"; count: number };
  const rows = await database.query<Row>(sql`
    select parent_name as step, visit as visit, status as status, count(*) as count from ${tables.partition}
    where job_instance_id = ${instanceId} group by parent_name, visit, status order by visit`);
  const lastVisits = new Map(rows.map(({ step, visit }) => [step, visit]));
  const tallies = new Map<string, PartitionTally>();
  for (const { step, visit, status, count } of rows) {
    if (visit !== lastVisits.get(step)) continue;
    const tally = tallies.get(step) ?? {};
    const shown = status === "STOPPING" ? "STARTED" : status;
    tallies.set(step, { ...tally, [shown]: (tally[shown] ?? 0) + count });
  }
  return tallies;
}

/** The key of the last visit to a step, which the job that it runs has as a parameter. */
export async function lastVisitKey(
  { database, tables }: Store,
  instanceId: number,
  step: string,
): Promise<string | undefined> {
  const [row] = await database.query<{ key: string }>(sql`
    select checkpoint_key as "key" from ${tables.checkpoint}
    where job_instance_id = ${instanceId} and step_name = ${step} order by visit desc limit 1`);
  return row?.key;
}

/** A step's committed work, `elapsed` milliseconds after its start. It is a tuple so that the stored row stays small. */
export type Sample = readonly [
  elapsed: number,
  read: number,
  written: number,
  skipped: number,
  fraction: number | null,
];

/** How one execution of a step has gone so far. */
export interface StepSamples {
  readonly samples: readonly Sample[];
  readonly time: PhaseTimes;
}

export interface SampledStep {
  readonly name: string;
  /** How often the job's execution had run this step before. */
  readonly ordinal: number;
}

const PATIENCE_MS = 2000;

/** Replaces the step's one row. It is tried once: the next call brings all that this one would have stored. */
export async function storeSamples(
  { database, tables }: Store,
  executionId: number,
  { name, ordinal }: SampledStep,
  samples: StepSamples,
): Promise<void> {
  const text = JSON.stringify(samples);
  const orElse = dialectOf(database).onConflict([sql`job_execution_id`, sql`step_name`, sql`ordinal`], [sql`samples`]);
  const upsert = database.driver.compile(sql`
    insert into ${tables.sample} (job_execution_id, step_name, ordinal, samples)
    values (${executionId}, ${name}, ${ordinal}, ${text}) ${orElse}`);
  const tx = database.begin({ brief: true });
  // Closing the repository waits for this connection, so a locked table must not keep it.
  await untilAborted(tx.commit([upsert]), AbortSignal.timeout(PATIENCE_MS)).finally(() => tx.abandon());
}

/** The samples of the last `limit` runs of steps, of those that have any. */
export async function loadSamples(
  { database, tables }: Store,
  executionId: number,
  limit: number,
): Promise<(SampledStep & StepSamples)[]> {
  const rows = await database.query<SampledStep & { text: string }>(sql`
    select step_name as name, ordinal as ordinal, samples as text from ${tables.sample}
    where job_execution_id = ${executionId} order by ordinal desc limit ${limit}`);
  return rows.map(({ text, ...step }) => ({ ...step, ...(JSON.parse(text) as StepSamples) }));
}

export function samplesOf(all: readonly (SampledStep & StepSamples)[], step: SampledStep): StepSamples | undefined {
  return all.find(({ name, ordinal }) => name === step.name && ordinal === step.ordinal);
}
