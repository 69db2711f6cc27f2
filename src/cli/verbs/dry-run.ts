import { dirname } from "node:path";
import { reportAnyway, type DryRunReport } from "../../domain/dry-run.ts";
import { describeFailure } from "../../domain/failure.ts";
import { dryRun as rehearse } from "../../engine/dry-run/dry-run.ts";
import { onProcessSignal } from "../../engine/process-signals.ts";
import { BatchError } from "../../errors/errors.ts";
import { dryRunLines } from "../display/dry-run-view.ts";
import { failureLines } from "../display/execution-view.ts";
import { Progress } from "../display/progress.ts";
import { exitCodeOfExecution, refuse } from "../exit-codes.ts";
import { loadLaunchFrom } from "../named-launch.ts";
import { logEntry, logMessage, print, printJson, report, reserveStandardOutput } from "../output.ts";
import { repositoryNamed } from "../repository-options.ts";
import { StrayErrors } from "../stray-errors.ts";
import type { RunOptions } from "./run.ts";

/** `run --dry-run`. It exits as the real run would. */
export async function dryRun(file: string, args: readonly string[], options: RunOptions): Promise<number> {
  const { limit, samples, next, json } = options;
  const [strays, progress, cancel] = [new StrayErrors(), new Progress(), new AbortController()];
  const onEarlyExit = (): void => {
    const message = "The job's code called process.exit(), or waits for something that can never happen.";
    process.exitCode = refuse(new BatchError("EXITED_EARLY", message), json);
  };
  if (json) reserveStandardOutput();
  process.on("exit", onEarlyExit);
  const stopListening = onProcessSignal(() => cancel.abort());
  try {
    const { job, params, path } = await loadLaunchFrom(file, args, options, strays);
    const [source, repository] = repositoryNamed(options, dirname(path));
    const listener = { ...progress.listener, beforeJob: undefined };
    const result = await reportAnyway(
      rehearse(
        {
          source,
          repository,
          listeners: [listener, strays.listener],
          log: (entry) => logEntry(entry, { namesJob: false }),
          onStart(running) {
            logMessage("info", `Job "${job.name}" started a dry run.`);
            strays.guard(running);
          },
        },
        job,
        params,
        { limit, samples, next, signal: cancel.signal },
      ),
    );
    progress.close();
    await (json ? printJson({ dryRun: true, ...result, error: errorOf(result) }) : print(dryRunLines(result)));
    if (result.status === "FAILED") report(result.failures.flatMap((failure) => ["", ...failureLines(failure)]));
    return exitCodeOfExecution({ status: result.status, exitStatus: { code: result.exitCode } }, job);
  } catch (error) {
    progress.close();
    return refuse(error, json);
  } finally {
    stopListening();
    process.off("exit", onEarlyExit);
  }
}

function errorOf({ status, exitCode, failures }: DryRunReport): { code: string; message: string } | undefined {
  const last = failures.at(-1);
  if (status !== "FAILED") return undefined;
  return {
    code: last?.code ?? "JOB_FAILED",
    message: last ? describeFailure(last) : `The job ended with exit code ${exitCode}.`,
  };
}
