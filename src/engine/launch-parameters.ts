import { storedParameters, type Job } from "../definition/job.ts";
import { resolveParameters } from "../definition/parameters.ts";
import type { JobExecutionSummary } from "../domain/job-execution.ts";
import {
  fromStoredParameters,
  instanceKey,
  PARENT,
  RUN_ID,
  toStoredParameters,
  type JobParameters,
} from "../domain/job-parameters.ts";
import { JobParametersError } from "../errors/errors.ts";
import { lastExecution, lastPurgedRunId, latestParameter, loadParameters } from "../repository/history/executions.ts";
import type { Store } from "../repository/job-repository.ts";
import type { LaunchTerms } from "../repository/launches/launch.ts";

export interface LaunchParameters extends LaunchTerms {
  readonly params: JobParameters;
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
  const givenKey = instanceKey(storedParameters(job, stated, filledIn));
  if (!next && filledIn.length === 0) return { params: valid, givenKey };

  const last = await lastExecution(store, job.name, givenKey);
  const isOver = last?.status === "ABANDONED" || last?.status === "COMPLETED";
  const mayResume = job.restartable !== false || last?.endTime === null;
  if (last && !isOver && mayResume) {
    const stored = (await loadParameters(store, [last.id])).get(last.id) ?? [];
    // A password is not stored, so it can only come from this launch.
    const kept = stored.filter(({ name, type }) => type !== "redacted" && (name === RUN_ID || filledIn.includes(name)));
    return { params: sameInstanceAs(last, job, { ...valid, ...fromStoredParameters(kept) }), givenKey };
  }
  if (!next) return { params: valid, givenKey };
  // In this order, since a purge records a number before it deletes the run.
  const latest = Number((await latestParameter(store, job.name, RUN_ID)) ?? 0);
  return { params: { ...valid, [RUN_ID]: Math.max(latest, await lastPurgedRunId(store, job.name)) + 1 }, givenKey };
}

/** A token is not stored, so it comes from this launch. If it identifies and has changed, a second instance would start. */
function sameInstanceAs(last: JobExecutionSummary, job: Job, params: JobParameters): JobParameters {
  const stored = storedParameters(job, params);
  const token = stored.find(({ identifying, hiddenText }) => identifying && hiddenText !== undefined);
  if (!token || instanceKey(stored) === last.instance.key) return params;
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
  const givenKey = instanceKey(toStoredParameters({ [PARENT]: parent }, []));
  const last = await lastExecution(store, job.name, givenKey);
  if (!last || last.status === "ABANDONED") return { params: valid, givenKey };

  const stored = (await loadParameters(store, [last.id])).get(last.id) ?? [];
  const kept = stored.filter(({ identifying, type }) => identifying && type !== "redacted");
  // A password is not stored, so it can only come from this launch.
  const secrets = stored.filter(({ type }) => type === "redacted" || type === "secret").map(({ name }) => name);
  const fresh = [...(job.nonIdentifying ?? []), ...secrets].filter((name) => name in valid);
  const params = { ...Object.fromEntries(fresh.map((name) => [name, valid[name]])), ...fromStoredParameters(kept) };
  return { params: sameInstanceAs(last, job, params), givenKey };
}
