import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { isJob, type Job } from "../definition/job.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { BatchError, JobDefinitionError } from "../errors/errors.ts";
import { ownPackage } from "../runtime/own-package.ts";
import { packParameters, PIPED_FLAG, pipeInto } from "../operations/piped-parameters.ts";
import { storeOf } from "../repository/job-repository.ts";
import { listPartitions } from "../repository/partitions/partitions.ts";
import { describePoint, dyingAt, pointsOf, tracingTo, type CrashPoint } from "./crash-points.ts";
import { dataOf, differences, outcomeOf, show, type Outcome } from "./outcome.ts";
import { sandboxIn, type Sandbox, type SandboxOptions } from "./sandbox.ts";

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

/** Of what `run --json` prints. */
interface Result {
  readonly status: string;
  readonly steps: readonly { readonly read: number }[];
}

const MAX_REPORTED = 3;

/**
 * Runs a job cleanly. Then, for each point of the commit protocol, kills it there and runs it again, in real processes.
 * Resolves to the crashes if each led to the clean run's tables, files, rejects, counts and contexts, and throws if not.
 */
export async function crashTest(job: Job | string | URL, options: CrashTestOptions = {}): Promise<Crash[]> {
  const home = await mkdtemp(join(tmpdir(), "batchwright-crash-"));
  try {
    const trials = new Trials(commandFor(job, options), home, options);
    const { outcome, points, hasItems } = await trials.clean();
    const unsteady = differences(outcome, (await trials.clean()).outcome);
    if (unsteady.length > 0) {
      throw new CrashTestError(
        `Two runs without a crash differ. Make them equal, or list what varies under ignore: a table, a "table.column", a file, a directory or a context key.\n\n${unsteady.join("\n")}`,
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
      const found = await trials.crashingAt(point);
      if (found)
        crashes.push({ ...point, differences: typeof found === "string" ? [found] : differences(outcome, found) });
    }
    const harmful = crashes.filter((crash) => crash.differences.length > 0);
    if (harmful.length > 0) throw new CrashTestError(describeHarm(harmful, crashes.length), harmful);
    return crashes;
  } finally {
    await rm(home, { recursive: true, force: true });
  }
}

/** Each run gets a new sandbox at the same path, so that paths in rejects and contexts compare equal. */
class Trials {
  readonly #command: readonly string[];
  readonly #home: string;
  readonly #options: CrashTestOptions;

  constructor(command: readonly string[], home: string, options: CrashTestOptions) {
    this.#command = command;
    this.#home = home;
    this.#options = options;
  }

  clean(): Promise<{ outcome: Outcome; points: CrashPoint[]; hasItems: boolean }> {
    const { every = false, ignore = [], observe } = this.#options;
    return this.#inSandbox(async (box) => {
      const trace = join(box.directory, "../trace");
      const before = await dataOf(box, ignore);
      const { status, steps = [], log } = await this.#run(box, tracingTo(trace));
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
      return { outcome: await this.#outcome(box), points, hasItems: steps.some(({ read }) => read > 0) };
    });
  }

  /** What is left after the restart, or why that failed. Nothing if this run did not pass the point. */
  crashingAt(point: CrashPoint): Promise<Outcome | string | undefined> {
    return this.#inSandbox(async (box) => {
      const crashed = await this.#run(box, dyingAt(point));
      if (crashed.status !== undefined)
        return crashed.status === "COMPLETED" ? undefined : `it failed before the crash:\n${crashed.log}`;
      const { status, log } = await this.#run(box, []);
      return status === "COMPLETED" ? this.#outcome(box) : `the restart did not complete:\n${log}`;
    });
  }

  async #inSandbox<T>(work: (box: Sandbox) => Promise<T>): Promise<T> {
    const box = await sandboxIn(join(this.#home, "sandbox"), this.#options);
    try {
      await this.#options.setUp?.(box);
      return await work(box);
    } finally {
      await box.close();
    }
  }

  async #outcome(box: Sandbox): Promise<Outcome> {
    const { observe, ignore = [] } = this.#options;
    const observed = observe ? [await observe(box)].flat().map(show) : [];
    return new Map([...(await outcomeOf(box, ignore)), ["what observe() gives", observed]]);
  }

  /** A process that was killed has no status. */
  async #run(box: Sandbox, nodeArguments: readonly string[]): Promise<Partial<Result> & { log: string }> {
    const { params = {}, env = {}, timeout = "2m" } = this.#options;
    const input = packParameters(typeof params === "function" ? params(box) : params);
    const child = spawn(process.execPath, [...nodeArguments, ...this.#command], {
      cwd: box.directory,
      env: { ...process.env, ...(typeof env === "function" ? env(box) : env), BATCHWRIGHT_DB: box.url },
      timeout: milliseconds(timeout, "timeout"),
      killSignal: "SIGKILL",
    });
    pipeInto(child, input);
    const [output, log] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
    if (child.killed) throw new CrashTestError(`The job ran for longer than ${timeout}.\n\n${log}`);
    return { ...(output ? (JSON.parse(output) as Result) : {}), log: log.trimEnd() };
  }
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
    .slice(0, MAX_REPORTED)
    .map((crash) => `After a crash at ${describePoint(crash)}:${indented(crash.differences)}`);
  return [
    `After ${harmful.length} of ${tried} crashes, the job did not end as it does without one.`,
    ...reports,
    "Extra rows or lines usually come from writing outside tx and Batchwright's writers. A total that is too low usually " +
      "comes from keeping it in a variable, and belongs in scope.context or scope.jobContext. Rows that differ only in a " +
      'serial id are no fault, since a rollback uses ids up: list that "table.column" under ignore.',
  ].join("\n\n");
}
