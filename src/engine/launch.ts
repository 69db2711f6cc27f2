import { within } from "../database/ambient.ts";
import { allSteps, drawFlow, planJob, type FlowGraph } from "../definition/flow-graph.ts";
import { inheritSecrets, storedParameters, type Job } from "../definition/job.ts";
import type { JobListener } from "../definition/listeners.ts";
import { checkLocks, type Locks } from "../definition/step.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import { JobInstanceAlreadyCompleteError } from "../domain/launch-errors.ts";
import { instanceKey, type JobParameter, type JobParameters } from "../domain/job-parameters.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { MismatchRemedy } from "../repository/checkpoints/target-checkpoint.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import { crashStreak, describeFruitless, FRUITLESS_CRASHES } from "../repository/launches/crashes.ts";
import { isUnattended, startExecution } from "../repository/launches/launch.ts";
import { describeOwner } from "../repository/launches/lease.ts";
import { Ownership } from "../repository/launches/ownership.ts";
import { sweepStrays } from "../repository/stray-uploads.ts";
import { settled } from "../runtime/awaitable.ts";
import { createLog, redactEntry, type Log, type LogEntry } from "../secrets/log.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { Abort, Cancellation } from "./abort.ts";
import type { Rehearsal } from "./dry-run/rehearsal.ts";
import { finalizeCounts } from "./final-counts.ts";
import { PendingChanges } from "./flow-trail.ts";
import { recordHistory } from "./history-recorder.ts";
import { TaskletTimes } from "./inputs/tasklet-times.ts";
import { runJob, type JobRun, type OuterStep } from "./job-run.ts";
import { nestedParameters, type LaunchParameters } from "./launch-parameters.ts";
import { LockScope } from "./lock-scope.ts";
import { LogRecorder } from "./log-recorder.ts";
import { noteVersion } from "./remote-services.ts";
import { checkTick, recurrenceOf, type OuterLaunch } from "./work/recurrence.ts";
import { errorFor, unreadInput } from "./work/refusal.ts";
import { followRenewal } from "./work/renewed-credentials.ts";
import { identify, type Identity } from "./work/same-work.ts";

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
  const store = storeOf(repository);
  // An entry may come from a thread, which does not know the secrets.
  const logSafely = (entry: LogEntry): void => log(redactEntry(entry));
  return {
    store,
    leaseDuration: leaseMilliseconds(lease),
    listeners,
    log: logSafely,
    executionLogs: new LogRecorder(store, logSafely),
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
  /** Leads to `log` too, and keeps an execution's entries in the repository. */
  readonly executionLogs: LogRecorder;
  /** Set in a dry run. */
  readonly rehearsal?: Rehearsal;
}

/** The two ways of ending a job from outside. */
export interface Controls {
  /** After the work in hand. */
  readonly stop: Abort;
  /** At once. */
  readonly abort: Abort;
  /** Whether the process has been told to end, as at a deployment. */
  readonly isTerminated?: () => boolean;
}

