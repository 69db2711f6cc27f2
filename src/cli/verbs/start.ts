import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fstatSync, mkdirSync, openSync, readSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { BatchError, messageOf } from "../../domain/errors.ts";
import { formatTime } from "../display/format.ts";
import { EXIT, UsageError } from "../exit-codes.ts";
import { locateJobFile } from "../job-file.ts";
import { print, printJson, report } from "../output.ts";
import { projectDirectory } from "../../definition/project.ts";
import { BACKGROUND_MARK, STARTER_FD, takeBackgroundMark, type StartReport } from "../starter.ts";
import type { RunOptions } from "./run.ts";

export interface StartOptions extends RunOptions {
  readonly log?: string;
}

/** Runs this same command again in a detached process, and waits only until that has started its execution. */
export async function start(file: string, args: readonly string[], options: StartOptions): Promise<number> {
  if (takeBackgroundMark()) return (await import("./run.ts")).run(file, args, { ...options, json: false });

  const log = resolve(options.log ?? defaultLog(locateJobFile(file)));
  const fd = openLog(log);
  const logStart = fstatSync(fd).size;
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    detached: true,
    windowsHide: true,
    stdio: ["ignore", fd, fd, "pipe"],
    env: { ...process.env, [BACKGROUND_MARK]: "1" },
  });
  const exited = once(child, "exit");
  // That entry of `stdio` is a pipe, and what comes through it was written by `tellStarter`.
  const told = await text(child.stdio[STARTER_FD] as Readable);
  const { started, result } = JSON.parse(told || "{}") as Partial<StartReport>;

  if (started && result) {
    const { executionId, job, repository } = result;
    report([
      `Job "${job}" runs as execution ${executionId}, in process ${child.pid}.`,
      `Repository: ${repository}`,
      `Log: ${log}`,
    ]);
    await (options.json ? printJson({ ...result, pid: child.pid, log }) : print([String(executionId)]));
    return EXIT.completed;
  }

  await exited;
  const logged = Buffer.alloc(Math.max(0, fstatSync(fd).size - logStart));
  readSync(fd, logged, { position: logStart });
  closeSync(fd);
  if (logged.length > 0) report(logged.toString().trimEnd().split("\n"));
  if (options.log === undefined) rmSync(log);
  if (!result) {
    const how = child.signalCode ?? `exit code ${child.exitCode}`;
    throw new BatchError("EXITED_EARLY", `The job's process ended with ${how} before it reported a start.`);
  }
  if (options.json) await printJson(result);
  return child.exitCode ?? EXIT.failed;
}

function defaultLog(jobFile: string): string {
  const name = `${formatTime(new Date()).replace(/[-:]/g, "")}-${process.pid}.log`;
  return join(projectDirectory(dirname(jobFile)), "batchwright-logs", name);
}

function openLog(path: string): number {
  try {
    mkdirSync(dirname(path), { recursive: true });
    return openSync(path, "a+");
  } catch (error) {
    throw new UsageError(`Cannot write the log: ${messageOf(error)}. Name another file with --log.`);
  }
}
