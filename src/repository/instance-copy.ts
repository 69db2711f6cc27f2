import { sql, type Sql } from "../domain/sql.ts";
import { CHECKPOINT_COLUMNS, ELSEWHERE, NOTHING, toCheckpoint, type CheckpointRow } from "./checkpoints/checkpoint.ts";
import { nestedLaunchKey } from "./history/nesting.ts";
import type { Store } from "./job-repository.ts";

const ROWS_PER_FETCH = 500;

/** These writers make files that only a later step of the same run can find. */
const KEEPS_WORK_FILES = / to (part of|sorted runs)/;

/** Why a copy of an unfinished instance's rows would not be enough to resume it, if so. */
export async function whyNotCopied(store: Store, instanceId: number): Promise<string | undefined> {
  const { database, tables } = store;
  const rows = await database.query<CheckpointRow & { step: string; provisional: number | null; tallied: number }>(sql`
    select step_name as step, provisional_step_id as provisional, ${CHECKPOINT_COLUMNS},
      case when skip_count > 0 and step_name in (
        select step_name from ${tables.partition} where job_instance_id = ${instanceId}) then 1 else 0 end as tallied
    from ${tables.checkpoint} where job_instance_id = ${instanceId} order by step_name`);
  for (const row of rows) {
    const { key, kind, phase, seq, writerState } = toCheckpoint(row);
    const isUnfinished = phase !== "completed";
    const isHalfDone = isUnfinished && seq > 0;
    if (kind.endsWith(ELSEWHERE) && (isHalfDone || row.provisional !== null || row.tallied > 0)) {
      return `step "${row.step}" keeps its progress in a business database`;
    }
    const hasOutput = isHalfDone && writerState !== NOTHING && !kind.includes(" to table ");
    if (hasOutput || (seq > 0 && KEEPS_WORK_FILES.test(kind))) return `step "${row.step}" may have unfinished output`;
    const [nested] = isUnfinished
      ? await database.query(sql`select 1 as found from ${tables.launch} where given_key = ${nestedLaunchKey(key)}`)
      : [];
    if (nested) return `step "${row.step}" has begun a nested job`;
  }
  return undefined;
}

/** Copies what a restart reads of an instance, without its lease, locks and uploads, into a repository that is empty. */
export async function copyInstance(from: Store, to: Store, instanceId: number): Promise<void> {
  const ofInstance = sql`job_instance_id = ${instanceId}`;
  const ofExecutions = sql`job_execution_id in (select job_execution_id from ${from.tables.execution} where ${ofInstance})`;
  const ofSteps = sql`step_execution_id in (select step_execution_id from ${from.tables.step} where ${ofExecutions})`;
  // What a row refers to comes before it.
  const groups = [
    [ofInstance, ["instance", "execution"]],
    [ofExecutions, ["params", "jobContext", "launch", "step", "failure"]],
    [ofSteps, ["stepContext"]],
    [ofInstance, ["checkpoint", "trail", "partition", "tally", "keySnapshot", "reject", "input", "watermark"]],
  ] as const;
  for (const [where, names] of groups) {
    for (const name of names) await copyRows(from, sql`${from.tables[name]} where ${where}`, to, to.tables[name]);
  }
  // In the copy, each step has its checkpoint in the repository.
  await to.database.execute(sql`update ${to.tables.checkpoint} set kind = replace(kind, ${ELSEWHERE}, '')`);
}

async function copyRows(from: Store, source: Sql, to: Store, table: Sql): Promise<void> {
  const cursor = await from.database.cursor(sql`select * from ${source}`);
  try {
    for (let rows; (rows = await cursor.fetch(ROWS_PER_FETCH)).length > 0;) {
      const columns = sql.raw(Object.keys(rows[0] ?? {}).join(", "));
      const values = rows.map((row) => sql`(${sql.join(Object.values(row))})`);
      await to.database.execute(sql`insert into ${table} (${columns}) values ${sql.join(values)}`);
    }
  } finally {
    await cursor.close();
  }
}
