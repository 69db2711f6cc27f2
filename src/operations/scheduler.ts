import { Cron } from "croner";
import type { Job, Schedule, Tick } from "../definition/job.ts";
import type { BatchStatus } from "../domain/batch-status.ts";
import { SCHEDULED_TIME, type JobParameters } from "../domain/job-parameters.ts";
import { codeOf, JobDefinitionError, messageOf } from "../errors/errors.ts";
import { checkpointKey } from "../repository/checkpoints/checkpoint.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import { SUPERSEDED } from "../repository/launches/launch.ts";
import { ownerState, readLease } from "../repository/launches/lease.ts";
import { loadSchedules, storeSchedules, updateSchedule, type ScheduleRow } from "../repository/launches/schedules.ts";
import { repositoryTime } from "../repository/rows.ts";
import { createLog, type Log, type LogEntry } from "../secrets/log.ts";
import { Backoff } from "./backoff.ts";
import type { JobRunner } from "./job-runner.ts";

export interface SchedulerOptions {
  readonly log: (entry: LogEntry) => void;
  /** Whether a run that has crashed is going to be resumed, and so still counts as running. */
  readonly autoResume?: boolean | undefined;
  /** The time in milliseconds. The default is the database's clock. */
  readonly now?: (() => number) | undefined;
}

interface Entry {
  readonly key: string;
  readonly job: string;
  readonly schedule: Required<Schedule<unknown>>;
  readonly timetable: Timetable;
  readonly backoff: Backoff;
  readonly log: Log;
}

/** How late a tick may be before `missed: "skip"` passes over it. */
const GRACE_MS = 60_000;

/** Refusals which say that the tick has been dealt with, by another scheduler or by hand, or has to wait its turn. */
const HARMLESS = [SUPERSEDED, "ALREADY_COMPLETE", "ABANDONED", "NOT_RESTARTABLE", "TOO_MANY_RUNNING"];

/**
 * Starts the runs of the registered jobs' schedules. It keeps nothing that matters in memory: a tick is settled by the
 * very transaction that starts its execution, so any number of schedulers may run, and any may be killed.
 */
export class Scheduler {
  readonly #store: Store;
  readonly #runner: JobRunner;
  readonly #options: SchedulerOptions;
  readonly #entries: readonly Entry[];
  /** The schedules that an earlier call of `startDue` is still launching. */
  readonly #inFlight = new Set<Entry>();

  /** Throws if a schedule is wrong. */
  constructor(repository: JobRepository, runner: JobRunner, options: SchedulerOptions) {
    this.#store = storeOf(repository);
    this.#runner = runner;
    this.#options = options;
    this.#entries = [...runner.jobs.values()].flatMap((job) => entriesOf(job, options.log));
  }

