import { checkJob } from "../definition/checks/job-checks.ts";
import { heldLaunch } from "../definition/job-module.ts";
import { declaredSecrets, type Job, type LaunchArguments } from "../definition/job.ts";
import type { DryRunReport } from "../domain/dry-run.ts";
import { loggedMessage } from "../domain/failure.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import { fromStoredParameters, PARENT, type JobParameters } from "../domain/job-parameters.ts";
import {
  EarlierInstanceError,
  JobInstanceAlreadyCompleteError,
  JobOperationError,
  JobStoppedError,
} from "../domain/launch-errors.ts";
import { UNDONE } from "../domain/undo.ts";
import { loadExecution, loadLaunch, loadParameters } from "../repository/history/executions.ts";
import { loadOuters } from "../repository/history/nesting.ts";
import type { JobRepository } from "../repository/job-repository.ts";
import type { LaunchCondition } from "../repository/launches/launch.ts";
import { refuseOvertakenReplay, replayIn, type ReplayKey } from "../repository/replays.ts";
import { settled } from "../runtime/awaitable.ts";
import { createLog } from "../secrets/log.ts";
import { Abort, Cancellation } from "./abort.ts";
import type { DryRunOptions } from "./dry-run/dry-run-options.ts";
import {
  environmentOf,
  launch,
  type Controls,
  type Environment,
  type EnvironmentOptions,
  type RunningJob,
} from "./launch.ts";
import { launchParameters, type LaunchParameters } from "./launch-parameters.ts";
import { onProcessSignal } from "./process-signals.ts";

export interface LauncherOptions extends EnvironmentOptions {
  /** Whether SIGINT and SIGTERM stop running jobs after the chunk in hand, and a second signal at once. Default true. */
  readonly handleSignals?: boolean | undefined;
  /** For a JobHost. */
  readonly keeper?: Keeper | undefined;
}

/** Looks after a launcher's runs. One that it stops at a shutdown is marked to be resumed. */
export interface Keeper {
  /** Throws to refuse the launch. */
  admit(job: Job, controls: Controls): Promise<Admission>;
}

export interface Admission {
  isShutDown(): boolean;
  release(): void;
}

export interface LaunchOptions {
  /** Cancels the job: `scope.signal` aborts, the chunk in hand rolls back, and the job ends as STOPPED. */
  readonly signal?: AbortSignal | undefined;
  /** Runs the next instance, numbered by the parameter `run.id`. One that is unfinished is resumed first. */
  readonly next?: boolean | undefined;
  /** Resumes an instance in which a statement came after its commit, although that statement never ran. */
  readonly acceptLateStatement?: boolean | undefined;
  /** For the scheduler and for auto-resume: refuses the launch if another process has made it. */
  readonly condition?: LaunchCondition | undefined;
}

interface RestartOptions extends Omit<LaunchOptions, "next"> {
  /** For `redo`: if the execution has been undone, its parameters start a new instance, or resume that. */
  readonly afterUndo?: boolean | undefined;
}

/** The `event` of the log entry which says that a job that was started has not done its work. */
export const LAUNCH_FAILED = "launch.failed";

/** Runs jobs against a repository. */
export class JobLauncher {
  readonly #environment: Environment;
  readonly #handlesSignals: boolean;
  readonly #keeper: Keeper | undefined;

  constructor(repository: JobRepository, options: LauncherOptions = {}) {
    this.#environment = environmentOf(repository, options);
    this.#handlesSignals = options.handleSignals ?? true;
    this.#keeper = options.keeper;
  }

  /**
   * Runs the instance that the parameters identify, or resumes it, and resolves to the completed execution.
   * A run that fails or stops, and a launch that is refused, throw an error that carries the `execution`.
   */
  run<Input>(job: Job<Input>, ...rest: LaunchArguments<Input, LaunchOptions>): Promise<JobExecution>;
  async run(job: Job, params?: unknown, options?: LaunchOptions): Promise<JobExecution> {
    return (await this.start(job, params, options)).completion;
  }

  /** Like {@link run}, but resolves as soon as the execution has started. */
  start<Input>(job: Job<Input>, ...rest: LaunchArguments<Input, LaunchOptions>): Promise<RunningJob>;
  start(job: Job, params?: unknown, options: LaunchOptions = {}): Promise<RunningJob> {
    // Whatever its schema takes, parameters are given by name.
    const given = (params ?? {}) as JobParameters;
    return this.#launch(job, options, () => launchParameters(this.#environment.store, job, given, options));
  }

  /**
   * Runs a job that has `dryRun: true` so that nothing lasts, and resolves to what it would do. If it fails or stops,
   * this throws a DryRunFailedError, which carries the `report`. The launcher's own listeners are not told.
   */
  dryRun<Input>(job: Job<Input>, ...rest: LaunchArguments<Input, DryRunOptions>): Promise<DryRunReport>;
  async dryRun(job: Job, params?: unknown, options: DryRunOptions = {}): Promise<DryRunReport> {
    await heldLaunch(job);
    const { store, log } = this.#environment;
    const { dryRun } = await import("./dry-run/dry-run.ts");
    const setting = { source: store.business.source, repository: store.options, log };
    return dryRun(setting, job, (params ?? {}) as JobParameters, options);
  }

