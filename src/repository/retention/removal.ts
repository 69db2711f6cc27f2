import { setTimeout as sleep } from "node:timers/promises";
import { dialectOf } from "../../database/dialect.ts";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { sql } from "../../domain/sql.ts";
import { insertNew } from "../rows.ts";
import type { Store } from "../job-repository.ts";
import type { Expired } from "./expired.ts";
import { historyOf, ownersOf, type History } from "./history-tables.ts";

/** The most rows of the bulky tables that one transaction deletes. */
const ROWS_AT_A_TIME = 2000;
/** A job that waits for SQLite's write lock asks for it at least this often. */
const SHORTEST_PAUSE_MS = 6;

/**
 * Deletes the history of some instances in short transactions, and resolves to those that no other purger got to first.
 * An instance's executions go last, with the tombstone that refuses it, so one that is half done is found and finished later.
 */
export async function remove(
  store: Store,
  instances: readonly Expired[],
  signal: AbortSignal | undefined,
): Promise<Expired[]> {
  const { database, tables } = store;
  const owners = ownersOf(instances);
  const { bulky, last } = historyOf(tables, owners);
  const { forUpdate, isEmbedded } = dialectOf(database);
  for (;;) {
    signal?.throwIfAborted();
    const began = performance.now();
    const removed = await database.transaction(async (tx) => {
      // Locking the instances keeps other purges out, so a table from which nothing was deleted has none of their rows.
      const rows = await tx.query<{ id: number }>(sql`
        select job_instance_id as id from ${tables.instance}
        where job_instance_id in (${sql.join(owners.instanceIds)}) order by job_instance_id ${forUpdate}`);
      const ids = new Set(rows.map(({ id }) => id));
      if (ids.size === 0) return [];
      let allowed = ROWS_AT_A_TIME;
      for (const history of bulky) {
        allowed -= await deleteSome(tx, history, allowed);
        if (allowed === 0) return undefined;
      }
      const present = instances.filter(({ id }) => ids.has(id));
      leaveTombstones(store, tx, present);
      for (const { table, where } of last) tx.defer(sql`delete from ${table} where ${where}`);
      return present;
    });
    // SQLite has one writer and no queue, so a running job is left half of the time.
    if (isEmbedded) await sleep(Math.max(SHORTEST_PAUSE_MS, performance.now() - began));
    if (removed) return removed;
  }
}

/** Resolves to how many rows it has deleted, which is `limit` at most. */
async function deleteSome(tx: DatabaseTransaction, { table, owner, where }: History, limit: number): Promise<number> {
  const some = sql`from ${table} where ${where} limit ${sql.raw(String(limit))}`;
  if (owner === "step") {
    // With the subquery in the DELETE, MariaDB would read the whole table.
    const ids = (await tx.query(sql`select step_execution_id as id ${some}`)).map(({ id }) => id);
    if (ids.length > 0) tx.defer(sql`delete from ${table} where step_execution_id in (${sql.join(ids)})`);
    return ids.length;
  }
  return (await tx.query(dialectOf(tx.driver).deleteLimited(table, some))).rowCount;
}

/** Keeps what outlives the history: enough to refuse each instance, to number the next run, and for the metrics. */
function leaveTombstones(store: Store, tx: DatabaseTransaction, instances: readonly Expired[]): void {
  const { purgedInstance, purgedJob } = store.tables;
  const records = instances.map(({ id, job, key, lastId, status, ended }) => ({
    job_name: job,
    job_key: key,
    job_instance_id: id,
    job_execution_id: lastId,
    status,
    end_ms: ended,
  }));
  tx.defer(insertNew(store, purgedInstance, ["job_name", "job_key"], records));

  for (const name of [...new Set(instances.map(({ job }) => job))].sort()) {
    const own = instances.filter(({ job }) => job === name);
    const runId = Math.max(...own.map((instance) => instance.runId));
    const success = Math.max(...own.map(({ status, ended }) => (status === "COMPLETED" ? ended : 0)));
    tx.defer(insertNew(store, purgedJob, ["job_name"], [{ job_name: name, last_run_id: 0, last_success_ms: 0 }]));
    tx.defer(sql`update ${purgedJob} set last_run_id = ${runId} where job_name = ${name} and last_run_id < ${runId}`);
    tx.defer(
      sql`update ${purgedJob} set last_success_ms = ${success} where job_name = ${name} and last_success_ms < ${success}`,
    );
  }
}
