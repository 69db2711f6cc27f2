import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { isJob, type Job } from "../definition/job.ts";
import { closeAfter, type Awaitable } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { BatchError, JobDefinitionError } from "../errors/errors.ts";
import { ownPackage } from "../runtime/own-package.ts";
import { packParameters, PIPED_FLAG, pipeInto } from "../operations/piped-parameters.ts";
import { storeOf } from "../repository/job-repository.ts";
import { listPartitions } from "../repository/partitions/partitions.ts";
import {
  BEFORE_A_COMMIT,
  DATABASE_FAULTS,
  describePoint,
  dyingAt,
  FAULT_PLAN,
  injectingFaults,
  pointsOf,
  precedesWork,
  tracingTo,
  type CrashPoint,
  type FaultPlan,
} from "./crash-points.ts";
import { dataOf, differences, recordOf, show, type Outcome } from "./outcome.ts";
import { sandboxIn, type Sandbox, type SandboxOptions } from "./sandbox.ts";
import { withDirectory } from "./suite.ts";

type Argument = string | number | bigint | boolean | Date;

/** Each run has a new sandbox, so a value that names its database or directory is given as a function. */
type PerRun<T> = T | ((box: Sandbox) => T);

export interface CrashTestOptions extends SandboxOptions {
  /** As on the command line. The job runs in the sandbox's directory, so paths can be relative. */
  readonly params?: PerRun<Readonly<Record<string, Argument | readonly Argument[]>>> | undefined;
  /** Which job to run, where a file is given and exports several. */
  readonly job?: string | undefined;
  /** Added to the job's environment, in which `BATCHWRIGHT_DB` is the sandbox's database. */
  readonly env?: PerRun<Readonly<Record<string, string>>> | undefined;
  /** Makes the tables and inputs. It is called before each run, with an empty sandbox. */
  readonly setUp?: ((box: Sandbox) => Awaitable<unknown>) | undefined;
  /** Reads what the job has changed outside the sandbox, to be compared too. */
  readonly observe?: ((box: Sandbox) => Awaitable<unknown>) | undefined;
  /** What may differ between two runs: tables, `table.column`s, files, directories and context keys. */
  readonly ignore?: readonly string[] | undefined;
  /** Crashes at every commit and in every partition. The default is the first, a middle and the last commit, in the first and last partition. */
  readonly every?: boolean | undefined;
  /** For each of the job's processes. Default `"2m"`. */
  readonly timeout?: Duration | undefined;
}

/** A crash, and how what followed it differs from an uninterrupted run. */
export interface Crash extends CrashPoint {
  /** A kill ends the process at the point. The others befall the commit that follows it, and the process lives on. */
  readonly fault: "kill" | FaultPlan["fault"];
  readonly differences: readonly string[];
}

/** After some crashes, a job did not end as it does without one. */
export class CrashTestError extends BatchError {
  /** Those that made a difference. */
  readonly crashes: readonly Crash[];

  constructor(message: string, crashes: readonly Crash[] = []) {
    super("CRASH_TEST_FAILED", message);
    this.crashes = crashes;
  }
}

/** What all the runs of one crash test have in common. */
interface Rig {
  readonly command: readonly string[];
  readonly home: string;
  readonly options: CrashTestOptions;
}

/** Of what `run --json` prints. */
interface Result {
  readonly status: string;
  readonly steps: readonly { readonly read: number }[];
}

/** Besides the first of each kind of fault. */
const MAX_REPORTED = 3;

/**
 * Runs a job cleanly. Then, at each point of the commit protocol, kills it and runs it again, raises a deadlock, and cuts
 * its connection, all in real processes.
 * Resolves to the crashes if each led to the clean run's tables, files, rejects, counts and contexts, and throws if not.
 */
