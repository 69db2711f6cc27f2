import { resolve } from "node:path";
import { importJobModule } from "../definition/job-module.ts";
import type { Job } from "../definition/job.ts";
import type { JobListener } from "../definition/listeners.ts";
import { describeFailure, isLateStatement, withoutContent } from "../domain/failure.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import {
  EarlierInstanceError,
  JobFailedError,
  JobInstanceAlreadyCompleteError,
  JobStoppedError,
} from "../domain/launch-errors.ts";
import { totalSkips } from "../domain/step-execution.ts";
import { settlesWithin } from "../engine/abort.ts";
import { JobLauncher, LAUNCH_FAILED, type LauncherOptions } from "../engine/job-launcher.ts";
import type { RunningJob } from "../engine/launch.ts";
import { onProcessSignal } from "../engine/process-signals.ts";
import { BatchError, messageOf } from "../errors/errors.ts";
import { loadExecution } from "../repository/history/executions.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import type { LaunchCondition } from "../repository/launches/launch.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import type { Duration } from "../values/duration.ts";
import { commandLine } from "./display/command-line.ts";
import { failureLines, headline, resultJson, stepTable, type IdentityJson } from "./display/execution-view.ts";
import { Progress } from "./display/progress.ts";
import { EXIT, exitCodeOfExecution, refuse, UsageError } from "./exit-codes.ts";
import {
  logEntry,
  logMessage,
  logsJson,
  print,
  printJson,
  report,
  reserveStandardOutput,
  setLogFields,
} from "./output.ts";
import type { LogOptions } from "./program.ts";
import type { CommonOptions } from "./repository-options.ts";
import { tellStarter } from "./starter.ts";
import { StrayErrors } from "./stray-errors.ts";
import { tuneV8Soon } from "./tune-v8.ts";

export interface ForegroundOptions extends CommonOptions, LogOptions {
  readonly lease?: Duration;
  readonly onMismatch?: LauncherOptions["onMismatch"];
  readonly acceptLateStatement?: boolean;
  readonly okIfComplete?: boolean;
  readonly condition?: LaunchCondition;
  readonly pipedParameters?: boolean;
}

/** A job that is ready to be launched. */
export interface Prepared {
  readonly job: Job;
  readonly repository: JobRepository;
  launch(launcher: JobLauncher): Promise<RunningJob>;
}

/** Loads the job's code and opens the repository. */
export type Prepare = (strays: StrayErrors) => Promise<Prepared>;

/** Runs a job in this process, shows how it goes and ends, and resolves to the exit code. */
export async function runInForeground(options: ForegroundOptions, prepare: Prepare): Promise<number> {
  const strays = new StrayErrors();
  /** The execution that has started. It is reported as UNKNOWN if its end cannot be stored. */
  let started: IdentityJson | undefined;

  if (options.json) reserveStandardOutput();
  process.on("exit", onEarlyExit);
  let telemetry: Telemetry | undefined;
  try {
    // Telemetry is loaded before the job, so that it can instrument the libraries that the job loads.
    if (options.telemetry) telemetry = await loadTelemetry(options.telemetry);
    const prepared = await prepare(strays);
    const execution = await closeAfter(prepared.repository, () => execute(prepared));
    await conclude(execution, prepared.job, options);
    return exitCodeOfExecution(execution, prepared.job);
  } catch (error) {
    const code = giveUp(error);
    const isDone = error instanceof JobInstanceAlreadyCompleteError && !error.mayHaveNewInput;
    return isDone && options.okIfComplete ? EXIT.completed : code;
  } finally {
    process.off("exit", onEarlyExit);
    await telemetry?.shutdown();
  }

  async function execute(prepared: Prepared): Promise<JobExecution> {
    const { job, repository } = prepared;
    const progress = new Progress();
    setLogFields({ job: job.name });
    const launcher = new JobLauncher(repository, {
      lease: options.lease,
      onMismatch: options.onMismatch,
      listeners: [...(telemetry ? [telemetry.listener] : []), progress.listener, strays.listener],
      log(entry) {
        // The command reports a failure itself, at greater length.
        if (entry.fields.event !== LAUNCH_FAILED) logEntry(entry, { namesJob: false });
      },
    });
    logMessage("info", `Repository: ${repository.location}`);
    try {
      const running = await prepared.launch(launcher);
      const { executionId, instanceId, completion, deferred } = running;
      setLogFields({ executionId });
      strays.guard(running);
      tuneV8Soon();
      started = { executionId, instanceId, job: job.name, status: "UNKNOWN", exitCode: "UNKNOWN" };
      const result = { ...started, status: "STARTED", repository: repository.location };
      // Whoever has put this process in the background does not see how it ends.
      const earlier =
        deferred && new EarlierInstanceError(await loadExecution(storeOf(repository), executionId), deferred);
      const error = earlier ? { code: earlier.code, message: earlier.message } : undefined;
      tellStarter({ started: true, result: { ...result, error } });
      const stopAcknowledging = onProcessSignal((signal) =>
        logMessage("info", `Got ${signal}. The first stops after the chunk in hand, and a second rolls that back.`),
      );
      return await completion.finally(stopAcknowledging);
    } catch (error) {
      if (error instanceof JobFailedError || error instanceof JobStoppedError) return error.execution;
      throw error;
    } finally {
      progress.close();
    }
  }

  function giveUp(error: unknown): number {
    const code = refuse(error, options.json, started);
    const isUnfinished = code === EXIT.failed && !(error instanceof EarlierInstanceError);
    if (started && isUnfinished) reportResumeCommand(started.executionId, options);
    return code;
  }

  function onEarlyExit(): void {
    const message = "The job's code called process.exit(), or waits for something that can never happen.";
    process.exitCode = giveUp(new BatchError("EXITED_EARLY", message));
  }
}

