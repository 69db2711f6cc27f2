import { setTimeout as sleep } from "node:timers/promises";
import { storedParameters, type Job } from "../definition/job.ts";
import { resolveParameters } from "../definition/parameters.ts";
import type { JobExecutionSummary } from "../domain/job-execution.ts";
import {
  fromStoredParameters,
  instanceKey,
  PARENT,
  RUN_ID,
  SCHEDULED_TIME,
  type JobParameter,
  type JobParameters,
} from "../domain/job-parameters.ts";
import { JobParametersError } from "../errors/errors.ts";
import {
  findExecutions,
  lastExecution,
  lastPurgedRunId,
  latestParameter,
  loadParameters,
} from "../repository/history/executions.ts";
import { nestedLaunchKey } from "../repository/history/nesting.ts";
import type { Store } from "../repository/job-repository.ts";
import type { LaunchTerms } from "../repository/launches/launch.ts";
import { givenKeyFor, instancesOf, lastExecutionId } from "../repository/launches/work.ts";
import { workKeys } from "./work/work-keys.ts";

export interface LaunchParameters extends LaunchTerms {
  readonly params: JobParameters;
  /** The key of the instance, where the launch is known to go on with one. */
  readonly resumes?: string;
  /** For a job with an inbox, the identifying parameters that were not given. */
  readonly defaults?: readonly string[];
  /** The defaults that the launch would have had, if it goes to an unfinished instance with others. */
  readonly deferred?: string | undefined;
}

/**
 * The parameters with which to launch. A default such as today's date, or the next run's number, would make the same
 * command mean a new instance after a crash. So while the last such launch is unfinished, its values are used again.
 */
export async function launchParameters(
  store: Store,
  job: Job,
  given: JobParameters,
  { next }: { readonly next?: boolean | undefined },
): Promise<LaunchParameters> {
  const { nonIdentifying = [] } = job;
  const valid = await resolveParameters(job, given);
  const filledIn = Object.keys(valid).filter(
    (name) => given[name] === undefined && !nonIdentifying.includes(name) && !job.secrets?.[name],
  );
  const stated = { ...given, ...(next ? withRunId(valid, "next") : valid) };
  const command = storedParameters(job, stated, filledIn);
  const ownKey = instanceKey(command);
  if (!next && filledIn.length === 0) return { params: valid, givenKey: ownKey };

  // The file's content says which instance this is, and so whose defaults hold.
  if (!next && job.inbox && job.inbox.param in valid) return { params: valid, givenKey: ownKey, defaults: filledIn };

  // Each tick is a command of its own.
  const isTick = SCHEDULED_TIME in valid;
  const givenKey = isTick ? ownKey : await givenKeyFor(store, { jobName: job.name, keys: workKeys(command) }, ownKey);
  // Release 0.1.0 filed each spelling of a command under its own key.
  for (const key of new Set([ownKey, givenKey])) {
    const last = await lastUnfinished(store, job, key);
    if (!last) continue;
    const stored = (await loadParameters(store, [last.id])).get(last.id) ?? [];
    // A password is not stored, so it can only come from this launch.
    const kept = stored.filter(({ name, type }) => type !== "redacted" && (name === RUN_ID || filledIn.includes(name)));
    const params = await sameInstanceAs(store, last, job, { ...valid, ...fromStoredParameters(kept) });
    return { params, givenKey, deferred: isTick ? undefined : await changedDefaults(job, given, valid, kept, last) };
  }
  return { params: next ? await nextRun(store, job, valid) : valid, givenKey };
}

/** The last execution of the instance that a command last launched, unless that is over, by whichever command. */
async function lastUnfinished(store: Store, job: Job, givenKey: string): Promise<JobExecutionSummary | undefined> {
  const launched = await lastExecution(store, job.name, givenKey);
  const id = launched && (await lastExecutionId(store, job.name, launched.instance.key));
  const [last] = id === undefined ? [] : await findExecutions(store, [id]);
  const isOver = last?.status === "ABANDONED" || last?.status === "COMPLETED";
  return !isOver && (job.restartable !== false || last?.endTime === null) ? last : undefined;
}

