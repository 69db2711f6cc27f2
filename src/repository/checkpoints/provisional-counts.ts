import { sql, type Sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import type { Lease } from "../launches/lease.ts";
import type { Checkpoint } from "./checkpoint.ts";

// The counts of a step that commits in a business database are a copy. If its process dies, or that database is away
// when it ends, only a launch, which knows the job's databases, can tell whether the copy is whole. Until then they are a
// lower bound.

/** Names the one step execution whose counts may be behind a checkpoint's commits, or none. */
export function setProvisional({ tables }: Store, checkpointKey: string, stepExecutionId: number | null): Sql {
  return sql`update ${tables.checkpoint} set provisional_step_id = ${stepExecutionId} where checkpoint_key = ${checkpointKey}`;
}

export type CheckpointCopy = Pick<Checkpoint, "key" | "visit" | "epoch">;

/** By step. It is empty once the lease has passed on, so that no epoch in it can be a successor's. */
export async function provisionalUnder(
  { database, tables }: Store,
  lease: Lease,
): Promise<Map<string, CheckpointCopy>> {
  const rows = await database.query<CheckpointCopy & { step: string }>(sql`
    select c.step_name as step, c.checkpoint_key as "key", c.visit as visit, c.epoch as epoch
    from ${tables.lease} l join ${tables.checkpoint} c on c.job_instance_id = l.job_instance_id
    where l.job_instance_id = ${lease.instanceId} and l.token = ${lease.token} and l.beat = ${lease.beat}
      and c.provisional_step_id is not null`);
  return new Map(rows.map(({ step, ...copy }) => [step, copy]));
}

export interface ProvisionalRun {
  readonly step: string;
  readonly executionId: number;
}

const MOST_LISTED = 100;

/** The runs of steps and partitions whose counts may be behind, in an execution and the attempts before it. */
export function loadProvisional(
  { database, tables }: Store,
  { id, instanceId }: { readonly id: number; readonly instanceId: number },
): Promise<ProvisionalRun[]> {
  return database.query<ProvisionalRun>(sql`
    select s.step_name as step, s.job_execution_id as "executionId"
    from ${tables.checkpoint} c join ${tables.step} s on s.step_execution_id = c.provisional_step_id
    where c.job_instance_id = ${instanceId} and s.job_execution_id + 0 <= ${id}
    order by s.step_execution_id + 0 limit ${MOST_LISTED}`);
}
