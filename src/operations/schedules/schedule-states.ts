import type { Schedule } from "../../definition/schedule.ts";
import type { BatchStatus } from "../../domain/batch-status.ts";
import { sql } from "../../domain/sql.ts";
import { storeOf, type JobRepository } from "../../repository/job-repository.ts";
import { Timetable } from "./timetable.ts";

/** A schedule as it stands in the repository. */
export interface ScheduleState extends Required<Omit<Schedule, "params">> {
  readonly job: string;
  /** The tick that is to run next. It lies in the past while it is overdue. */
  readonly next: Date | null;
  /** The last tick that was started. Its status is that of its instance, and null once that has been purged. */
  readonly last: { readonly time: Date; readonly executionId: number; readonly status: BatchStatus | null } | null;
  /** Why the next tick could not be started. */
  readonly error: string | null;
}

interface Row extends Omit<ScheduleState, "next" | "last"> {
  readonly settled: number;
  readonly tick: number | null;
  readonly executionId: number;
  readonly status: BatchStatus | null;
}

/** The schedules that a scheduler has registered, by job and name. It needs no job file. */
export async function listSchedules(repository: JobRepository): Promise<ScheduleState[]> {
  const { database, tables } = storeOf(repository);
  const rows = await database.query<Row>(sql`
    select job_name as job, schedule_name as name, cron as cron, time_zone as "timeZone", missed as missed,
      overlap as overlap, error as error, settled_ms as settled, last_tick_ms as tick,
      coalesce(e.job_execution_id, last_execution_id) as "executionId", e.status as status
    from ${tables.schedule} s left join ${tables.execution} e on e.job_execution_id =
      (select max(job_execution_id) from ${tables.execution} where job_instance_id = s.last_instance_id)
    order by job_name, schedule_name`);
  return rows.map(({ settled, tick, executionId, status, ...schedule }) => {
    const next = new Timetable(schedule.cron, schedule.timeZone, `Schedule "${schedule.name}"`).after(settled);
    return {
      ...schedule,
      next: next === undefined ? null : new Date(next),
      last: tick === null ? null : { time: new Date(tick), executionId, status },
    };
  });
}
