import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { BatchStatus } from "../../domain/batch-status.ts";
import { storable } from "../../domain/failure.ts";
import { sql } from "../../domain/sql.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { insertNew } from "../rows.ts";

/** What a job declares of one schedule. */
export type DeclaredSchedule = Readonly<
  Record<"key" | "job" | "name" | "cron" | "timeZone" | "missed" | "overlap", string>
>;

/** What a deployment may change in a stored schedule. */
export interface Standing {
  /** Every tick up to this time, in milliseconds, has been started or passed over. */
  readonly settled: number;
  /** When a deployment took it away. Its ticks up to then are still owed. */
  readonly retired: number | null;
  /** The key of the schedule that has taken its place, and runs those ticks. */
  readonly successor: string | null;
}

export interface ScheduleRow extends DeclaredSchedule, Standing {
  readonly error: string | null;
  /** The time of the last tick that was started. Without one, `instanceId` and `executionId` mean nothing. */
  readonly tick: number | null;
  readonly instanceId: number;
  readonly executionId: number;
  readonly status: BatchStatus | null;
  /** More than 0 while that tick's run has a lease, or is about to be resumed. */
  readonly busy: number;
  /** When the newest server with the job's current schedules started, and when one of those was last heard of. */
  readonly leaseStarted: number;
  readonly leaseRenewed: number;
}

/** Stores what `revise` makes of a job's schedules, for a server that `started` then. One job is revised at a time. */
export async function reviseSchedules(
  store: Store,
  job: string,
  { started, now }: Readonly<Record<"started" | "now", number>>,
  revise: (stored: readonly ScheduleRow[]) => readonly (DeclaredSchedule & Standing)[],
): Promise<void> {
  const { schedule: table, scheduleLease: lease } = store.tables;
  await store.database.transaction(async (tx) => {
    tx.defer(insertNew(store, lease, ["job_name"], [{ job_name: job, started_ms: started, renewed_ms: now }]));
    tx.defer(sql`update ${lease} set started_ms = ${started}, renewed_ms = ${now} where job_name = ${job}`);
    // This waits for a tick that is being started, and keeps any other from starting between the reading and the writing.
    tx.defer(sql`update ${table} set settled_ms = settled_ms where job_name = ${job}`);
    const revised = revise(await loadSchedules(store, job, tx));
    const keys = sql.join(["", ...revised.map(({ key }) => key)]);
    tx.defer(sql`delete from ${table} where job_name = ${job} and schedule_key not in (${keys})`);
    for (const schedule of revised) storeSchedule(store, tx, schedule);
  });
}

function storeSchedule(store: Store, tx: DatabaseTransaction, schedule: DeclaredSchedule & Standing): void {
  const { key, job, name, cron, timeZone, missed, overlap, settled, retired, successor } = schedule;
  const identity = { schedule_key: key, job_name: job, schedule_name: name, cron, time_zone: timeZone };
  const { schedule: table } = store.tables;
  tx.defer(insertNew(store, table, ["schedule_key"], [{ ...identity, missed, overlap, settled_ms: settled }]));
  tx.defer(sql`
    update ${table} set missed = ${missed}, overlap = ${overlap}, settled_ms = ${settled}, retired_ms = ${retired},
      successor_key = ${successor}
    where schedule_key = ${key}`);
}

/** Tells servers with other schedules for these jobs that one with the current ones is alive. */
export function renewScheduleLeases({ database, tables }: Store, jobs: readonly string[], now: number): Promise<void> {
  return database.execute(
    sql`update ${tables.scheduleLease} set renewed_ms = ${now} where job_name in (${sql.join(jobs)})`,
  );
}

/** By job and name. It is one query, so that a run which passes from a lease to a recovery row is seen in either. */
export function loadSchedules(
  { database, tables }: Store,
  job?: string,
  source: Queryable = database,
): Promise<ScheduleRow[]> {
  return source.query<ScheduleRow>(sql`
    select schedule_key as "key", s.job_name as job, schedule_name as name, cron as cron, time_zone as "timeZone",
      missed as missed, overlap as overlap, error as error, settled_ms as settled, last_tick_ms as tick,
      retired_ms as retired, successor_key as successor,
      coalesce(k.started_ms, 0) as "leaseStarted", coalesce(k.renewed_ms, 0) as "leaseRenewed",
      last_instance_id as "instanceId", coalesce(e.job_execution_id, last_execution_id) as "executionId",
      e.status as status,
      (select count(*) from ${tables.lease} l where l.job_instance_id = s.last_instance_id) +
      (select count(*) from ${tables.recovery} r where r.job_execution_id = e.job_execution_id) as busy
    from ${tables.schedule} s left join ${tables.scheduleLease} k on k.job_name = s.job_name
    left join ${tables.execution} e on e.job_execution_id =
      (select max(job_execution_id + 0) from ${tables.execution} where job_instance_id = s.last_instance_id)
    ${job === undefined ? sql`` : sql`where s.job_name = ${job}`}
    order by s.job_name, schedule_name`);
}

/** Changes a schedule that is still settled up to `settled`, and resolves to false if another scheduler has moved it. */
export async function updateSchedule(
  { database, tables }: Store,
  key: string,
  settled: number,
  next: Pick<ScheduleRow, "settled" | "error">,
): Promise<boolean> {
  const { rowCount } = await database.transaction((tx) =>
    tx.query(sql`
      update ${tables.schedule} set settled_ms = ${next.settled}, error = ${next.error && storable(next.error)}
      where schedule_key = ${key} and settled_ms = ${settled}`),
  );
  return rowCount > 0;
}