/** A job that has been started, and runs in this process. */
export interface RunningJob {
  readonly executionId: number;
  readonly instanceId: number;
  /** Set if the launch has gone to an unfinished instance with earlier defaults: its own, which have not run. */
  readonly deferred?: string | undefined;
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
  defined: Job,
  { params: asked, resumes, defaults, ...request }: LaunchParameters,
  controls: Controls,
  outer?: OuterStep & { readonly launch: OuterLaunch },
): Promise<RunningJob> {
  const { store, rehearsal } = environment;
  const job = rehearsal?.job(defined) ?? defined;
  const log = createLog(environment.log, { job: job.name });
  const plan = planLaunch(job, asked);
  if (!resumes && !outer) await checkTick(job, plan.parameters);
  const recurrence = await recurrenceOf(job, plan.parameters, outer?.launch);
  if (recurrence === "once" && !outer) await followRenewal(store, job, plan.parameters, environment.onMismatch);
  const work = { job, parameters: plan.parameters, givenKey: request.givenKey, recurrence };
  const file = { job, params: asked, graph: plan.graph, log, resumes, defaults, condition: request.condition };
  const copied = await rehearsal?.admit(
    { ...file, outermostId: outer?.outermost?.instanceId },
    plan.parameters,
    recurrence,
  );
  const { identity, ...fileTerms } = job.inbox
    ? await (
        await import("./work/file-identity.ts")
      ).identifyByFile(store, job.inbox, { ...file, outermostId: outer?.outermost?.instanceId })
    : {};
  const { key, adopted }: Identity = resumes
    ? { key: resumes }
    : (copied ?? identity ?? (await identify(store, { ...work, outer: outer?.launch })));
  const params = { ...asked, ...adopted };
  const { graph, locks, parameters } = adopted ? planLaunch(job, params) : plan;
  const refused = { job, key, graph, params, log };
  const own = instanceKey(plan.parameters);
  const unread = request.condition?.type === "tick" && key !== own && (await unreadInput(store, refused));
  if (unread) {
    // As a failed run of its own, the tick stays on the account and holds up no other.
    controls.abort.abort(unread);
    return launch(environment, job, { ...request, params: asked, resumes: own }, controls);
  }
  noteVersion(job, allSteps(graph));
  const started = await startExecution(store, {
    ...request,
    ...fileTerms,
    jobName: job.name,
    key,
    parameters,
    flow: drawFlow(graph),
    restartable: job.restartable !== false,
    hasAlerts: job.alerts !== undefined,
    module: job.module,
    leaseDuration: environment.leaseDuration,
    signal: controls.stop.signal,
    checkSteps: (names) => checkStoredSteps(job, graph, names),
    onCrashed: (instanceId, lastId) => warnOfCrashes(store, instanceId, lastId, log),
    // A business database that is away keeps no launch from starting. The step's own claim then says so, or counts.
    onLost: (lease) => settled(finalizeCounts(store, graph, { jobName: job.name, key }, lease)),
    onWait: (lease) =>
      log.info(`Execution ${lease.executionId} is held by ${describeOwner(lease)}. Watching its lease.`),
  });
  if (!(started instanceof Ownership)) {
    const refusal = await errorFor(store, started, refused, outer?.launch);
    if (refusal instanceof JobInstanceAlreadyCompleteError) await sweep(store, job, graph, log);
    throw refusal;
  }

  const { executionId, instanceId } = started;
  const fail = (error: unknown): void => controls.abort.abort(error);
  const stop = (): void => controls.stop.abort(new Cancellation("The job was asked to stop."));
  const run: JobRun = {
    job,
    params,
    instance: { jobName: job.name, key },
    onMismatch: environment.onMismatch,
    ownership: started,
    rehearsal,
    locks: new LockScope(started, { step: null, locks, steps: () => allSteps(graph) }, outer?.locks),
    pending: new PendingChanges(),
    outer,
    outermost: outer?.outermost ?? { instanceId, fail, tasklets: new TaskletTimes() },
    listeners: [recordHistory(started), ...environment.listeners, ...(job.listeners ?? [])],
    log: environment.executionLogs.of(executionId),
    stopping: controls.stop.signal,
    stop,
    isToResume: () => isUnattended(request) && controls.isTerminated?.() === true,
    async runNested(nested, given, around) {
      const inner = { stop: new Abort(controls.stop.signal), abort: new Abort(around.signal) };
      try {
        const own = inheritSecrets({ module: job.module, ...nested }, given);
        const terms = await nestedParameters(store, own.job, own.given, around.key);
        const { acceptLateStatement } = request;
        const step = {
          ...around,
          launch: { instanceId, parameters, recurrence, job, graph, step: around.step, key: around.key },
        };
        const running = await launch(environment, own.job, { ...terms, acceptLateStatement }, inner, step);
        return await running.completion;
      } finally {
        inner.stop.release();
        inner.abort.release();
      }
    },
  };
  const completion = runToSettlement(run, graph, controls.abort)
    .then((execution) => sweep(store, job, graph, log).then(() => execution))
    .finally(() => environment.executionLogs.finish(executionId));
  return { executionId, instanceId, completion, stop, fail };
}

async function runToSettlement(run: JobRun, graph: FlowGraph, abort: Abort): Promise<JobExecution> {
  const { executionId } = run.ownership;
  // A job that a tasklet launches is no part of that tasklet's transaction.
  const running = within(run.rehearsal?.code, () => runJob(run, graph, abort));
  let error: unknown;
  await running.catch((thrown: unknown) => (error = thrown));
  await Promise.allSettled(run.listeners.map(async (listener) => listener.onSettled?.({ executionId, error })));
  return running;
}

/** Removes the stray uploads of a job and of those nested in it. The launch has its outcome by now, and keeps it. */
async function sweep(store: Store, job: Job, graph: FlowGraph, log: Log): Promise<void> {
  const nested = allSteps(graph).flatMap((step) => (step.type === "job" ? [step.job] : []));
  for (const each of new Set([job, ...nested])) await settled(sweepStrays(store, each, log));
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
