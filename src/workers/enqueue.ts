import { versionOf } from "../definition/code-version.ts";
import { storedParameters, type Job, type LaunchArguments } from "../definition/job.ts";
import { resolveParameters } from "../definition/parameters.ts";
import type { JobExecution, JobExecutionSummary } from "../domain/job-execution.ts";
import { fromStoredParameters, instanceKey, RUN_ID, type JobParameters } from "../domain/job-parameters.ts";
import { EarlierInstanceError, JobInstanceAlreadyCompleteError, JobRestartError } from "../domain/launch-errors.ts";
import { launchParameters } from "../engine/launch-parameters.ts";
import { lastExecutionOfWork } from "../engine/work/same-work.ts";
import { checkpointKey } from "../repository/checkpoints/checkpoint.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import { ownerState, readLease } from "../repository/launches/lease.ts";
import { findQueued, queueLaunch, type QueuedLaunch } from "../repository/launches/queued-launches.ts";
import { listWorkers } from "../repository/launches/workers.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import { createLog } from "../secrets/log.ts";
import { Queues, type QueueOptions } from "./queues.ts";
import { stateTerms } from "./request-terms.ts";

export interface EnqueueOptions extends QueueOptions {
  /** Runs the next instance, numbered by `run.id`, after those that are queued or running. A failed one is resumed instead. */
  readonly next?: boolean | undefined;
}

export interface LaunchMessage {
  readonly id: string;
}

/**
 * Asks for a job to be run by a worker, and resolves once the repository holds the request. If that worker dies, another
 * resumes the job. Asking again for the same instance does not run it twice.
 */
export function enqueue<Input>(
  repository: JobRepository,
  job: Job<Input>,
  ...rest: LaunchArguments<Input, EnqueueOptions>
): Promise<void>;
export async function enqueue(
  repository: JobRepository,
  job: Job,
  params?: unknown,
  options: EnqueueOptions = {},
): Promise<void> {
  const store = storeOf(repository);
  // The cast holds because parameters are an object, whatever the schema's input type.
  const given = (params ?? {}) as JobParameters;
  const { givenKey, deferred, params: resolved } = await launchParameters(store, job, given, options);
  const first = await requestFor(store, job, resolved);
  const { id, parameters, last, after } = options.next ? await nextFree(store, job, given, first) : first;
  if (last?.status === "COMPLETED") throw new JobInstanceAlreadyCompleteError(last, []);
  if (last?.endTime && (last.status === "ABANDONED" || job.restartable === false)) {
    const reason = last.status === "ABANDONED" ? last.status : "NOT_RESTARTABLE";
    throw new JobRestartError(last, reason);
  }

  const silent = createLog(() => {}, {});
  await closeAfter(new Queues(store, options, silent), async (queues) => {
    const [{ pool }, version] = [queues, versionOf(job)];
    const queue = await queues.queue<LaunchMessage>("launches");
    const wasServed = await isServed(store, { job: job.name, pool, version });
    const terms = await stateTerms(store, job, parameters);
    const request = { id, pool, job: job.name, version, parameters, givenKey, terms, wasServed, after };
    await queueLaunch(store, request, last?.instance.id);
    await queues.attempt(queue.add("launch", { id }, { jobId: `${id}-0` }));
  });
  if (last && deferred) throw new EarlierInstanceError(last, deferred);
}

interface Request extends Pick<QueuedLaunch, "id" | "parameters" | "after"> {
  readonly last: JobExecution | undefined;
}

async function requestFor(store: Store, job: Job, params: JobParameters): Promise<Request> {
  const parameters = storedParameters(job, params);
  const id = checkpointKey(job.name, instanceKey(parameters));
  return { id, parameters, last: await lastExecutionOfWork(store, job, parameters) };
}

/** A run that is queued or under way cannot stand for this one: it may have passed what this one is asked for. */
async function nextFree(store: Store, job: Job, given: JobParameters, first: Request): Promise<Request> {
  let request = first;
  let after: QueuedLaunch["after"];
  for (let runId = Number(fromStoredParameters(first.parameters)[RUN_ID]) + 1; ; runId++) {
    const { id, parameters, last } = request;
    if ((await findQueued(store, id)) || (await isLive(store, last))) after = { id, parameters };
    else if (last?.status !== "COMPLETED" && (request === first || !last)) return { ...request, after };
    request = await requestFor(store, job, { ...(await resolveParameters(job, given)), [RUN_ID]: runId });
  }
}

/** Whether a live process runs the instance of `execution`. */
export async function isLive(store: Store, execution: JobExecutionSummary | undefined): Promise<boolean> {
  const lease = execution && (await readLease(store, execution.instance.id));
  return lease !== undefined && ownerState(lease) === "alive";
}

/** Whether a worker that takes work has a launch's own version. */
export async function isServed(
  store: Store,
  { job, pool, version }: Pick<QueuedLaunch, "job" | "pool" | "version">,
): Promise<boolean> {
  const workers = await listWorkers(store);
  return workers.some((each) => each.status === "working" && each.pool === pool && each.versions[job] === version);
}
