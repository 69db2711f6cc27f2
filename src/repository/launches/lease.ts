import { setTimeout as sleep } from "node:timers/promises";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { isProvablyDead, type Owner } from "./owner.ts";
import { toDate } from "../rows.ts";

/** The row that says who runs an instance. It tells when to take over; only a checkpoint's epoch tells who may commit. */
export interface Lease extends Owner {
  readonly instanceId: number;
  readonly executionId: number;
  /** Random, and different for each execution. */
  readonly token: string;
  readonly duration: number;
  /** Rises with each renewal. */
  readonly beat: number;
  /** Milliseconds since the last renewal, by the database's clock. */
  readonly age: number;
}

/** Frequent, so that a second launch soon learns that the owner lives, and the owner soon learns of a stop. */
export function heartbeatInterval(duration: number): number {
  return Math.min(duration / 4, 1000);
}

export async function readLease(
  store: Store,
  instanceId: number,
  source: Pick<DatabaseTransaction, "query"> = store.database,
): Promise<Lease | undefined> {
  const [row] = await source.query<Omit<Lease, "age"> & { renewed: string; now: string }>(sql`
    select job_instance_id as "instanceId", job_execution_id as "executionId", token as token, host as host, pid as pid,
      pid_scope as scope, pid_start as start, duration_ms as duration, beat as beat, renewed_time as renewed,
      ${store.database.driver.now} as now
    from ${store.tables.lease} where job_instance_id = ${instanceId}`);
  return row && { ...row, age: toDate(row.now).getTime() - toDate(row.renewed).getTime() };
}

/** The executions that have a lease, each with its job and its start. Times are in milliseconds. */
export async function listLeases(
  { database, tables }: Store,
  now: number,
): Promise<{ job: string; started: number; isAlive: boolean }[]> {
  const rows = await database.query<Omit<Lease, "age"> & Record<"job" | "renewed" | "started", string>>(sql`
    select job_name as job, e.create_time as started, host as host, pid as pid, pid_scope as scope, pid_start as start,
      duration_ms as duration, renewed_time as renewed
    from ${tables.lease} l join ${tables.execution} e on e.job_execution_id = l.job_execution_id
    join ${tables.instance} i on i.job_instance_id = l.job_instance_id`);
  return rows.map((row) => ({
    job: row.job,
    started: toDate(row.started).getTime(),
    isAlive: ownerState({ ...row, age: now - toDate(row.renewed).getTime() }) === "alive",
  }));
}

export function insertLease({ tables, database }: Store, lease: Omit<Lease, "beat" | "age">): Sql {
  const { instanceId, executionId, token, host, pid, scope, start, duration } = lease;
  return sql`
    insert into ${tables.lease}
      (job_instance_id, job_execution_id, token, host, pid, pid_scope, pid_start, duration_ms, beat, renewed_time)
    values (${sql.join([instanceId, executionId, token, host, pid, scope, start, duration])}, 0, ${database.driver.now})`;
}

export function renewLease(
  { tables, database }: Store,
  { instanceId, token }: Pick<Lease, "instanceId" | "token">,
): Sql {
  return sql`
    update ${tables.lease} set beat = beat + 1, renewed_time = ${database.driver.now}
    where job_instance_id = ${instanceId} and token = ${token}`;
}

/** Ends the offers and the leases of an instance's partitions, which must not outlast the instance's own lease. */
export function endPartitionLeases({ tables }: Store, instanceId: number): Sql {
  return sql`
    update ${tables.partition} set status = case when status = 'WAITING' then 'PENDING' else 'FAILED' end, token = null
    where job_instance_id = ${instanceId} and status in ('WAITING', 'STARTED', 'STOPPING')`;
}

/** A `silent` owner has let its lease lapse. */
export function ownerState(lease: Owner & Pick<Lease, "age" | "duration">): "alive" | "silent" | "dead" {
  return isProvablyDead(lease) ? "dead" : lease.age > lease.duration ? "silent" : "alive";
}

/** `dead` is proven, `lapsed` is presumed, and `gone` means that the lease has been given up or has changed hands. */
export type LeaseVerdict = "alive" | "dead" | "lapsed" | "gone";

/** Watches a lease until it is clear whether its owner lives. */
export async function watchLease(store: Store, lease: Lease, signal: AbortSignal | undefined): Promise<LeaseVerdict> {
  const interval = heartbeatInterval(lease.duration);
  // After a database outage every lease looks old, so even a lapsed one gets the time for a few heartbeats.
  const lapsesAt = performance.now() + Math.max(lease.duration - Math.max(lease.age, 0), 3 * interval);
  while (!isProvablyDead(lease)) {
    if (performance.now() > lapsesAt) return "lapsed";
    await sleep(Math.min(interval, 100));
    signal?.throwIfAborted();
    const current = await readLease(store, lease.instanceId);
    if (current?.token !== lease.token) return "gone";
    if (current.beat !== lease.beat && !isProvablyDead(lease)) return "alive";
  }
  return "dead";
}
