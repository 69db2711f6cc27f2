import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { JobExecutionAlreadyRunningError } from "../../domain/launch-errors.ts";
import type { LockMode, ResourceLock } from "../../domain/lock.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { OwnershipLostError } from "../../errors/errors.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { ageOf, toDate } from "../rows.ts";
import { leaseColumns, ownerState, type LeaseRow } from "./lease.ts";
import type { Ownership } from "./ownership.ts";
import { vacate } from "./control.ts";

// A lock's row counts only while its execution has the lease. So locks need no heartbeat of their own, and the
// transaction that takes a lease away, and fences its owner, is also the one that frees its locks.

export interface LockRequest {
  /** Random, and different for each run of a job or step. */
  readonly holder: string;
  readonly step: string | null;
  readonly needs: ReadonlyMap<string, LockMode>;
  /** The enclosing job and steps that hold locks. Theirs do not block this request, or it would wait for ever. */
  readonly within: readonly string[];
}

interface LockRow {
  readonly lock: ResourceLock;
  readonly holder: string;
  /** The order in which requests came. */
  readonly ticket: number;
}

/** What is held and awaited, by resource and then in the order of asking. */
export async function listLocks(store: Store): Promise<ResourceLock[]> {
  return (await readLocks(store)).map(({ lock }) => lock);
}

async function readLocks(store: Store, source: Queryable = store.database): Promise<LockRow[]> {
  const { tables } = store;
  type Row = Omit<ResourceLock, "since" | "owner"> & Omit<LockRow, "lock"> & LeaseRow & { since: string };
  const rows = await source.query<Row>(sql`
    select k.resource_name as "resource", k.lock_mode as "mode", k.state as state, k.since_time as since,
      k.holder_id as holder, k.ticket as ticket, k.step_name as step, i.job_name as job,
      l.job_instance_id as "instanceId", l.job_execution_id as "executionId", ${leaseColumns(store)}
    from ${tables.lock} k join ${tables.lease} l on l.job_execution_id = k.job_execution_id
    join ${tables.instance} i on i.job_instance_id = l.job_instance_id
    order by k.resource_name, k.ticket, k.job_execution_id`);
  return rows.map((row) => {
    const { resource, mode, state, job, instanceId, executionId, step, host, pid, holder, ticket } = row;
    const owner = { host, pid, state: ownerState({ ...row, age: ageOf(row) }) };
    const since = toDate(row.since);
    return { holder, ticket, lock: { resource, mode, state, since, job, instanceId, executionId, step, owner } };
  });
}

/** Takes all of the resources, or else joins the queue for them and returns what stands in the way. */
export function tryLocks(ownership: Ownership, request: LockRequest): Promise<ResourceLock[]> {
  const { store, executionId } = ownership;
  return withMutex(ownership, request.within, (tx, rows) => {
    const mine = rows.find(({ holder }) => holder === request.holder);
    // This transaction has committed before, and the reply was lost.
    if (mine?.lock.state === "held") return [];
    const blockers = blockersAmong(rows, request);
    if (mine && blockers.length > 0) return blockers;
    const ticket = mine?.ticket ?? rows.reduce((last, row) => Math.max(last, row.ticket), 0) + 1;
    const state = blockers.length > 0 ? "waiting" : "held";
    tx.defer(sql`delete from ${store.tables.lock} where holder_id = ${request.holder}`);
    for (const [resource, mode] of request.needs) {
      tx.defer(insertLock(store, [executionId, request.holder, resource, mode, state, ticket, request.step]));
    }
    return blockers;
  });
}

function insertLock({ tables, database }: Store, values: readonly unknown[]): Sql {
  return sql`
    insert into ${tables.lock} (job_execution_id, holder_id, resource_name, lock_mode, state, ticket, step_name, since_time)
    values (${sql.join(values)}, ${database.driver.now})`;
}

/** What stands in a request's way now. It changes nothing, so it can be asked often. */
export async function obstaclesTo(store: Store, request: LockRequest): Promise<ResourceLock[]> {
  return blockersAmong(await readLocks(store), request);
}

function blockersAmong(rows: readonly LockRow[], { holder, needs, within }: LockRequest): ResourceLock[] {
  const ticket = rows.find((row) => row.holder === holder)?.ticket ?? Infinity;
  const blocks = (row: LockRow): boolean => {
    const wanted = needs.get(row.lock.resource);
    if (!wanted || row.holder === holder || within.includes(row.holder)) return false;
    if (wanted === "shared" && row.lock.mode === "shared") return false;
    // First come, first served, except inside a holder: those in the queue may be waiting for that very holder.
    return row.lock.state === "held" || (within.length === 0 && row.ticket < ticket);
  };
  return rows.filter(blocks).map(({ lock }) => lock);
}

/**
 * Makes a nested job's execution a joint owner of the locks that it runs inside. It has a lease and checkpoints of its
 * own, so whoever takes those locks must fence it too.
 */
export async function joinLocks(ownership: Ownership, within: readonly string[]): Promise<void> {
  const { store, executionId } = ownership;
  await withMutex(ownership, within, (tx, rows) => {
    tx.defer(sql`delete from ${store.tables.lock} where job_execution_id = ${executionId}`);
    const held = rows.filter(({ holder }) => within.includes(holder));
    for (const { holder, ticket, lock } of new Map(held.map((row) => [row.holder + row.lock.resource, row])).values()) {
      tx.defer(insertLock(store, [executionId, holder, lock.resource, lock.mode, "held", ticket, null]));
    }
  });
}

/** Runs `work` on the current locks, while no other transaction can take one. */
function withMutex<T>(
  ownership: Ownership,
  within: readonly string[],
  work: (tx: DatabaseTransaction, rows: readonly LockRow[]) => T,
): Promise<T> {
  const { store } = ownership;
  const { tables } = store;
  return ownership.transaction(async (tx) => {
    // The version's row serves as the mutex, because it is the only row that is always there.
    tx.defer(sql`update ${tables.schema} set version = version`);
    // Read first, because inside a DELETE the subquery would lock other executions' leases on MySQL.
    const ended = await tx.query(sql`
      select distinct job_execution_id as id from ${tables.lock}
      where job_execution_id not in (select job_execution_id from ${tables.lease})`);
    for (const { id } of ended) tx.defer(sql`delete from ${tables.lock} where job_execution_id = ${id}`);
    const rows = await readLocks(store, tx);
    if (!within.every((holder) => rows.some((row) => row.holder === holder))) throw new OwnershipLostError();
    return work(tx, rows);
  });
}

export async function releaseLocks({ database, tables }: Store, holder: string): Promise<void> {
  await database.execute(sql`delete from ${tables.lock} where holder_id = ${holder}`);
}

/** Closes and fences the executions behind those of `locks` whose owner has died, or stays silent when watched. */
export async function displaceLostOwners(
  store: Store,
  locks: readonly ResourceLock[],
  signal: AbortSignal,
): Promise<void> {
  for (const instanceId of new Set(locks.flatMap((lock) => (lock.owner.state === "alive" ? [] : lock.instanceId)))) {
    await vacate(store, instanceId, { signal }).catch((error: unknown) => {
      if (!(error instanceof JobExecutionAlreadyRunningError)) throw error;
    });
  }
}
