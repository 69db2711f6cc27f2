import { setTimeout as sleep } from "node:timers/promises";
import { checkJob } from "../../definition/checks/job-checks.ts";
import type { Job } from "../../definition/job.ts";
import type { Arrival } from "../../domain/arrival.ts";
import { loggedMessage } from "../../domain/failure.ts";
import { Abort, Cancellation } from "../../engine/abort.ts";
import { JobLauncher, LAUNCH_FAILED, type LauncherOptions, type LaunchOptions } from "../../engine/job-launcher.ts";
import { environmentOf, type RunningJob } from "../../engine/launch.ts";
import { onProcessSignal } from "../../engine/process-signals.ts";
import { codeOf, JobDefinitionError, messageOf } from "../../errors/errors.ts";
import { arrivalOfInstance, loadArrival } from "../../repository/inbox/arrival-list.ts";
import type { JobRepository, Store } from "../../repository/job-repository.ts";
import { vacate } from "../../repository/launches/control.ts";
import {
  clearRecovery,
  crashStreak,
  describeFruitless,
  findCandidates,
  recordNotResumed,
  stateWithoutOwner,
  type Candidate,
} from "../../repository/launches/crashes.ts";
import { SUPERSEDED } from "../../repository/launches/launch.ts";
import { INSTANCE_STOPPED } from "../../repository/launches/unfinished.ts";
import { settled } from "../../runtime/awaitable.ts";
import { createLog, type LogEntry } from "../../secrets/log.ts";
import { hasInbox, type InboxJob } from "./look.ts";
import { Poller } from "./poller.ts";

export interface PollOptions extends LauncherOptions, Pick<LaunchOptions, "signal"> {
  /** Called with each run as it starts. */
  readonly onStart?: ((running: RunningJob) => void) | undefined;
}

/** What a poll has done. */
export interface PollReport {
  /** `FAILED` if a run failed, a file could not be started or an inbox not be listed. `STOPPED` if it was cut short. */
  readonly status: "COMPLETED" | "FAILED" | "STOPPED";
  /** The files that it has run or set aside, in that order, each as it stood afterwards. */
  readonly files: readonly Arrival[];
}

/** A poll waits once for files that are resting, if they need no longer than this. Otherwise a later poll starts them. */
const LONGEST_WAIT_MS = 60_000;

/** How many crashes in a row without a commit cost a file its turn. A few kills from outside must not change the order. */
const SUSPECT_AFTER = 10;

/** Runs in this process what waits in the jobs' inboxes, after resuming what an earlier poll was killed in. */
export async function poll(
  repository: JobRepository,
  jobs: Job | readonly Job[],
  options: PollOptions = {},
): Promise<PollReport> {
  const all = [jobs].flat();
  all.forEach(checkJob);
  const polled = all.filter(hasInbox);
  if (polled.length === 0) throw noInbox();
  const ending = new Abort().follow(options.signal, () => new Cancellation("The poll was cancelled."));
  const stopListening =
    options.handleSignals === false
      ? undefined
      : onProcessSignal((name) => ending.abort(new Cancellation(`Got ${name}.`)));
  try {
    const run = new PollRun(repository, options, ending.signal);
    const resting: { job: InboxJob; until: number }[] = [];
    for (const job of polled) {
      const left = (await run.empty(job)) ?? Infinity;
      if (left <= LONGEST_WAIT_MS) resting.push({ job, until: performance.now() + left });
    }
    for (const { job, until } of resting.sort((a, b) => a.until - b.until)) {
      // A timer may fire a little early, and the repository's clock counts whole milliseconds.
      await settled(sleep(Math.max(0, until - performance.now()) + 10, undefined, { signal: ending.signal }));
      await run.empty(job);
    }
    return await run.finish();
  } finally {
    stopListening?.();
    ending.release();
  }
}

export function noInbox(): JobDefinitionError {
  return new JobDefinitionError(
    'No job here has an inbox. Give one inbox: { files: "incoming/*.csv", param: "file" }.',
  );
}

class PollRun {
  readonly #store: Store;
  readonly #launcher: JobLauncher;
  readonly #options: PollOptions;
  readonly #sink: (entry: LogEntry) => void;
  readonly #ending: AbortSignal;
  readonly #touched = new Set<number>();
  /** The runs that keep dying without a commit. One may be what kills the poll, so they go last and hide no other file. */
  readonly #suspects = new Map<number, { job: Job; run: Candidate }>();
  #hasFailed = false;

