import { planJob } from "../definition/flow-graph.ts";
import { storedParameters, type Job } from "../definition/job.ts";
import { CRASHED } from "../domain/exit-status.ts";
import type { JobExecutionSummary } from "../domain/job-execution.ts";
import { fromStoredParameters, instanceKey, type JobParameters } from "../domain/job-parameters.ts";
import {
  JobExecutionAlreadyRunningError,
  JobExecutionError,
  JobInstanceAlreadyCompleteError,
  JobRestartError,
} from "../domain/launch-errors.ts";
import { Abort } from "../engine/abort.ts";
import { launchParameters } from "../engine/launch-parameters.ts";
import { launch, type RunningJob } from "../engine/launch.ts";
import { codeOf, messageOf } from "../errors/errors.ts";
import { checkpointKey } from "../repository/checkpoints/checkpoint.ts";
import { findExecution, lastExecution, loadExecution } from "../repository/history/executions.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { SUPERSEDED } from "../repository/launches/launch.ts";
import { ownerState, readLease } from "../repository/launches/lease.ts";
import {
  findQueued,
  handBack,
  listQueued,
  queueLaunch,
  removeQueued,
  type QueuedLaunch,
} from "../repository/launches/queued-launches.ts";
import { closeAfter, settled, untilAborted } from "../runtime/awaitable.ts";
import { createLog, type Log } from "../secrets/log.ts";
import { versionOf } from "./job-version.ts";
import { MAX_LOSSES, Queues, type Queue, type QueueOptions } from "./queues.ts";
import type { WorkerContext } from "./worker.ts";

export interface EnqueueOptions extends QueueOptions {
  /** Runs the next instance, numbered by the parameter `run.id`. One that is unfinished is resumed first. */
  readonly next?: boolean | undefined;
}

export interface LaunchMessage {
  readonly id: string;
}

/**
 * Asks for a job to be run by a worker, and resolves once the repository holds the request. If that worker dies, another
 * resumes the job. Asking again for the same instance does not run it twice.
 */
export async function enqueue<Input>(
  repository: JobRepository,
  job: Job<Input>,
  params?: NoInfer<Input>,
  options: EnqueueOptions = {},
): Promise<void> {
  const store = storeOf(repository);
  // The cast holds because parameters are an object, whatever the schema's input type.
  const resolved = await launchParameters(store, job, (params ?? {}) as JobParameters, options);
  const { givenKey } = resolved;
  const parameters = storedParameters(job, resolved.params);
  const key = instanceKey(parameters);
  planJob(job, fromStoredParameters(parameters));
  const last = await lastExecution(store, job.name, givenKey);
  if (last?.status === "COMPLETED" && last.instance.key === key) {
    throw new JobInstanceAlreadyCompleteError(await loadExecution(store, last.id), []);
  }
  if (last?.endTime && last.instance.key === key && (last.status === "ABANDONED" || job.restartable === false)) {
    const reason = last.status === "ABANDONED" ? last.status : "NOT_RESTARTABLE";
    throw new JobRestartError(await loadExecution(store, last.id), reason);
  }

  const silent = createLog(() => {}, {});
  await closeAfter(new Queues(store, options, silent), async (queues) => {
    const request = { pool: queues.pool, job: job.name, version: versionOf(job), parameters, givenKey };
    const launch = { id: checkpointKey(job.name, key), ...request };
    const queue = await queues.queue<LaunchMessage>("launches");
    await queueLaunch(store, launch);
    await queues.attempt(notifyOfLaunch(queue, { ...launch, starts: 0 }));
  });
}

/** Tells the workers of a queued launch. BullMQ ignores a duplicate id, so any number of callers queue one message. */
export function notifyOfLaunch(
  queue: Queue<LaunchMessage>,
  { id, starts }: Pick<QueuedLaunch, "id" | "starts">,
): Promise<unknown> {
  return queue.add("launch", { id }, { jobId: `${id}-${starts}` });
}

