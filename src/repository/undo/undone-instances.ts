import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { BatchStatus } from "../../domain/batch-status.ts";
import { PARENT } from "../../domain/job-parameters.ts";
import { JobOperationError } from "../../domain/launch-errors.ts";
import { sql } from "../../domain/sql.ts";
import { UNDOING, UNDONE } from "../../domain/undo.ts";
import type { Target } from "../business-databases.ts";
import {
  CHECKPOINT_COLUMNS,
  checkpointKey,
  toCheckpoint,
  type Checkpoint,
  type CheckpointRow,
} from "../checkpoints/checkpoint.ts";
import { latestOfInstance } from "../history/execution-state.ts";
import { nestedLaunchKey } from "../history/nesting.ts";
import { releaseUndone } from "../inbox/arrivals.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { lockInstance } from "../launches/control.ts";
import { readLease } from "../launches/lease.ts";
import { takeBackWatermarks } from "../watermarks.ts";
import { writeOff, type Withheld } from "../owed.ts";
import { replaysOf } from "../replays.ts";
import { batchesOf, toDate } from "../rows.ts";

/** An instance that an undo takes back, with its last execution. */
export interface Member {
  readonly id: number;
  readonly job: string;
  readonly key: string;
  readonly lastId: number;
  readonly status: BatchStatus;
  readonly code: string;
  /** When it last ran, in milliseconds. */
  readonly ended: number;
  /** For a nested job, the key of the visit to its job step. */
  readonly parent?: string;
  /** For a replay, the instance whose rejects it had. */
  readonly originalId?: number;
}

export async function loadMember(
  { database, tables }: Store,
  id: number,
  source: Queryable = database,
): Promise<Member> {
  const [row] = await source.query<Omit<Member, "ended"> & { ended: string }>(sql`
    select e.job_instance_id as id, job_name as job, job_key as "key", l.job_execution_id as "lastId", status as status,
      exit_code as code, coalesce(end_time, last_updated, create_time) as ended
    from ${tables.instance} e join ${tables.execution} l on l.job_execution_id = ${latestOfInstance(tables)}
    where e.job_instance_id = ${id}`);
  if (row) return { ...row, ended: toDate(row.ended).getTime() };
  throw new JobOperationError(`Instance ${id} has been purged.`);
}

/** An instance, and all that belong to it: its nested jobs and its replays. Each comes after the one that it belongs to. */
export async function loadFamily(store: Store, instanceId: number): Promise<[Member, ...Member[]]> {
  const { database, tables } = store;
  const family: [Member, ...Member[]] = [await loadMember(store, instanceId)];
  const add = async (id: number, parent?: string): Promise<unknown> =>
    family.some((each) => each.id === id) ||
    family.push({ ...(await loadMember(store, id)), ...(parent && { parent }) });
  for (const { id } of family) {
    const visits = await database.query<{ key: string }>(sql`
      select checkpoint_key as "key" from ${tables.checkpoint} where job_instance_id = ${id} and kind = 'job'`);
    for (const { key } of visits) {
      const nested = await database.query<{ id: number }>(sql`
        select distinct job_instance_id as id from ${tables.launch} l
        join ${tables.execution} e on e.job_execution_id = l.job_execution_id where given_key = ${nestedLaunchKey(key)}`);
      for (const each of nested) await add(each.id, key);
    }
    for (const { instanceId: own } of await replaysOf(store, database, id)) {
      if (own !== null) family.push({ ...(await loadMember(store, own)), originalId: id });
    }
  }
  return family;
}

/** The instance whose job step has run this one, if there is one and it has not been purged. */
export async function outerOf({ database, tables }: Store, instanceId: number): Promise<number | undefined> {
  const [outer] = await database.query<{ id: number }>(sql`
    select c.job_instance_id as id from ${tables.execution} e
    join ${tables.params} p on p.job_execution_id = e.job_execution_id and p.parameter_name = ${PARENT}
    join ${tables.checkpoint} c on c.checkpoint_key = p.parameter_value
    where e.job_instance_id = ${instanceId} order by e.job_execution_id + 0 desc limit 1`);
  return outer?.id;
}