export function crashTest(job: Job | string | URL, options: CrashTestOptions = {}): Promise<Crash[]> {
  return withDirectory(join(tmpdir(), "batchwright-crash-"), async (home) => {
    const rig = { command: commandFor(job, options), home, options };
    const { outcome, points, hasItems } = await runCleanly(rig);
    const varying = differences(outcome, (await runCleanly(rig)).outcome);
    if (varying.length > 0) {
      throw new CrashTestError(
        `Two runs without a crash differ. Make them equal, or list what varies under ignore: a table, a "table.column", a file, a directory or a context key.\n\n${varying.join("\n")}`,
      );
    }
    if (!points.some(({ point, nth }) => point === "after commit" && nth > 1) && hasItems) {
      process.emitWarning(
        "No step has more than one chunk, so none is resumed in the middle, and state that is lost between chunks goes unseen. " +
          "Give the crash test more records than a chunk holds, or the job a smaller chunkSize.",
        "CrashTestWarning",
      );
    }
    const crashes: Crash[] = [];
    for (const point of points) {
      const found = await killingAt(rig, point);
      if (found) crashes.push({ ...point, fault: "kill", differences: compare(outcome, found) });
    }
    const commits = points.filter(({ point }) => BEFORE_A_COMMIT.includes(point));
    for (const fault of DATABASE_FAULTS) crashes.push(...(await tryFault(rig, fault, commits, outcome)));
    const harmful = crashes.filter((crash) => crash.differences.length > 0);
    if (harmful.length > 0) throw new CrashTestError(describeHarm(harmful, crashes.length), harmful);
    return crashes;
  });
}

/** What a trial has left behind, or why the job did not complete. */
type Found = Outcome | string;

function compare(expected: Outcome, found: Found): string[] {
  return typeof found === "string" ? [found] : differences(expected, found);
}

/**
 * One run meets the fault at all points, which settles it for most jobs. Each point gets a run of its own if that ends
 * differently, to name the point, or if it needed a restart, since a new process forgets the harm that was done in memory.
 */
async function tryFault(
  rig: Rig,
  fault: FaultPlan["fault"],
  points: readonly CrashPoint[],
  expected: Outcome,
): Promise<Crash[]> {
  const all = await injecting(rig, fault, points);
  const together = compare(expected, all.found);
  if (together.length === 0 && !all.wasRestarted)
    return all.struck.map((point) => ({ ...point, fault, differences: [] }));

  const crashes: Crash[] = [];
  // The job's own code runs only in the transactions of its work, so the repository's others are tried last.
  for (const group of [points.filter(precedesWork), points.filter((point) => !precedesWork(point))]) {
    for (const point of group) {
      const { struck, found } = await injecting(rig, fault, [point]);
      if (struck.length > 0) crashes.push({ ...point, fault, differences: compare(expected, found) });
    }
    if (crashes.some((crash) => crash.differences.length > 0)) return crashes;
  }
  const last = all.struck.at(-1);
  if (!last || together.length === 0) return crashes;
  return [...crashes, { ...last, fault, differences: ["only with one at each point before it too:", ...together] }];
}

function runCleanly(rig: Rig): Promise<{ outcome: Outcome; points: CrashPoint[]; hasItems: boolean }> {
  const { every = false, ignore = [], observe } = rig.options;
  return inSandbox(rig, async (box) => {
    const trace = join(box.directory, "../trace");
    const before = await dataOf(box, ignore);
    const { status, steps = [], log } = await run(rig, box, tracingTo(trace));
    if (status !== "COMPLETED") throw new CrashTestError(`The job does not complete even without a crash.\n\n${log}`);
    if (!observe && differences(before, await dataOf(box, ignore)).length === 0) {
      throw new CrashTestError(
        "The job changes no table or file of the sandbox, so no crash could make a difference there. " +
          "Point it at the sandbox with params or env, or read what it changes with observe.",
      );
    }
    const partitions = every ? [] : await listPartitions(storeOf(box.repository), 1);
    const inner = new Set(
      partitions.filter(({ number, count }) => number > 1 && number < count).map(({ stepName }) => stepName),
    );
    const points = pointsOf(await readFile(trace, "utf8"), every).filter(({ step = "" }) => !inner.has(step));
    return { outcome: await leftIn(rig, box), points, hasItems: steps.some(({ read }) => read > 0) };
  });
}

/** What is left after the restart, or why that failed. Nothing if this run did not pass the point. */
function killingAt(rig: Rig, point: CrashPoint): Promise<Found | undefined> {
  return inSandbox(rig, async (box) => {
    const crashed = await run(rig, box, dyingAt(point));
    if (crashed.status !== undefined)
      return crashed.status === "COMPLETED" ? undefined : `it failed before the crash:\n${crashed.log}`;
    return restart(rig, box);
  });
}

