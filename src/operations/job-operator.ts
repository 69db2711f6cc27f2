import type { Job, LaunchArguments } from "../definition/job.ts";
import { isRunning } from "../domain/batch-status.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import { JobExecutionAlreadyRunningError, JobOperationError } from "../domain/launch-errors.ts";
import type { UndoPreview } from "../domain/undo.ts";
import { JobLauncher, type LauncherOptions, type LaunchOptions } from "../engine/job-launcher.ts";
import type { RunningJob } from "../engine/launch.ts";
import { closeIfOrphaned, stopInstance, vacate } from "../repository/launches/control.ts";
import { loadExecution } from "../repository/history/executions.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import type { BackfillOptions, BackfillReport } from "./backfill/backfill.ts";
import type { JobStores } from "./leftovers.ts";
import { restartAny } from "./undo/restart.ts";
import type { UndoOptions } from "./undo/undo.ts";
import type { ReplayRequest } from "./replay/choice.ts";

/** Starts, stops, restarts and abandons executions, whichever process or host runs them. */
export class JobOperator {
  readonly #store: Store;
  readonly #launcher: JobLauncher;
  readonly #handlesSignals: boolean | undefined;

  constructor(repository: JobRepository, options: LauncherOptions = {}) {
    this.#store = storeOf(repository);
    this.#launcher = new JobLauncher(repository, options);
    this.#handlesSignals = options.handleSignals;
  }

  /** Starts or resumes a job in this process, and resolves without waiting for it to end. */
  start<Input>(job: Job<Input>, ...rest: LaunchArguments<Input, LaunchOptions>): Promise<RunningJob>;
  start(job: Job, params?: unknown, options?: LaunchOptions): Promise<RunningJob> {
    return this.#launcher.start(job, params, options);
  }

  /** Starts the job's next instance, numbered by `run.id`, or resumes the last one if that is unfinished. */
  startNext<Input>(job: Job<Input>, ...rest: LaunchArguments<Input, LaunchOptions>): Promise<RunningJob>;
  startNext(job: Job, params?: unknown, options?: LaunchOptions): Promise<RunningJob> {
    return this.#launcher.start(job, params, { ...options, next: true });
  }

  /** Resumes the instance of an execution in this process, with that execution's parameters. It may be an undo of `job`. */
  restart(
    job: Job,
    executionId: number,
    options?: Pick<LaunchOptions, "signal" | "acceptLateStatement">,
  ): Promise<RunningJob> {
    return restartAny(this.#store, this.#launcher, job, executionId, options);
  }

  /** What {@link undo} would do now, and its conflicts. It changes nothing, and locks nothing. */
  async previewUndo(job: Job, executionId: number): Promise<UndoPreview> {
    return (await import("./undo/undo.ts")).previewUndo(this.#store, job, executionId);
  }

  /**
   * Starts or resumes the undo of an execution's instance in this process, as an execution of its own. If there are
   * conflicts, it throws and touches nothing, unless told to skip them. Once it has completed, the instance may run again.
   */
  async undo(job: Job, executionId: number, options: UndoOptions = {}): Promise<RunningJob> {
    return (await import("./undo/undo.ts")).startUndo(this.#store, this.#launcher, job, executionId, options);
  }

  /** Undoes an execution's instance, unless that has been done, and then starts a new one with the same parameters. */
  async redo(job: Job, executionId: number, options: UndoOptions = {}): Promise<RunningJob> {
    return (await import("./undo/undo.ts")).startRedo(this.#store, this.#launcher, job, executionId, options);
  }

  /**
   * Sends the open rejects of an execution's instance through their own steps again, as they are or corrected, and
   * resolves once that has started. Each is posted once. While a replay of them is unfinished, this resumes that one.
   */
  async replay(
    job: Job,
    executionId: number,
    options: ReplayRequest & Pick<LaunchOptions, "signal"> = {},
  ): Promise<RunningJob> {
    const { planReplay } = await import("./replay/plan.ts");
    return this.#launcher.runReplay(job, await planReplay(this.#store, job, executionId, options), {
      signal: options.signal,
    });
  }

  /** Runs the job in this process for each value of a parameter, except where that is complete, and goes on after a failure. */
  async backfill(job: Job, options: BackfillOptions): Promise<BackfillReport> {
    return (await import("./backfill/backfill.ts")).backfill(this.#store, this.#launcher, job, {
      ...options,
      handleSignals: this.#handlesSignals,
    });
  }

  /**
   * Stops the execution's instance after the chunk in hand, and resolves to its last execution as that then stands,
   * without waiting. One whose process is provably dead is closed as crashed. No server starts the instance again.
   */
  async stop(executionId: number): Promise<JobExecution> {
    const { instance } = await loadExecution(this.#store, executionId);
    return loadExecution(this.#store, await stopInstance(this.#store, instance.id));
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

  /**
   * Gives up a failed, stopped or crashed execution. Its instance is refused from then on. If that would lose unsent
   * messages, or the output of acknowledged ones, it throws and says so, unless told to `discard` them. It removes what the
   * instance has staged for remote outputs, for which it needs the job's `stores` if that has its own.
   */
  async abandon(
    executionId: number,
    options: { readonly discard?: boolean | undefined; readonly stores?: JobStores | undefined } = {},
  ): Promise<JobExecution> {
    const { instance, status } = await loadExecution(this.#store, executionId);
    if (isRunning(status)) await vacate(this.#store, instance.id);
    const { abandonExecution } = await import("../repository/launches/abandon.ts");
    await abandonExecution(this.#store, { instanceId: instance.id, executionId }, options.discard === true);
    const { removeLeftovers } = await import("./leftovers.ts");
    const [unreached] = await removeLeftovers(
      this.#store,
      [{ id: instance.id, job: instance.jobName }],
      options.stores,
    );
    if (unreached) {
      throw new JobOperationError(
        `Execution ${executionId} is abandoned. ${unreached.message} Abandon it again where that store can be reached.`,
      );
    }
    return loadExecution(this.#store, executionId);
  }
}