  /** Stores the schedules. A new one counts from now, and one that its job no longer declares is forgotten. */
  async register(): Promise<void> {
    const schedules = this.#entries.map(({ key, job, schedule }) => ({ ...schedule, key, job }));
    await storeSchedules(this.#store, [...this.#runner.jobs.keys()], schedules, await this.#now());
  }

  /** Starts one run of each schedule that is due, and resolves to how many it has started. */
  async startDue(): Promise<number> {
    if (this.#entries.length === 0) return 0;
    const now = await this.#now();
    const rowsByKey = new Map((await loadSchedules(this.#store)).map((row) => [row.key, row]));
    const outcomes = await Promise.all(
      this.#entries.map(async (entry) => {
        // A schedule without a row has been retired by a scheduler with a newer version of the job.
        const row = rowsByKey.get(entry.key);
        if (!row || entry.backoff.isWaiting || this.#inFlight.has(entry)) return false;
        this.#inFlight.add(entry);
        return this.#startIfDue(entry, row, now).finally(() => this.#inFlight.delete(entry));
      }),
    );
    return outcomes.filter(Boolean).length;
  }

  async #startIfDue(entry: Entry, row: ScheduleRow, now: number): Promise<boolean> {
    const { timetable, schedule } = entry;
    const { settled } = row;
    const first = timetable.after(settled);
    if (first === undefined || first > now) return false;

    if (schedule.missed === "skip" && first <= now - GRACE_MS) {
      const upTo = now - GRACE_MS;
      const isOurs = await this.#passOver(entry, settled, upTo, "they were missed");
      return isOurs && this.#startIfDue(entry, { ...row, settled: upTo }, now);
    }
    if (schedule.overlap !== "allow" && (await this.#isBusy(row))) {
      if (schedule.overlap === "skip") await this.#passOver(entry, settled, now, "the last run is still going");
      return false;
    }
    const time = schedule.missed === "latest" ? Math.max(first, timetable.upTo(now) ?? first) : first;
    const isStarted = await this.#launch(entry, settled, time);
    if (isStarted && time > first)
      entry.log.warn(`Passed over the missed ticks from ${iso(first)}, and ran the latest.`);
    return isStarted;
  }

  async #isBusy({ busy, instanceId }: ScheduleRow): Promise<boolean> {
    if (busy === 0 || this.#options.autoResume) return busy > 0;
    const lease = await readLease(this.#store, instanceId);
    return lease !== undefined && ownerState(lease) === "alive";
  }

  async #launch(entry: Entry, settled: number, time: number): Promise<boolean> {
    const { key, job, schedule, timetable, backoff, log } = entry;
    try {
      const { params } = schedule;
      const own = (typeof params === "function" ? params(timetable.tickAt(time)) : params) as JobParameters;
      const parameters = { ...own, [SCHEDULED_TIME]: new Date(time) };
      const condition = { type: "tick", schedule: key, settled, time } as const;
      const { executionId } = await this.#runner.start(job, parameters, { condition });
      log.info(`Started the run of ${iso(time)}.`, { executionId });
      backoff.reset();
      return true;
    } catch (error) {
      const code = codeOf(error) ?? "";
      if (HARMLESS.includes(code)) return false;
      backoff.fail();
      // Someone is running this tick by hand. That is no error, but each try costs a process, so the backoff applies.
      if (code === "ALREADY_RUNNING") return false;
      const message = `Could not start the run of ${iso(time)}, and will try again: ${messageOf(error)}`;
      log.error(message);
      await updateSchedule(this.#store, key, settled, { settled, error: message });
      return false;
    }
  }

  async #passOver({ key, timetable, log }: Entry, settled: number, upTo: number, why: string): Promise<boolean> {
    const isOurs = await updateSchedule(this.#store, key, settled, { settled: upTo, error: null });
    if (isOurs)
      log.warn(`Passed over the ticks from ${iso(timetable.after(settled) ?? upTo)} to ${iso(upTo)}: ${why}.`);
    return isOurs;
  }

  async #now(): Promise<number> {
    return this.#options.now?.() ?? repositoryTime(this.#store);
  }
}

function entriesOf({ name: job, schedules = [] }: Job, sink: SchedulerOptions["log"]): Entry[] {
  const keys = new Set<string>();
  return schedules.map(({ cron, timeZone = "UTC", name = cron, params = {}, missed = "all", overlap = "wait" }) => {
    const what = `Job "${job}", schedule "${name}"`;
    // The times are part of the key, so a changed schedule counts as new and has no missed ticks to catch up on.
    const key = checkpointKey(job, name, cron, timeZone);
    if (keys.has(key)) throw new JobDefinitionError(`${what} is declared twice. Give each a name of its own.`);
    keys.add(key);
    return {
      key,
      job,
      schedule: { cron, timeZone, name, params, missed, overlap },
      timetable: new Timetable(cron, timeZone, what),
      backoff: new Backoff(),
      log: createLog(sink, { job, schedule: name }),
    };
  });
}

function iso(time: number): string {
  return new Date(time).toISOString();
}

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
    const due = new Timetable(cron, timeZone, `Schedule "${name}"`).after(settled);
    const next = due === undefined ? null : new Date(due);
    const last = tick === null ? null : { time: new Date(tick), executionId, status };
    return { job, name, cron, timeZone, missed, overlap, error, next, last };
  });
}

/** The times that a cron expression names in a zone, in milliseconds. */
class Timetable {
  readonly #cron: Cron;
  readonly #days: Intl.DateTimeFormat;

  /** `what` names the schedule in an error. */
  constructor(cron: string, timeZone: string, what: string) {
    try {
      this.#days = new Intl.DateTimeFormat("en-US", { timeZone, year: "numeric", month: "2-digit", day: "2-digit" });
      // With this rule "30 2,14 * * *" runs twice on every day of the year, like two schedules of one time each.
      this.#cron = new Cron(cron, { timezone: timeZone, mode: "5-or-6-parts", fixedTimeRule: "no-wildcard" });
    } catch (cause) {
      throw new JobDefinitionError(`${what}: ${messageOf(cause)}`, { cause });
    }
    if (this.after(Date.now()) === undefined) throw new JobDefinitionError(`${what} never falls due.`);
  }

  /** The first tick later than `time`. */
  after(time: number): number | undefined {
    return this.#cron.nextRun(new Date(time))?.getTime();
  }

  /** The last tick that is not later than `time`. */
  upTo(time: number): number | undefined {
    const nextSecond = Math.floor(time / 1000) * 1000 + 1000;
    return this.#cron.previousRuns(1, new Date(nextSecond))[0]?.getTime();
  }

  tickAt(time: number): Tick {
    const { year, month, day } = Object.fromEntries(
      this.#days.formatToParts(time).map(({ type, value }) => [type, value]),
    );
    return { time: new Date(time), day: `${year}-${month}-${day}` };
  }
}
