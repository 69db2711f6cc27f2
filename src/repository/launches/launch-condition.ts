import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { BatchError } from "../../errors/errors.ts";
import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";

/**
 * What a supervisor saw when it decided on a launch. It is checked again in the transaction that starts the execution,
 * so of several that decide alike only one launches, and a decision that is never carried out leaves no trace.
 */
export type LaunchCondition =
  /** The schedule is settled up to `settled`. The launch settles it up to `time`. Both are in milliseconds. */
  | { readonly type: "tick"; readonly schedule: string; readonly settled: number; readonly time: number }
  /** This is the instance's last execution. */
  | { readonly type: "last"; readonly executionId: number }
  /** This launch is still queued. */
  | { readonly type: "queued"; readonly id: string };

export const SUPERSEDED = "SUPERSEDED";

/** Throws unless the condition holds for the locked instance, whose last execution is `lastId`. */
export async function meetCondition(
  { tables }: Store,
  tx: DatabaseTransaction,
  condition: LaunchCondition,
  lastId: number | undefined,
): Promise<void> {
  if (condition.type === "last") {
    if (lastId === condition.executionId) return;
    throw new BatchError(SUPERSEDED, `Execution ${condition.executionId} has been resumed by another process.`);
  }
  if (condition.type === "queued") {
    // It locks the row, so that the launch is either cancelled or started.
    const { rowCount } = await tx.query(sql`
      update ${tables.queuedLaunch} set pool = pool where launch_id = ${condition.id}`);
    if (rowCount > 0) return;
    throw new BatchError(SUPERSEDED, "This launch is no longer queued.");
  }
  const { rowCount } = await tx.query(sql`
    update ${tables.schedule} set settled_ms = ${condition.time}, error = null
    where schedule_key = ${condition.schedule} and settled_ms = ${condition.settled}`);
  if (rowCount === 0) throw new BatchError(SUPERSEDED, "Another scheduler has dealt with this tick.");
}

/** Records the execution that has started under a condition. */
export function recordLaunch(
  { tables }: Store,
  tx: DatabaseTransaction,
  condition: LaunchCondition,
  started: { readonly instanceId: number; readonly executionId: number },
): void {
  if (condition.type === "queued") {
    tx.defer(sql`
      update ${tables.queuedLaunch} set job_execution_id = ${started.executionId}, start_count = start_count + 1
      where launch_id = ${condition.id}`);
  }
  if (condition.type !== "tick") return;
  tx.defer(sql`
    update ${tables.schedule}
    set last_tick_ms = ${condition.time}, last_instance_id = ${started.instanceId}, last_execution_id = ${started.executionId}
    where schedule_key = ${condition.schedule}`);
}
