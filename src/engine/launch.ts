import { allSteps, drawFlow, planJob, type FlowGraph } from "../definition/flow-graph.ts";
import { inheritSecrets, storedParameters, type Job } from "../definition/job.ts";
import type { JobListener } from "../definition/listeners.ts";
import { checkLocks, type Locks } from "../definition/step.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import { instanceKey, type JobParameter, type JobParameters } from "../domain/job-parameters.ts";
import { JobInstanceAlreadyCompleteError, JobRestartError } from "../domain/launch-errors.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { MismatchRemedy } from "../repository/checkpoints/target-checkpoint.ts";
import { findExecution, loadExecution } from "../repository/history/executions.ts";
import { findPurged } from "../repository/history/purged.ts";
import type { Store } from "../repository/job-repository.ts";
import { crashStreak, describeFruitless, FRUITLESS_CRASHES } from "../repository/launches/crashes.ts";
import { startExecution, type Refusal } from "../repository/launches/launch.ts";
import { describeOwner } from "../repository/launches/owner.ts";
import { Ownership } from "../repository/launches/ownership.ts";
import { createLog, type Log, type LogEntry } from "../secrets/log.ts";
import { Abort, Cancellation } from "./abort.ts";
import { changedInputs } from "./changed-inputs.ts";
import { PendingChanges } from "./flow-trail.ts";
import { recordHistory } from "./history-recorder.ts";
import { runJob } from "./job-lifecycle.ts";
import type { JobRun, OuterStep } from "./job-run.ts";
import { nestedParameters, type LaunchParameters } from "./launch-parameters.ts";
import { LockScope } from "./lock-scope.ts";
import { noteVersion } from "./remote-services.ts";

/** What a launcher gives to every job that it runs. */
export interface Environment {
  readonly store: Store;
  readonly leaseDuration: number;
  readonly onMismatch: MismatchRemedy | undefined;
  readonly listeners: readonly JobListener[];
  readonly log: (entry: LogEntry) => void;
}

/** The two ways of ending a job from outside. */
export interface Controls {
  /** After the work in hand. */
  readonly stop: Abort;
  /** At once. */
  readonly abort: Abort;
}

/** A job that has been started, and runs in this process. */
export interface RunningJob {
  readonly executionId: number;
  readonly instanceId: number;
  /** Settles as `JobLauncher.run` does. */
  readonly completion: Promise<JobExecution>;
  /** Lets the chunk in hand commit, and then ends the job as STOPPED. */
  stop(): void;
  /** Rolls the chunk in hand back, and ends the job as FAILED with `error`. */
  fail(error: unknown): void;
}

interface LaunchPlan {
  readonly graph: FlowGraph;
  readonly locks: Locks | undefined;
  readonly parameters: JobParameter[];
}

/** What a launch needs of the job's definition, checked. It needs no repository. */
export function planLaunch(job: Job, params: JobParameters): LaunchPlan {
  const graph = planJob(job, params);
  const locks = typeof job.locks === "function" ? job.locks(params) : job.locks;
  checkLocks(locks, `Job "${job.name}"`);
  return { graph, locks, parameters: storedParameters(job, params) };
}

