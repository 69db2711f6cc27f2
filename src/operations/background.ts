import { spawn, type ChildProcess } from "node:child_process";
import { closeSync, existsSync, fstatSync, mkdirSync, openSync } from "node:fs";
import { readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { projectDirectory } from "../definition/job-module.ts";
import { leaseMilliseconds } from "../engine/launch.ts";
import { BatchError, messageOf } from "../errors/errors.ts";
import { loadExecutionStates } from "../repository/history/execution-state.ts";
import type { Store } from "../repository/job-repository.ts";
import { settled } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { pipeInto } from "./piped-parameters.ts";
import { BACKGROUND_MARK, STARTER_FD, type StartReport } from "./start-report.ts";

/** A command that has been put in the background. */
export interface Background extends Partial<StartReport> {
  readonly child: ChildProcess;
  readonly exited: Promise<void>;
  /** The offset in the log file at which its output begins. */
  readonly logStart: number;
}

export interface BackgroundOptions {
  /** For how many milliseconds it may go without starting its execution. Then it is killed. */
  readonly timeout: number;
  /** Changes to this process's environment. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** Packed parameters, for its standard input. */
  readonly input?: string | undefined;
}

/** Runs Node with `args` in a detached process, and waits until that has started its execution, or has ended. */
export async function startInBackground(
  args: readonly string[],
  log: string,
  { timeout, env, input }: BackgroundOptions,
): Promise<Background> {
  const fd = openLog(log);
  let timer: NodeJS.Timeout | undefined;
  try {
    const logStart = fstatSync(fd).size;
    const child = spawn(process.execPath, args, {
      detached: true,
      windowsHide: true,
      stdio: [input === undefined ? "ignore" : "pipe", fd, fd, "pipe"],
      env: { ...process.env, ...env, [BACKGROUND_MARK]: "1" },
    });
    const exited = new Promise<void>((resolve) => child.once("exit", () => resolve()));
    await new Promise((resolve, reject) => child.once("spawn", resolve).on("error", reject));
    timer = setTimeout(() => child.kill("SIGKILL"), timeout);
    if (input !== undefined) pipeInto(child, input);
    // That entry of `stdio` is a pipe, and what comes through it was written by `tellStarter`.
    const told = await text(child.stdio[STARTER_FD] as Readable);
    const report = JSON.parse(told || "{}") as Partial<StartReport>;
    if (!report.started) await exited;
    return { ...report, child, exited, logStart };
  } finally {
    clearTimeout(timer);
    closeSync(fd);
  }
}

/** The error for a process that ended without reporting a start or a refusal. */
export function noReportError({ killed, signalCode, exitCode }: ChildProcess, timeout: number, advice = ""): Error {
  if (killed) {
    return new BatchError(
      "START_TIMEOUT",
      `The job's process had not started an execution after ${timeout / 1000} s, and was killed. ` +
        `Its module may hang while it loads, or need a longer start timeout.${advice}`,
    );
  }
  const how = signalCode ?? `exit code ${exitCode}`;
  return new BatchError("EXITED_EARLY", `The job's process ended with ${how} before it reported a start.${advice}`);
}

/** Long enough for a launch to wait out a database outage, and to watch a lease of the default length lapse. */
const START_MS = 120_000;

/** For how many milliseconds a process may go without starting its execution. */
export function startTimeoutOf(lease: Duration | undefined, startTimeout: Duration | undefined): number {
  const ownLease = lease === undefined ? 0 : leaseMilliseconds(lease);
  return startTimeout === undefined ? START_MS + ownLease : milliseconds(startTimeout, "The start timeout");
}

function openLog(path: string): number {
  try {
    mkdirSync(dirname(path), { recursive: true });
    return openSync(path, "a");
  } catch (error) {
    throw new BatchError("INVALID_USAGE", `Cannot write the log: ${messageOf(error)}. Name another place for it.`);
  }
}

export function defaultLogDirectory(jobFile: string): string {
  return join(projectDirectory(dirname(jobFile)), "batchwright-logs");
}

let logs = 0;

/** A new name for a log. With a `store`, it says whose it is, since several repositories may share a directory. */
export function newLog(directory: string, store?: Store): string {
  const time = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  return join(directory, `${time}-${process.pid}${logs++ > 0 ? `-${logs}` : ""}${store ? markOf(store) : ""}.log`);
}

function markOf({ id }: Store): string {
  return `.${id.slice(0, 8)}`;
}

/** Adds the execution's id to a log's name. A failure is ignored, since the job runs on regardless. */
export async function addExecutionToLogName(log: string, executionId: number): Promise<void> {
  await settled(rename(log, log.replace(/\.log$/, `.execution-${executionId}.log`)));
}

/** Deletes the repository's logs that were last written before a time, unless it still has their executions. */
export async function clearLogs(store: Store, directory: string, before: Date): Promise<void> {
  for (const name of existsSync(directory) ? await readdir(directory) : []) {
    const [, mark, id] = /^\d{8}T\d{6}Z[-\d]+(\.[^.]+)(?:\.execution-(\d+))?\.log$/.exec(name) ?? [];
    if (mark !== markOf(store)) continue;
    const path = join(directory, name);
    // Another server may be clearing the same directory.
    const written = (await stat(path).catch(() => undefined))?.mtime;
    if (!written || written >= before) continue;
    if (id === undefined || (await loadExecutionStates(store, [Number(id)])).length === 0)
      await rm(path, { force: true });
  }
}
