import { OWED_KINDS } from "../../domain/owed.ts";
import { boolean, integer, list, named, nullable, object, oneOf, string, time, type TypeOf } from "../json-schema.ts";
import { run, state, status, text } from "./common.ts";
import { summary } from "./execution-summary.ts";

export type Schedule = TypeOf<typeof schedule>;
export const schedule = named("Schedule", {
  job: string,
  name: string,
  cron: string,
  timeZone: string,
  /** In the past if it is overdue. */
  next: nullable(time),
  /** The last time that was due, and the execution that was started for it. */
  last: nullable(object({ time, executionId: nullable(integer), status: nullable(status), state: nullable(state) })),
  /** Why the last time that was due could not be started. */
  error: text,
});

/** Work that was accepted, and is neither done, nor being done, nor given up. */
export type Owed = TypeOf<typeof owed>;
export const owed = named("Owed", {
  kind: oneOf(OWED_KINDS),
  job: string,
  /** The last execution of the instance that owes it. For several runs, that of the oldest. */
  executionId: nullable(integer),
  since: time,
  what: string,
  /** Why it waits, and the way on. */
  reason: string,
  /** Whether it exists nowhere else, so that abandoning it needs `discard=true`. */
  isOnlyCopy: boolean,
});

export type JobOverview = TypeOf<typeof jobOverview>;
const jobOverview = named("JobOverview", {
  name: string,
  registered: boolean,
  /** Up to 20, newest first. */
  recent: list(run),
});

export type Overview = TypeOf<typeof overview>;
export const overview = named("Overview", {
  /**
   * Up to 20 executions that failed, crashed, fell silent or stopped, and have been neither resumed nor abandoned.
   * Each job's newest comes before the others. The job around a nested one stands for both.
   */
  failures: list(summary),
  hasMoreFailures: boolean,
  /** The schedules whose next run could not be started. */
  stuckSchedules: list(schedule),
  /** Up to 100 of the things that wait: those that exist nowhere else first, and then the oldest. */
  owed: list(owed),
  running: list(summary),
  /** The jobs that have run or are registered, by name. */
  jobs: list(jobOverview),
});
