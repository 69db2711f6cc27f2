import type { Database } from "../../database/database.ts";
import { databaseErrorKind } from "../../domain/error-kinds.ts";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import { sql } from "../../domain/sql.ts";
import { checkpointKey, ELSEWHERE } from "./checkpoint.ts";
import type { Store } from "../job-repository.ts";
import type { Ownership } from "../launches/ownership.ts";

interface Unfinished {
  readonly job: string;
  readonly instance: string;
  readonly step: string;
  readonly visit: number;
  readonly epoch: number;
}

/**
 * Keeps crashed executions from committing in a business database, before an execution that holds locks uses it.
 * One that was only frozen could otherwise commit there until its own restart, under locks that have passed to another.
 */
export async function fenceDisplaced(
  { store, executionId }: Pick<Ownership, "store" | "executionId">,
  database: Database,
): Promise<void> {
  if (database === store.database) return;
  const { tables } = store;
  const unfinished = await store.database.query<Unfinished>(sql`
    select i.job_name as job, i.job_key as instance, c.step_name as step, c.visit as visit, c.epoch as epoch
    from ${tables.checkpoint} c join ${tables.instance} i on i.job_instance_id = c.job_instance_id
    where exists (select 1 from ${tables.lock} where job_execution_id = ${executionId} and state = 'held')
      and c.phase <> 'completed' and c.kind like ${`%${ELSEWHERE}`} and c.job_instance_id in (
        select job_instance_id from ${tables.execution} where status in ('FAILED', 'ABANDONED') and exit_code = ${CRASHED})`);
  for (const each of unfinished) {
    await shutOutOf(store, database, each).catch((cause: unknown) => {
      if (databaseErrorKind(cause) !== "fatal") throw cause;
      const message =
        `Job "${each.job}" has crashed, and may still commit in ${database.driver.location} under locks that it has lost. ` +
        `It cannot be shut out there: ${messageOf(cause)}. Let this account update the checkpoints, or finish that job.`;
      throw new BatchError("CANNOT_FENCE", message, { cause });
    });
  }
}

/** Raises a step's epoch in a business database to that of the repository, and ends what its owner has open there. */
export async function shutOutOf(store: Store, database: Database, unfinished: Unfinished): Promise<void> {
  const table = await store.business.checkpointsIn(database);
  if (!table) return;
  const { job, instance, step, visit, epoch } = unfinished;
  const key = checkpointKey(job, instance, step, visit);
  // This never fences a live claim, which has the repository's epoch here or is about to be given a higher one.
  const isBehind = sql`checkpoint_key = ${key} and repository_id = ${store.id} and epoch < ${epoch}`;
  const [behind] = await database.query(sql`select epoch as epoch from ${table} where ${isBehind}`);
  if (!behind) return;
  await database.driver.evict(`${key} ${Number(behind.epoch)}.`);
  await database.execute(sql`update ${table} set epoch = ${epoch} where ${isBehind}`);
}
