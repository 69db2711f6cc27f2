import { join } from "node:path";
import { projectDirectory } from "../definition/job-module.ts";
import { BatchError, messageOf } from "../errors/errors.ts";
import {
  openRepository,
  storeOf,
  type JobRepository,
  type RepositoryOptions,
  type Store,
} from "../repository/job-repository.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import type { Duration } from "../values/duration.ts";
import { logMessage } from "./output.ts";

/** The options of every verb that uses a repository. */
export interface CommonOptions {
  readonly db?: string;
  readonly tablePrefix?: string;
  readonly retryFor?: Duration;
  readonly json?: boolean;
  /** Leaves tables of an earlier version as they are. */
  readonly readOnly?: boolean;
}

/** Opens the repository, and creates it on first use. The default one is that of the project which holds `near`. */
export function openOrCreate(options: CommonOptions, near: string): Promise<JobRepository> {
  return open(options, near, true);
}

/** Opens a repository that is already there, so that a mistyped URL is an error and not an empty list. */
export function openExisting(options: CommonOptions, near = process.cwd()): Promise<JobRepository> {
  return open(options, near, false).catch((error: unknown) => {
    if (!(error instanceof BatchError) || error.code !== "NO_REPOSITORY") throw error;
    throw new BatchError(error.code, `${error.message} No job has run there. Name the repository with --db.`);
  });
}

export async function withRepository<T>(options: CommonOptions, work: (store: Store) => Promise<T>): Promise<T> {
  return closeAfter(storeOf(await openExisting(options)), work);
}

/** The URL and the options of the repository that a command means. */
export function repositoryNamed(
  { db, tablePrefix, retryFor }: CommonOptions,
  near: string,
): [string, RepositoryOptions] {
  // The default does not depend on the working directory, so that cron and a shell agree.
  const url = db ?? (process.env.BATCHWRIGHT_DB || `sqlite:${join(projectDirectory(near), "batchwright.db")}`);
  return [
    url,
    {
      tablePrefix,
      retryFor,
      onRetry: ({ error }) => logMessage("warn", `Waiting for the database: ${messageOf(error)}`),
    },
  ];
}

async function open(options: CommonOptions, near: string, create: boolean): Promise<JobRepository> {
  const [url, named] = repositoryNamed(options, near);
  const repository = await openRepository(url, { ...named, create, upgrade: !options.readOnly });
  const { location, upgradedFrom } = storeOf(repository);
  if (upgradedFrom !== undefined) {
    logMessage(
      "warn",
      `Upgraded ${location} from schema version ${upgradedFrom}. An earlier release cannot open it now.`,
    );
  }
  return repository;
}
