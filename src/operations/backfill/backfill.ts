import type { Job } from "../../definition/job.ts";
import { loggedMessage } from "../../domain/failure.ts";
import {
  EarlierInstanceError,
  JobExecutionError,
  JobInstanceAlreadyCompleteError,
} from "../../domain/launch-errors.ts";
import { Abort, Cancellation } from "../../engine/abort.ts";
import type { JobLauncher, LauncherOptions } from "../../engine/job-launcher.ts";
import type { RunningJob } from "../../engine/launch.ts";
import { onProcessSignal } from "../../engine/process-signals.ts";
import { lastExecutionOfWork } from "../../engine/work/same-work.ts";
import { codeOf } from "../../errors/errors.ts";
import type { Store } from "../../repository/job-repository.ts";
import { isStopped } from "../../repository/launches/unfinished.ts";
import { launchFor, valuesOf, type BackfillRange, type ValueLaunch } from "./values.ts";

export interface BackfillOptions extends BackfillRange {
  /** Stops the runs that are under way after their chunks in hand, and starts no more. */
  readonly signal?: AbortSignal | undefined;
  readonly onStart?: ((running: RunningJob) => void) | undefined;
  /** Told of each value as its outcome is known. */
  readonly onEnd?: ((run: BackfillRun) => void) | undefined;
}

export interface BackfillRun {
  readonly value: unknown;
  readonly outcome: "completed" | "already complete" | "failed" | "stopped" | "running elsewhere" | "not started";
  /** Its own execution, or the one that stood in its way. */
  readonly executionId: number | null;
  /** Why it is not complete. */
  readonly reason: string | null;
}

export interface BackfillReport {
  /** COMPLETED only if every value's work is complete now. Otherwise the first of these that fits any value. */
  readonly status: "COMPLETED" | "FAILED" | "STOPPED" | "RUNNING";
  /** In the order of the values. */
  readonly runs: readonly BackfillRun[];
}

/** It stores nothing of its own. Each value is an ordinary launch, so after a kill the same backfill finds its place again. */
export async function backfill(
  store: Store,
  launcher: JobLauncher,
  job: Job,
  options: BackfillOptions & Pick<LauncherOptions, "handleSignals">,
): Promise<BackfillReport> {
  const { parallel = 1, onEnd } = options;
  const launches: [unknown, ValueLaunch][] = [];
  for (const value of valuesOf(job, options)) launches.push([value, await launchFor(job, options, value)]);
  const runs = launches.map(([value]): BackfillRun => ({
    value,
    outcome: "not started",
    executionId: null,
    reason: null,
  }));

  const halt = new Abort().follow(options.signal, () => new Cancellation("The backfill was cancelled."));
  const { signal } = halt;
  const waiting = launches.entries();
  const lanes = Math.min(parallel, launches.length);
  const lane = async (): Promise<void> => {
    for (const [at, [value, launch]] of waiting) {
      if (signal.aborted) return;
      const run = { value, ...(await runValue(store, launcher, job, launch, { ...options, signal })) };
      runs[at] = run;
      onEnd?.(run);
    }
  };
  const release = store.business.budget.reserve({ steps: lanes });
  // A signal that stops the run in hand must not start the next.
  const stopListening =
    options.handleSignals === false
      ? undefined
      : onProcessSignal((name) => halt.abort(new Cancellation(`Got ${name}.`)));
  try {
    await Promise.all(Array.from({ length: lanes }, lane));
  } finally {
    release();
    stopListening?.();
    halt.release();
  }

  const has = (...outcomes: BackfillRun["outcome"][]): boolean =>
    runs.some(({ outcome }) => outcomes.includes(outcome));
  const unfinished = has("stopped", "not started") ? "STOPPED" : has("running elsewhere") ? "RUNNING" : "COMPLETED";
  return { status: has("failed") ? "FAILED" : unfinished, runs };
}

type Ending = Omit<BackfillRun, "value">;

async function runValue(
  store: Store,
  launcher: JobLauncher,
  job: Job,
  { given, stored }: ValueLaunch,
  { signal, onStart }: BackfillOptions,
): Promise<Ending> {
  let stop: (() => void) | undefined;
  try {
    const last = await lastExecutionOfWork(store, job, stored);
    if (last && last.endTime !== null && last.status !== "ABANDONED" && (await isStopped(store, last.instance.id))) {
      return {
        outcome: "stopped",
        executionId: last.id,
        reason: `Somebody has stopped it. To resume it, restart execution ${last.id}.`,
      };
    }
    const running = await launcher.start(job, given);
    signal?.addEventListener("abort", (stop = () => running.stop()));
    if (signal?.aborted) running.stop();
    onStart?.(running);
    return { outcome: "completed", executionId: (await running.completion).id, reason: null };
  } catch (error) {
    return endingOf(error);
  } finally {
    if (stop) signal?.removeEventListener("abort", stop);
  }
}

const OUTCOMES: Readonly<Record<string, BackfillRun["outcome"]>> = {
  JOB_STOPPED: "stopped",
  CANCELLED: "stopped",
  SHUTTING_DOWN: "not started",
  ALREADY_RUNNING: "running elsewhere",
  OWNERSHIP_LOST: "running elsewhere",
};

function endingOf(error: unknown): Ending {
  const executionId = error instanceof JobExecutionError ? error.execution.id : null;
  // That instance has the same value, and differs only in what the job fills in by itself.
  if (error instanceof EarlierInstanceError) return { outcome: "completed", executionId, reason: null };
  if (error instanceof JobInstanceAlreadyCompleteError && error.changedInputs.length === 0) {
    return { outcome: "already complete", executionId, reason: null };
  }
  return { outcome: OUTCOMES[codeOf(error) ?? ""] ?? "failed", executionId, reason: loggedMessage(error) };
}
