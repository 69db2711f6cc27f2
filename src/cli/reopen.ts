import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { dialectOf } from "../database/dialect.ts";
import { moduleFile } from "../definition/job-module.ts";
import type { Job } from "../definition/job.ts";
import { subjectOf } from "../operations/undo/restart.ts";
import { loadLaunch } from "../repository/history/executions.ts";
import { storeOf, type Store } from "../repository/job-repository.ts";
import { closeOnError } from "../runtime/awaitable.ts";
import { UsageError } from "./exit-codes.ts";
import type { ForegroundOptions, Prepared } from "./foreground.ts";
import { loadJob, locateJobFile } from "./job-file.ts";
import { openExisting } from "./repository-options.ts";

/** An execution, and the name of its job. */
interface Subject {
  readonly id: number;
  readonly job: string;
}

/** Opens the repository and loads the job of an execution, for a `verb` that goes on from that. `find` says which that is. */
export async function reopen(
  verb: string,
  id: number,
  file: string | undefined,
  options: ForegroundOptions,
  find: (store: Store, id: number) => Promise<Subject> = subjectOf,
): Promise<Pick<Prepared, "job" | "repository">> {
  const path = file === undefined ? undefined : locateJobFile(file);
  const startedIn = process.cwd();
  let repository = await openExisting(options, path && dirname(path));
  const job = await closeOnError(storeOf(repository), async (store) =>
    reload(store, await find(store, id), `${verb} ${id}`, path),
  );
  // Threads open the repository by its URL, and a relative path would now lead elsewhere.
  if (process.cwd() !== startedIn && dialectOf(storeOf(repository).database).isEmbedded) {
    await repository.close();
    repository = await openExisting({ ...options, db: repository.location });
  }
  return { job, repository };
}

/** Loads an execution's job in the directory where it ran, on which the relative paths among its parameters depend. */
async function reload(store: Store, subject: Subject, command: string, given: string | undefined): Promise<Job> {
  const { module, directory = "" } = (await loadLaunch(store, subject.id)) ?? {};
  const refuse = (why: string): Error =>
    new UsageError(`Execution ${subject.id} ${why}. Name the job's file: batchwright ${command} FILE`);

  const path = given ?? moduleFile(module);
  if (path === undefined) throw refuse("was launched from code that gave no `module`");
  if (!existsSync(path)) throw refuse(`ran ${path}, which is not there`);
  if (existsSync(directory)) process.chdir(directory);
  else if (given === undefined) throw refuse(`ran in ${directory}, which is not there`);
  return loadJob(path, subject.job);
}
