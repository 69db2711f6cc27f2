import type { Job } from "../definition/job.ts";
import { readParameters, textsOf } from "../definition/parameter-texts.ts";
import { reportAnyway, type DryRunReport } from "../domain/dry-run.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { EarlierInstanceError } from "../domain/launch-errors.ts";
import { Abort, Cancellation, settlesWithin } from "../engine/abort.ts";
import type { DryRunOptions } from "../engine/dry-run/dry-run-options.ts";
import {
  JobLauncher,
  type Admission,
  type Keeper,
  type LauncherOptions,
  type LaunchOptions,
} from "../engine/job-launcher.ts";
import type { Controls, RunningJob } from "../engine/launch.ts";
import { originalIdOf } from "../engine/replay/original.ts";
import { BatchError, JobDefinitionError } from "../errors/errors.ts";
import { roomForSteps } from "../repository/business-databases.ts";
import { loadExecution } from "../repository/history/executions.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import { settled } from "../runtime/awaitable.ts";
import {
  addJob,
  DEFAULT_MAX_RUNNING,
  registeredJob,
  tooManyRunning,
  type JobRunner,
  type JobRunnerOptions,
  type StartedJob,
  type StartOptions,
} from "./job-runner.ts";
import { restartAny, subjectOf, undoneJobs } from "./undo/restart.ts";
import type { UndoOptions } from "./undo/undo.ts";

export interface LocalRunnerOptions
  extends Omit<LauncherOptions, "handleSignals" | "keeper">, Pick<JobRunnerOptions, "maxRunning"> {}

/** How long a cancelled job gets to store its end. If the database is away, it is left to be resumed as a crash. */
const WIND_UP_MS = 10_000;

/** Runs registered jobs in this process, and stops them at its shutdown in such a way that they are resumed. */
export class LocalRunner implements JobRunner, Keeper {
  readonly jobs = new Map<string, Job>();
  /** For a launcher or an operator whose runs are this runner's too. */
  readonly launcherOptions: LauncherOptions;
  readonly launcher: JobLauncher;
  readonly #store: Store;
  readonly #maxRunning: number;
  /** How many steps the repository's pool has room for, up to `maxRunning`. It is found out at the first launch. */
  #room: number | undefined;
  /** The launches that are starting or running, each with its end. */
  readonly #runs = new Map<Controls, Promise<void>>();
  #shutdown: Cancellation | undefined;

  constructor(repository: JobRepository, { maxRunning = DEFAULT_MAX_RUNNING, ...options }: LocalRunnerOptions) {
    this.#store = storeOf(repository);
    this.#maxRunning = maxRunning;
    this.launcherOptions = { ...options, handleSignals: false, keeper: this };
    this.launcher = new JobLauncher(repository, this.launcherOptions);
  }

  register(job: Job): void {
    if (this.jobs.get(job.name) !== job) addJob(this.jobs, job);
  }

  freePlaces(): number {
    return (this.#room ?? this.#maxRunning) - this.#runs.size;
  }

  async start(name: string, given: JobParameters, options?: StartOptions): Promise<StartedJob> {
    const job = registeredJob(this.jobs, name);
    const params = await readParameters(job, textsOf([], given), given);
    return this.#started(this.launcher.start(job, params, options as LaunchOptions));
  }

  async restart(executionId: number, options?: StartOptions): Promise<StartedJob> {
    const job = await this.#jobOf(executionId);
    return this.#started(restartAny(this.#store, this.launcher, job, executionId, options as LaunchOptions));
  }

  async undo(executionId: number, options: UndoOptions = {}): Promise<StartedJob> {
    const { startUndo } = await import("./undo/undo.ts");
    return this.#started(startUndo(this.#store, this.launcher, await this.#jobOf(executionId), executionId, options));
  }

  async redo(executionId: number): Promise<StartedJob> {
    const { startRedo } = await import("./undo/undo.ts");
    return this.#started(startRedo(this.#store, this.launcher, await this.#jobOf(executionId), executionId, {}));
  }

  async dryRun(name: string, given: JobParameters, options: DryRunOptions = {}): Promise<DryRunReport> {
    const job = registeredJob(this.jobs, name);
    const params = await readParameters(job, textsOf([], given), given);
    // It has nothing to commit, so a shutdown ends it at once.
    const abort = new Abort().follow(options.signal, () => new Cancellation("The dry run was cancelled."));
    const place = await this.admit(job, { stop: abort, abort });
    try {
      return await reportAnyway(this.launcher.dryRun(job, params, { ...options, signal: abort.signal }));
    } finally {
      abort.release();
      place.release();
    }
  }

  async replay(name: string, executionId: number, number: number): Promise<StartedJob> {
    const replay = { originalId: await originalIdOf(this.#store, executionId), number };
    return this.#started(this.launcher.runReplay(registeredJob(this.jobs, name), replay));
  }

  /** Its jobs have no log files. */
  async clearLogs(): Promise<void> {}

  async admit(launched: Job, controls: Controls): Promise<Admission> {
    const job = undoneJobs.get(launched) ?? launched;
    if (registeredJob(this.jobs, job.name) !== job) {
      throw new JobDefinitionError(
        `Another definition of job "${job.name}" is registered, and would resume this run. Launch the registered one.`,
      );
    }
    if (this.#shutdown) throw shuttingDown();
    const room = (this.#room ??= await roomForSteps(this.#store.database, this.#maxRunning));
    if (this.#shutdown) throw shuttingDown();
    if (this.freePlaces() <= 0) {
      throw tooManyRunning(
        room,
        room < this.#maxRunning ? ", or make the pool larger: each job needs two connections" : "",
      );
    }
    let end: () => void;
    this.#runs.set(controls, new Promise((resolve) => (end = resolve)));
    return {
      // A run that somebody had stopped before keeps that reason.
      isShutDown: () => this.#shutdown !== undefined && controls.stop.signal.reason === this.#shutdown,
      release: () => {
        this.#runs.delete(controls);
        end();
      },
    };
  }

  /** Lets each chunk in hand commit, for `patience` milliseconds, and then rolls back those that have not. */
  async shutDown(patience: number): Promise<void> {
    const reason = (this.#shutdown ??= new Cancellation("The application is shutting down."));
    const ended = Promise.all(this.#runs.values());
    for (const { stop } of this.#runs.keys()) stop.abort(reason);
    if (await settlesWithin(ended, patience)) return;
    for (const { abort } of this.#runs.keys()) abort.abort(reason);
    await settlesWithin(ended, WIND_UP_MS);
  }

  async #jobOf(executionId: number): Promise<Job> {
    return registeredJob(this.jobs, (await subjectOf(this.#store, executionId)).job);
  }

  async #started(launch: Promise<RunningJob>): Promise<StartedJob> {
    const { executionId, completion, deferred } = await launch.catch((error: unknown) => {
      throw error === this.#shutdown ? shuttingDown() : error;
    });
    if (deferred) throw new EarlierInstanceError(await loadExecution(this.#store, executionId), deferred);
    return { executionId, exited: settled(completion) };
  }
}

function shuttingDown(): BatchError {
  return new BatchError("SHUTTING_DOWN", "The application is shutting down. Launch the job again when it is back.");
}
