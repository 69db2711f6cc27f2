import type { Job } from "../definition/job.ts";
import { resolveParameters } from "../definition/parameters.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { leaseMilliseconds, planLaunch } from "../engine/launch.ts";
import { withRunId } from "../engine/launch-parameters.ts";
import { JobDefinitionError, messageOf } from "../errors/errors.ts";
import { loadJob, locateJobFile } from "./job-file.ts";
import { parseParameters } from "./parameter-arguments.ts";
import type { StrayErrors } from "./stray-errors.ts";

interface NamingOptions {
  readonly job?: string;
  readonly next?: boolean;
  readonly lease?: string;
  readonly pipedParameters?: boolean;
}

/** Loads the job that a command names, and reads and checks its parameters. */
export async function loadLaunchFrom(
  file: string,
  args: readonly string[],
  { job: name, lease, next, pipedParameters }: NamingOptions,
  strays: StrayErrors,
): Promise<{ job: Job; params: JobParameters; path: string }> {
  const piped = pipedParameters ? await (await import("../operations/piped-parameters.ts")).readPipedParameters() : {};
  const path = locateJobFile(file);
  const job = await loadJob(path, name);
  const params = await parseParameters(job, args, piped);

  // The launcher checks this too, but only once the repository exists, and a bad command must create nothing.
  if (lease !== undefined) leaseMilliseconds(lease);
  const resolved = await resolveParameters(job, params);
  planLaunch(job, next ? withRunId(resolved, 1) : resolved);
  await strays.check().catch((cause: unknown) => {
    throw new JobDefinitionError(`Cannot load ${path}: ${messageOf(cause)}`, { cause });
  });
  return { job, params, path };
}
