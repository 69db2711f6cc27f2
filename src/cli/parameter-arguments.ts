import type { Job } from "../definition/job.ts";
import { readParameters, textsOf } from "../definition/parameter-texts.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { UsageError } from "./exit-codes.ts";

/** Turns `key=value` arguments, and what a program has piped in, into the values that the job's schema takes. */
export async function parseParameters(
  job: Job,
  args: readonly string[],
  piped: JobParameters = {},
): Promise<JobParameters> {
  return readParameters(job, textsOf(args.map(splitArgument), piped), piped);
}

export function splitArgument(argument: string): [name: string, text: string] {
  const at = argument.indexOf("=");
  if (at < 1) throw new UsageError(`A parameter is given as key=value, and "${argument}" is not.`);
  return [argument.slice(0, at), argument.slice(at + 1)];
}
