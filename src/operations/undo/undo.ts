import type { Job } from "../../definition/job.ts";
import { isRunning } from "../../domain/batch-status.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import {
  JobExecutionAlreadyRunningError,
  JobInstanceAlreadyCompleteError,
  JobOperationError,
} from "../../domain/launch-errors.ts";
import {
  describeConflict,
  UNDO_EXECUTION,
  UNDO_OF,
  UNDO_SKIPS,
  UNDOING,
  UNDONE,
  type UndoPreview,
} from "../../domain/undo.ts";
import type { JobLauncher, LaunchOptions } from "../../engine/job-launcher.ts";
import type { RunningJob } from "../../engine/launch.ts";
import { BatchError } from "../../errors/errors.ts";
import { hasLostOwner, loadExecutionState } from "../../repository/history/execution-state.ts";
import type { Store } from "../../repository/job-repository.ts";
import { vacate } from "../../repository/launches/control.ts";
import { owedOutput } from "../../repository/owed.ts";
import { replayIn } from "../../repository/replays.ts";
import { repositoryTime } from "../../repository/rows.ts";
import {
  loadFamily,
  loadMember,
  outerOf,
  unrecordedStep,
  type Member,
} from "../../repository/undo/undone-instances.ts";
import { expiryOf, lastUndoOf, ownerOf } from "./expiry.ts";
import { preview } from "./preview.ts";
import { subjectOf, undoneJobs } from "./restart.ts";
import { undoJob } from "./undo-job.ts";
import { planUndo, type UndoPlan } from "./undo-plan.ts";

export interface UndoOptions extends Pick<LaunchOptions, "signal"> {
  /** Leaves each row and file that has been changed since as it is, and stores it as a reject of the undo. */
  readonly skipConflicts?: boolean | undefined;
}

interface StartOptions extends UndoOptions, Omit<LaunchOptions, "next"> {
  /** Set if the conflicts have been looked for. Each transaction still checks its own rows. */
  readonly isPreviewed?: boolean | undefined;
}

export async function previewUndo(store: Store, job: Job, executionId: number): Promise<UndoPreview> {
  const { plan, expires } = await checkedPlan(store, job, (await subjectOf(store, executionId)).instanceId);
  return preview(store, plan, expires);
}

export async function startUndo(
  store: Store,
  launcher: JobLauncher,
  job: Job,
  executionId: number,
  options: StartOptions,
): Promise<RunningJob> {
  const { skipConflicts = false, isPreviewed, ...launch } = options;
  const { instanceId } = await subjectOf(store, executionId);
  for (const { id } of await loadFamily(store, instanceId)) await vacate(store, id, launch);
  if (!skipConflicts && !isPreviewed) refuseConflicts(await previewUndo(store, job, executionId));
  // A plan of its own, whose logs remember nothing from before the undo had its lease.
  const { plan } = await checkedPlan(store, job, instanceId);
  const params = { [UNDO_OF]: instanceId, [UNDO_EXECUTION]: plan.family[0].lastId, [UNDO_SKIPS]: skipConflicts };
  const undo = undoJob(store, plan, skipConflicts);
  undoneJobs.set(undo, job);
  return launcher.start(undo, params, launch);
}

export async function startRedo(
  store: Store,
  launcher: JobLauncher,
  job: Job,
  executionId: number,
  options: StartOptions,
): Promise<RunningJob> {
  if (!(await isUndone(store, executionId)))
    await (
      await startUndo(store, launcher, job, executionId, options)
    ).completion;
  const { lastId } = await loadMember(store, (await subjectOf(store, executionId)).instanceId);
  return launcher.restart(job, lastId, { ...options, afterUndo: true });
}

export async function isUndone(store: Store, executionId: number): Promise<boolean> {
  const member = await loadMember(store, (await subjectOf(store, executionId)).instanceId);
  // A kill may have come between the undo's last step and its end. A completed undo may have been purged.
  return member.code === UNDONE && ((await lastUndoOf(store, member))?.status ?? "COMPLETED") === "COMPLETED";
}

const LISTED = 5;