/** A step that cannot write its results a second time fails at a fault, and is resumed by a new process. */
function injecting(
  rig: Rig,
  fault: FaultPlan["fault"],
  points: readonly CrashPoint[],
): Promise<{ struck: CrashPoint[]; found: Found; wasRestarted: boolean }> {
  return inSandbox(rig, async (box) => {
    const trace = join(box.directory, "../trace");
    await writeFile(trace, "");
    const plan: FaultPlan = { fault, points, trace };
    const { status } = await run(rig, box, injectingFaults(), { [FAULT_PLAN]: JSON.stringify(plan) });
    const lines = (await readFile(trace, "utf8")).split("\n");
    const struck = points.filter((point) => lines.includes(JSON.stringify(point)));
    const wasRestarted = status !== "COMPLETED";
    return { struck, wasRestarted, found: await (wasRestarted ? restart(rig, box) : leftIn(rig, box)) };
  });
}

async function restart(rig: Rig, box: Sandbox): Promise<Found> {
  const { status, log } = await run(rig, box, []);
  return status === "COMPLETED" ? leftIn(rig, box) : `the restart did not complete:\n${log}`;
}

/** Each run gets a new sandbox at the same path, so that paths in rejects and contexts compare equal. */
async function inSandbox<T>({ home, options }: Rig, work: (box: Sandbox) => Promise<T>): Promise<T> {
  return closeAfter(await sandboxIn(join(home, "sandbox"), options), async (box) => {
    await options.setUp?.(box);
    return work(box);
  });
}

async function leftIn({ options: { observe, ignore = [] } }: Rig, box: Sandbox): Promise<Outcome> {
  const observed = observe ? [await observe(box)].flat().map(show) : [];
  return new Map([
    ...(await dataOf(box, ignore)),
    ...(await recordOf(box, ignore)),
    ["what observe() gives", observed],
  ]);
}

/** A process that was killed has no status. */
async function run(
  rig: Rig,
  box: Sandbox,
  nodeArguments: readonly string[],
  ownEnv = {},
): Promise<Partial<Result> & { log: string }> {
  const { params = {}, env = {}, timeout = "2m" } = rig.options;
  const input = packParameters(typeof params === "function" ? params(box) : params);
  const child = spawn(process.execPath, [...nodeArguments, ...rig.command], {
    cwd: box.directory,
    env: { ...process.env, ...(typeof env === "function" ? env(box) : env), ...ownEnv, BATCHWRIGHT_DB: box.url },
    timeout: milliseconds(timeout, "timeout"),
    killSignal: "SIGKILL",
  });
  pipeInto(child, input);
  const [output, log] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  if (child.killed) throw new CrashTestError(`The job ran for longer than ${timeout}.\n\n${log}`);
  return { ...(output ? (JSON.parse(output) as Result) : {}), log: log.trimEnd() };
}

function commandFor(job: Job | string | URL, { job: name }: CrashTestOptions): string[] {
  const file = isJob(job) ? job.module : String(job);
  if (file === undefined) {
    throw new JobDefinitionError(
      "A crash test runs the job in processes of its own. Export the job and give it module: import.meta.url, or name its file.",
    );
  }
  const chosen = isJob(job) ? job.name : name;
  return [
    ownPackage().command,
    "run",
    "--json",
    PIPED_FLAG,
    ...(chosen === undefined ? [] : [`--job=${chosen}`]),
    "--",
    file.startsWith("file:") ? fileURLToPath(file) : resolve(file),
  ];
}

function describeHarm(harmful: readonly Crash[], tried: number): string {
  const indented = (lines: readonly string[]): string => `\n${lines.join("\n")}`.replaceAll("\n", "\n  ");
  const reports = harmful
    .filter((crash, index) => index < MAX_REPORTED || crash.fault !== harmful[index - 1]?.fault)
    .map(
      (crash) =>
        `After a ${crash.fault === "kill" ? "crash" : crash.fault} at ${describePoint(crash)}:${indented(crash.differences)}`,
    );
  return [
    `After ${harmful.length} of ${tried} crashes, the job did not end as it does without one.`,
    ...reports,
    "Extra rows or lines usually come from writing outside tx and Batchwright's writers. A wrong total usually " +
      "comes from keeping it in a variable, which a kill forgets and a rollback does not undo. It belongs in " +
      "scope.context or scope.jobContext. Rows that differ only in a " +
      'serial id are no fault, since a rollback uses ids up: list that "table.column" under ignore.',
  ].join("\n\n");
}
