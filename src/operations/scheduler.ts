import type { Job, Schedule } from "../definition/job.ts";
import type { BatchStatus } from "../domain/batch-status.ts";
import { SCHEDULED_TIME, type JobParameters } from "../domain/job-parameters.ts";
import { codeOf, JobDefinitionError, messageOf } from "../errors/errors.ts";
import { checkpointKey } from "../repository/checkpoints/checkpoint.ts";
import { loadExecutionState } from "../repository/history/execution-state.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import { SUPERSEDED } from "../repository/launches/launch.ts";
import { ownerState, readLease } from "../repository/launches/lease.ts";
import {
  loadSchedules,
  renewScheduleLeases,
  reviseSchedules,
  updateSchedule,
  type ScheduleRow,
} from "../repository/launches/schedules.ts";
import { INSTANCE_STOPPED } from "../repository/launches/unfinished.ts";
import { repositoryTime } from "../repository/rows.ts";
import { settled } from "../runtime/awaitable.ts";
import { createLog, type Log, type LogEntry } from "../secrets/log.ts";
import { Backoff } from "./backoff.ts";
import { deploy } from "./deployment.ts";
import type { JobRunner, StartedJob } from "./job-runner.ts";
import { describeDue, dueUpTo, firstDue, iso, timetableOf } from "./due-ticks.ts";

export interface SchedulerOptions {
  readonly log: (entry: LogEntry) => void;
  /** Whether a run that has crashed is going to be resumed, and so still counts as running. */
  readonly autoResume?: boolean | undefined;
  /** The time in milliseconds. The default is the database's clock. */
  readonly now?: (() => number) | undefined;
}

/** A schedule that this server's version of a job declares. */
interface Entry extends Required<Schedule<unknown>> {
  readonly key: string;
  readonly job: string;
  readonly backoff: Backoff;
  readonly log: Log;
  /** How many of the runner's places its runs hold. */
  places: number;
  /** The number of its last launch among all of this scheduler's. */
  turn: number;
  failuresInARow: number;
  /** When each kind of warning was last given. */
  readonly warned: Map<string, number>;
}

/** A tick that is to be started. `row` is the entry's own, or that of a schedule whose place it has taken. */
interface Due {
  readonly entry: Entry;
  readonly row: ScheduleRow;
  /** The oldest tick that is due, which `missed: "latest"` passes over. */
  readonly first: number;
  readonly time: number;
}

/** How late a tick may be before it counts as missed. */
export const GRACE_MS = 60_000;
/** For how long a job's schedules stay as they are once no server that declares them is heard of. */
export const SCHEDULE_LEASE_MS = 6000;
const WARN_EVERY_MS = 600_000;

/** Refusals which say that the tick's work has been dealt with by another launch. They settle the tick. */
const DEALT_WITH = ["ALREADY_COMPLETE", "ABANDONED", "NOT_RESTARTABLE"];

/**
 * Starts the runs of the registered jobs' schedules. It keeps nothing that matters in memory: a tick is settled by the
 * very transaction that starts its execution, so any number of schedulers may run, and any may be killed. Where they
 * declare different schedules for a job, those of the one that started last hold for as long as it lives.
 */
export class Scheduler {
  readonly #store: Store;
  readonly #runner: JobRunner;
  readonly #options: SchedulerOptions;
  /** By job. A job that has no schedules, here or in the repository, is dropped by `register`. */
  readonly #entries: Map<string, readonly Entry[]>;
  /** The schedules that an earlier call of `startDue` is still launching. */
  readonly #inFlight = new Set<Entry>();
  #started = 0;
  #turns = 0;

  /** Throws if a schedule is wrong. */
  constructor(repository: JobRepository, runner: JobRunner, options: SchedulerOptions) {
    this.#store = storeOf(repository);
    this.#runner = runner;
    this.#options = options;
    this.#entries = new Map([...runner.jobs.values()].map((job) => [job.name, entriesOf(job, options.log)]));
  }

