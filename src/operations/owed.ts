import { JobOperationError } from "../domain/launch-errors.ts";
import type { Owed } from "../domain/owed.ts";
import { owedReadings } from "../repository/alerts/alert-cursor.ts";
import { owedAlerts } from "../repository/alerts/deliveries.ts";
import { deleteBackfillsOf, owedBackfills } from "../repository/backfills.ts";
import { loadExecutionState } from "../repository/history/execution-state.ts";
import { owedFiles } from "../repository/inbox/arrival-list.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { cancelQueued } from "../repository/launches/queued-launches.ts";
import { loadSchedules, updateSchedule, type ScheduleRow } from "../repository/launches/schedules.ts";
import { owedCrashes, owedLaunches, owedOutput, owedRuns, withNested, type Withheld } from "../repository/owed.ts";
import { repositoryTime } from "../repository/rows.ts";
import { GRACE_MS, SCHEDULE_LEASE_MS } from "./scheduler.ts";
import { describeDue, dueUpTo, firstDue } from "./due-ticks.ts";

/** All that was accepted and waits, oldest first. With an `executionId`, what abandoning that execution would lose. */
export async function listOwed(
  repository: JobRepository,
  { executionId }: { readonly executionId?: number | undefined } = {},
): Promise<Owed[]> {
  const store = storeOf(repository);
  if (executionId !== undefined) {
    const { instanceId } = await loadExecutionState(store, executionId);
    return (await owedOutput(store, await withNested(store, instanceId))).map(publicPart);
  }
  const now = await repositoryTime(store);
  const schedules = await loadSchedules(store);
  return [
    ...schedules.flatMap((row) => owedTicks(row, schedules, now, graceOf(row))),
    ...(await owedRuns(store)),
    ...(await owedFiles(store, now - GRACE_MS)),
    ...(await owedLaunches(store)).map(({ owed }) => owed),
    ...(await owedBackfills(store)),
    ...(await owedCrashes(store)),
    ...(await owedReadings(store, now - GRACE_MS)),
    ...(await owedAlerts(store, now - GRACE_MS)),
    ...(await owedOutput(store)).map(publicPart),
  ].sort((a, b) => a.since.getTime() - b.since.getTime());
}

/** A tick that has only just fallen due is about to be started, unless that has failed or its schedule has gone. */
function graceOf(row: ScheduleRow): number {
  return row.error === null && !isRemoved(row) ? GRACE_MS : 0;
}

function isRemoved({ retired, successor }: ScheduleRow): boolean {
  return retired !== null && successor === null;
}

function publicPart({ instanceId: _instanceId, outboxes: _outboxes, ...owed }: Withheld): Owed {
  return owed;
}

/** Gives up a job's queued launches that no worker is running, and resolves to them. Their instances can be restarted. */
export async function abandonQueued(repository: JobRepository, job: string): Promise<Owed[]> {
  const store = storeOf(repository);
  const givenUp: Owed[] = [];
  for (const { launch, owed } of await owedLaunches(store)) {
    if (launch.job === job && (await cancelQueued(store, launch))) givenUp.push(owed);
  }
  return givenUp;
}

/** Gives up the values that a job's stored backfills have not started, and resolves to those backfills. */
export async function abandonBackfills(repository: JobRepository, job: string): Promise<Owed[]> {
  const store = storeOf(repository);
  const givenUp = (await owedBackfills(store)).filter((each) => each.job === job);
  await deleteBackfillsOf(store, job);
  return givenUp;
}

/** Gives up the ticks of a job's schedules that are due and have not been started, and resolves to them. */
export async function abandonTicks(repository: JobRepository, job: string): Promise<Owed[]> {
  const store = storeOf(repository);
  const now = await repositoryTime(store);
  const givenUp: Owed[] = [];
  // A schedule that a server has moved meanwhile is looked at again.
  for (;;) {
    const schedules = await loadSchedules(store, job);
    if (schedules.length === 0) throw new JobOperationError(`No server has stored a schedule of job "${job}".`);
    const row = schedules.find((each) => firstDue(each, now) !== undefined);
    if (!row) return givenUp;
    const isOurs = await updateSchedule(store, row.key, row.settled, { settled: dueUpTo(row, now), error: null });
    if (isOurs) givenUp.push(...owedTicks(row, schedules, now, 0));
  }
}

function owedTicks(row: ScheduleRow, schedules: readonly ScheduleRow[], now: number, grace: number): Owed[] {
  const first = firstDue(row, now);
  if (first === undefined || first > now - grace) return [];
  const what = `${describeDue(row, first, now)}, on schedule "${row.name}".`;
  const reason = whyWaiting(row, schedules, now);
  return [{ kind: "ticks", job: row.job, executionId: null, since: new Date(first), what, reason, isOnlyCopy: false }];
}

function whyWaiting(row: ScheduleRow, schedules: readonly ScheduleRow[], now: number): string {
  const giveUp = `or give its ticks up with: batchwright abandon --ticks ${row.job}`;
  if (isRemoved(row)) {
    return `A deployment has removed that schedule. Declare it again, ${giveUp}`;
  }
  if (now - row.leaseRenewed > SCHEDULE_LEASE_MS) return `No server runs the job's schedules. Start one, ${giveUp}`;
  const line = row.successor ?? row.key;
  const running = schedules.find(({ key, successor, busy }) => (successor ?? key) === line && busy > 0);
  if (running && row.overlap !== "allow") return `Execution ${running.executionId} has to end first.`;
  return row.error ?? "A server is catching up, oldest first.";
}
