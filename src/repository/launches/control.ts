import { JobOperationError } from "../../domain/launch-errors.ts";
import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { readLease } from "./lease.ts";
import { IS_RUNNING } from "../rows.ts";
import { lastExecutionClosed, lockInstance } from "./takeover.ts";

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
