import { CRASHED } from "../domain/exit-status.ts";
import { sql } from "../domain/sql.ts";
import type { Target } from "./business-databases.ts";
import { checkpointKey, ELSEWHERE } from "./checkpoint.ts";
import type { Store } from "./job-repository.ts";

interface Unfinished {
  readonly job: string;
  readonly instance: string;
  readonly step: string;
  readonly visit: number;
  readonly epoch: number;
}

/**
 * Carries the repository's fences into a business database. An owner that has been displaced there is shut out here by
 * its own restart, but a job that has taken its locks cannot wait for that.
 */
export async function fenceDisplaced(store: Store, { database, tables }: Target): Promise<void> {
  const unfinished = await store.database.query<Unfinished>(sql`
    select i.job_name as job, i.job_key as instance, c.step_name as step, c.visit as visit, c.epoch as epoch
    from ${store.tables.checkpoint} c join ${store.tables.instance} i on i.job_instance_id = c.job_instance_id
    where c.phase <> 'completed' and c.kind like ${`%${ELSEWHERE}`} and c.job_instance_id in (
      select job_instance_id from ${store.tables.execution} where status in ('FAILED', 'ABANDONED') and exit_code = ${CRASHED})`);
  for (const { job, instance, step, visit, epoch } of unfinished) {
    const key = checkpointKey(job, instance, step, visit);
    // A rightful claim has the same epoch in both databases, or is about to ask for one.
    const isBehind = sql`checkpoint_key = ${key} and repository_id = ${store.id} and epoch < ${epoch}`;
    const [behind] = await database.query(sql`select epoch as epoch from ${tables.targetCheckpoint} where ${isBehind}`);
    if (!behind) continue;
    await database.driver.evict(`${key} ${Number(behind.epoch)}.`);
    await database.transaction((tx) =>
      tx.defer(sql`update ${tables.targetCheckpoint} set epoch = ${epoch} where ${isBehind}`),
    );
  }
}
