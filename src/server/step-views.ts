import { isRunning } from "../domain/batch-status.ts";
import { hasLostOwner, type ExecutionState } from "../repository/history/execution-state.ts";
import { currentPace } from "../repository/history/job-progress.ts";
import type { Sample, StepRun } from "../repository/history/step-history.ts";
import type * as Api from "./api-types.ts";

type Timed = Pick<ExecutionState, "id" | "status" | "state" | "startTime" | "endTime" | "ranUntil">;

export function runView({ id, status, state, startTime, endTime, ranUntil }: Timed): Api.Run {
  const duration = Math.max(0, ranUntil.getTime() - startTime.getTime());
  return { id, status, state, startTime: startTime.toISOString(), endTime: endTime?.toISOString() ?? null, duration };
}

/** A step that is marked as running is no more alive than its execution. */
export function stepTimes(step: StepRun, execution: ExecutionState): Api.Run {
  const state = isRunning(step.status) && hasLostOwner(execution) ? execution.state : step.status;
  return runView({ ...step, state, ranUntil: step.endTime ?? execution.ranUntil });
}

/** The work of one run of a partitioned step, and how it left the partitions. */
export type PartitionFigures = Pick<Api.StepRun, "counts" | "partitions">;

export function stepRunView(step: StepRun, execution: ExecutionState, own?: PartitionFigures): Api.StepRun {
  const { name, exitCode, exitMessage } = step;
  const { counts = step.counts, partitions = null } = own ?? {};
  return { ...stepTimes(step, execution), name, exitCode, exitMessage, counts, partitions };
}

export function progressView(
  { name: step, status, state, counts, duration }: Api.StepRun,
  stored: readonly Sample[] = [],
): Api.Progress | null {
  if (!isRunning(status)) return null;
  const [, sampled = 0, , , fraction = null] = stored.at(-1) ?? [];
  const pace = currentPace(hasLostOwner({ state }) ? [] : stored, duration, counts.commits);
  return { step, read: Math.max(counts.read, sampled), fraction, ...pace };
}
