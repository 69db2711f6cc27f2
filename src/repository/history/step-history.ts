import { dialectOf } from "../../database/dialect.ts";
import type { BatchStatus } from "../../domain/batch-status.ts";
import type { ContextEntries } from "../../domain/execution-context.ts";
import type { Failure } from "../../domain/failure.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { PhaseTimes, StepCounts } from "../../domain/step-execution.ts";
import type { Store } from "../job-repository.ts";
import { COUNT_COLUMNS, toCounts, toDate, toContext, decodeFailure, type CountsRow } from "../rows.ts";
import type { ExecutionState } from "./execution-state.ts";
import { writeAside } from "./side-write.ts";

// An execution may have thousands of partitions, visits and failures, and is asked for every second while it is
// watched. So these queries give it in bounded parts, where `findExecution` gives it whole.

/** One step execution, without its context and failures. */
export interface StepRun {
  readonly id: number;
  readonly name: string;
  readonly executionId: number;
  readonly status: BatchStatus;
  readonly exitCode: string;
  readonly exitMessage: string;
  readonly startTime: Date;
  readonly endTime: Date | null;
  readonly counts: StepCounts;
}

export type StepRecord = StepRun & SampledStep;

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

/** The runs of steps or partitions that meet a condition, oldest first. */
export async function loadRuns({ database, tables }: Store, where: Sql): Promise<StepRun[]> {
  const rows = await database.query<StepRow>(sql`select ${STEP_COLUMNS} from ${tables.step} where ${where}`);
  return rows.map(toStepRun).sort((a, b) => a.id - b.id);
}

function isNoPartition({ tables }: Store, instanceId: number): Sql {
  return sql`step_name not in (select step_name from ${tables.partition} where job_instance_id = ${instanceId})`;
}

type StepRow = Omit<StepRun, "startTime" | "endTime" | "counts"> &
  CountsRow & { started: string; ended: string | null };

const STEP_COLUMNS = sql`
  step_execution_id as id, job_execution_id as "executionId", step_name as name, status as status,
  coalesce(exit_code, 'UNKNOWN') as "exitCode", coalesce(exit_message, '') as "exitMessage",
  coalesce(start_time, create_time) as started, end_time as ended, ${COUNT_COLUMNS}`;

function toStepRun(row: StepRow): StepRun {
  const { id, executionId, name, status, exitCode, exitMessage, started, ended } = row;
  const times = { startTime: toDate(started), endTime: ended === null ? null : toDate(ended) };
  return { id, executionId, name, status, exitCode, exitMessage, ...times, counts: toCounts(row) };
}

async function findSteps({ database, tables }: Store, where: Sql, which?: "last"): Promise<StepRecord[]> {
  const rows = await database.query<StepRow & SampledStep>(sql`
    select * from (
      select ${STEP_COLUMNS}, row_number() over (partition by step_name order by step_execution_id) - 1 as ordinal,
        count(*) over (partition by step_name) as runs
      from ${tables.step} where ${where}) s
    ${which ? sql`where ordinal = runs - 1` : sql``} order by id desc limit ${MAX_STEPS}`);
  return rows.reverse().map((row) => ({ ...toStepRun(row), ordinal: row.ordinal }));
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

/** Replaces the step's one row. It is tried once: the next call brings all that this one would have stored. */
export async function storeSamples(
  store: Store,
  executionId: number,
  { name, ordinal }: SampledStep,
  samples: StepSamples,
): Promise<void> {
  const { database, tables } = store;
  const text = JSON.stringify(samples);
  const orElse = dialectOf(database).onConflict([sql`job_execution_id`, sql`step_name`, sql`ordinal`], [sql`samples`]);
  const upsert = sql`
    insert into ${tables.sample} (job_execution_id, step_name, ordinal, samples)
    values (${executionId}, ${name}, ${ordinal}, ${text}) ${orElse}`;
  await writeAside(store, [upsert]);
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