/** A visit to a step, or to a partition, in an undoable job. */
export interface Visit extends Checkpoint {
  readonly instanceId: number;
  readonly step: string;
  /** The id of its first step execution. */
  readonly order: number;
}

/** The recorded visits of some instances, the one that began last first. */
export async function loadVisits({ database, tables }: Store, instanceIds: readonly number[]): Promise<Visit[]> {
  const visits: Visit[] = [];
  for (const ids of batchesOf(instanceIds)) {
    const rows = await database.query<CheckpointRow & Omit<Visit, keyof Checkpoint>>(sql`
      select ${CHECKPOINT_COLUMNS}, job_instance_id as "instanceId", step_name as step, u.first_id as "order"
      from ${tables.checkpoint} join (
        select checkpoint_key as visit_key, min(step_execution_id + 0) as first_id
        from ${tables.undoStep} where job_instance_id in (${sql.join(ids)}) group by checkpoint_key
      ) u on u.visit_key = checkpoint_key`);
    for (const row of rows) visits.push({ ...row, ...toCheckpoint(row) });
  }
  return visits.sort((a, b) => b.order - a.order);
}

/** A step execution of the instance that recorded nothing, or whose record has been purged. */
export async function unrecordedStep(
  { database, tables }: Store,
  instanceId: number,
): Promise<{ step: string; executionId: number } | undefined> {
  const [found] = await database.query<{ step: string; executionId: number }>(sql`
    select step_name as step, e.job_execution_id as "executionId"
    from ${tables.execution} e join ${tables.step} s on s.job_execution_id = e.job_execution_id
    where e.job_instance_id = ${instanceId}
      and not exists (select 1 from ${tables.undoStep} u where u.step_execution_id = s.step_execution_id and keep_ms > 0)
    order by s.step_execution_id + 0 limit 1`);
  return found;
}

/** The instances that have a record. */
export async function recordedInstances({ database, tables }: Store): Promise<number[]> {
  const rows = await database.query<{ id: number }>(sql`select distinct job_instance_id as id from ${tables.undoStep}`);
  return rows.map(({ id }) => id).sort((a, b) => a - b);
}

/** Locks the instances, and says whether each is at rest, and has not run since it was loaded. */
async function lockUnchanged(store: Store, tx: DatabaseTransaction, family: readonly Member[]): Promise<boolean> {
  for (const { id, lastId, code } of family) {
    await lockInstance(store, tx, id);
    const now = await loadMember(store, id, tx);
    if (now.lastId !== lastId || now.code !== code || (await readLease(store, id, tx))) return false;
  }
  return true;
}

/** Abandons the instances, so that nothing resumes them, or counts their work as done, while it is taken back. */
export async function beginUndo(
  store: Store,
  tx: DatabaseTransaction,
  family: readonly [Member, ...Member[]],
  withheld: readonly Withheld[],
): Promise<void> {
  const { database, tables } = store;
  const [{ id: rootId, lastId: rootLastId }] = family;
  const isUnchanged = await lockUnchanged(store, tx, family);
  // A replay starts under the lock of its instance, so none can begin after this.
  if (!isUnchanged || (await loadFamily(store, rootId)).length !== family.length) {
    throw new JobOperationError(
      `The instance of execution ${rootLastId} has just been run again. Nothing has been undone.`,
    );
  }
  for (const { id, lastId, status, code } of family) {
    const [expired] = await tx.query(
      sql`select 1 as found from ${tables.undoStep} where job_instance_id = ${id} and keep_ms = 0`,
    );
    if (expired)
      throw new JobOperationError(`The record of execution ${lastId} has just been purged. Nothing has been undone.`);
    if (code === UNDONE) continue;
    await takeBackWatermarks(store, tx, id);
    const ending = code === status ? status : `${status} with exit code ${code}`;
    tx.defer(sql`
      update ${tables.execution} set status = 'ABANDONED', exit_code = ${UNDOING}, exit_message = ${`It was ${ending} before its undo.`},
        version = version + 1, last_updated = ${database.driver.now}
      where job_execution_id = ${lastId}`);
  }
  writeOff(
    store,
    tx,
    family.map(({ id }) => id),
    withheld,
  );
}

