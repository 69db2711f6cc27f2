import { planJob } from "../definition/flow-graph.ts";
import type { Job } from "../definition/job.ts";
import { storedParameters } from "../definition/secrets.ts";
import { fromStoredParameters, instanceKey, type JobParameters } from "../domain/job-parameters.ts";
import { JobInstanceAlreadyCompleteError, JobRestartError } from "../domain/launch-errors.ts";
import { createLog } from "../secrets/log.ts";
import { launchParameters } from "../engine/launch-parameters.ts";
import { checkpointKey } from "../repository/checkpoints/checkpoint.ts";
import { lastExecution, loadExecution } from "../repository/history/executions.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { QueuedLaunches, type QueuedLaunch } from "../repository/launches/queued-launches.ts";
import { versionOf } from "./job-version.ts";
import { Queues, type Queue, type QueueOptions } from "./queues.ts";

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

  const queues = new Queues(
    store,
    options,
    createLog(() => {}, {}),
  );
  const launch = {
    id: checkpointKey(job.name, key),
    pool: queues.pool,
    job: job.name,
    version: versionOf(job),
    parameters,
    givenKey,
  };
  try {
    const queue = await queues.queue<LaunchMessage>("launches");
    await new QueuedLaunches(store).add(launch);
    await queues.attempt(notifyOfLaunch(queue, { ...launch, starts: 0 }));
  } finally {
    await queues.close();
  }
}

/** Tells the workers of a queued launch. BullMQ ignores a duplicate id, so any number of callers queue one message. */
export function notifyOfLaunch(
  queue: Queue<LaunchMessage>,
  { id, starts }: Pick<QueuedLaunch, "id" | "starts">,
): Promise<unknown> {
  return queue.add("launch", { id }, { jobId: `${id}-${starts}` });
}
