import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Partition, PartitionState } from "../../domain/partition.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { NO_COUNTS, type PhaseTimes } from "../../domain/step-execution.ts";
import { REFERENCE } from "../../secrets/redact.ts";
import { conceal, revealAll } from "../../secrets/references.ts";
import { decode } from "../../values/codec.ts";
import { CHECKPOINT_COLUMNS, toCheckpoint, type Checkpoint, type CheckpointRow } from "../checkpoints/checkpoint.ts";
import type { Store } from "../job-repository.ts";
import type { Tables } from "../schema/tables.ts";

/** Which visit to which partitioned step a plan belongs to. */
export interface PlanIdentity {
  /** The key of the step's checkpoint. */
  readonly key: string;
  readonly instanceId: number;
  /** The execution that makes the plan. */
  readonly executionId: number;
  readonly step: string;
  readonly visit: number;
}

export interface NewPartition {
  readonly name: string;
  readonly stepName: string;
  /** Encoded. */
  readonly values: string;
}

export interface StoredPartition extends PartitionState {
  readonly exitCode: string | null;
  /** There is none until the partition has started. */
  readonly checkpoint: Checkpoint | undefined;
  /** The time spent by those of its executions which have ended. */
  readonly time: PhaseTimes;
}

const ROWS_PER_INSERT = 200;

/** Stores a whole plan. `tx` also moves the step's checkpoint, so the plan is stored once. */
export function storePlan(
  { tables }: Store,
  tx: DatabaseTransaction,
  { key, instanceId, executionId, step, visit }: PlanIdentity,
  partitions: readonly NewPartition[],
): void {
  const rows = partitions.map(({ name, stepName, values }, index) => {
    const row = [key, index + 1, partitions.length, name, conceal(values), instanceId, step, stepName, visit];
    return sql`(${sql.join(row)}, ${executionId}, 'PENDING', 0, 0)`;
  });
  for (let from = 0; from < rows.length; from += ROWS_PER_INSERT) {
    tx.defer(sql`
      insert into ${tables.partition} (plan_key, partition_number, partition_count, partition_name, partition_values,
        job_instance_id, parent_name, step_name, visit, plan_execution_id, status, rollback_count, beat)
      values ${sql.join(rows.slice(from, from + ROWS_PER_INSERT))}`);
  }
}

/** The step names that the partitions of an instance's other steps have. */
export async function namesOfOtherPartitions(
  { tables }: Store,
  tx: DatabaseTransaction,
  { instanceId, step }: PlanIdentity,
): Promise<string[]> {
  const rows = await tx.query<{ name: string }>(sql`
    select step_name as name from ${tables.partition} where job_instance_id = ${instanceId} and parent_name <> ${step}`);
  return rows.map(({ name }) => name);
}

/** For the step name of each of an instance's partitions, a text that is equal for those that run the same step. */
export async function stepsOfPartitions({ database, tables }: Store, instanceId: number): Promise<Map<string, string>> {
  const rows = await database.query<{ own: string; name: string; parent: string }>(sql`
    select step_name as own, partition_name as name, parent_name as parent
    from ${tables.partition} where job_instance_id = ${instanceId}`);
  return new Map(rows.map(({ own, name, parent }) => [own, JSON.stringify([parent, own.slice(0, -name.length)])]));
}

/** Whether a row's STEP_NAME is that of `step`, or of one of its partitions, which store their work under names of their own. */
export function withinStep({ partition }: Tables, instanceId: number, step: string): Sql {
  return sql`(step_name = ${step} or step_name in (
    select p.step_name from ${partition} p where p.job_instance_id = ${instanceId} and p.parent_name = ${step}))`;
}

/** A plan's partitions, in order, each with its committed work. */
export function loadPlan(store: Store, key: string): Promise<StoredPartition[]> {
  return findPartitions(store, sql`plan_key = ${key}`, (values) => revealAll(values, "The plan of partitions"));
}

/** The partitions of the last visit to each of an instance's partitioned steps. */
export async function listPartitions(store: Store, instanceId: number): Promise<PartitionState[]> {
  const lastVisits = sql`
    select parent_name, max(visit) from ${store.tables.partition} where job_instance_id = ${instanceId} group by parent_name`;
  const where = sql`job_instance_id = ${instanceId} and (parent_name, visit) in (${lastVisits})`;
  const found = await findPartitions(store, where);
  return found.map(({ checkpoint: _checkpoint, exitCode: _exitCode, time: _time, ...state }) => state);
}

/** The values of some of a plan's partitions, for showing, by number. */
export async function loadValues(store: Store, key: string, numbers: readonly number[]): Promise<Map<number, unknown>> {
  const found = await findPartitions(store, sql`plan_key = ${key} and partition_number in (${sql.join(numbers)})`);
  return new Map(found.map(({ number, values }) => [number, values]));
}

interface PartitionRow extends Partition, Pick<PartitionState, "step" | "stepName">, Omit<CheckpointRow, "key"> {
  readonly encoded: string;
  readonly key: string | null;
  readonly status: PartitionState["status"] | "STOPPING";
  readonly code: string | null;
  readonly rollbacks: number;
  readonly readMs: number;
  readonly processMs: number;
  readonly writeMs: number;
  readonly host: string | null;
  readonly pid: number;
}

/** By default the values are for showing, and have stars for their credentials. */
async function findPartitions(
  { database, tables }: Store,
  where: Sql,
  resolve = (values: string): string => values.replace(REFERENCE, "***"),
): Promise<StoredPartition[]> {
  const rows = await database.query<PartitionRow>(sql`
    select name as name, number as number, count as count, encoded as encoded, step as step, own_name as "stepName",
      status as status, code as code, rollbacks as rollbacks, host as host, pid as pid,
      read_ms as "readMs", process_ms as "processMs", write_ms as "writeMs", ${CHECKPOINT_COLUMNS}
    from (
      select partition_name as name, partition_number as number, partition_count as count, partition_values as encoded,
        parent_name as step, step_name as own_name, status, exit_code as code, rollback_count as rollbacks, host, pid,
        read_ms, process_ms, write_ms, job_instance_id as instance_id, visit as own_visit
      from ${tables.partition} where ${where}) p
    left join ${tables.checkpoint} c on job_instance_id = instance_id and step_name = own_name and visit = own_visit
    order by step, number`);
  return rows.map(({ name, number, count, step, stepName, key, host, pid, ...row }) => {
    const checkpoint = key === null ? undefined : toCheckpoint({ ...row, key });
    return {
      name,
      number,
      count,
      step,
      stepName,
      checkpoint,
      values: decode(resolve(row.encoded)),
      status: row.status === "STOPPING" ? "STARTED" : row.status,
      exitCode: row.code,
      time: { read: row.readMs, process: row.processMs, write: row.writeMs },
      owner: host === null ? null : { host, pid },
      totals: { ...(checkpoint?.totals ?? NO_COUNTS), rollbacks: row.rollbacks },
    };
  });
}