/** The key that an undone instance has in place of that of its parameters. */
function retiredKey({ id }: Store, member: Member): string {
  return checkpointKey("undone", id, member.id);
}

/** Frees the instances' parameters, and their files, for new instances. Those have checkpoints, inputs and idempotency keys of their own. */
export function finishUndo(store: Store, tx: DatabaseTransaction, family: readonly Member[]): void {
  const { database, tables } = store;
  for (const member of family) {
    const { id, job, key, lastId } = member;
    tx.defer(
      sql`update ${tables.instance} set job_key = ${retiredKey(store, member)}, version = version + 1 where job_instance_id = ${id}`,
    );
    tx.defer(sql`delete from ${tables.work} where job_name = ${job} and owner_key = ${key}`);
    releaseUndone(store, tx, job, key);
    tx.defer(sql`
      update ${tables.execution} set exit_code = ${UNDONE}, version = version + 1, last_updated = ${database.driver.now}
      where job_execution_id = ${lastId}`);
  }
}

/** A business database files checkpoints under the instance's key, so they too move out of a new instance's way. */
function targetKeys(store: Store, member: Member, { step, visit }: Visit): [own: string, retired: string] {
  return [
    checkpointKey(member.job, member.key, step, visit),
    checkpointKey(member.job, retiredKey(store, member), step, visit),
  ];
}

/** What a visit has committed in a business database. The repository's copy may be behind. */
export async function checkpointIn(
  store: Store,
  { database, tables }: Target,
  member: Member,
  visit: Visit,
): Promise<Checkpoint | undefined> {
  const [row] = await database.query<CheckpointRow>(sql`
    select ${CHECKPOINT_COLUMNS} from ${tables.targetCheckpoint}
    where checkpoint_key in (${sql.join(targetKeys(store, member, visit))}) and repository_id = ${store.id}`);
  return row && toCheckpoint(row);
}

/** Moves a visit's checkpoint in a business database. A process that was taken for dead can then commit there no more. */
export async function retireCheckpoint(
  store: Store,
  { database, tables }: Target,
  member: Member,
  visit: Visit,
): Promise<void> {
  const [own, retired] = targetKeys(store, member, visit);
  if (own === retired) return;
  await database.driver.evict(own);
  await database.execute(
    sql`update ${tables.targetCheckpoint} set checkpoint_key = ${retired}, job_key = ${retiredKey(store, member)}
      where checkpoint_key = ${own} and repository_id = ${store.id}`,
    sql`delete from ${tables.targetReject} where checkpoint_key = ${own}`,
  );
}

/** Refuses any undo of the instances from now on. Resolves to false if one of them has run, or is being undone, meanwhile. */
export function markExpired(store: Store, family: readonly Member[]): Promise<boolean> {
  return store.database.transaction(async (tx) => {
    if (!(await lockUnchanged(store, tx, family))) return false;
    for (const { id } of family)
      tx.defer(sql`update ${store.tables.undoStep} set keep_ms = 0 where job_instance_id = ${id}`);
    return true;
  });
}

/** For when nothing else is left of their records. */
export function forgetExpired({ database, tables }: Store, family: readonly Member[]): Promise<void> {
  return database.execute(
    ...family.map(({ id }) => sql`delete from ${tables.undoStep} where job_instance_id = ${id} and keep_ms = 0`),
  );
}

/** For how many milliseconds an instance can be undone, if it has a record. Zero once a purge has begun to remove that. */
export async function keepOf({ database, tables }: Store, instanceId: number): Promise<number | undefined> {
  const [row] = await database.query<{ keep: number | null }>(sql`
    select min(keep_ms) as keep from ${tables.undoStep} where job_instance_id = ${instanceId}`);
  return row?.keep ?? undefined;
}
