import { createReadStream, rmSync } from "node:fs";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import {
  defaultLogDirectory,
  newLog,
  noReportError,
  startInBackground,
  startTimeoutOf,
} from "../../operations/background.ts";
import type { Duration } from "../../values/duration.ts";
import { EXIT } from "../exit-codes.ts";
import { locateJobFile } from "../job-file.ts";
import { print, printJson, report } from "../output.ts";
import { isInBackground } from "../starter.ts";
import type { RunOptions } from "./run.ts";

export interface StartOptions extends RunOptions {
  readonly log?: string;
  readonly startTimeout?: Duration;
}

/** Runs this same command again in a detached process, and waits only until that has started its execution. */
export async function start(file: string, args: readonly string[], options: StartOptions): Promise<number> {
  if (isInBackground) return (await import("./run.ts")).run(file, args, { ...options, json: false });

  const log = resolve(options.log ?? newLog(defaultLogDirectory(locateJobFile(file))));
  const command = [...process.execArgv, ...process.argv.slice(1)];
  const timeout = startTimeoutOf(options.lease, options.startTimeout);
  const { child, logStart, started, result } = await startInBackground(command, log, { timeout });

  if (started && result) {
    const { executionId, job, repository, error } = result;
    report([
      `Job "${job}" runs as execution ${executionId}, in process ${child.pid}.`,
      `Repository: ${repository}`,
      `Log: ${log}`,
      ...(error ? [error.message] : []),
    ]);
    await (options.json ? printJson({ ...result, pid: child.pid, log }) : print([String(executionId)]));
    return error ? EXIT.failed : EXIT.completed;
  }

  const logged = await text(createReadStream(log, { start: logStart }));
  if (logged) report(logged.trimEnd().split("\n"));
  if (options.log === undefined) rmSync(log);
  if (!result) throw noReportError(child, timeout);
  if (options.json) await printJson(result);
  return child.exitCode ?? EXIT.failed;
}
