import { rm } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { checkJob } from "../definition/checks/job-checks.ts";
import type { Job } from "../definition/job.ts";
import type { DryRunReport } from "../domain/dry-run.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import type { DryRunOptions } from "../engine/dry-run/dry-run-options.ts";
import { BatchError, JobDefinitionError } from "../errors/errors.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { DEFAULT_TABLE_PREFIX } from "../repository/schema/tables.ts";
import { ownPackage } from "../runtime/own-package.ts";
import type { Duration } from "../values/duration.ts";
import {
  addExecutionToLogName,
  clearLogs,
  defaultLogDirectory,
  newLog,
  noReportError,
  startInBackground,
  startTimeoutOf,
} from "./background.ts";
import { dryRunProcess } from "./dry-run-process.ts";
import { packParameters, PIPED_FLAG } from "./piped-parameters.ts";
import { subjectOf } from "./undo/restart.ts";

/** An execution that a runner has started. */
export interface StartedJob {
  readonly executionId: number;
  /** Resolves when its run has ended, however it ended. It does not keep this process alive. */
  readonly exited: Promise<void>;
}

export interface StartOptions {
  /** Runs the next instance, numbered by `run.id`. */
  readonly next?: boolean | undefined;
  /** Resumes although a statement came after its commit, and never ran. */
  readonly acceptLateStatement?: boolean | undefined;
  /** What must hold for the launch to go ahead, as the launcher takes it. */
  readonly condition?: object | undefined;
}

/**
 * Starts and resumes registered jobs.
 *
 * A refusal is a BatchError with the launch's own code, such as ALREADY_COMPLETE, ALREADY_RUNNING or
 * INVALID_JOB_PARAMETERS, or else UNKNOWN_JOB, START_TIMEOUT, or TOO_MANY_RUNNING while as many run as are allowed at once.
 */
export interface JobRunner {
  /** The registered jobs, by name. */
  readonly jobs: ReadonlyMap<string, Job>;
  /** As `batchwright run`. A value that the job's schema does not take as it is, is read from its text. */
  start(job: string, parameters: JobParameters, options?: StartOptions): Promise<StartedJob>;
  /** As `batchwright restart`, with the registered job of that name and never the module that is stored. */
  restart(executionId: number, options?: Omit<StartOptions, "next">): Promise<StartedJob>;
  /** As `batchwright undo --yes`, with the registered job. */
  undo?(executionId: number, options?: { readonly skipConflicts?: boolean | undefined }): Promise<StartedJob>;
  /** As `batchwright redo`, for an instance that has been undone. */
  redo?(executionId: number): Promise<StartedJob>;
  /** As `batchwright run --dry-run`. It resolves to the report, also if the job has failed. */
  dryRun?(job: string, parameters: JobParameters, options?: DryRunOptions): Promise<DryRunReport>;
  /** Runs the replay with this number, which has been planned for the rejects of the execution. */
  replay(job: string, executionId: number, number: number): Promise<StartedJob>;
  /** How many more jobs it may start now, if it has a limit. */
  freePlaces?(): number;
  /** Deletes the logs of executions that have been purged, and of launches that failed, if they are older than `before`. */
  clearLogs(before: Date): Promise<void>;
}

export interface JobRunnerOptions {
  /** How many of the processes that this runner has started may run at once. Default 8. */
  readonly maxRunning?: number | undefined;
  /** Where each process's output goes. The default is `batchwright-logs` in the project of the job's module. */
  readonly logDirectory?: string | undefined;
  /** How long such a process may stay silent before another may take its job over. Default `"30s"`. */
  readonly lease?: Duration | undefined;
  /** How long such a process may take to start its execution, before it is killed. Default 2 minutes, plus `lease`. */
  readonly startTimeout?: Duration | undefined;
}

/** A launch that its own process refused. */
export class LaunchRefusedError extends BatchError {
  /** The execution that stands in the way. */
  readonly executionId: number | null;

  constructor(code: string, message: string, executionId: number | null) {
    super(code, message);
    this.executionId = executionId;
  }
}

export const DEFAULT_MAX_RUNNING = 8;

/** The codes with which a runner refuses a launch that it, or the next one, will take later. */
export const NO_PLACE: readonly string[] = ["TOO_MANY_RUNNING", "SHUTTING_DOWN"];

export function tooManyRunning(limit: number, advice = ""): BatchError {
  return new BatchError("TOO_MANY_RUNNING", `The limit of ${limit} jobs at once is reached. Try again later${advice}.`);
}

