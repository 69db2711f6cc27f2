import type { Job } from "../../definition/job.ts";
import { isRunning } from "../../domain/batch-status.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import { isTransient } from "../../domain/retry.ts";
import { lastExecutionOfWork } from "../../engine/work/same-work.ts";
import { codeOf, JobParametersError, messageOf } from "../../errors/errors.ts";
import { advanceBackfill, insertBackfill, listBackfills, type StoredBackfill } from "../../repository/backfills.ts";
import { hasLostOwner, loadExecutionState } from "../../repository/history/execution-state.ts";
import type { Store } from "../../repository/job-repository.ts";
import { crashStreak, FRUITLESS_CRASHES, isMarkedForRecovery } from "../../repository/launches/crashes.ts";
import { isStopped } from "../../repository/launches/unfinished.ts";
import { settled } from "../../runtime/awaitable.ts";
import type { Log } from "../../secrets/log.ts";
import { NO_PLACE, type JobRunner } from "../job-runner.ts";
import { launchFor, valuesOf, type BackfillRange, type ValueLaunch } from "./values.ts";

// A server's backfill has no command that could be given again after a kill. So it is stored, and any server that has
// the job takes it further by looking at how its values stand.

/** Stores a backfill whose values are JSON, and resolves to how many it has. */
export async function storeBackfill(store: Store, job: Job, range: BackfillRange): Promise<number> {
  const values = valuesOf(job, range);
  for (const value of values) {
    const secret = (await launchFor(job, range, value)).stored.find(({ type }) => type === "redacted");
    if (!secret) continue;
    throw new JobParametersError(
      `Parameter "${secret.name}" holds a password or a token, and would be stored. Declare it among the job's secrets.`,
    );
  }
  await insertBackfill(store, job.name, JSON.stringify({ ...range, values }));
  return values.length;
}

export function rangeOf({ request }: StoredBackfill): BackfillRange & { readonly values: readonly unknown[] } {
  return JSON.parse(request) as ReturnType<typeof rangeOf>;
}

/** Each runner's last round. One at a time, so that a value is not launched again while its process starts. */
const rounds = new WeakMap<JobRunner, { latest: Promise<void>; next?: Promise<void> | undefined }>();

/** Starts the values that are next in the stored backfills of the runner's jobs, and does so again as each of them ends. */
export function advanceBackfills(store: Store, runner: JobRunner, log: Log): Promise<void> {
  const state = rounds.get(runner) ?? { latest: Promise.resolve() };
  rounds.set(runner, state);
  const round = async (): Promise<void> => {
    state.next = undefined;
    for (const backfill of await listBackfills(store)) {
      const job = runner.jobs.get(backfill.job);
      if (!job) continue;
      // One whose values no longer fit its job must not hold up the others.
      await advance({ store, runner, log, job }, backfill).catch((error: unknown) =>
        log.error(`A backfill of job "${job.name}" cannot go on: ${messageOf(error)}`),
      );
    }
  };
  return (state.next ??= state.latest = settled(state.latest).then(round));
}

interface Setting {
  readonly store: Store;
  readonly runner: JobRunner;
  readonly log: Log;
  readonly job: Job;
}

async function advance(setting: Setting, backfill: StoredBackfill): Promise<void> {
  const range = rangeOf(backfill);
  const { values, parallel = 1 } = range;
  let [done, busy] = [backfill.done, 0];
  for (let at = done; at < values.length && busy < parallel; at++) {
    const launch = await launchFor(setting.job, range, values[at]);
    const standing = await standingOf(setting, launch, backfill.accepted);
    if (standing === "busy" || (standing === "due" && (await start(setting, launch)))) busy++;
    else if (at === done) done++;
  }
  if (done > backfill.done || done === values.length)
    await advanceBackfill(setting.store, backfill, done, values.length);
}

/** A value that has failed since the backfill was `accepted` has had its turn. One that has crashed is resumed. */
async function standingOf(
  { store, job }: Setting,
  { stored }: ValueLaunch,
  accepted: number,
): Promise<"done" | "busy" | "due"> {
  const last = await lastExecutionOfWork(store, job, stored);
  if (!last) return "due";
  const { id, status, instance, endTime, exitStatus } = last;
  if (status === "COMPLETED" || status === "ABANDONED") return "done";
  if (isRunning(status) && !hasLostOwner(await loadExecutionState(store, id))) return "busy";
  if (await isStopped(store, instance.id)) return "done";
  if (endTime === null || endTime.getTime() < accepted) return "due";
  if (exitStatus.code === CRASHED)
    return (await crashStreak(store, instance.id, id)).fruitless < FRUITLESS_CRASHES ? "due" : "done";
  return status === "STOPPED" && (await isMarkedForRecovery(store, store.database, id)) ? "due" : "done";
}

/** Resolves to whether the value runs now, or will when there is room. */
async function start({ store, runner, log, job }: Setting, { given }: ValueLaunch): Promise<boolean> {
  try {
    const { exited } = await runner.start(job.name, given);
    // If this fails, the supervisor's next round does the same.
    void settled(exited.then(() => advanceBackfills(store, runner, log)));
    return true;
  } catch (error) {
    const code = codeOf(error) ?? "";
    if ([...NO_PLACE, "ALREADY_RUNNING", "EARLIER_INSTANCE"].includes(code)) return true;
    if (isTransient(error)) throw error;
    if (code !== "ALREADY_COMPLETE")
      log.error(`A backfill of job "${job.name}" goes on without a value: ${messageOf(error)}`);
    return false;
  }
}
