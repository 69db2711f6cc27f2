import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { dialectOf } from "../../database/dialect.ts";
import { isRunning, type BatchStatus } from "../../domain/batch-status.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import { describeFailure, isLateStatement, storable, toFailure, type Failure } from "../../domain/failure.ts";
import { JobExecutionAlreadyRunningError, JobOperationError } from "../../domain/launch-errors.ts";
import { databaseErrorKind } from "../../domain/retry.ts";
import { sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";
import { loadExecution } from "../history/executions.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { decodeFailure, insertFailure, IS_RUNNING, SHORT_TEXT } from "../rows.ts";
import { describeOwner, isProvablyDead, readLease, watchLease, type Lease } from "./lease.ts";
import { closeExecution } from "./ownership.ts";

/** Marks a running execution and its steps as STOPPING. The owner sees that at its next commit or heartbeat. */
export async function requestStop({ database, tables }: Store, executionId: number): Promise<void> {
  await database.transaction((tx) => {
    // The owner starts and ends steps while it holds this row, so a stop never falls between a job and its step.
    tx.defer(sql`update ${tables.lease} set beat = beat where job_execution_id = ${executionId}`);
    for (const table of [tables.execution, tables.step]) {
      tx.defer(sql`
        update ${table} set status = 'STOPPING', version = version + 1, last_updated = ${database.driver.now}
        where job_execution_id = ${executionId} and ${IS_RUNNING}`);
    }
  });
}

/** Marks an instance's last execution as ABANDONED, after which the instance is never run again. */
export async function abandonExecution(store: Store, instanceId: number, executionId: number): Promise<void> {
  const { database, tables } = store;
  await database.transaction(async (tx) => {
    await lockInstance(store, tx, instanceId);
    const refuse = (why: string): Error =>
      new JobOperationError(`Execution ${executionId} cannot be abandoned: ${why}.`);
    if (await readLease(store, instanceId, tx)) throw refuse("its instance is running");
    const last = await lastExecutionClosed(store, tx, instanceId);
    if (last?.id !== executionId) throw refuse(`it has been restarted as execution ${last?.id}`);
    if (last.status === "COMPLETED") throw refuse("it has completed");
    tx.defer(sql`
      update ${tables.execution} set status = 'ABANDONED', version = version + 1, last_updated = ${database.driver.now}
      where job_execution_id = ${executionId}`);
  });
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
  const { database, tables } = store;
  const executionId = await database.transaction(async (tx) => {
    await lockInstance(store, tx, instanceId);
    const [last] = await tx.query(sql`
      select max(job_execution_id) as id from ${tables.execution} where job_instance_id = ${instanceId}`);
    const id = Number(last?.id);
    if ((await lateStatementsOf(store, tx, id)).some(({ step }) => step === failure.step)) return id;
    tx.defer(insertFailure(store, id, failure, stepExecutionId));
    return id;
  });
  // An execution looks for the failure after it has ended. So in this order, either it fails itself or is failed here.
  await requestStop(store, executionId);
  await failEnded(store, executionId, describeFailure(failure));
}

/** Turns an execution that has completed or stopped into one that has failed. */
export function failEnded({ database, tables }: Store, executionId: number, why: string): Promise<void> {
  return database.execute(sql`
    update ${tables.execution}
    set status = 'FAILED', exit_code = 'FAILED', exit_message = ${storable(why, SHORT_TEXT)},
      version = version + 1, last_updated = ${database.driver.now}
    where job_execution_id = ${executionId} and status in ('COMPLETED', 'STOPPED')`);
}

export interface TakeoverOptions {
  readonly signal?: AbortSignal | undefined;
  /** Told when the owner's death cannot be proven, and its lease has to be watched. */
  readonly onWait?: ((lease: Lease) => void) | undefined;
}

/** Returns once nobody holds the instance's lease, having closed a dead owner's execution. Throws if the owner lives. */
export async function vacate(store: Store, instanceId: number, options: TakeoverOptions = {}): Promise<void> {
  for (let lease = await readLease(store, instanceId); lease; lease = await readLease(store, instanceId)) {
    const watched = lease;
    const notice = setTimeout(() => options.onWait?.(watched), 50);
    const verdict = await watchLease(store, lease, options.signal).finally(() => clearTimeout(notice));
    if (verdict === "alive") throw await alreadyRunning(store, lease);
    if (verdict !== "gone") await displace(store, lease, verdict);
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
  const [last] = await tx.query<{ id: number; status: BatchStatus }>(sql`
    select job_execution_id as id, status as status from ${store.tables.execution}
    where job_instance_id = ${instanceId} order by job_execution_id desc limit 1`);
  if (!last || !isRunning(last.status)) return last;
  closeCrashed(store, tx, { instanceId, executionId: last.id }, "It was marked as running, and had no owner.");
  return { id: last.id, status: "FAILED" };
}

async function displace(store: Store, lease: Lease, verdict: "dead" | "lapsed"): Promise<void> {
  const { database, tables } = store;
  const fate = verdict === "dead" ? "died" : "stopped renewing its lease";
  const work = async (tx: DatabaseTransaction): Promise<void> => {
    await lockInstance(store, tx, lease.instanceId);
    const { rowCount } = await tx.query(sql`
      delete from ${tables.lease}
      where job_instance_id = ${lease.instanceId} and token = ${lease.token} and beat = ${lease.beat}`);
    if (rowCount > 0) closeCrashed(store, tx, lease, `Its owner, ${describeOwner(lease)}, ${fate}.`);
  };
  // The epoch will keep a frozen owner from committing, but not from holding locks that its successor needs.
  await database.driver.evict(lease.token);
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

/** Fences an execution that has no owner any more, and closes it and its running steps as FAILED. */
function closeCrashed(
  store: Store,
  tx: DatabaseTransaction,
  execution: Pick<Lease, "instanceId" | "executionId">,
  reason: string,
): void {
  const exitStatus = { code: CRASHED, description: reason };
  const failure = { ...toFailure(new BatchError(CRASHED, reason)), stack: undefined };
  closeExecution(store, tx, execution, { status: "FAILED", exitStatus, failures: [failure] }, IS_RUNNING);
}
