import type { DatabaseTransaction } from "../database/database-transaction.ts";
import { sql, type Sql } from "../domain/sql.ts";
import { UNDONE } from "../domain/undo.ts";
import type { WatermarkState } from "../domain/watermark.ts";
import { ELSEWHERE } from "./checkpoints/checkpoint.ts";
import { hasLostOwner, loadExecutionStates } from "./history/execution-state.ts";
import type { Queryable, Store } from "./job-repository.ts";
import { withinStep } from "./partitions/partitions.ts";
import { insertNew } from "./rows.ts";
import type { Tables } from "./schema/tables.ts";

// Nothing is written when a job ends. The mark is the end of the newest window whose instance has completed, so it moves
// in the very transaction that completes the job. A window is `open`, `kept` in place of a purged instance, or `void`.

/** The rows that one instance reads above a mark. */
export interface StoredWindow extends Omit<WatermarkState, "executionId" | "time"> {
  readonly key: string;
  /** Counts the mark's windows, in the order in which they were chosen. */
  readonly ordinal: number;
  readonly instanceId: number;
  /** The execution that chose it. */
  readonly executionId: number;
  readonly step: string;
  readonly time: number;
  /** Encoded by the reader. */
  readonly bounds: string;
}

const COLUMNS = sql`
  w.mark_key as "key", w.ordinal as ordinal, w.job_instance_id as "instanceId", w.job_execution_id as "executionId",
  w.job_name as job, w.mark_name as name, w.step_name as step, w.source_table as "table", w.source_column as "column",
  w.mark_value as value, w.held_by as "heldBy", w.time_ms as time, w.bounds as bounds`;

/** Whether the window `w` has been read to its end. A job may complete although the step has failed. */
function isRead({ execution, checkpoint }: Tables): Sql {
  return sql`(w.mark_state = 'kept' or w.mark_state = 'open'
    and exists (select 1 from ${execution} e where e.job_instance_id = w.job_instance_id and e.status = 'COMPLETED')
    and not exists (select 1 from ${checkpoint} c
      where c.job_instance_id = w.job_instance_id and c.step_name = w.step_name and c.phase <> 'completed'))`;
}

async function newest({ database, tables }: Store, key: string, condition: Sql): Promise<StoredWindow | undefined> {
  const [window] = await database.query<StoredWindow>(sql`
    select ${COLUMNS} from ${tables.watermark} w where mark_key = ${key} and ${condition} order by ordinal desc limit 1`);
  return window;
}

/** The window that ends at the mark. */
export function loadMark(store: Store, key: string): Promise<StoredWindow | undefined> {
  return newest(store, key, isRead(store.tables));
}

export function windowOf(store: Store, key: string, instanceId: number): Promise<StoredWindow | undefined> {
  return newest(store, key, sql`job_instance_id = ${instanceId}`);
}

export async function nextOrdinal(store: Store, key: string): Promise<number> {
  return ((await newest(store, key, sql`1 = 1`))?.ordinal ?? 0) + 1;
}

/** The windows that instances other than `instanceId` have chosen after `ordinal`, but for those of undone ones. */
export function windowsAfter(
  { database, tables }: Store,
  key: string,
  ordinal: number,
  instanceId: number,
): Promise<StoredWindow[]> {
  return database.query<StoredWindow>(sql`
    select ${COLUMNS} from ${tables.watermark} w
    where mark_key = ${key} and ordinal > ${ordinal} and job_instance_id <> ${instanceId} and not exists (
      select 1 from ${tables.execution} e where e.job_instance_id = w.job_instance_id and e.exit_code = ${UNDONE})
    order by ordinal`);
}

/** Whether a window's step has committed, or has begun in a business database, where the repository cannot tell. */
export async function mayHaveCommitted(
  { database, tables }: Store,
  { instanceId, step }: StoredWindow,
): Promise<boolean> {
  const found = await database.query(sql`
    select 1 from ${tables.checkpoint}
    where job_instance_id = ${instanceId} and ${withinStep(tables, instanceId, step)}
      and (seq > 0 or kind like ${`%${ELSEWHERE}`}) limit 1`);
  return found.length > 0;
}

/** The steps of an instance whose marks a later instance has read on from. */
export async function overtakenSteps({ database, tables }: Store, instanceId: number): Promise<string[]> {
  const rows = await database.query<{ step: string }>(sql`
    select step_name as step from ${tables.watermark} w where job_instance_id = ${instanceId} and exists (
      select 1 from ${tables.watermark} n where n.mark_key = w.mark_key and n.ordinal > w.ordinal and n.mark_state <> 'void')`);
  return rows.map(({ step }) => step);
}

