import type { Job } from "../../definition/job.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import {
  fromStoredParameters,
  instanceKey,
  replayNumberOf,
  RUN_ID,
  SCHEDULED_TIME,
  type JobParameter,
  type JobParameters,
} from "../../domain/job-parameters.ts";
import { UNDONE } from "../../domain/undo.ts";
import { searchExecutions } from "../../repository/history/execution-search.ts";
import {
  findExecution,
  findExecutions,
  findPurged,
  loadLaunch,
  loadParameters,
} from "../../repository/history/executions.ts";
import type { Store } from "../../repository/job-repository.ts";
import { instanceFor, instancesOf, lastExecutionId, type Series } from "../../repository/launches/work.ts";
import { recurrenceOf, type OuterLaunch, type Recurrence } from "./recurrence.ts";
import { daysIn, speltAs, workKeys, workParameters } from "./work-keys.ts";

interface Launch {
  readonly job: Job;
  readonly parameters: readonly JobParameter[];
  readonly givenKey: string;
  readonly recurrence: Recurrence;
  readonly outer: OuterLaunch | undefined;
}

/** The instance in which a launch's work is done. */
export interface Identity {
  readonly key: string;
  /** Set if another launch began it: the values of that one which replace this one's. */
  readonly adopted?: JobParameters;
}

/** Every launch passes through here, so that one piece of work has one instance, whoever asks for it and in what words. */
export async function identify(store: Store, launch: Launch): Promise<Identity> {
  const { job, parameters, recurrence } = launch;
  const own = instanceKey(parameters);
  if (recurrence === "each time") return { key: own };
  const series = seriesOf(launch);
  const keys = [...workKeys(parameters), ...(series ? [] : await unclaimedInstance(store, launch))];
  const key = await instanceFor(store, { jobName: job.name, keys: [...new Set(keys)] }, own, series);
  const lastId = key === own ? undefined : await lastExecutionId(store, job.name, key);
  return lastId === undefined ? { key } : { key, adopted: await adoptedFrom(store, lastId, parameters) };
}

/** How the work that some parameters ask for stands, for a caller who does not launch it yet. It claims nothing. */
export async function lastExecutionOfWork(
  store: Store,
  job: Job,
  parameters: readonly JobParameter[],
): Promise<JobExecution | undefined> {
  const own = instanceKey(parameters);
  const isOnce = (await recurrenceOf(job, parameters, undefined)) === "once";
  const [key = own] = isOnce
    ? await instancesOf(store, { jobName: job.name, keys: [own, ...workKeys(parameters)] })
    : [];
  return lastExecutionUnder(store, job.name, key);
}

/** The last execution of the instance with this key, even if that has been purged. */
export async function lastExecutionUnder(
  store: Store,
  jobName: string,
  key: string,
): Promise<JobExecution | undefined> {
  const id = await lastExecutionId(store, jobName, key);
  return id === undefined ? findPurged(store, jobName, key) : findExecution(store, id);
}

function seriesOf({ recurrence, outer, givenKey: member }: Launch): Series | undefined {
  const recurring = outer ? `recurring in ${outer.job.name}` : "recurring";
  if (recurrence === "perhaps again") return { name: recurring, member };
  // A flow that has the same job twice, or in a loop, means it.
  return outer && { name: `in ${outer.instanceId}`, within: recurring, member };
}

/** The key of the instance in which a schedule or a job did a day's work under release 0.1.0, which claimed no keys. */
async function unclaimedInstance(store: Store, { job, parameters }: Launch): Promise<string[]> {
  const work = workParameters(parameters);
  if (daysIn(work).length === 0) return [];
  const texts = Object.fromEntries(work.map(({ name, text }) => [name, text]));
  const found = await findExecutions(store, await searchExecutions(store, { job: job.name, parameters: texts }, 100));
  const last = found.find((each) => replayNumberOf(each.parameters) === undefined);
  const stored = (last && (await loadParameters(store, [last.id])).get(last.id)) ?? [];
  if (!last || last.exitStatus.code === UNDONE || instanceKey(workParameters(stored)) !== instanceKey(work)) return [];
  return (await recurrenceOf(job, stored, undefined)) === "each time" ? [] : [last.instance.key];
}

export async function adoptedFrom(
  store: Store,
  executionId: number,
  given: readonly JobParameter[],
): Promise<JobParameters> {
  const stored = (await loadParameters(store, [executionId])).get(executionId) ?? [];
  const { directory = "" } = (await loadLaunch(store, executionId)) ?? {};
  const adopted = stored.flatMap((earlier) => {
    if (earlier.name === SCHEDULED_TIME || earlier.name === RUN_ID) return [earlier];
    const own = given.find(({ name, text }) => name === earlier.name && text !== earlier.text);
    const mayBePath = own?.identifying && (own.type === "string" || own.type === "encoded");
    return mayBePath ? [speltAs(own, earlier, directory)] : [];
  });
  return fromStoredParameters(adopted);
}
