import type { Job } from "../definition/job.ts";
import { CRASHED } from "../domain/exit-status.ts";
import { loggedMessage } from "../domain/failure.ts";
import type { JobExecutionSummary } from "../domain/job-execution.ts";
import { fromStoredParameters } from "../domain/job-parameters.ts";
import {
  JobExecutionAlreadyRunningError,
  JobInstanceAlreadyCompleteError,
  JobRestartError,
} from "../domain/launch-errors.ts";
import { Abort } from "../engine/abort.ts";
import { launch, type RunningJob } from "../engine/launch.ts";
import { lastExecutionOfWork } from "../engine/work/same-work.ts";
import { codeOf, messageOf } from "../errors/errors.ts";
import { findExecution } from "../repository/history/executions.ts";
import { SUPERSEDED } from "../repository/launches/launch.ts";
import {
  findQueued,
  handBack,
  listQueued,
  refuseQueued,
  removeQueued,
  type QueuedLaunch,
} from "../repository/launches/queued-launches.ts";
import { INSTANCE_STOPPED, isStopped } from "../repository/launches/unfinished.ts";
import { listWorkers } from "../repository/launches/workers.ts";
import { settled, untilAborted } from "../runtime/awaitable.ts";
import { createLog, type Log } from "../secrets/log.ts";
import { isLive, isServed } from "./enqueue.ts";
import { MAX_LOSSES } from "./queues.ts";
import { eraseTerms, termsFlaw } from "./request-terms.ts";
import type { WorkerContext } from "./worker-context.ts";

/** The ids of the queued launches of this worker's jobs that nobody is running. */
export async function unownedLaunches(context: WorkerContext): Promise<string[]> {
  const { store, queues, versions } = context;
  const found: string[] = [];
  for (const each of await listQueued(store, { pool: queues.pool, jobs: Object.keys(versions) })) {
    if (!(await isLive(store, await executionOf(context, each)))) found.push(each.id);
  }
  return found;
}

/** Runs a queued launch, unless it is over or another worker has it. One that may not start here stays, with the reason. */
export async function serveLaunch(context: WorkerContext, id: string): Promise<void> {
  const { store } = context;
  const queued = await findQueued(store, id);
  const job = queued?.pool === context.queues.pool && context.job(queued.job);
  if (!queued || !job) return;
  const last = await executionOf(context, queued);
  if (await isLive(store, last)) return;
  if (last && (isOver(queued, last) || (await isStopped(store, last.instance.id)))) return remove(context, job, queued);
  const log = createLog(context.environment.log, { job: job.name });
  const refuse = (why: string): Promise<void> => refuseQueued(store, queued, context.refuse(job.name, why));
  try {
    if (await mustFollow(context, job, queued))
      return await refuseQueued(store, queued, "The run before it has to end first.");
    const flaw = lossesFlaw(queued) ?? (await versionFlaw(context, queued)) ?? (await termsFlaw(store, job, queued));
    await (flaw ? refuse(flaw) : run(context, job, queued, log));
  } catch (error) {
    if (codeOf(error) === SUPERSEDED) return;
    if (error instanceof JobExecutionAlreadyRunningError) return refuseQueued(store, queued, error.message);
    // Whatever keeps it from starting here, such as a secret that is not set, may not do so on another worker.
    if (!isSettled(error)) return refuse(messageOf(error));
    log.warn(messageOf(error));
    await remove(context, job, queued);
  }
}

/** Whether a launch was refused because its work is done, or a person has ended it. */
function isSettled(error: unknown): boolean {
  if (error instanceof JobRestartError) return error.execution.status === "ABANDONED";
  return error instanceof JobInstanceAlreadyCompleteError || codeOf(error) === INSTANCE_STOPPED;
}

async function mustFollow({ store }: WorkerContext, job: Job, { after, executionId }: QueuedLaunch): Promise<boolean> {
  if (!after || executionId !== null) return false;
  return (
    (await findQueued(store, after.id)) !== undefined ||
    isLive(store, await lastExecutionOfWork(store, job, after.parameters))
  );
}

function lossesFlaw({ id, starts }: QueuedLaunch): string | undefined {
  if (starts < MAX_LOSSES) return undefined;
  return `it has lost ${MAX_LOSSES} workers. Enqueue it again, or cancel it with "batchwright dequeue ${id}"`;
}

/**
 * A launch goes to a worker that has its version. When a deployment has left none, it goes on under the code that there
 * is, as a restart by hand would. But workers that have yet to be deployed to must not take the first launch of new code.
 */
async function versionFlaw({ id, store, versions }: WorkerContext, queued: QueuedLaunch): Promise<string | undefined> {
  const { job, version, wasServed, executionId, createTime } = queued;
  if (versions[job] === version) return undefined;
  const isNewer = (await listWorkers(store)).some((each) => each.id === id && each.startTime >= createTime);
  if ((wasServed || executionId !== null || isNewer) && !(await isServed(store, queued))) return undefined;
  return `it is for version ${version}, and this worker has version ${versions[job]}`;
}

async function remove({ store }: WorkerContext, job: Job, queued: QueuedLaunch): Promise<void> {
  if (await removeQueued(store, queued)) await settled(eraseTerms(store, job, queued));
}

async function executionOf(
  { store }: WorkerContext,
  { executionId }: QueuedLaunch,
): Promise<JobExecutionSummary | undefined> {
  return executionId === null ? undefined : findExecution(store, executionId);
}

async function run(context: WorkerContext, job: Job, queued: QueuedLaunch, log: Log): Promise<void> {
  const { environment, controls: worker } = context;
  if (worker.stop.signal.aborted) return;
  const controls = { stop: new Abort(), abort: new Abort() };
  const params = fromStoredParameters(queued.parameters);
  const condition = { type: "queued", id: queued.id, executionId: queued.executionId } as const;
  const running = await launch(environment, job, { params, givenKey: queued.givenKey, condition }, controls);
  log.info(`Job "${job.name}" started as execution ${running.executionId}.`);
  await awaitEnd(context, job, queued.id, running, log);
}

/** Sees a run to its end, and then removes its request unless another worker is to go on with it. */
async function awaitEnd(context: WorkerContext, job: Job, id: string, running: RunningJob, log: Log): Promise<void> {
  const { executionId, completion } = running;
  const { stop, abort } = context.controls;
  const ended = completion.then(
    ({ instance }) => log.info(`Job "${instance.jobName}", execution ${executionId}: COMPLETED.`),
    (error: unknown) => log.warn(loggedMessage(error)),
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
  if (last && isOver(queued, last)) await remove(context, job, queued);
}

/** Whether a request needs no further run, given that its execution has no live owner. */
function isOver({ starts }: QueuedLaunch, { status, exitStatus, endTime }: JobExecutionSummary): boolean {
  if (status === "STOPPED") return starts > 0;
  return status === "STOPPING" || (endTime !== null && exitStatus.code !== CRASHED);
}