/** An execution of another instance that runs now, and has a window of this mark. */
export async function otherReader(store: Store, key: string, instanceId: number): Promise<number | undefined> {
  const { lease, watermark } = store.tables;
  const rows = await store.database.query<{ id: number }>(sql`
    select l.job_execution_id as id from ${lease} l join ${watermark} w on w.job_instance_id = l.job_instance_id
    where mark_key = ${key} and l.job_instance_id <> ${instanceId}`);
  const states = await loadExecutionStates(
    store,
    rows.map(({ id }) => id),
  );
  return states.find((each) => each.owner && !hasLostOwner(each))?.id;
}

/** Stores a window, unless another has taken its ordinal meanwhile. */
export function offerWindow(store: Store, window: StoredWindow, state: "open" | "kept" = "open"): Promise<void> {
  const row = {
    mark_key: window.key,
    ordinal: window.ordinal,
    job_instance_id: window.instanceId,
    job_execution_id: window.executionId,
    time_ms: window.time,
    job_name: window.job,
    mark_name: window.name,
    step_name: window.step,
    mark_state: state,
    source_table: window.table,
    source_column: window.column,
    bounds: window.bounds,
    mark_value: window.value,
    held_by: window.heldBy,
  };
  return store.database.execute(insertNew(store, store.tables.watermark, ["mark_key", "ordinal"], [row]));
}

function keysOf({ database, tables }: Store, job: string | undefined): Promise<{ key: string }[]> {
  return database.query(sql`
    select mark_key as "key" from ${tables.watermark} ${job === undefined ? sql`` : sql`where job_name = ${job}`}
    group by mark_key order by min(job_name), min(mark_name), mark_key`);
}

/** The instances that may have written rows beyond a mark. Only their history keeps the next one from repeating those. */
export async function instancesBeyondMarks(store: Store, job: string | undefined): Promise<number[]> {
  const ids: number[] = [];
  for (const { key } of await keysOf(store, job)) {
    const mark = await loadMark(store, key);
    for (const window of await windowsAfter(store, key, mark?.ordinal ?? 0, 0)) {
      if (await mayHaveCommitted(store, window)) ids.push(window.instanceId);
    }
  }
  return ids;
}

async function marksOf(store: Store, job: string | undefined): Promise<StoredWindow[]> {
  const marks: (StoredWindow | undefined)[] = [];
  for (const { key } of await keysOf(store, job)) marks.push(await loadMark(store, key));
  return marks.filter((mark) => mark !== undefined);
}

export async function listWatermarks(store: Store, of?: string): Promise<WatermarkState[]> {
  const states: WatermarkState[] = [];
  for (const { job, name, table, column, value, instanceId, time, heldBy } of await marksOf(store, of)) {
    const [last] = await store.database.query<{ id: number }>(sql`
      select job_execution_id as id from ${store.tables.execution}
      where job_instance_id = ${instanceId} and status = 'COMPLETED'`);
    states.push({ job, name, table, column, value, executionId: last?.id ?? null, time: new Date(time), heldBy });
  }
  return states;
}

/** Gives a scratch repository the marks as they stand. Those of all jobs, since any may be nested in the one that runs. */
export async function copyWatermarks(from: Store, to: Store): Promise<void> {
  for (const mark of await marksOf(from, undefined)) await offerWindow(to, { ...mark, instanceId: 0 }, "kept");
}

function readWindowsOf({ tables }: Store, source: Queryable, instanceIds: readonly number[]): Promise<StoredWindow[]> {
  return source.query<StoredWindow>(sql`
    select ${COLUMNS} from ${tables.watermark} w
    where job_instance_id in (${sql.join(instanceIds)}) and ${isRead(tables)} order by ordinal`);
}

/** Takes each mark back to where an instance found it, also past later ones. It must still count as completed. */
export async function takeBackWatermarks(store: Store, tx: DatabaseTransaction, instanceId: number): Promise<void> {
  for (const { key, ordinal } of await readWindowsOf(store, tx, [instanceId])) {
    tx.defer(
      sql`update ${store.tables.watermark} set mark_state = 'void' where mark_key = ${key} and ordinal >= ${ordinal}`,
    );
  }
}

/** Before the history of some instances goes: deletes their windows, but for the newest of each mark that was read. */
export async function purgeWindows(
  store: Store,
  tx: DatabaseTransaction,
  instanceIds: readonly number[],
): Promise<void> {
  const { watermark } = store.tables;
  const read = await readWindowsOf(store, tx, instanceIds);
  for (const [key, ordinal] of new Map(read.map((each) => [each.key, each.ordinal]))) {
    tx.defer(sql`update ${watermark} set mark_state = 'kept' where mark_key = ${key} and ordinal = ${ordinal}`);
    tx.defer(sql`delete from ${watermark} where mark_key = ${key} and ordinal < ${ordinal} and mark_state = 'kept'`);
  }
  tx.defer(sql`delete from ${watermark} where job_instance_id in (${sql.join(instanceIds)}) and mark_state <> 'kept'`);
}
