import { JobParametersError } from "../errors/errors.ts";
import { toStoredParameters, type JobParameter, type JobParameters } from "../domain/job-parameters.ts";
import { readSecret, variableOf } from "../secrets/secrets.ts";
import type { Job } from "./job.ts";

/** The environment variable of each secret parameter. */
export function declaredSecrets({ secrets = {} }: Job): Readonly<Record<string, string>> {
  return Object.fromEntries(
    Object.entries(secrets).flatMap(([name, variable]) => (variable ? [[name, variable]] : [])),
  );
}

/** The values of those of the job's secrets whose variables are set. */
export function readSecrets(job: Job): JobParameters {
  const values = Object.entries(declaredSecrets(job)).map(([name, variable]) => [name, readSecret(variable)] as const);
  return Object.fromEntries(values.filter(([, value]) => value !== undefined));
}

/** A secret comes only from the environment, so that whichever process resumes the instance can read it again. */
export function refuseGivenSecrets(job: Job, given: JobParameters): void {
  for (const [name, variable] of Object.entries(declaredSecrets(job))) {
    if (given[name] === undefined) continue;
    throw new JobParametersError(
      `Parameter "${name}" is a secret, and is not given. Set ${variable} in the environment.`,
    );
  }
}

/** A nested job that is handed one of its parent's secrets reads it from the same variable. */
export function inheritSecrets(job: Job, given: JobParameters): { job: Job; given: JobParameters } {
  const handed = Object.entries(given).flatMap(([name, value]) => {
    const variable = variableOf(value);
    return variable === undefined ? [] : [[name, variable] as const];
  });
  return {
    job: { ...job, secrets: { ...Object.fromEntries(handed), ...job.secrets } },
    given: { ...given, ...Object.fromEntries(handed.map(([name]) => [name, undefined])) },
  };
}

/** The job's parameters as they are stored and compared. */
export function storedParameters(job: Job, params: JobParameters, leftOut: readonly string[] = []): JobParameter[] {
  return toStoredParameters(params, [...(job.nonIdentifying ?? []), ...leftOut], job.secrets);
}
