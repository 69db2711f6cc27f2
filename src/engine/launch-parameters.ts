import type { Job } from "../definition/job.ts";
import { resolveParameters } from "../definition/parameters.ts";
import { JobParametersError } from "../domain/errors.ts";
import { fromStoredParameters, instanceKey, toStoredParameters, type JobParameters } from "../domain/job-parameters.ts";
import { lastExecution, latestParameter, loadParameters } from "../repository/executions.ts";
import type { Store } from "../repository/job-repository.ts";

/** The identifying parameter that numbers the instances which are launched as "the next one". */
export const RUN_ID = "run.id";

/** The identifying parameter that ties a nested job's instance to one visit of the step that runs it. */
export const PARENT = "parent.step";

export interface LaunchParameters {
  readonly params: JobParameters;
  /** The key of what the launch itself said, by which the same launch finds its unfinished instance again. */
  readonly givenKey: string;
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
  const filledIn = Object.keys(valid).filter((name) => given[name] === undefined && !nonIdentifying.includes(name));
  const said = { ...given, ...(next ? withRunId(valid, "next") : valid) };
  const givenKey = instanceKey(toStoredParameters(said, [...nonIdentifying, ...filledIn]));
  if (!next && filledIn.length === 0) return { params: valid, givenKey };

  const last = await lastExecution(store, job.name, givenKey);
  const isOver = last?.status === "ABANDONED" || last?.status === "COMPLETED";
  const mayResume = job.restartable !== false || last?.endTime === null;
  if (last && !isOver && mayResume) {
    const stored = (await loadParameters(store, [last.id])).get(last.id) ?? [];
    // A password is not stored, so it can only come from this launch.
    const kept = stored.filter(({ name, type }) => type !== "redacted" && (name === RUN_ID || filledIn.includes(name)));
    return { params: { ...valid, ...fromStoredParameters(kept) }, givenKey };
  }
  if (!next) return { params: valid, givenKey };
  return {
    params: { ...valid, [RUN_ID]: Number((await latestParameter(store, job.name, RUN_ID)) ?? 0) + 1 },
    givenKey,
  };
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
  const secrets = stored.filter(({ type }) => type === "redacted").map(({ name }) => name);
  const fresh = [...(job.nonIdentifying ?? []), ...secrets].filter((name) => name in valid);
  const params = { ...Object.fromEntries(fresh.map((name) => [name, valid[name]])), ...fromStoredParameters(kept) };
  return { params, givenKey };
}
