import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { ageOf, toDate } from "../rows.ts";

/** A process, named so that another on the same host can prove that it has died. */
export interface Owner {
  readonly host: string;
  readonly pid: number;
  /** Where `pid` means this process. Containers can share a host name and all their pids. Empty if unknown. */
  readonly scope: string;
  /** When the process started, which tells it from a later one with the same pid. Empty if unknown. */
  readonly start: string;
}

export function thisProcess(): Owner {
  return { host: hostname(), pid: process.pid, scope: pidScope(), start: statOf(process.pid)?.start ?? "" };
}

export function describeOwner({ pid, host }: Pick<Owner, "pid" | "host">): string {
  return `process ${pid} on ${host}`;
}

/** The tokens of the runs in this process that have ended and could not give their leases up, as in an outage. */
const forsaken = new Set<string | null | undefined>();

/** An application outlives such a run, which would otherwise pass for a busy one and never be resumed. */
export function forsake(token: string): void {
  forsaken.add(token);
}

/** Whether this process can tell if that one lives, however long it is silent. */
export function isVisibleFromHere({ scope, host }: Owner): boolean {
  return scope !== "" && scope === pidScope() && host === hostname();
}

/** False means only that there is no proof. */
export function isProvablyDead(owner: Owner & { readonly token?: string | null }): boolean {
  if (forsaken.has(owner.token)) return true;
  if (!isVisibleFromHere(owner)) return false;
  try {
    process.kill(owner.pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return true;
  }
  const stat = statOf(owner.pid);
  return stat !== undefined && owner.start !== "" && (stat.start !== owner.start || stat.state === "Z");
}

function pidScope(): string {
  if (process.platform !== "linux") return process.platform;
  try {
    // A /proc mounted from another pid namespace would describe strangers.
    if (readlinkSync("/proc/self") !== String(process.pid)) return "";
    return `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()} ${readlinkSync("/proc/self/ns/pid")}`;
  } catch {
    return "";
  }
}

function statOf(pid: number): { state: string | undefined; start: string | undefined } | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    // The fields after the command's name, which may itself hold spaces and brackets. See proc(5).
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return { state: fields[0], start: fields[19] };
  } catch {
    return undefined;
  }
}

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

/** The columns of an {@link Owner}, in a lease's row or a partition's. */
export const OWNER_COLUMNS = sql`host as host, pid as pid, pid_scope as scope, pid_start as start`;

/** What tells whether the owner of a lease lives. */
export type LeaseRow = Owner & Pick<Lease, "duration"> & Readonly<Record<"renewed" | "now", string>>;

export function leaseColumns({ database }: Store): Sql {
  return sql`${OWNER_COLUMNS}, duration_ms as duration, renewed_time as renewed, ${database.driver.now} as now`;
}

export async function readLease(
  store: Store,
  instanceId: number,
  source: Queryable = store.database,
): Promise<Lease | undefined> {
  const [row] = await source.query<Omit<Lease, "age"> & LeaseRow>(sql`
    select job_instance_id as "instanceId", job_execution_id as "executionId", token as token, beat as beat,
      ${leaseColumns(store)}
    from ${store.tables.lease} where job_instance_id = ${instanceId}`);
  return row && { ...row, age: ageOf(row) };
}

/** The executions that have a lease, each with its job and its start. Times are in milliseconds. */
export async function listLeases(
  store: Store,
  now: number,
): Promise<{ job: string; started: number; isAlive: boolean }[]> {
  const { database, tables } = store;
  const rows = await database.query<LeaseRow & { job: string; started: string }>(sql`
    select job_name as job, e.create_time as started, ${leaseColumns(store)}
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

/** A `silent` owner has let its lease lapse. */
export function ownerState(lease: Owner & Pick<Lease, "age" | "duration">): "alive" | "silent" | "dead" {
  return isProvablyDead(lease) ? "dead" : lease.age > lease.duration ? "silent" : "alive";
}

/** `dead` is proven, `lapsed` is presumed, and `gone` means that the lease has been given up or has changed hands. */
type LeaseVerdict = "alive" | "dead" | "lapsed" | "gone";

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
