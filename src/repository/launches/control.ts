import { describeFailure, isLateStatement, storable, type Failure } from "../../domain/failure.ts";
import { JobOperationError } from "../../domain/launch-errors.ts";
import { sql } from "../../domain/sql.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { insertFailure, IS_RUNNING, SHORT_TEXT, toFailure } from "../rows.ts";
import { readLease } from "./lease.ts";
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

// A late statement is stored as a failure of its instance's last execution, where the launch rules look for it.
// So to accept it takes no more than to start the next execution.

export async function lateStatementsOf({ tables }: Store, tx: Queryable, executionId: number): Promise<Failure[]> {
  const rows = await tx.query<{ detail: string }>(sql`
    select detail as detail from ${tables.failure} where job_execution_id = ${executionId}`);
  return rows.map(toFailure).filter(isLateStatement);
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