/** The queued launches that this worker could run and that nobody is running. Their messages may have been lost. */
export async function unownedLaunches(context: WorkerContext): Promise<QueuedLaunch[]> {
  const found: QueuedLaunch[] = [];
  for (const each of await listQueued(context.store)) {
    if (each.pool !== context.queues.pool || !(each.job in context.versions)) continue;
    if (context.job(each.job, each.version) && !(await hasLiveOwner(context, each))) found.push(each);
  }
  return found;
}

/** Runs the queued launch that a message names, unless it is over or another worker has it. */
export async function serveLaunch(context: WorkerContext, { id }: LaunchMessage): Promise<void> {
  const queued = await findQueued(context.store, id);
  const job = queued?.pool === context.queues.pool && context.job(queued.job, queued.version);
  if (!queued || !job || (await hasLiveOwner(context, queued))) return;
  const log = createLog(context.environment.log, { job: job.name });
  const last = await executionOf(context, queued);
  if (!last || !isOver(queued, last)) {
    if (queued.starts < MAX_LOSSES) return run(context, job, queued, log);
    log.error(
      `Job "${job.name}" has lost ${MAX_LOSSES} workers, and is not resumed again. Its last execution is ${last?.id}.`,
    );
  }
  await removeQueued(context.store, queued);
}

async function executionOf(
  { store }: WorkerContext,
  { executionId }: QueuedLaunch,
): Promise<JobExecutionSummary | undefined> {
  return executionId === null ? undefined : findExecution(store, executionId);
}

async function hasLiveOwner(context: WorkerContext, queued: QueuedLaunch): Promise<boolean> {
  const execution = await executionOf(context, queued);
  const lease = execution && (await readLease(context.store, execution.instance.id));
  return lease !== undefined && ownerState(lease) === "alive";
}

async function run(context: WorkerContext, job: Job, queued: QueuedLaunch, log: Log): Promise<void> {
  const { environment, controls: worker } = context;
  if (worker.stop.signal.aborted) return;
  const controls = { stop: new Abort(), abort: new Abort() };
  try {
    const params = fromStoredParameters(queued.parameters);
    const condition = { type: "queued", id: queued.id } as const;
    const running = await launch(environment, job, { params, givenKey: queued.givenKey, condition }, controls);
    log.info(`Job "${job.name}" started as execution ${running.executionId}.`);
    await awaitEnd(context, queued.id, running, log);
  } catch (error) {
    if (error instanceof JobExecutionAlreadyRunningError || codeOf(error) === SUPERSEDED) return;
    // Whatever keeps it from starting here, such as a secret that is not set, may not do so on another worker.
    if (!(error instanceof JobExecutionError)) {
      return context.warnOnce(`Job "${job.name}" stays queued: ${messageOf(error)}`);
    }
    log.warn(error.message);
    await removeQueued(context.store, queued);
  }
}

/** Sees a run to its end, and then removes its request unless another worker is to go on with it. */
async function awaitEnd(context: WorkerContext, id: string, running: RunningJob, log: Log): Promise<void> {
  const { executionId, completion } = running;
  const { stop, abort } = context.controls;
  const ended = completion.then(
    ({ instance }) => log.info(`Job "${instance.jobName}", execution ${executionId}: COMPLETED.`),
    (error: unknown) => log.warn(messageOf(error)),
  );
  await settled(untilAborted(ended, stop.signal));
  // Handed back first, or the stop would look like an operator's, and the request would be removed.
  if (stop.signal.aborted) {
    await settled(handBack(context.store, id));
    running.stop();
    await untilAborted(ended, abort.signal).catch((reason: unknown) => running.fail(reason));
  }
  await ended;
  const queued = await findQueued(context.store, id);
  const last = queued && (await executionOf(context, queued));
  if (last && isOver(queued, last)) await removeQueued(context.store, queued);
}

/** Whether a request needs no further run, given that its execution has no live owner. */
function isOver({ starts }: QueuedLaunch, { status, exitStatus, endTime }: JobExecutionSummary): boolean {
  if (status === "STOPPED") return starts > 0;
  return status === "STOPPING" || (endTime !== null && exitStatus.code !== CRASHED);
}
