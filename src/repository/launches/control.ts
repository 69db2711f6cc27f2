import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { dialectOf } from "../../database/dialect.ts";
import { isRunning, type BatchStatus } from "../../domain/batch-status.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import { describeFailure, isLateStatement, storable, toFailure, type Failure } from "../../domain/failure.ts";
import { JobExecutionAlreadyRunningError, JobOperationError } from "../../domain/launch-errors.ts";
import { databaseErrorKind } from "../../domain/retry.ts";
import { sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";
import { markUnreadAgain } from "../alerts/alert-cursor.ts";
import { lastSignOfLife } from "../history/execution-state.ts";
import { loadExecution } from "../history/executions.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { decodeFailure, insertFailure, IS_RUNNING, SHORT_TEXT } from "../rows.ts";
import { describeOwner, isProvablyDead, readLease, watchLease, type Lease } from "./lease.ts";
import { closeExecution } from "./ownership.ts";
import { recordStop } from "./unfinished.ts";

/** Marks a running execution and its steps as STOPPING. The owner sees that at its next commit or heartbeat. */
async function requestStop({ database, tables }: Store, executionId: number): Promise<void> {
  await database.transaction((tx) => {
    // The owner starts and ends steps while it holds this row, so a stop never falls between a job and its step.
    tx.defer(sql`update ${tables.lease} set beat = beat where job_execution_id = ${executionId}`);
    const stop = sql`status = 'STOPPING', version = version + 1 where job_execution_id = ${executionId} and ${IS_RUNNING}`;
    tx.defer(sql`update ${tables.execution} set last_updated = ${database.driver.now}, ${stop}`);
    // A step's LAST_UPDATED counts as a sign of life, and its process may have died long ago.
    tx.defer(sql`update ${tables.step} set ${stop}`);
  });
}

/** Stops an instance until a person starts it again. Resolves to its last execution, which may have ended already. */
export async function stopInstance(store: Store, instanceId: number): Promise<number> {
  const last = await store.database.transaction(async (tx) => {
    await lockInstance(store, tx, instanceId);
    const found = await lastExecutionOf(store, tx, instanceId);
    if (!found) throw new JobOperationError(`Instance ${instanceId} has been purged.`);
    if (found.status !== "COMPLETED" && found.status !== "ABANDONED") recordStop(store, tx, instanceId, found.id);
    return found;
  });
  if (isRunning(last.status)) {
    await requestStop(store, last.id);
    await closeIfOrphaned(store, instanceId);
  }
  return last.id;
}

// A late statement is stored as a failure of its instance's last execution, where the launch rules look for it.
// So to accept it takes no more than to start the next execution.

export async function lateStatementsOf({ tables }: Store, tx: Queryable, executionId: number): Promise<Failure[]> {
  const rows = await tx.query<{ detail: string }>(sql`
    select detail as detail from ${tables.failure} where job_execution_id = ${executionId}`);
  return rows.map(decodeFailure).filter(isLateStatement);
}

/** Needs no lease, since the execution that lost the statement may have ended, or been followed by another. */
export async function recordLateStatement(
  store: Store,
  { instanceId, stepExecutionId }: { readonly instanceId: number; readonly stepExecutionId: number },
  failure: Failure,
): Promise<void> {
  const executionId = await store.database.transaction(async (tx) => {
    await lockInstance(store, tx, instanceId);
    const id = Number((await lastExecutionOf(store, tx, instanceId))?.id);
    if ((await lateStatementsOf(store, tx, id)).some(({ step }) => step === failure.step)) return id;
    tx.defer(insertFailure(store, id, failure, stepExecutionId));
    return id;
  });
  // An execution looks for the failure after it has ended. So in this order, either it fails itself or is failed here.
  await requestStop(store, executionId);
  await failEnded(store, executionId, describeFailure(failure));
}

/** Turns an execution that has completed or stopped into one that has failed. */
export function failEnded(store: Store, executionId: number, why: string): Promise<void> {
  const { database, tables } = store;
  return database.execute(
    sql`
    update ${tables.execution}
    set status = 'FAILED', exit_code = 'FAILED', exit_message = ${storable(why, SHORT_TEXT)},
      version = version + 1, last_updated = ${database.driver.now}
    where job_execution_id = ${executionId} and status in ('COMPLETED', 'STOPPED')`,
    markUnreadAgain(store, executionId),
  );
}

export interface TakeoverOptions {
  readonly signal?: AbortSignal | undefined;
  /** Told when the owner's death cannot be proven, and its lease has to be watched. */
  readonly onWait?: ((lease: Lease) => void) | undefined;
  /** Awaited when the owner is lost, before its execution is closed. */
  readonly onLost?: ((lease: Lease) => Promise<void>) | undefined;
}

/** Returns once nobody holds the instance's lease, having closed a dead owner's execution. Throws if the owner lives. */
export async function vacate(store: Store, instanceId: number, options: TakeoverOptions = {}): Promise<void> {
  for (let lease = await readLease(store, instanceId); lease; lease = await readLease(store, instanceId)) {
    const watched = lease;
    const notice = setTimeout(() => options.onWait?.(watched), 50);
    const verdict = await watchLease(store, lease, options.signal).finally(() => clearTimeout(notice));
    if (verdict === "alive") throw await alreadyRunning(store, lease);
    if (verdict !== "gone") await displace(store, lease, verdict, options.onLost);
  }
}

/** Closes the instance's running execution if it provably has no owner. It never waits for a lease to lapse. */
export async function closeIfOrphaned(store: Store, instanceId: number): Promise<void> {
  const lease = await readLease(store, instanceId);
  if (lease) return isProvablyDead(lease) ? displace(store, lease, "dead") : undefined;
  await store.database.transaction(async (tx) => {
    await lockInstance(store, tx, instanceId);
    if (!(await readLease(store, instanceId, tx))) await lastExecutionClosed(store, tx, instanceId);
  });
}

/** The last execution of a locked instance that has no lease. If it is marked as running, it is closed first. */
export async function lastExecutionClosed(
  store: Store,
  tx: DatabaseTransaction,
  instanceId: number,
): Promise<{ id: number; status: BatchStatus } | undefined> {
  const last = await lastExecutionOf(store, tx, instanceId);
  if (!last || !isRunning(last.status)) return last;
  const at = await lastSignOfLife(store, tx, last.id);
  closeCrashed(store, tx, { instanceId, executionId: last.id }, "It was marked as running, and had no owner.", at);
  return { id: last.id, status: "FAILED" };
}

async function lastExecutionOf(
  { tables }: Store,
  tx: DatabaseTransaction,
  instanceId: number,
): Promise<{ id: number; status: BatchStatus } | undefined> {
  const [last] = await tx.query<{ id: number; status: BatchStatus }>(sql`
    select job_execution_id as id, status as status from ${tables.execution}
    where job_instance_id = ${instanceId} order by job_execution_id desc limit 1`);
  return last;
}

async function displace(
  store: Store,
  lease: Lease,
  verdict: "dead" | "lapsed",
  onLost?: TakeoverOptions["onLost"],
): Promise<void> {
  const { database, tables } = store;
  const fate = verdict === "dead" ? "died" : "stopped renewing its lease";
  const work = async (tx: DatabaseTransaction): Promise<void> => {
    await lockInstance(store, tx, lease.instanceId);
    const at = await lastSignOfLife(store, tx, lease.executionId);
    const { rowCount } = await tx.query(sql`
      delete from ${tables.lease}
      where job_instance_id = ${lease.instanceId} and token = ${lease.token} and beat = ${lease.beat}`);
    if (rowCount > 0) closeCrashed(store, tx, lease, `Its owner, ${describeOwner(lease)}, ${fate}.`, at);
  };
  // The epoch will keep a frozen owner from committing, but not from holding locks that its successor needs.
  await database.driver.evict(lease.token);
  await onLost?.(lease);
  if (verdict === "dead" || !dialectOf(database).isEmbedded) return database.transaction(work);
  try {
    await database.transactionOnce(work, {});
  } catch (error) {
    if (databaseErrorKind(error) !== "conflict") throw error;
    const note =
      " Its lease has lapsed, but SQLite's write lock is held, so it is frozen or busy inside a transaction and cannot" +
      " be replaced. Let that process go on, or end it, and run this again.";
    throw await alreadyRunning(store, lease, note);
  }
}

async function alreadyRunning(store: Store, lease: Lease, note?: string): Promise<Error> {
  return new JobExecutionAlreadyRunningError(await loadExecution(store, lease.executionId), describeOwner(lease), note);
}

/** Locks the instance's row, so that its executions are started, closed and abandoned one at a time. */
export async function lockInstance({ tables }: Store, tx: DatabaseTransaction, instanceId: number): Promise<void> {
  await tx.query(sql`update ${tables.instance} set version = version + 1 where job_instance_id = ${instanceId}`);
}

/**
 * Fences an execution that has no owner any more, and closes it and its running steps as FAILED. Whoever closes it, it
 * is still to be resumed, unless it had been asked to stop. It ended `at` its last sign of life, however long ago.
 */
function closeCrashed(
  store: Store,
  tx: DatabaseTransaction,
  execution: Pick<Lease, "instanceId" | "executionId">,
  reason: string,
  at: string | undefined,
): void {
  const exitStatus = { code: CRASHED, description: reason };
  const failure = { ...toFailure(new BatchError(CRASHED, reason)), stack: undefined };
  tx.defer(sql`
    insert into ${store.tables.recovery} (job_execution_id, job_instance_id)
    select job_execution_id, job_instance_id from ${store.tables.execution}
    where job_execution_id = ${execution.executionId} and status in ('STARTING', 'STARTED')
      and job_execution_id not in (select job_execution_id from ${store.tables.recovery})`);
  closeExecution(store, tx, execution, { status: "FAILED", exitStatus, failures: [failure], at }, IS_RUNNING);
}
