import { dirname } from "node:path";
import type { Job } from "../../definition/job.ts";
import { resolveParameters } from "../../definition/parameters.ts";
import type { JobParameters } from "../../domain/job-parameters.ts";
import { leaseMilliseconds, planLaunch } from "../../engine/launch.ts";
import { withRunId } from "../../engine/launch-parameters.ts";
import { JobDefinitionError, messageOf } from "../../errors/errors.ts";
import { restartAny } from "../../operations/undo/restart.ts";
import { storeOf } from "../../repository/job-repository.ts";
import { runInForeground, type ForegroundOptions } from "../foreground.ts";
import { loadJob, locateJobFile } from "../job-file.ts";
import { parseParameters } from "../parameter-arguments.ts";
import { reopen } from "../reopen.ts";
import { openOrCreate } from "../repository-options.ts";
import type { StrayErrors } from "../stray-errors.ts";

export interface RunOptions extends ForegroundOptions {
  readonly job?: string;
  readonly next?: boolean;
  readonly dryRun?: boolean;
  readonly limit?: number;
  readonly samples?: number;
}

export function run(file: string, args: readonly string[], options: RunOptions): Promise<number> {
  return runInForeground(options, async (strays) => {
    const { next, condition, acceptLateStatement } = options;
    const { job, params, path } = await loadLaunchFrom(file, args, options, strays);
    const repository = await openOrCreate(options, dirname(path));
    return {
      job,
      repository,
      launch: (launcher) => launcher.start(job, params, { next, condition, acceptLateStatement }),
    };
  });
}

/** Loads the job that a command names, and reads and checks its parameters. */
export async function loadLaunchFrom(
  file: string,
  args: readonly string[],
  { job: name, lease, next, pipedParameters }: RunOptions,
  strays: StrayErrors,
): Promise<{ job: Job; params: JobParameters; path: string }> {
  const piped = pipedParameters
    ? await (await import("../../operations/piped-parameters.ts")).readPipedParameters()
    : {};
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

export function restart(id: number, file: string | undefined, options: ForegroundOptions): Promise<number> {
  return runInForeground(options, async () => {
    const { job, repository } = await reopen("restart", id, file, options);
    const { condition, acceptLateStatement } = options;
    return {
      job,
      repository,
      launch: (launcher) => restartAny(storeOf(repository), launcher, job, id, { condition, acceptLateStatement }),
    };
  });
}
