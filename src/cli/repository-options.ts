import { join } from "node:path";
import type { Duration } from "../domain/duration.ts";
import { messageOf } from "../domain/errors.ts";
import { openRepository, type JobRepository } from "../repository/job-repository.ts";
import { logLine } from "./display/log-lines.ts";
import { report } from "./output.ts";
import { nearestHolding } from "./project.ts";

/** The options that every verb takes. */
export interface CommonOptions {
  readonly db?: string;
  readonly tablePrefix?: string;
  readonly retryFor?: Duration;
  readonly json?: boolean;
}

/** The default lies beside the project's package.json and not in the working directory, so cron and a shell agree. */
export function repositoryUrl({ db }: CommonOptions, near = process.cwd()): string {
  const given = db ?? (process.env.BATCHWRIGHT_DB || undefined);
  return given ?? `sqlite:${join(nearestHolding("package.json", near) ?? near, "batchwright.db")}`;
}

/** Opens the repository, and creates it on first use. */
export function openOrCreate(url: string, { tablePrefix, retryFor }: CommonOptions): Promise<JobRepository> {
  return openRepository(url, {
    tablePrefix,
    retryFor,
    onRetry: ({ error }) => report([logLine("warn", `Waiting for the database: ${messageOf(error)}`)]),
  });
}
