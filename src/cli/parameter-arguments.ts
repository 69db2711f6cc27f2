import type { Job } from "../definition/job.ts";
import { readParameters, textsOf } from "../definition/parameter-texts.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { lacksSecret } from "./display/command-line.ts";
import { UsageError } from "./exit-codes.ts";

/** Turns `key=value` arguments, and what a program has piped in, into the values that the job's schema takes. */
export async function parseParameters(
  job: Job,
  args: readonly string[],
  piped: JobParameters = {},
): Promise<JobParameters> {
  const texts = textsOf(args.map(splitArgument), piped);
  for (const [name, all] of texts) {
    // With stars for its secret, the parameter would name a new instance, which would repeat the committed work.
    if (all.some((text) => lacksSecret(`${name}=${text}`)))
      throw new UsageError(`Put the secret in parameter "${name}" back in the place of ***.`);
  }
  return readParameters(job, texts, piped);
}

function splitArgument(argument: string): [name: string, text: string] {
  const at = argument.indexOf("=");
  if (at < 1) throw new UsageError(`A parameter is given as key=value, and "${argument}" is not.`);
  return [argument.slice(0, at), argument.slice(at + 1)];
}
