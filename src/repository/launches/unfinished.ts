import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { EndStatus } from "../../domain/batch-status.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { latestOfInstance } from "../history/execution-state.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { insertNew } from "../rows.ts";

// Only an instance that has a lease, or a row in the table of unfinished ones, can owe anything.

export function markUnfinished(store: Store, instanceId: number): Sql {
  return insertNew(store, store.tables.unfinished, ["job_instance_id"], [{ job_instance_id: instanceId }]);
}

/** Keeps that table true as an execution ends. A job may complete although one of its steps has failed. */
export function recordEnd(store: Store, tx: DatabaseTransaction, instanceId: number, status: EndStatus): void {
  const { unfinished, checkpoint } = store.tables;
  if (status !== "COMPLETED") return tx.defer(markUnfinished(store, instanceId));
  tx.defer(sql`delete from ${unfinished} where job_instance_id = ${instanceId}`);
  tx.defer(sql`
    insert into ${unfinished} (job_instance_id)
    select distinct job_instance_id from ${checkpoint} where job_instance_id = ${instanceId} and phase <> 'completed'`);
}

/** Records that a person has stopped the instance, whose last execution is `executionId`. */
export function recordStop(store: Store, tx: DatabaseTransaction, instanceId: number, executionId: number): void {
  const { unfinished, recovery } = store.tables;
  tx.defer(markUnfinished(store, instanceId));
  tx.defer(sql`update ${unfinished} set stopped_execution_id = ${executionId} where job_instance_id = ${instanceId}`);
  tx.defer(sql`delete from ${recovery} where job_execution_id = ${executionId}`);
}

/**
 * Whether a person has stopped the instance, and nobody has started it since. Whatever starts instances by itself must
 * leave such a one alone. In a transaction that has locked the instance, the answer holds until that ends.
 */
export async function isStopped(
  { database, tables }: Store,
  instanceId: number,
  source: Queryable = database,
): Promise<boolean> {
  const rows = await source.query(sql`
    select 1 as stopped from ${tables.unfinished} e
    where e.job_instance_id = ${instanceId} and e.stopped_execution_id = ${latestOfInstance(tables)}`);
  return rows.length > 0;
}

/** The code with which a supervisor's launch of a stopped instance is refused. */
export const INSTANCE_STOPPED = "INSTANCE_STOPPED";
