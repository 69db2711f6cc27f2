import { dialectOf } from "../../database/dialect.ts";
import { untilAborted } from "../../runtime/awaitable.ts";
import { sql } from "../../domain/sql.ts";
import type { PhaseTimes } from "../../domain/step-execution.ts";
import type { Store } from "../job-repository.ts";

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
