import type { Job } from "../definition/job.ts";
import { isRunning } from "../domain/batch-status.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import { JobExecutionAlreadyRunningError } from "../domain/launch-errors.ts";
import { JobLauncher, type LauncherOptions, type LaunchOptions } from "../engine/job-launcher.ts";
import type { RunningJob } from "../engine/launch.ts";
import { abandonExecution, closeIfOrphaned, requestStop, vacate } from "../repository/launches/control.ts";
import { loadExecution } from "../repository/history/executions.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";

/** Starts, stops, restarts and abandons executions, whichever process or host runs them. */
export class JobOperator {
  readonly #store: Store;
  readonly #launcher: JobLauncher;

  constructor(repository: JobRepository, options: LauncherOptions = {}) {
    this.#store = storeOf(repository);
    this.#launcher = new JobLauncher(repository, options);
  }

  /** Starts or resumes a job in this process, and resolves without waiting for it to end. */
  start<Input>(job: Job<Input>, params?: NoInfer<Input>, options?: LaunchOptions): Promise<RunningJob> {
    return this.#launcher.start(job, params, options);
  }

  /** Starts the job's next instance, numbered by `run.id`, or resumes the last one if that is unfinished. */
  startNext<Input>(job: Job<Input>, params?: NoInfer<Input>, options?: LaunchOptions): Promise<RunningJob> {
    return this.#launcher.start(job, params, { ...options, next: true });
  }

  /** Resumes the instance of an execution in this process, with that execution's parameters. */
  restart(
    job: Job,
    executionId: number,
    options?: Pick<LaunchOptions, "signal" | "acceptLateStatement">,
  ): Promise<RunningJob> {
    return this.#launcher.restart(job, executionId, options);
  }

  /**
   * Asks an execution to stop after the chunk in hand, and resolves to it as it then stands, without waiting for that.
   * One that has ended is left as it is. One whose process is provably dead is closed as crashed.
   */
  async stop(executionId: number): Promise<JobExecution> {
    const { instance, status } = await loadExecution(this.#store, executionId);
    if (isRunning(status)) {
      await closeIfOrphaned(this.#store, instance.id);
      await requestStop(this.#store, executionId);
    }
    return loadExecution(this.#store, executionId);
  }

  /** Resolves to the execution once it has ended. If its owner dies meanwhile, it is closed as crashed. */
  async waitFor(executionId: number, options: Pick<LaunchOptions, "signal"> = {}): Promise<JobExecution> {
    for (;;) {
      const execution = await loadExecution(this.#store, executionId);
      if (!isRunning(execution.status)) return execution;
      await vacate(this.#store, execution.instance.id, options).catch((error: unknown) => {
        if (!(error instanceof JobExecutionAlreadyRunningError)) throw error;
      });
      await closeIfOrphaned(this.#store, execution.instance.id);
    }
  }

  /** Gives up a failed, stopped or crashed execution. Its instance is refused from then on. */
  async abandon(executionId: number): Promise<JobExecution> {
    const { instance, status } = await loadExecution(this.#store, executionId);
    if (isRunning(status)) await vacate(this.#store, instance.id);
    await abandonExecution(this.#store, instance.id, executionId);
    return loadExecution(this.#store, executionId);
  }
}
