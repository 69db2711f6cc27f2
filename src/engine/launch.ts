import { allSteps, drawFlow, planJob, type FlowGraph } from "../definition/flow-graph.ts";
import { inheritSecrets, storedParameters, type Job } from "../definition/job.ts";
import type { JobListener } from "../definition/listeners.ts";
import { stepOf } from "../definition/partitioned.ts";
import { checkLocks, databasesOf, type Locks, type Step } from "../definition/step.ts";
import { decodeContext, WorkingContext } from "../domain/execution-context.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import { instanceKey, type JobParameter, type JobParameters } from "../domain/job-parameters.ts";
import { JobInstanceAlreadyCompleteError, JobRestartError } from "../domain/launch-errors.ts";
import { asPlanned, type PlannedPartition } from "../domain/partition.ts";
import { JobDefinitionError, messageOf } from "../errors/errors.ts";
import { ELSEWHERE, lastCheckpoint } from "../repository/checkpoints/checkpoint.ts";
import type { MismatchRemedy } from "../repository/checkpoints/target-checkpoint.ts";
import { findExecution, findPurged, loadExecution } from "../repository/history/executions.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import { crashStreak, describeFruitless, FRUITLESS_CRASHES } from "../repository/launches/crashes.ts";
import { startExecution, type Refusal } from "../repository/launches/launch.ts";
import { describeOwner } from "../repository/launches/lease.ts";
import { Ownership } from "../repository/launches/ownership.ts";
import { listPartitions } from "../repository/partitions/partitions.ts";
import { createLog, redactEntry, type Log, type LogEntry } from "../secrets/log.ts";
import { decode } from "../values/codec.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { Abort, Cancellation } from "./abort.ts";
import { kindOf } from "./chunk/chunk-loop.ts";
import { databaseScope } from "./database-scope.ts";
import { PendingChanges } from "./flow-trail.ts";
import { recordHistory } from "./history-recorder.ts";
import { runJob, type JobRun, type OuterStep } from "./job-run.ts";
import { nestedParameters, type LaunchParameters } from "./launch-parameters.ts";
import { LockScope } from "./lock-scope.ts";
import { noteVersion } from "./remote-services.ts";

/** What a launcher or a worker is told about all the jobs that it runs. */
export interface EnvironmentOptions {
  /** How long this process may stay silent before another may take its jobs over. Default `"30s"`. */
  readonly lease?: Duration | undefined;
  /** What to do when a step's business database and the repository disagree about its work. The default is to fail. */
  readonly onMismatch?: MismatchRemedy | undefined;
  /** Listeners for every job, such as for metrics or progress. */
  readonly listeners?: readonly JobListener[] | undefined;
  /** Takes what jobs log. The default prints all but `debug` to standard error. */
  readonly log?: ((entry: LogEntry) => void) | undefined;
}

const MIN_LEASE_MS = 100;

export function environmentOf(repository: JobRepository, options: EnvironmentOptions): Environment {
  const { lease = "30s", listeners = [], log = printEntry, onMismatch } = options;
  return {
    store: storeOf(repository),
    leaseDuration: leaseMilliseconds(lease),
    listeners,
    // An entry may come from a thread, which does not know the secrets.
    log: (entry) => log(redactEntry(entry)),
    onMismatch,
  };
}

export function leaseMilliseconds(lease: string): number {
  const duration = Math.round(milliseconds(lease, "lease"));
  if (duration < MIN_LEASE_MS) throw new JobDefinitionError(`A lease must last at least ${MIN_LEASE_MS}ms.`);
  return duration;
}

function printEntry({ level, message, fields }: LogEntry): void {
  if (level !== "debug") console.error(`batchwright ${level}: ${message}`, fields);
}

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
  { params, ...request }: LaunchParameters,
  controls: Controls,
  outer?: OuterStep,
): Promise<RunningJob> {
  const { store } = environment;
  const log = createLog(environment.log, { job: job.name });
  const { graph, locks, parameters } = planLaunch(job, params);
  noteVersion(job, allSteps(graph));
  const key = instanceKey(parameters);
  const started = await startExecution(store, {
    ...request,
    jobName: job.name,
    parameters,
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
    async runNested(nested, given, around) {
      const inner = { stop: new Abort(controls.stop.signal), abort: new Abort(around.signal) };
      try {
        const own = inheritSecrets({ module: job.module, ...nested }, given);
        const parameters = await nestedParameters(store, own.job, own.given, around.key);
        const { acceptLateStatement } = request;
        const running = await launch(environment, own.job, { ...parameters, acceptLateStatement }, inner, around);
        return await running.completion;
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
  const running = runJob(run, graph, abort);
  let error: unknown;
  await running.catch((thrown: unknown) => (error = thrown));
  await Promise.allSettled(run.listeners.map(async (listener) => listener.onSettled?.({ executionId, error })));
  return running;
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

/**
 * The inputs that differ from what a completed instance read. Tomorrow's file under today's name looks like a command
 * that was merely run twice, and must not be passed over as one.
 */
async function changedInputs(
  store: Store,
  graph: FlowGraph,
  completed: JobExecution,
  { params, log }: { readonly params: JobParameters; readonly log: Log },
): Promise<string[]> {
  const { id: executionId, instance } = completed;
  const changed = new Set<string>();
  for (const { step, name, partition } of await withPartitions(store, instance.id, allSteps(graph))) {
    if (step.type !== "chunk" || !step.reader.changedInput) continue;
    const checkpoint = await lastCheckpoint(store, store.database, instance.id, name);
    if (checkpoint?.phase !== "completed" || checkpoint.kind.replace(ELSEWHERE, "") !== kindOf(step)) continue;
    const { key, epoch } = checkpoint;
    try {
      const input = await step.reader.changedInput(decode(checkpoint.position), {
        params,
        context: new WorkingContext(decodeContext(checkpoint.context)),
        jobContext: new WorkingContext(completed.context),
        signal: new AbortController().signal,
        log,
        step: { job: instance.jobName, name, instanceId: instance.id, executionId, key, epoch, partition },
        ...databaseScope({ store, executionId }, await store.business.open(databasesOf(step).usual)),
      });
      if (input !== undefined) changed.add(input);
    } catch (error) {
      changed.add(`The input of step "${name}", which could not be checked (${messageOf(error)}),`);
    }
  }
  return [...changed];
}

interface Checkpointed {
  readonly step: Step;
  readonly name: string;
  readonly partition?: PlannedPartition;
}

/** Each step under the name of its checkpoint, with a partitioned one replaced by its partitions. */
async function withPartitions(store: Store, instanceId: number, steps: readonly Step[]): Promise<Checkpointed[]> {
  const partitions = await listPartitions(store, instanceId);
  return steps.flatMap((step): Checkpointed[] => {
    if (step.type !== "partitioned") return [{ step, name: step.name }];
    const own = partitions.filter((each) => each.step === step.name);
    return own.map((each) => ({ step: stepOf(step, each), name: each.stepName, partition: asPlanned(each) }));
  });
}
