import { CRASHED } from "../../domain/exit-status.ts";
import { storable, toFailure } from "../../domain/failure.ts";
import { PARENT } from "../../domain/job-parameters.ts";
import { sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";
import type { Store } from "../job-repository.ts";
import { insertFailure, insertNew, SHORT_TEXT } from "../rows.ts";

/** An execution that may have crashed. `lastId` is its instance's last execution. */
export interface Candidate {
  readonly executionId: number;
  readonly instanceId: number;
  readonly job: string;
  readonly lastId: number;
}

/** Those that have a lease or are marked for recovery. A nested job is left to the job around it. */
export function findCandidates({ database, tables }: Store): Promise<Candidate[]> {
  return database.query<Candidate>(sql`
    select e.job_execution_id as "executionId", e.job_instance_id as "instanceId", job_name as job,
      (select max(job_execution_id) from ${tables.execution} x where x.job_instance_id = e.job_instance_id) as "lastId"
    from (select job_execution_id from ${tables.lease} union select job_execution_id from ${tables.recovery}) s
    join ${tables.execution} e on e.job_execution_id = s.job_execution_id
    join ${tables.instance} i on i.job_instance_id = e.job_instance_id
    where not exists (
      select 1 from ${tables.params} p where p.job_execution_id = e.job_execution_id and parameter_name = ${PARENT})
    order by e.job_execution_id`);
}

/** A launch closes the crashed execution before it starts the next. After a kill in between, this mark says to resume. */
export async function markForRecovery(store: Store, { executionId, instanceId }: Candidate): Promise<void> {
  const row = { job_execution_id: executionId, job_instance_id: instanceId };
  await store.database.execute(insertNew(store, store.tables.recovery, ["job_execution_id"], [row]));
}

export async function clearRecovery({ database, tables }: Store, executionId: number): Promise<void> {
  await database.execute(sql`delete from ${tables.recovery} where job_execution_id = ${executionId}`);
}

/** What has become of an execution whose owner is known to be gone. */
export async function stateWithoutOwner(
  { database, tables }: Store,
  executionId: number,
): Promise<"crashed" | "stopping" | "ended"> {
  const [now] = await database.query<{ status: string; code: string; intended: number }>(sql`
    select status as status, exit_code as code,
      (select count(*) from ${tables.recovery} where job_execution_id = ${executionId}) as intended
    from ${tables.execution} where job_execution_id = ${executionId}`);
  if (now?.status === "STOPPING") return "stopping";
  return now?.status === "STARTED" || (now?.status === "FAILED" && now.code === CRASHED && now.intended > 0)
    ? "crashed"
    : "ended";
}

/** Adds to a crashed execution why it is not resumed. Resolves to false if another supervisor has done so. */
export function recordNotResumed(store: Store, executionId: number, message: string): Promise<boolean> {
  const failure = { ...toFailure(new BatchError("NOT_RESUMED", message)), stack: undefined };
  const summary = storable(message, SHORT_TEXT);
  return store.database.transaction(async (tx) => {
    const { rowCount } = await tx.query(sql`
      update ${store.tables.execution} set exit_message = ${summary}, version = version + 1
      where job_execution_id = ${executionId} and exit_code = ${CRASHED} and exit_message <> ${summary}`);
    if (rowCount === 0) return false;
    tx.defer(insertFailure(store, executionId, failure));
    return true;
  });
}