  /** Stores the schedules. A new one counts from now, and one that is no longer declared owes its ticks up to now. */
  async register(): Promise<void> {
    const stored = new Set((await loadSchedules(this.#store)).map(({ job }) => job));
    this.#started = await this.#now();
    for (const [job, entries] of this.#entries) {
      if (entries.length > 0 || stored.has(job)) await this.#deploy(job, this.#started);
      else this.#entries.delete(job);
    }
  }

  /** Starts one run of each schedule that is due, and resolves to how many it has started. */
  async startDue(): Promise<number> {
    if (this.#entries.size === 0) return 0;
    const now = await this.#now();
    const due = await Promise.all(
      [...(await this.#rowsInForce(now))].flatMap(([job, rows]) =>
        (this.#entries.get(job) ?? [])
          .filter((entry) => !entry.backoff.isWaiting && !this.#inFlight.has(entry))
          .map((entry) => this.#findDue(entry, rows, now)),
      ),
    );
    // A runner gives its places in the order of asking, so those who hold the fewest, and have waited longest, ask first.
    const fairly = due
      .flatMap((each) => (each && !this.#inFlight.has(each.entry) ? [each] : []))
      .sort(({ entry: a }, { entry: b }) => a.places - b.places || a.turn - b.turn);
    const outcomes = await Promise.all(
      fairly.map((each) => {
        this.#inFlight.add(each.entry);
        return this.#launch(each, now).finally(() => this.#inFlight.delete(each.entry));
      }),
    );
    return outcomes.filter(Boolean).length;
  }

  #deploy(job: string, now: number): Promise<void> {
    const declared = this.#entries.get(job) ?? [];
    return reviseSchedules(this.#store, job, { started: this.#started, now }, (rows) => deploy(rows, declared, now));
  }

  /** The rows of the jobs whose stored schedules are this server's. It takes over those that are its to take. */
  async #rowsInForce(now: number): Promise<Map<string, ScheduleRow[]>> {
    const stored = new Map([...this.#entries.keys()].map((job) => [job, [] as ScheduleRow[]]));
    for (const row of await loadSchedules(this.#store)) stored.get(row.job)?.push(row);
    const toRenew: string[] = [];
    for (const [job, entries] of this.#entries) {
      const rows = stored.get(job) ?? [];
      const current = new Set(rows.flatMap(({ key, retired }) => (retired === null ? [key] : [])));
      const { leaseStarted = 0, leaseRenewed = 0 } = rows[0] ?? {};
      const [entry] = entries;
      if (current.size === entries.length && entries.every(({ key }) => current.has(key))) {
        if (rows.length > 0 && Math.abs(now - leaseRenewed) > SCHEDULE_LEASE_MS / 3) toRenew.push(job);
        continue;
      }
      stored.delete(job);
      if (this.#started > leaseStarted || (entry && now - leaseRenewed > SCHEDULE_LEASE_MS)) {
        await this.#deploy(job, now);
        entry?.log.warn("Another server had stored other schedules for this job. This server's hold again.");
      } else if (entry) {
        this.#warn(
          entry,
          "replaced",
          now,
          "A newer server has other schedules for this job, which hold while it runs.",
        );
      }
    }
    if (toRenew.length > 0) await renewScheduleLeases(this.#store, toRenew, now);
    return stored;
  }

  /** The next tick to start. It may be one that a schedule owes whose place the entry has taken. */
  async #findDue(entry: Entry, rows: readonly ScheduleRow[], now: number): Promise<Due | undefined> {
    const line = rows
      .filter(({ key, successor }) => key === entry.key || successor === entry.key)
      .sort((a, b) => a.settled - b.settled);
    for (let row of line) {
      const upTo = dueUpTo(row, now);
      let first = firstDue(row, now);
      if (first !== undefined && entry.missed === "skip" && first <= now - GRACE_MS) {
        const missed = Math.min(upTo, now - GRACE_MS);
        if (!(await this.#passOver(entry, row, missed, "they were missed"))) return undefined;
        row = { ...row, settled: missed };
        first = firstDue(row, now);
      }
      if (first === undefined) continue;
      const timetable = timetableOf(row);
      if (entry.missed === "all" && first <= now - GRACE_MS && (timetable.after(first) ?? Infinity) <= upTo) {
        const wayOut = `They run oldest first. To give them up: batchwright abandon --ticks ${entry.job}`;
        this.#warn(entry, "backlog", now, () => `The schedule is behind. ${describeDue(row, first, now)}. ${wayOut}`);
      }
      if (entry.overlap !== "allow" && (await this.#isBusy(line))) {
        if (entry.overlap === "skip") await this.#passOver(entry, row, upTo, "the last run is still going");
        return undefined;
      }
      const time = entry.missed === "latest" ? Math.max(first, timetable.upTo(upTo) ?? first) : first;
      return { entry, row, first, time };
    }
    return undefined;
  }

  async #isBusy(line: readonly ScheduleRow[]): Promise<boolean> {
    for (const { instanceId } of line.filter(({ busy }) => busy > 0)) {
      if (this.#options.autoResume) return true;
      const lease = await readLease(this.#store, instanceId);
      if (lease && ownerState(lease) === "alive") return true;
    }
    return false;
  }

  async #launch(due: Due, now: number): Promise<boolean> {
    const { entry, row, first, time } = due;
    const { job, params, log } = entry;
    // A backlog that is being worked off leaves the last place to other schedules, resumes and launches by hand.
    if (entry.places > 0 && time <= now - GRACE_MS && (this.#runner.freePlaces?.() ?? Infinity) <= 1) return false;
    try {
      const own = (typeof params === "function" ? params(timetableOf(row).tickAt(time)) : params) as JobParameters;
      const parameters = { ...own, [SCHEDULED_TIME]: new Date(time) };
      const condition = { type: "tick", schedule: row.key, settled: row.settled, time } as const;
      const started = await this.#runner.start(job, parameters, { condition });
      log.info(`Started the run of ${iso(time)}.`, { executionId: started.executionId });
      if (time > first) log.warn(`Passed over the missed ticks from ${iso(first)}, and ran the latest.`);
      entry.backoff.reset();
      entry.turn = ++this.#turns;
      // What cannot be read of its end is still on the account.
      void settled(this.#watch(entry, started, time));
      return true;
    } catch (error) {
      await this.#onRefusal(due, error, now);
      return false;
    }
  }

  async #onRefusal({ entry, row, time }: Due, error: unknown, now: number): Promise<void> {
    const code = codeOf(error) ?? "";
    if (code === SUPERSEDED || code === "SHUTTING_DOWN") return;
    if (DEALT_WITH.includes(code)) return entry.log.warn(`Passed over the tick of ${iso(time)}. ${messageOf(error)}`);
    if (code === INSTANCE_STOPPED) {
      await this.#passOver(entry, row, time, "a person has run that work and stopped it, and it waits for a restart");
      return;
    }
    const message = `Could not start the run of ${iso(time)}, and will try again: ${messageOf(error)}`;
    if (code === "TOO_MANY_RUNNING") {
      if (entry.places > 0) return;
      this.#warn(entry, "no place", now, message);
    } else {
      entry.backoff.fail();
      // Someone is running this tick by hand. That is no error, but each try costs a process, so the backoff applies.
      if (code === "ALREADY_RUNNING") return;
      entry.log.error(message);
    }
    const { key, settled: upTo } = row;
    if (row.error !== message) await updateSchedule(this.#store, key, upTo, { settled: upTo, error: message });
  }

  /** Counts the place that a run holds, and reports its failure, which only its own log would tell of. */
  async #watch(entry: Entry, { executionId, exited }: StartedJob, time: number): Promise<void> {
    entry.places++;
    await exited.finally(() => entry.places--);
    const { status, exitMessage } = await loadExecutionState(this.#store, executionId);
    if (status === "COMPLETED") entry.failuresInARow = 0;
    if (status !== "FAILED") return;
    const streak = ++entry.failuresInARow > 1 ? `, which makes ${entry.failuresInARow} in a row` : "";
    entry.log.error(`The run of ${iso(time)} has failed${streak}. ${exitMessage}`, { executionId });
  }

  async #passOver({ log }: Entry, row: ScheduleRow, upTo: number, why: string): Promise<boolean> {
    const isOurs = await updateSchedule(this.#store, row.key, row.settled, { settled: upTo, error: null });
    if (isOurs) log.warn(`Passed over the ticks from ${iso(firstDue(row, upTo) ?? upTo)} to ${iso(upTo)}: ${why}.`);
    return isOurs;
  }

  /** For a state that lasts, and is found again in each round. */
  #warn({ warned, log }: Entry, kind: string, now: number, message: string | (() => string)): void {
    if (now - (warned.get(kind) ?? -Infinity) < WARN_EVERY_MS) return;
    warned.set(kind, now);
    log.warn(typeof message === "string" ? message : message());
  }

  async #now(): Promise<number> {
    return this.#options.now?.() ?? repositoryTime(this.#store);
  }
}

function entriesOf({ name: job, schedules = [] }: Job, sink: SchedulerOptions["log"]): Entry[] {
  const keys = new Set<string>();
  return schedules.map(({ cron, timeZone = "UTC", name = cron, params = {}, missed = "all", overlap = "wait" }) => {
    // The times are part of the key, so that a row's `settled` is always read by the times that it was settled by.
    const key = checkpointKey(job, name, cron, timeZone);
    if (keys.has(key)) {
      throw new JobDefinitionError(`Job "${job}", schedule "${name}" is declared twice. Give each a name of its own.`);
    }
    keys.add(key);
    const declared = { key, job, cron, timeZone, name, params, missed, overlap };
    timetableOf(declared);
    const log = createLog(sink, { job, schedule: name });
    return { ...declared, log, backoff: new Backoff(), places: 0, turn: 0, failuresInARow: 0, warned: new Map() };
  });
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
  const rows = await loadSchedules(storeOf(repository));
  return rows
    .filter(({ retired }) => retired === null)
    .map((row) => {
      const { job, name, cron, timeZone, tick, executionId, status } = row;
      // Only a job's checked definition is ever stored.
      const { missed, overlap } = row as Pick<ScheduleState, "missed" | "overlap">;
      const owing = rows.find((each) => each.successor === row.key && firstDue(each, Infinity) !== undefined) ?? row;
      const due = firstDue(owing, Infinity);
      const next = due === undefined ? null : new Date(due);
      const last = tick === null ? null : { time: new Date(tick), executionId, status };
      return { job, name, cron, timeZone, missed, overlap, error: owing.error, next, last };
    });
}