/** Checks the definition, applies the launch rules, and starts the job. A refusal is thrown. */
export async function launch(
  environment: Environment,
  job: Job,
  { params, givenKey, condition, acceptLateStatement }: LaunchParameters,
  controls: Controls,
  outer?: OuterStep,
): Promise<RunningJob> {
  const { store } = environment;
  const log = createLog(environment.log, { job: job.name });
  const { graph, locks, parameters } = planLaunch(job, params);
  noteVersion(job, allSteps(graph));
  const key = instanceKey(parameters);
  const started = await startExecution(store, {
    jobName: job.name,
    parameters,
    givenKey,
    condition,
    acceptLateStatement,
    flow: drawFlow(graph),
    restartable: job.restartable !== false,
    module: job.module,
    leaseDuration: environment.leaseDuration,
    signal: controls.stop.signal,
    checkSteps: (names) => checkStoredSteps(job, graph, names),
    onCrashed: (instanceId, lastId) => warnOfCrashes(store, instanceId, lastId, log),
    onWait: (lease) =>
      log.info(`Execution ${lease.executionId} is held by ${describeOwner(lease)}. Watching its lease.`),
  });
  if (!(started instanceof Ownership)) throw await errorFor(store, started, { job, key, graph, params, log });

  const { executionId, instanceId } = started;
  const fail = (error: unknown): void => controls.abort.abort(error);
  const stop = (): void => controls.stop.abort(new Cancellation("The job was asked to stop."));
  const run: JobRun = {
    job,
    params,
    instance: { jobName: job.name, key },
    onMismatch: environment.onMismatch,
    ownership: started,
    locks: new LockScope(started, { step: null, locks, steps: () => allSteps(graph) }, outer?.locks),
    pending: new PendingChanges(),
    outer,
    outermost: outer?.outermost ?? { instanceId, fail },
    listeners: [recordHistory(started), ...environment.listeners, ...(job.listeners ?? [])],
    log: environment.log,
    stopping: controls.stop.signal,
    stop,
    async runNested(nested, given, parent, signal, around) {
      const inner = { stop: new Abort(controls.stop.signal), abort: new Abort(signal) };
      try {
        const own = inheritSecrets({ module: job.module, ...nested }, given);
        const parameters = await nestedParameters(store, own.job, own.given, parent);
        return await (
          await launch(environment, own.job, { ...parameters, acceptLateStatement }, inner, around)
        ).completion;
      } finally {
        inner.stop.release();
        inner.abort.release();
      }
    },
  };
  return { executionId, instanceId, completion: runToSettlement(run, graph, controls.abort), stop, fail };
}

async function errorFor(
  store: Store,
  { reason, executionId }: Refusal,
  { job, key, graph, params, log }: { job: Job; key: string; graph: FlowGraph; params: JobParameters; log: Log },
): Promise<Error> {
  const stored = await findExecution(store, executionId);
  const last = stored ?? (await findPurged(store, job.name, key)) ?? (await loadExecution(store, executionId));
  if (reason !== "ALREADY_COMPLETE") return new JobRestartError(last, reason);
  if (stored)
    return new JobInstanceAlreadyCompleteError(last, await changedInputs(store, graph, last, { params, log }));
  const hasInput = allSteps(graph).some((step) => step.type === "chunk" && step.reader.changedInput !== undefined);
  return new JobInstanceAlreadyCompleteError(last, [], hasInput);
}

async function runToSettlement(run: JobRun, graph: FlowGraph, abort: Abort): Promise<JobExecution> {
  const { executionId } = run.ownership;
  const tell = (error?: unknown): Promise<unknown> =>
    Promise.allSettled(run.listeners.map(async (listener) => listener.onSettled?.({ executionId, error })));
  try {
    const execution = await runJob(run, graph, abort);
    await tell();
    return execution;
  } catch (error) {
    await tell(error);
    throw error;
  }
}

/** It only warns, since repeated crashes may as well be kills from outside as a record that brings the process down. */
async function warnOfCrashes(store: Store, instanceId: number, lastId: number, log: Log): Promise<void> {
  const streak = await crashStreak(store, instanceId, lastId);
  if (streak.fruitless >= FRUITLESS_CRASHES) log.warn(describeFruitless(streak));
}

/** A step that was renamed would start afresh, and do its committed work a second time. */
function checkStoredSteps(job: Job, graph: FlowGraph, stored: readonly string[]): void {
  const defined = new Set(allSteps(graph).map(({ name }) => name));
  const missing = stored.find((name) => !defined.has(name));
  if (missing === undefined) return;
  throw new JobDefinitionError(
    `This instance has committed work in step "${missing}", which job "${job.name}" no longer has. ` +
      "Put the step back under that name, or run the job anew with a different identifying parameter.",
  );
}
