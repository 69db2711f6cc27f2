import { isRunning } from "../../domain/batch-status.ts";
import { paceOf, PACE_WINDOW_MS, type Pace } from "../../domain/pace.ts";
import type { Store } from "../job-repository.ts";
import { isMarkedForRecovery } from "../launches/crashes.ts";
import { isStopped } from "../launches/unfinished.ts";
import { searchExecutions } from "./execution-search.ts";
import { hasLostOwner, loadExecutionState, type ExecutionState, type State } from "./execution-state.ts";
import { countRejects, loadSamples, loadSteps, MAX_STEPS, samplesOf } from "./step-history.ts";
import type { Sample, StepRecord } from "./step-history.ts";

/** How far an instance has come, over all its executions. */
export interface JobProgress extends Pace {
  /** The instance's latest execution. Each resume makes a new one. */
  readonly executionId: number;
  readonly instanceId: number;
  readonly state: State;
  /** Whether it has completed, or waits for a person. False while it runs, or is to be resumed by a host. */
  readonly isOver: boolean;
  /** For a failure: the step, the record and the message. */
  readonly exitMessage: string;
  /** The step that runs, or that ran last. */
  readonly step: string | null;
  /** How much of that step's input is done, from 0 to 100, if its reader can tell. */
  readonly percent: number | null;
  /** How many records have been skipped. */
  readonly rejects: number;
}

const NO_PACE: Pace = { rate: null, timeLeft: null };

/** How many executions are searched for a sample. One that has just begun, or soon crashed, has none. */
const LOOK_BACK = 12;

export async function loadJobProgress(store: Store, id: number): Promise<JobProgress> {
  const { instanceId } = await loadExecutionState(store, id);
  const [executionId = id, ...earlier] = await searchExecutions(store, { instanceId }, LOOK_BACK);
  const execution = await loadExecutionState(store, executionId);
  const { state, status, exitMessage } = execution;
  const isOver = status === "COMPLETED" || (!isRunning(status) && !(await goesOn(store, execution)));
  const position = await loadPosition(store, execution, earlier);
  const percent = status === "COMPLETED" ? 100 : position.percent;
  const rejects = await countRejects(store, instanceId);
  return { executionId, instanceId, state, isOver, exitMessage, ...position, percent, rejects };
}

/** For an execution that has ended. Its mark is cleared after the resume, so the resume is looked for after the mark. */
async function goesOn(store: Store, { id, instanceId, status }: ExecutionState): Promise<boolean> {
  const isMarked = status !== "ABANDONED" && (await isMarkedForRecovery(store, store.database, id));
  if (isMarked && !(await isStopped(store, instanceId))) return true;
  return !(await loadExecutionState(store, id)).isLatest;
}

type Position = Pick<JobProgress, "step" | "percent" | "rate" | "timeLeft">;

async function loadPosition(store: Store, latest: ExecutionState, earlier: readonly number[]): Promise<Position> {
  let name: string | null = null;
  for (const id of [latest.id, ...earlier]) {
    const steps: StepRecord[] = (await loadSteps(store, { id, instanceId: latest.instanceId })).filter(
      (each) => name === null || each.name === name,
    );
    const step = steps.find(({ status }) => isRunning(status)) ?? steps.at(-1);
    if (!step) continue;
    name = step.name;
    if (step.status === "COMPLETED") return { step: name, percent: 100, ...NO_PACE };
    const { samples = [] } = samplesOf(await loadSamples(store, id, MAX_STEPS), step) ?? {};
    const fraction = samples.at(-1)?.[4];
    if (fraction === undefined) continue;
    const isAtWork = id === latest.id && isRunning(step.status) && !hasLostOwner(latest);
    const duration = latest.ranUntil.getTime() - step.startTime.getTime();
    const pace = isAtWork ? currentPace(samples, duration, step.counts.commits) : NO_PACE;
    return { step: name, percent: fraction === null ? null : 100 * fraction, ...pace };
  }
  return { step: name, percent: null, ...NO_PACE };
}

/** The pace of a step that has run for `duration` milliseconds. It is zero if the next commit is long overdue. */
export function currentPace(stored: readonly Sample[], duration: number, commits: number): Pace {
  const samples = stored.map(([at, read, , , fraction]) => ({ at, read, fraction }));
  const last = samples.at(-1);
  const hasStalled = last && duration - last.at > PACE_WINDOW_MS + (3 * last.at) / Math.max(1, commits);
  return hasStalled ? { rate: 0, timeLeft: null } : paceOf(samples);
}
