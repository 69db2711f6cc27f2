import type { BatchStatus } from "../../domain/batch-status.ts";
import { storable } from "../../domain/failure.ts";
import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { insertNew } from "../rows.ts";

/** What a job declares of one schedule. */
export type DeclaredSchedule = Readonly<
  Record<"key" | "job" | "name" | "cron" | "timeZone" | "missed" | "overlap", string>
>;

export interface ScheduleRow extends DeclaredSchedule {
  /** Every tick up to this time, in milliseconds, has been started or passed over. */
  readonly settled: number;
  readonly error: string | null;
  /** The time of the last tick that was started. Without one, `instanceId` and `executionId` mean nothing. */
  readonly tick: number | null;
  readonly instanceId: number;
  readonly executionId: number;
  readonly status: BatchStatus | null;
  /** More than 0 while that tick's run has a lease, or is about to be resumed. */
  readonly busy: number;
}

/** Makes `schedules` the only ones of `jobs`. One that is new is settled up to `now`. */
export async function storeSchedules(
  store: Store,
  jobs: readonly string[],
  schedules: readonly DeclaredSchedule[],
  now: number,
): Promise<void> {
  const { schedule: table } = store.tables;
  await store.database.transaction((tx) => {
    for (const job of jobs) {
      const keys = schedules.filter((each) => each.job === job).map(({ key }) => key);
      tx.defer(sql`delete from ${table} where job_name = ${job} and schedule_key not in (${sql.join(["", ...keys])})`);
    }
    for (const { key, job, name, cron, timeZone, missed, overlap } of schedules) {
      const identity = { schedule_key: key, job_name: job, schedule_name: name, cron, time_zone: timeZone };
      tx.defer(insertNew(store, table, ["schedule_key"], [{ ...identity, missed, overlap, settled_ms: now }]));
      tx.defer(sql`update ${table} set missed = ${missed}, overlap = ${overlap} where schedule_key = ${key}`);
    }
  });
}

/** By job and name. It is one query, so that a run which passes from a lease to a recovery row is seen in either. */
export function loadSchedules({ database, tables }: Store): Promise<ScheduleRow[]> {
  return database.query<ScheduleRow>(sql`
    select schedule_key as "key", job_name as job, schedule_name as name, cron as cron, time_zone as "timeZone",
      missed as missed, overlap as overlap, error as error, settled_ms as settled, last_tick_ms as tick,
      last_instance_id as "instanceId", coalesce(e.job_execution_id, last_execution_id) as "executionId",
      e.status as status,
      (select count(*) from ${tables.lease} l where l.job_instance_id = s.last_instance_id) +
      (select count(*) from ${tables.recovery} r where r.job_instance_id = s.last_instance_id) as busy
    from ${tables.schedule} s left join ${tables.execution} e on e.job_execution_id =
      (select max(job_execution_id + 0) from ${tables.execution} where job_instance_id = s.last_instance_id)
    order by job_name, schedule_name`);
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