  /** Starts a new execution of the instance that an earlier one belongs to, with that one's parameters. */
  restart(job: Job, executionId: number, options: RestartOptions = {}): Promise<RunningJob> {
    const { store } = this.#environment;
    return this.#launch(job, options, async () => {
      const { instance, exitStatus } = await loadExecution(store, executionId);
      const replay = await replayIn(store, store.database, instance.id);
      if (replay) {
        await refuseOvertakenReplay(store, instance.jobName, replay);
        return this.#replayLaunch(job, replay);
      }
      const refuse = (why: string): Error => new JobOperationError(`Execution ${executionId} ${why}`);
      if (instance.jobName !== job.name) throw refuse(`is of job "${instance.jobName}", not of "${job.name}".`);
      const outer = (await loadOuters(store, [executionId])).get(executionId);
      const isAnew = options.afterUndo === true && exitStatus.code === UNDONE;
      if (outer?.status === "ABANDONED") {
        throw refuse(`is part of job "${outer.job}", whose execution ${outer.latestId} has been abandoned.`);
      }
      const stored = (await loadParameters(store, [executionId])).get(executionId) ?? [];
      const lost = stored.find(({ type }) => type === "redacted");
      if (lost) {
        throw refuse(`had a password or a token in "${lost.name}", which was not stored. Run the same command again.`);
      }
      const variables = declaredSecrets(job);
      const loose = [...(job.nonIdentifying ?? []), ...Object.keys(variables)];
      const moved = stored.find(({ name, identifying }) => identifying === loose.includes(name));
      if (moved)
        throw refuse(`cannot be restarted: the job has changed whether "${moved.name}" identifies an instance.`);
      const { givenKey = instance.key } = (await loadLaunch(store, executionId)) ?? {};
      // The job says where its secrets are now.
      const current = stored.map((each) =>
        each.type === "secret" ? { ...each, text: variables[each.name] ?? each.text } : each,
      );
      if (isAnew) return { params: fromStoredParameters(current.filter(({ name }) => name !== PARENT)), givenKey };
      return { params: fromStoredParameters(current), givenKey, resumes: instance.key };
    });
  }

  /** For `JobOperator.replay` and a server: starts or resumes a replay that has been planned. */
  runReplay(job: Job, replay: ReplayKey, options: Omit<LaunchOptions, "next"> = {}): Promise<RunningJob> {
    return this.#launch(job, options, () => this.#replayLaunch(job, replay));
  }

  async #replayLaunch(job: Job, replay: ReplayKey): Promise<LaunchParameters & { job: Job }> {
    return (await import("./replay/replay-launch.ts")).replayLaunch(this.#environment.store, job, replay);
  }

  async #launch(
    job: Job,
    { signal, condition, acceptLateStatement }: LaunchOptions,
    parameters: () => Promise<LaunchParameters & { job?: Job }>,
  ): Promise<RunningJob> {
    await heldLaunch(job);
    checkJob(job);
    const abort = new Abort().follow(signal, () => new Cancellation("The job was cancelled."));
    const stop = new Abort().follow(signal, () => abort.signal.reason);
    const signals: string[] = [];
    const onSignal = (name: string): void =>
      (signals.push(name) === 1 ? stop : abort).abort(new Cancellation(`Got ${name}.`));
    // However a poll is ended, the next one goes on with its file.
    const isPollEnded = (): boolean => condition?.type === "arrival" && (signals.length > 0 || !!signal?.aborted);
    let kept: Admission | undefined;
    const isTerminated = (): boolean => signals[0] === "SIGTERM" || isPollEnded() || !!kept?.isShutDown();
    const controls = { stop, abort, isTerminated };
    const stopListening = this.#handlesSignals ? onProcessSignal(onSignal) : undefined;
    const release = (): void => {
      kept?.release();
      stopListening?.();
      stop.release();
      abort.release();
    };
    try {
      kept = await this.#keeper?.admit(job, controls);
      if (kept) condition ??= { type: "requested" };
      const { deferred, job: launched = job, ...terms } = await parameters();
      const request = { ...terms, condition, acceptLateStatement };
      const running = await launch(this.#environment, launched, request, controls).catch((error: unknown) => {
        // Another process has just finished the earlier instance.
        const isLate = deferred && error instanceof JobInstanceAlreadyCompleteError;
        throw isLate ? new EarlierInstanceError(error.execution, deferred) : error;
      });
      const completion = running.completion.finally(release).then((execution) => {
        if (deferred) throw new EarlierInstanceError(execution, deferred);
        return execution;
      });
      const log = createLog(this.#environment.log, { job: job.name, executionId: running.executionId });
      // A caller who does not wait for the outcome must neither be crashed by a failure nor miss it.
      void settled(
        completion.catch((error: unknown) => {
          if (!(error instanceof JobStoppedError)) log.error(loggedMessage(error), { event: LAUNCH_FAILED });
        }),
      );
      return { ...running, completion, deferred };
    } catch (error) {
      release();
      throw error;
    }
  }
}
