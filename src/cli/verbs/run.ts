import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { dialectOf } from "../../database/dialect.ts";
import { moduleFile } from "../../definition/job-module.ts";
import type { Job } from "../../definition/job.ts";
import { resolveParameters } from "../../definition/parameters.ts";
import { leaseMilliseconds, planLaunch } from "../../engine/launch.ts";
import { withRunId } from "../../engine/launch-parameters.ts";
import { JobDefinitionError, messageOf } from "../../errors/errors.ts";
import { loadExecution, loadLaunch } from "../../repository/history/executions.ts";
import { storeOf, type Store } from "../../repository/job-repository.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
import { UsageError } from "../exit-codes.ts";
import { runInForeground, type ForegroundOptions } from "../foreground.ts";
import { loadJob, locateJobFile } from "../job-file.ts";
import { parseParameters } from "../parameter-arguments.ts";
import { openExisting, openOrCreate } from "../repository-options.ts";

export interface RunOptions extends ForegroundOptions {
  readonly job?: string;
  readonly next?: boolean;
}

export function run(file: string, args: readonly string[], options: RunOptions): Promise<number> {
  return runInForeground(options, async (strays) => {
    const { lease, next, condition, acceptLateStatement } = options;
    const piped = options.pipedParameters
      ? await (await import("../../operations/piped-parameters.ts")).readPipedParameters()
      : {};
    const path = locateJobFile(file);
    const job = await loadJob(path, options.job);
    const params = await parseParameters(job, args, piped);

    // The launcher checks this too, but only once the repository exists, and a bad command must create nothing.
    if (lease !== undefined) leaseMilliseconds(lease);
    const resolved = await resolveParameters(job, params);
    planLaunch(job, next ? withRunId(resolved, 1) : resolved);
    await strays.check().catch((cause: unknown) => {
      throw new JobDefinitionError(`Cannot load ${path}: ${messageOf(cause)}`, { cause });
    });

    const repository = await openOrCreate(options, dirname(path));
    return {
      job,
      repository,
      launch: (launcher) => launcher.start(job, params, { next, condition, acceptLateStatement }),
    };
  });
}

export function restart(id: number, file: string | undefined, options: ForegroundOptions): Promise<number> {
  return runInForeground(options, async () => {
    const path = file === undefined ? undefined : locateJobFile(file);
    const startedIn = process.cwd();
    let repository = await openExisting(options, path && dirname(path));
    const job = await closeOnError(storeOf(repository), (store) => reload(store, id, path));
    // Threads open the repository by its URL, and a relative path would now lead elsewhere.
    if (process.cwd() !== startedIn && dialectOf(storeOf(repository).database).isEmbedded) {
      await repository.close();
      repository = await openExisting({ ...options, db: repository.location });
    }
    const { condition, acceptLateStatement } = options;
    return { job, repository, launch: (launcher) => launcher.restart(job, id, { condition, acceptLateStatement }) };
  });
}

/** Loads an execution's job in the directory where it ran, on which the relative paths among its parameters depend. */
async function reload(store: Store, id: number, given: string | undefined): Promise<Job> {
  const { instance } = await loadExecution(store, id);
  const { module, directory = "" } = (await loadLaunch(store, id)) ?? {};
  const refuse = (why: string): Error =>
    new UsageError(`Execution ${id} ${why}. Name the job's file: batchwright restart ${id} FILE`);

  const path = given ?? moduleFile(module);
  if (path === undefined) throw refuse("was launched from code that gave no `module`");
  if (!existsSync(path)) throw refuse(`ran ${path}, which is not there`);
  if (existsSync(directory)) process.chdir(directory);
  else if (given === undefined) throw refuse(`ran in ${directory}, which is not there`);
  return loadJob(path, instance.jobName);
}
