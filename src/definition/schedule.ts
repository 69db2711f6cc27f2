import type { JobParameters } from "../domain/job-parameters.ts";

/** One time at which a schedule falls due. */
export interface Tick {
  readonly time: Date;
  /** The day of that time in the schedule's zone, as in `2024-02-29`. */
  readonly day: string;
}

export const MISSED_POLICIES = ["all", "latest", "skip"] as const;
export const OVERLAP_POLICIES = ["wait", "allow", "skip"] as const;

/** When a job runs by itself, under `batchwright serve`. */
export interface Schedule<Input = JobParameters> {
  /** Five fields, or six with the seconds first, or a word such as `@daily`. */
  readonly cron: string;
  /** An IANA name, such as `Europe/Berlin`. Default `UTC`, whatever the host's zone. */
  readonly timeZone?: string;
  /** Tells two schedules with the same times apart. The default is the cron expression. */
  readonly name?: string;
  /** The run's parameters. `schedule.time` is added to them, and identifies the instance. */
  readonly params?: Input | ((tick: Tick) => Input);
  /** Of the ticks that are overdue, run `all` in order (the default), only the `latest`, or `skip` them. */
  readonly missed?: (typeof MISSED_POLICIES)[number];
  /** While the schedule's last run goes on, `wait` for it (the default), `allow` another, or `skip` the tick. */
  readonly overlap?: (typeof OVERLAP_POLICIES)[number];
}
