import { JobOperationError } from "../../domain/launch-errors.ts";
import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { owedOutput, withNested, writeOff } from "../owed.ts";
import { isPartlyReplayed } from "../replays.ts";
import { lastExecutionClosed, lockInstance, vacate } from "./control.ts";
import { readLease, type Lease } from "./lease.ts";

/**
 * Marks an instance's last execution as ABANDONED, after which the instance is never run again. It refuses to lose what
 * exists nowhere else, unless told to `discard` it. One that has completed keeps its status, and only gives that up.
 */
export async function abandonExecution(
  store: Store,
  { instanceId, executionId }: Pick<Lease, "instanceId" | "executionId">,
  discard: boolean,
): Promise<void> {
  const { database, tables } = store;
  const wasRunning = (await readLease(store, instanceId)) !== undefined;
  // Only a later execution could change what is found here, and then the transaction refuses.
  const family = await withNested(store, instanceId);
  if (!wasRunning) for (const nested of family.slice(1)) await vacate(store, nested);
  const withheld = await owedOutput(store, family);
  const losses = withheld.filter(({ isOnlyCopy }) => isOnlyCopy);
  await database.transaction(async (tx) => {
    await lockInstance(store, tx, instanceId);
    const refuse = (why: string): Error =>
      new JobOperationError(`Execution ${executionId} cannot be abandoned: ${why}.`);
    if (wasRunning || (await readLease(store, instanceId, tx))) throw refuse("its instance is running");
    const last = await lastExecutionClosed(store, tx, instanceId);
    if (last?.id !== executionId) throw refuse(`it has been restarted as execution ${last?.id}`);
    if (last.status === "COMPLETED" && losses.length === 0) throw refuse("it has completed");
    if (await isPartlyReplayed(store, tx, instanceId)) {
      throw refuse("it is a replay that may have posted some of its records. Fix the cause, and restart it");
    }
    if (losses.length > 0 && !discard) {
      const reasons = losses.map(({ what, reason }) => `${what} ${reason}`).join(" ");
      throw refuse(`messages would be lost. ${reasons} To give them up for good, abandon it with --discard`);
    }
    writeOff(store, tx, family, withheld);
    tx.defer(sql`
      update ${tables.execution} set status = 'ABANDONED', version = version + 1, last_updated = ${database.driver.now}
      where job_execution_id = ${executionId} and status <> 'COMPLETED'`);
  });
}