async function conclude(execution: JobExecution, job: Job, options: ForegroundOptions): Promise<void> {
  const { id, status, steps, failures, exitStatus } = execution;
  if (options.json) {
    const last = failures.at(-1);
    const message = last ? describeFailure(last) : `The job ended with exit code ${exitStatus.code}.`;
    const error = status === "FAILED" ? { code: last?.code ?? "JOB_FAILED", message } : undefined;
    await printJson({ ...resultJson(execution), error });
  } else if (!logsJson()) {
    await print([...stepTable(execution), "", headline(execution)]);
  }

  if (logsJson()) logEnding(execution);
  else if (status === "FAILED") report(failures.flatMap((failure) => ["", ...failureLines(failure)]));
  if (steps.some((step) => totalSkips(step) > 0)) {
    report(["", "To see the records that were skipped:", `  ${commandLine(verbOn("rejects", id, options))}`]);
  }
  const mayResume = job.restartable !== false && !failures.some(isLateStatement);
  if (status !== "COMPLETED" && mayResume) reportResumeCommand(id, options);
}

function logEnding(execution: JobExecution): void {
  const { id, instance, status, exitStatus, failures } = execution;
  const place = { job: instance.jobName, executionId: id };
  for (const error of failures.map(withoutContent)) {
    const partition = execution.steps.find(({ name }) => name === error.step)?.partition?.name;
    const fields = { ...place, step: error.step, partition, event: "failure", error };
    logEntry({ level: "error", message: describeFailure(error), fields });
  }
  const fields = { ...place, event: "job.ended", status, exitCode: exitStatus.code };
  logEntry({ level: status === "FAILED" ? "error" : "info", message: headline(execution), fields });
}

function reportResumeCommand(id: number, options: ForegroundOptions): void {
  // A supervisor's command cannot be typed again: its condition held for one launch, and its parameters are not in it.
  const args = options.condition || options.pipedParameters ? verbOn("restart", id, options) : process.argv.slice(2);
  report(["", "To resume from the last commit:", `  ${commandLine(args)}`]);
}

function verbOn(verb: string, id: number, { db, tablePrefix }: CommonOptions): string[] {
  return [verb, String(id), ...(db ? ["--db", db] : []), ...(tablePrefix ? ["--table-prefix", tablePrefix] : [])];
}

interface Telemetry {
  readonly listener: JobListener;
  /** Sends what is still buffered. A collector that is away changes no job's outcome. */
  shutdown(): Promise<unknown>;
}

const SHUTDOWN_MS = 10_000;

/** Loads the module that `--telemetry` names, which registers the user's own SDK and exports the way to end it. */
export async function loadTelemetry(file: string): Promise<Telemetry> {
  const { default: sdk } = await importJobModule(resolve(file));
  if (!canShutDown(sdk)) {
    throw new UsageError(`The default export of ${file} must have a shutdown() method, as OpenTelemetry's SDK has.`);
  }
  const { openTelemetry } = await import("../operations/telemetry/open-telemetry.ts");
  const flush = async (): Promise<void> => {
    try {
      await sdk.shutdown();
    } catch (error) {
      logMessage("warn", `Telemetry could not be sent: ${messageOf(error)}`);
    }
  };
  return { listener: await openTelemetry(), shutdown: () => settlesWithin(flush(), SHUTDOWN_MS) };
}

function canShutDown(sdk: unknown): sdk is { shutdown(): unknown } {
  return typeof sdk === "object" && sdk !== null && "shutdown" in sdk && typeof sdk.shutdown === "function";
}
