import { REPLAY_OF } from "../../domain/job-parameters.ts";
import type { Failure } from "../../domain/failure.ts";
import type { Owed } from "../../domain/owed.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { undoJobName } from "../../domain/undo.ts";
import type { Store } from "../job-repository.ts";
import { decodeFailure, insertNew, toDate } from "../rows.ts";

// Executions commit their ids, and end, in any order, so a highest id would not do as a cursor. It is the set of those
// that have not been read to their end, which each joins in the transaction that starts it. A deadline's cursor is a time.

export function markUnread({ tables }: Store, executionId: number, job: string): Sql {
  return sql`insert into ${tables.alertUnread} (job_execution_id, job_name, changes) values (${executionId}, ${job}, 1)`;
}

/** For an execution whose ending is changed after it may have been read. That of a job without alerts has no row. */
export function markUnreadAgain({ tables }: Store, executionId: number): Sql {
  return sql`update ${tables.alertUnread} set changes = changes + 1 where job_execution_id = ${executionId}`;
}

export interface Unread {
  readonly id: number;
  readonly changes: number;
}

/** It does nothing if the execution has changed again while it was being read. */
export function markRead({ tables }: Store, { id, changes }: Unread): Sql {
  return sql`update ${tables.alertUnread} set changes = 0 where job_execution_id = ${id} and changes = ${changes}`;
}

const PAGE = 200;

function ofJob(job: string): Sql {
  return sql`changes > 0 and job_name in (${job}, ${undoJobName(job)})`;
}

/** The next few of a job's unread executions, with those of its undos. */
export function unreadAfter({ database, tables }: Store, job: string, after: number): Promise<Unread[]> {
  return database.query<Unread>(sql`
    select job_execution_id as id, changes as changes from ${tables.alertUnread}
    where ${ofJob(job)} and job_execution_id > ${after} order by job_execution_id limit ${PAGE}`);
}

function endedUnread({ tables }: Store): Sql {
  return sql`from ${tables.alertUnread} u join ${tables.execution} e on e.job_execution_id = u.job_execution_id
    where changes > 0 and e.end_time is not null`;
}

/** The instances that may yet call for an alert. */
export async function unreadInstances(store: Store): Promise<number[]> {
  const rows = await store.database.query<{ id: number }>(sql`select e.job_instance_id as id ${endedUnread(store)}`);
  return rows.map(({ id }) => id);
}

/** For each job, the ended executions that no sender has read, if one has waited since `overdue`. */
export async function owedReadings(store: Store, overdue: number): Promise<Owed[]> {
  const rows = await store.database.query<{ job: string; count: number; ended: string }>(sql`
    select job_name as job, count(*) as count, min(e.end_time) as ended ${endedUnread(store)} group by job_name`);
  return rows
    .filter(({ ended }) => toDate(ended).getTime() <= overdue)
    .map(({ job, count, ended }) => ({
      kind: "alerts",
      job,
      executionId: null,
      since: toDate(ended),
      what: `${Number(count) === 1 ? "An execution has" : `${count} executions have`} not been checked for alerts.`,
      reason: `Run batchwright serve or batchwright alerts with the job's file. To give up, run: batchwright abandon --alerts ${job}`,
      isOnlyCopy: false,
    }));
}

export function abandonReadings({ database, tables }: Store, job: string): Promise<void> {
  return database.execute(sql`
    update ${tables.alertUnread} set changes = 0 where ${ofJob(job)} and exists (select 1 from ${tables.execution} e
      where e.job_execution_id = ${tables.alertUnread}.job_execution_id and e.end_time is not null)`);
}

/** The time up to which a deadline has been checked. One that is new starts `now`. */
export async function checkedUpTo(store: Store, key: string, now: number): Promise<number> {
  const { database, tables } = store;
  const [row] = await database.query<{ time: number }>(
    sql`select checked_ms as time from ${tables.alertCursor} where deadline_key = ${key}`,
  );
  if (row) return row.time;
  await database.execute(
    insertNew(store, tables.alertCursor, ["deadline_key"], [{ deadline_key: key, checked_ms: now }]),
  );
  return now;
}

export function markChecked({ tables }: Store, key: string, time: number): Sql {
  return sql`update ${tables.alertCursor} set checked_ms = ${time} where deadline_key = ${key} and checked_ms < ${time}`;
}

export async function lastFailure({ database, tables }: Store, executionId: number): Promise<Failure | undefined> {
  const [row] = await database.query<{ detail: string }>(sql`
    select detail as detail from ${tables.failure} where job_execution_id = ${executionId} order by failure_id desc limit 1`);
  return row && decodeFailure(row);
}

export async function hasMoreRejects({ database, tables }: Store, instanceId: number, most: number): Promise<boolean> {
  const rows = await database.query(sql`
    select 1 from ${tables.reject} where job_instance_id = ${instanceId} limit 1 offset ${sql.raw(String(most))}`);
  return rows.length > 0;
}

/** After `from`, and up to `to`, in milliseconds. */
export type Period = Readonly<Record<"from" | "to", number>>;

/** A replay of rejects is no run of the job. */
export async function hasCompleted({ database, tables }: Store, job: string, { from, to }: Period): Promise<boolean> {
  const [after, upTo] = [from, to].map((time) => new Date(time).toISOString().replace("T", " ").replace("Z", ""));
  const runs = await database.query(sql`
    select 1 from ${tables.instance} i join ${tables.execution} e on e.job_instance_id = i.job_instance_id
    where i.job_name = ${job} and e.status = 'COMPLETED' and e.end_time > ${after} and e.end_time <= ${upTo}
      and not exists (select 1 from ${tables.params} p where p.job_execution_id = e.job_execution_id and parameter_name = ${REPLAY_OF})
    order by i.job_instance_id desc limit 1`);
  if (runs.length > 0) return true;
  const purged = await database.query(sql`
    select 1 from ${tables.purgedInstance}
    where job_name = ${job} and status = 'COMPLETED' and end_ms > ${from} and end_ms <= ${to} limit 1`);
  return purged.length > 0;
}

/** An old file that is sent again is not the one that is expected. */
export async function hasArrived({ database, tables }: Store, job: string, { from, to }: Period): Promise<boolean> {
  const rows = await database.query(sql`
    select 1 from ${tables.arrival}
    where job_name = ${job} and seen_ms > ${from} and seen_ms <= ${to} and arrival_state in ('ready', 'held', 'taken') limit 1`);
  return rows.length > 0;
}
