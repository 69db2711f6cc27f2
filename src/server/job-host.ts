import type { Job } from "../definition/job.ts";
import { settlesWithin } from "../engine/abort.ts";
import type { JobLauncher } from "../engine/job-launcher.ts";
import { environmentOf } from "../engine/launch.ts";
import { BatchError } from "../errors/errors.ts";
import { JobOperator } from "../operations/job-operator.ts";
import type { JobRunner } from "../operations/job-runner.ts";
import { LocalRunner, type LocalRunnerOptions } from "../operations/local-runner.ts";
import { supervise, type SuperviseOptions, type Supervisor } from "../operations/supervise.ts";
import { JobExplorer } from "../repository/history/job-explorer.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { settled } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { createHandler, type Handler, type HandlerOptions } from "./handler.ts";
import { rejectsCsv, type RejectsCsvOptions } from "./rejects-csv.ts";

export interface JobHostOptions extends LocalRunnerOptions, Omit<SuperviseOptions, "log"> {
  /** The jobs to run in this process. With a runner from `createJobRunner`, each run has a process of its own. */
  readonly jobs?: readonly Job[] | JobRunner | undefined;
  /** How long `stop` waits for the chunks in hand, before it rolls them back. Default `"5s"`. */
  readonly stopTimeout?: Duration | undefined;
}

export type DashboardOptions = Omit<HandlerOptions, "repository" | "jobs" | "log">;

/**
 * Looks after an application's jobs for as long as that runs: their schedules and inboxes, their dashboard, and their
 * runs, which stop with the application and are resumed at its next start.
 */
export class JobHost implements AsyncDisposable {
  /** Launches the registered jobs in this process. */
  readonly launcher: JobLauncher;
  readonly operator: JobOperator;
  readonly explorer: JobExplorer;
  readonly #repository: JobRepository;
  readonly #options: JobHostOptions & SuperviseOptions;
  readonly #stopTimeout: number;
  readonly #local: LocalRunner;
  readonly #runner: JobRunner;
  #supervisor: Promise<Supervisor> | undefined;
  #stopped: Promise<void> | undefined;

  constructor(repository: JobRepository, options: JobHostOptions = {}) {
    const { jobs = [], stopTimeout = "5s" } = options;
    this.#repository = repository;
    this.#options = { ...options, log: environmentOf(repository, options).log };
    this.#stopTimeout = milliseconds(stopTimeout, "stopTimeout");
    this.#local = new LocalRunner(repository, options);
    this.#runner = "restart" in jobs ? jobs : this.#local;
    this.launcher = this.#local.launcher;
    this.operator = new JobOperator(repository, this.#local.launcherOptions);
    this.explorer = new JobExplorer(repository);
    for (const job of "restart" in jobs ? jobs.jobs.values() : jobs) this.#local.register(job);
  }

  /** Adds jobs that could not be given to the constructor, since they are made from services that need the host. */
  register(...jobs: readonly Job[]): void {
    if (this.#supervisor || this.#runner !== this.#local) {
      throw new BatchError("INVALID_USAGE", "Register jobs before the host is started, and not beside a runner.");
    }
    for (const job of jobs) this.#local.register(job);
  }

  /** From now on it resumes what a shutdown or a crash has cut short, and runs the schedules, the inboxes and the alerts. */
  async start(late: Pick<SuperviseOptions, "dashboardUrl"> = {}): Promise<void> {
    if (this.#stopped) throw new BatchError("INVALID_USAGE", "This host has been stopped. Make a new one.");
    try {
      await (this.#supervisor ??= supervise(this.#repository, this.#runner, { ...this.#options, ...late }));
    } catch (error) {
      // The database may be there at the next try.
      this.#supervisor = undefined;
      throw error;
    }
  }

  /** Refuses further launches, and resolves when the jobs in this process have stopped. It leaves the repository open. */
  stop(): Promise<void> {
    return (this.#stopped ??= this.#stop());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** The dashboard and the HTTP API, as a fetch handler. */
  dashboard(options: DashboardOptions): Handler {
    return createHandler({ ...options, repository: this.#repository, jobs: this.#runner, log: this.#options.log });
  }

  /** The records that an execution's instance has skipped, as a download for a spreadsheet. */
  rejectsCsv(executionId: number, options: RejectsCsvOptions = {}): Promise<Response> {
    return rejectsCsv(storeOf(this.#repository), executionId, options);
  }

  async #stop(): Promise<void> {
    // A failure to start has gone to the caller of `start`.
    const supervision = settled(this.#supervisor?.then((supervisor) => supervisor.stop()));
    await Promise.all([this.#local.shutDown(this.#stopTimeout), settlesWithin(supervision, this.#stopTimeout)]);
  }
}