/** How long after its last sign of life a run is still taken to be that of the same day. */
const SAME_DAY_MS = 12 * 3_600_000;

/**
 * This launch's defaults, where they ask for other work than those that were `kept`. One that never comes out the same
 * twice, such as the time or a random id, says nothing about the work, and then only the instance's age can.
 */
async function changedDefaults(
  job: Job,
  given: JobParameters,
  valid: JobParameters,
  kept: readonly JobParameter[],
  last: JobExecutionSummary,
): Promise<string | undefined> {
  const differsIn = (others: readonly JobParameter[], { name, text }: JobParameter): boolean =>
    others.some((other) => other.name === name && other.text !== text);
  let changed = storedParameters(job, valid).filter((each) => differsIn(kept, each));
  if (changed.length > 0 && Date.now() - last.lastUpdated.getTime() < SAME_DAY_MS) {
    // Long enough for the clock to move.
    await sleep(5);
    const again = storedParameters(job, await resolveParameters(job, given));
    changed = changed.filter((each) => !differsIn(again, each));
  }
  return changed.map(({ name, text }) => `${name}=${text}`).join(" ") || undefined;
}

async function nextRun(store: Store, job: Job, params: JobParameters): Promise<JobParameters> {
  // In this order, since a purge records a number before it deletes the run.
  const latest = Number(await latestParameter(store, job.name, RUN_ID));
  const purged = await lastPurgedRunId(store, job.name);
  // The latest number is not the highest if it was given by hand.
  for (let id = Math.max(Number.isSafeInteger(latest + 1) ? latest : 0, purged) + 1; ; id++) {
    const numbered = { ...params, [RUN_ID]: id };
    const keys = workKeys(storedParameters(job, numbered));
    if ((await instancesOf(store, { jobName: job.name, keys })).length === 0) return numbered;
  }
}

/** A token is not stored, so it comes from this launch. If it identifies and has changed, a second instance would start. */
async function sameInstanceAs(
  store: Store,
  last: JobExecutionSummary,
  job: Job,
  params: JobParameters,
): Promise<JobParameters> {
  const stored = storedParameters(job, params);
  const token = stored.find(({ identifying, hiddenText }) => identifying && hiddenText !== undefined);
  if (!token || instanceKey(stored) === last.instance.key) return params;
  if ((await instancesOf(store, { jobName: job.name, keys: workKeys(stored) })).includes(last.instance.key))
    return params;
  throw new JobParametersError(
    `Execution ${last.id} is unfinished, and was launched with another "${token.name}", which identifies its instance. ` +
      "Resume it with that value, or abandon it.",
  );
}

export function withRunId(params: JobParameters, runId: unknown): JobParameters {
  if (RUN_ID in params) throw new JobParametersError(`The next instance sets "${RUN_ID}" by itself.`);
  return { ...params, [RUN_ID]: runId };
}

/**
 * The parameters of the job inside the step visit `parent`. The visit keeps to the instance that it began: with other
 * identifying values, a restart would start a second one and do the committed work again.
 */
export async function nestedParameters(
  store: Store,
  job: Job,
  given: JobParameters,
  parent: string,
): Promise<LaunchParameters> {
  const valid: JobParameters = { ...(await resolveParameters(job, given)), [PARENT]: parent };
  const givenKey = nestedLaunchKey(parent);
  const last = await lastExecution(store, job.name, givenKey);
  if (!last || last.status === "ABANDONED") return { params: valid, givenKey };

  const stored = (await loadParameters(store, [last.id])).get(last.id) ?? [];
  const kept = stored.filter(({ identifying, type }) => identifying && type !== "redacted");
  // A password is not stored, so it can only come from this launch.
  const secrets = stored.filter(({ type }) => type === "redacted" || type === "secret").map(({ name }) => name);
  const fresh = [...(job.nonIdentifying ?? []), ...secrets].filter((name) => name in valid);
  const params = { ...Object.fromEntries(fresh.map((name) => [name, valid[name]])), ...fromStoredParameters(kept) };
  return { params: await sameInstanceAs(store, last, job, params), givenKey, resumes: last.instance.key };
}