  constructor(repository: JobRepository, options: PollOptions, ending: AbortSignal) {
    const { store, log } = environmentOf(repository, options);
    this.#store = store;
    this.#sink = log;
    this.#options = options;
    this.#ending = ending;
    // The poller reports a failure itself, with the file's name.
    this.#launcher = new JobLauncher(repository, {
      ...options,
      log(entry) {
        if (entry.fields.event !== LAUNCH_FAILED) log(entry);
      },
    });
  }

  /** Runs a job's files until none is ready. Resolves to how long those that rest have yet to, unless the job is busy. */
  async empty(job: InboxJob): Promise<number | undefined> {
    if (this.#ending.aborted) return undefined;
    const { signal } = this.#options;
    const log = createLog(this.#sink, { job: job.name });
    const runner = {
      start: async (_: string, params: object, options?: object) => {
        const running = await this.#launcher.start(job, params, { ...options, signal });
        return { executionId: running.executionId, exited: settled(this.#await(running)) };
      },
    };
    // A run that has crashed since this poll looked is about to be resumed by another, and still has the turn.
    const considered = new Set<number>();
    const isBusy = async (): Promise<boolean> =>
      (await this.#candidates(job)).some(
        ({ executionId, lastId }) => executionId === lastId && !considered.has(lastId),
      );
    const onFile = (id: number, isTrouble: boolean): void => this.#note(id, isTrouble);
    const poller = new Poller(this.#store, job, runner, { log: this.#sink, signal: this.#ending, isBusy, onFile });
    try {
      for (const run of await this.#crashedRuns(job)) {
        considered.add(run.executionId);
        const streak = await crashStreak(this.#store, run.instanceId, run.executionId);
        if (streak.fruitless < SUSPECT_AFTER) await this.#resume(job, run);
        else if (!this.#suspects.has(run.executionId)) {
          log.warn(`Execution ${run.executionId} is resumed after the other files. ${describeFruitless(streak)}`);
          this.#suspects.set(run.executionId, { job, run });
        }
      }
      let view = await poller.look();
      while ((await poller.drain()) > 0) view = await poller.look();
      if (!(await isBusy())) return view.restLeft;
      log.info("The job is running elsewhere, and the files that wait are left until it has ended.");
    } catch (error) {
      if (this.#ending.aborted) return undefined;
      log.error(`The inbox could not be polled: ${messageOf(error)}`);
      this.#hasFailed = true;
    }
    return undefined;
  }

  async finish(): Promise<PollReport> {
    for (const { job, run } of this.#suspects.values()) await this.#resume(job, run);
    const files: Arrival[] = [];
    for (const id of this.#touched) files.push(...[(await loadArrival(this.#store, id)) ?? []].flat());
    return { status: this.#hasFailed ? "FAILED" : this.#ending.aborted ? "STOPPED" : "COMPLETED", files };
  }

  async #candidates({ name }: Job): Promise<Candidate[]> {
    return (await findCandidates(this.#store)).filter(({ job }) => job === name);
  }

  /** The runs that have lost their process. */
  async #crashedRuns(job: Job): Promise<Candidate[]> {
    const found = [];
    for (const candidate of await this.#candidates(job)) {
      const { instanceId, executionId, lastId } = candidate;
      try {
        if (lastId === executionId) await vacate(this.#store, instanceId, { signal: this.#ending });
      } catch (error) {
        if (codeOf(error) === "ALREADY_RUNNING") continue;
        throw error;
      }
      if (lastId !== executionId || (await stateWithoutOwner(this.#store, executionId)) === "ended") {
        await clearRecovery(this.#store, executionId);
      } else found.push(candidate);
    }
    return found;
  }

  async #resume(job: Job, { executionId, instanceId }: Candidate): Promise<void> {
    if (this.#ending.aborted) return;
    const log = createLog(this.#sink, { job: job.name, executionId });
    let failure: unknown;
    try {
      const condition = { type: "arrival", executionId } as const;
      const running = await this.#launcher.restart(job, executionId, { condition, signal: this.#options.signal });
      log.warn(`Execution ${executionId} was cut short, and is resumed as execution ${running.executionId}.`);
      failure = await this.#await(running);
      await clearRecovery(this.#store, executionId);
      if (failure === undefined) return this.#note((await arrivalOfInstance(this.#store, instanceId))?.id, false);
    } catch (error) {
      const code = codeOf(error) ?? "";
      if ([SUPERSEDED, "ALREADY_RUNNING", INSTANCE_STOPPED].includes(code)) return;
      // Its file has been replaced. What has come in its place is judged in its own turn, and the run stays owed.
      if (code === "INPUT_CHANGED") return log.warn(`Execution ${executionId} is not resumed. ${messageOf(error)}`);
      if (code === "NOT_RESTARTABLE" || code === "LATE_STATEMENT") {
        // No later poll would fare better, so it is left to a person.
        await recordNotResumed(
          this.#store,
          executionId,
          `Its process has died, and it is not resumed. ${messageOf(error)}`,
        );
        await clearRecovery(this.#store, executionId);
      }
      failure = error;
    }
    log.error(loggedMessage(failure));
    this.#note((await arrivalOfInstance(this.#store, instanceId))?.id, true);
  }

  /** Resolves to the error with which a run has failed, if it has. */
  async #await(running: RunningJob): Promise<unknown> {
    this.#options.onStart?.(running);
    const error = await running.completion.then(
      () => undefined,
      (thrown: unknown) => thrown,
    );
    if (error === undefined || codeOf(error) === "JOB_STOPPED") return undefined;
    this.#hasFailed = true;
    return error;
  }

  #note(id: number | undefined, isTrouble: boolean): void {
    if (id !== undefined) this.#touched.add(id);
    this.#hasFailed ||= isTrouble;
  }
}
