import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { dialectOf } from "../../database/dialect.ts";
import { isRunning, type BatchStatus } from "../../domain/batch-status.ts";
import { databaseErrorKind } from "../../domain/error-kinds.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import { toFailure } from "../../domain/failure.ts";
import { JobExecutionAlreadyRunningError } from "../../domain/launch-errors.ts";
import { sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";
import { loadExecution } from "../history/executions.ts";
import type { Store } from "../job-repository.ts";
import { IS_RUNNING } from "../rows.ts";
import { describeOwner, isProvablyDead, readLease, watchLease, type Lease } from "./lease.ts";
import { closeExecution } from "./ownership.ts";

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