export function refuseConflicts({ executionId, conflicts, conflictCount, expires, functions }: UndoPreview): void {
  if (conflictCount === 0) return;
  const more = conflictCount > LISTED ? ` There are ${conflictCount - LISTED} more.` : "";
  const settled = functions.length > 0 ? " That still undoes each row that an undo function has put back first." : "";
  throw new BatchError(
    "UNDO_CONFLICT",
    `Execution ${executionId} has conflicts, so nothing ${expires ? "" : "more "}has been undone. ` +
      `${conflicts.slice(0, LISTED).map(describeConflict).join(" ")}${more} Undo the runs that came later first, or leave ` +
      `these as they are with --skip-conflicts (skipConflicts from code or over HTTP).${settled}`,
  );
}

/** Refuses unless all of an instance's work is on record. `expires` is null once its undo has begun. */
async function checkedPlan(
  store: Store,
  job: Job,
  instanceId: number,
): Promise<{ plan: UndoPlan; expires: Date | null }> {
  const family = await loadFamily(store, instanceId);
  const [root] = family;
  const refuse = (why: string): Error => new JobOperationError(`Execution ${root.lastId} cannot be undone: ${why}`);
  if (root.job !== job.name) throw refuse(`it is of job "${root.job}", not of "${job.name}".`);
  const undo = await lastUndoOf(store, root);
  if (await isUndone(store, root.lastId)) {
    throw undo ? new AlreadyUndoneError(undo, root) : refuse("it has been undone already.");
  }
  // Its work would pass for conflicts.
  const undoing = undo && isRunning(undo.status) ? await loadExecutionState(store, undo.id) : undefined;
  if (undo && undoing?.owner && !hasLostOwner(undoing)) {
    throw new JobExecutionAlreadyRunningError(undo, `process ${undoing.owner.pid} on ${undoing.owner.host}`);
  }
  const replay = await replayIn(store, store.database, root.id);
  if (replay)
    throw refuse(
      `it is a replay, and is undone with execution ${(await loadMember(store, replay.originalId)).lastId}.`,
    );
  const owner = await ownerOf(store, root);
  if (owner) throw refuse(`it is part of job "${owner.job}", whose execution ${owner.lastId} is the one to undo.`);
  const outer = await unfinishedOuter(store, root);
  if (outer) throw refuse(`it ran inside job "${outer.job}". Finish or abandon its execution ${outer.lastId} first.`);

  for (const { id, lastId } of family) {
    const state = await loadExecutionState(store, lastId);
    if (isRunning(state.status) && !hasLostOwner(state)) throw refuse(`execution ${lastId} is running. Stop it first.`);
    const unrecorded = await unrecordedStep(store, id);
    if (!unrecorded) continue;
    throw refuse(
      `there is no record of what step "${unrecorded.step}" did in execution ${unrecorded.executionId}. ` +
        "Its job was not `undoable` then, or the record has expired.",
    );
  }
  const losses = (
    await owedOutput(
      store,
      family.map(({ id }) => id),
    )
  ).filter(({ isOnlyCopy }) => isOnlyCopy);
  if (losses.length > 0) {
    const reasons = losses.map(({ what, reason }) => `${what} ${reason}`).join(" ");
    throw refuse(`messages would be lost. ${reasons} To give them up for good, first abandon it with --discard.`);
  }
  const expires = root.code === UNDOING || root.code === UNDONE ? null : await expiryOf(store, family);
  if (expires === undefined) throw refuse("it has run no step. Abandon it, or restart it.");
  if (expires !== null && expires <= (await repositoryTime(store))) {
    throw refuse(`its record expired at ${new Date(expires).toISOString()}.`);
  }
  return { plan: await planUndo(store, job, family), expires: expires === null ? null : new Date(expires) };
}

/** The job around a nested one would go on as if its work were there. */
async function unfinishedOuter(store: Store, { id }: Member): Promise<Member | undefined> {
  const outerId = await outerOf(store, id);
  const outer = outerId === undefined ? undefined : await loadMember(store, outerId);
  return outer?.status === "COMPLETED" || outer?.status === "ABANDONED" ? undefined : outer;
}

class AlreadyUndoneError extends JobInstanceAlreadyCompleteError {
  constructor(undo: JobExecution, { lastId }: Member) {
    super(undo, []);
    this.message = `Execution ${lastId} has been undone already, by execution ${undo.id}.`;
  }
}