/** Runs each job in a process of its own, which cannot stall this one and outlives it. That loads the job from its `module`. */
export function createJobRunner(
  repository: JobRepository,
  registered: readonly Job[],
  { maxRunning = DEFAULT_MAX_RUNNING, logDirectory, lease, startTimeout }: JobRunnerOptions = {},
): JobRunner {
  const store = storeOf(repository);
  const jobs = byName(registered);
  const timeout = startTimeoutOf(lease, startTimeout);
  let running = 0;

  const fileOf = (name: string): string => fileURLToPath(registeredJob(jobs, name).module ?? "");

  const directoryOf = (file: string): string => logDirectory ?? defaultLogDirectory(file);

  const commandFor = (verb: string, args: readonly string[]): { command: string[]; env: NodeJS.ProcessEnv } => {
    if (running >= maxRunning) throw tooManyRunning(maxRunning);
    const [url, { tablePrefix = DEFAULT_TABLE_PREFIX }] = store.source();
    const settings = [`--table-prefix=${tablePrefix}`, ...(lease === undefined ? [] : [`--lease=${lease}`])];
    const command = [ownPackage().command, verb, ...settings, ...args];
    // Any user of the host can read a command line, so the URL goes by the environment.
    return { command, env: { BATCHWRIGHT_DB: url, BATCHWRIGHT_TOKEN: undefined } };
  };

  const run = async (verb: string, file: string, args: readonly string[], input?: string): Promise<StartedJob> => {
    const { command, env } = commandFor(verb, args);
    const log = newLog(directoryOf(file), store);
    let ending = Promise.resolve();
    running++;
    try {
      const { child, exited, started, result } = await startInBackground(command, log, { timeout, env, input });
      if (started && result?.executionId) {
        child.unref();
        await addExecutionToLogName(log, result.executionId);
        ending = exited;
        if (result.error) throw new LaunchRefusedError(result.error.code, result.error.message, result.executionId);
        return { executionId: result.executionId, exited };
      }
      if (!result?.error) throw noReportError(child, timeout, ` See ${log}.`);
      await rm(log, { force: true });
      throw new LaunchRefusedError(result.error.code, result.error.message, result.executionId);
    } finally {
      void ending.then(() => running--);
    }
  };

  const runOn = async (verb: string, executionId: number, flags: readonly string[]): Promise<StartedJob> => {
    const file = fileOf((await subjectOf(store, executionId)).job);
    return run(verb, file, [...flags, "--", String(executionId), file]);
  };

  return {
    jobs,
    freePlaces: () => maxRunning - running,
    async start(job, parameters, options = {}) {
      const file = fileOf(job);
      const args = [`--job=${job}`, PIPED_FLAG, ...toFlags(options), "--", file];
      return run("run", file, args, packParameters(parameters));
    },
    async restart(executionId, options = {}) {
      return runOn("restart", executionId, toFlags(options));
    },
    undo: (executionId, { skipConflicts } = {}) =>
      runOn("undo", executionId, ["--yes", ...(skipConflicts ? ["--skip-conflicts"] : []), ...toFlags({})]),
    redo: (executionId) => runOn("redo", executionId, ["--yes", ...toFlags({})]),
    async dryRun(job, parameters, { limit, samples, next, signal } = {}) {
      const counts = Object.entries({ limit, samples }).flatMap(([name, n]) =>
        n === undefined ? [] : `--${name}=${n}`,
      );
      const args = [
        `--job=${job}`,
        PIPED_FLAG,
        "--dry-run",
        "--json",
        ...counts,
        ...toFlags({ next }),
        "--",
        fileOf(job),
      ];
      const [{ command, env }, input] = [commandFor("run", args), packParameters(parameters)];
      running++;
      const result = await dryRunProcess(command, { env, input, signal }).finally(() => running--);
      if (result.dryRun) return result;
      throw new LaunchRefusedError(result.error.code, result.error.message, result.executionId);
    },
    async replay(job, executionId, number) {
      const file = fileOf(job);
      return run("replay", file, [`--planned=${number}`, ...toFlags({}), "--", String(executionId), file]);
    },
    async clearLogs(before) {
      const directories = logDirectory === undefined ? [...jobs.keys()].map(fileOf).map(directoryOf) : [logDirectory];
      for (const directory of new Set(directories)) await clearLogs(store, directory, before);
    },
  };
}

export function registeredJob(jobs: JobRunner["jobs"], name: string): Job {
  const job = jobs.get(name);
  if (job) return job;
  const known = jobs.size > 0 ? `These are: ${[...jobs.keys()].join(", ")}.` : "None is.";
  throw new BatchError("UNKNOWN_JOB", `Job "${name}" is not registered here. ${known}`);
}

export function addJob(jobs: Map<string, Job>, job: Job): void {
  checkJob(job);
  if (jobs.has(job.name)) throw new JobDefinitionError(`Two jobs are named "${job.name}".`);
  jobs.set(job.name, job);
}

function byName(jobs: readonly Job[]): Map<string, Job> {
  const found = new Map<string, Job>();
  for (const job of jobs) {
    addJob(found, job);
    if (!job.module?.startsWith("file:")) {
      throw new JobDefinitionError(
        `Job "${job.name}" runs in a process of its own, so give it module: import.meta.url`,
      );
    }
  }
  return found;
}

function toFlags({ next, condition = { type: "requested" }, acceptLateStatement }: StartOptions): string[] {
  return [
    ...(next ? ["--next"] : []),
    ...(acceptLateStatement ? ["--accept-late-statement"] : []),
    `--condition=${JSON.stringify(condition)}`,
  ];
}
