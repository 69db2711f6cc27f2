import { isRunning } from "../domain/batch-status.ts";
import type { ExecutionState } from "../repository/history/execution-state.ts";
import type { Sample } from "../repository/history/samples.ts";
import type { StepRecord } from "../repository/history/step-history.ts";
import type * as Api from "./api-types.ts";

/** The rate is taken over at least this long, so that it is steady and still follows a step that changes its pace. */
const WINDOW_MS = 10_000;

export function runView({ id, status, state, startTime, endTime, ranUntil }: Timed): Api.Run {
  const duration = Math.max(0, ranUntil.getTime() - startTime.getTime());
  return { id, status, state, startTime: startTime.toISOString(), endTime: endTime?.toISOString() ?? null, duration };
}

type Timed = Pick<ExecutionState, "id" | "status" | "state" | "startTime" | "endTime" | "ranUntil">;

export function hasLostOwner({ state }: Pick<ExecutionState, "state">): boolean {
  return state === "CRASHED" || state === "SILENT";
}

/** A step that is marked as running is no more alive than its execution. */
export function stepTimes(step: StepRecord, execution: ExecutionState): Api.Run {
  const state = isRunning(step.status) && hasLostOwner(execution) ? execution.state : step.status;
  return runView({ ...step, state, ranUntil: step.endTime ?? execution.ranUntil });
}

export function stepRunView(step: StepRecord, execution: ExecutionState): Api.StepRun {
  return { ...stepTimes(step, execution), name: step.name, exitCode: step.exitCode, counts: step.counts };
}

export function sampleView([elapsed, read, written, skipped]: Sample): Api.Sample {
  return { elapsed, read, written, skipped };
}

export function progressView(
  step: StepRecord,
  execution: ExecutionState,
  samples: readonly Sample[] = [],
): Api.Progress | null {
  if (!isRunning(step.status)) return null;
  const last = samples.at(-1);
  const still = { step: step.name, read: step.counts.read, fraction: null, rate: null, timeLeft: null };
  if (!last) return still;

  const [lastAt, lastRead, , , fraction] = last;
  const known = { ...still, read: Math.max(still.read, lastRead), fraction };
  const first = samples.findLast(([at]) => lastAt - at >= WINDOW_MS) ?? samples[0] ?? last;
  const [firstAt, firstRead, , , firstFraction] = first;
  const span = lastAt - firstAt;
  const meanCommit = lastAt / Math.max(1, step.counts.commits);
  const hasStalled = stepTimes(step, execution).duration - lastAt > WINDOW_MS + 3 * meanCommit;
  if (hasLostOwner(execution)) return known;
  if (hasStalled) return { ...known, rate: 0 };
  if (span === 0) return { ...known, rate: lastAt > 0 ? (1000 * lastRead) / lastAt : null };

  const gain = (fraction ?? 0) - (firstFraction ?? 0);
  const timeLeft = fraction !== null && gain > 0 ? Math.round((span * (1 - fraction)) / gain) : null;
  return { ...known, rate: (1000 * (lastRead - firstRead)) / span, timeLeft };
}
