import type { Schedule } from "../../definition/schedule.ts";
import type { BatchStatus } from "../../domain/batch-status.ts";
import { storeOf, type JobRepository } from "../../repository/job-repository.ts";
import { loadSchedules } from "../../repository/launches/schedules.ts";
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

/** The schedules that a scheduler has registered, by job and name. It needs no job file. */
export async function listSchedules(repository: JobRepository): Promise<ScheduleState[]> {
  return (await loadSchedules(storeOf(repository))).map((row) => {
    const { job, name, cron, timeZone, error, settled, tick, executionId, status } = row;
    // Only a job's checked definition is ever stored.
    const { missed, overlap } = row as Pick<ScheduleState, "missed" | "overlap">;
    const next = new Timetable(cron, timeZone, `Schedule "${name}"`).after(settled);
    const last = tick === null ? null : { time: new Date(tick), executionId, status };
    return {
      job,
      name,
      cron,
      timeZone,
      missed,
      overlap,
      error,
      next: next === undefined ? null : new Date(next),
      last,
    };
  });
}
