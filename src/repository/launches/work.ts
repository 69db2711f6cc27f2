import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { checkpointKey, ELSEWHERE } from "../checkpoints/checkpoint.ts";
import type { Store } from "../job-repository.ts";
import { insertNew } from "../rows.ts";

/** What a launch asks for, in terms that do not depend on who makes it. */
export interface Work {
  readonly jobName: string;
  /** Launches that have any of these in common ask for the same work. */
  readonly keys: readonly string[];
}

/** Launches that may ask for the same work on purpose. Only the first of them takes another launch's instance for its own. */
export interface Series {
  readonly name: string;
  /** A wider series, in which this launch also counts. */
  readonly within?: string;
  /** Tells this launch from the others, and is the same when it is made again. */
  readonly member: string;
}

/**
 * The key of the instance that does some work: `own`, unless another launch has asked for that work before.
 * The instance need not exist yet, so launches that race agree on it, and the launch rules then let one of them run.
 */
export async function instanceFor(store: Store, work: Work, own: string, series?: Series): Promise<string> {
  const stored = await storedInstances(store, { ...work, keys: [own, ...work.keys] });
  if (stored.includes(own)) return own;
  return store.database.transaction(async (tx) => {
    if (series) {
      if (series.within) await claim(store, tx, scoped(work, series.within), series.member);
      if ((await claim(store, tx, scoped(work, series.name), series.member)) !== series.member) return own;
    }
    // An instance of release 0.1.0 has claimed nothing, and is known by its own key alone.
    return claim(store, tx, work, stored[0] ?? own);
  });
}

/** The key under which launches that give the same parameters, however spelt, are filed: that of the first of them. */
export function givenKeyFor(store: Store, work: Work, own: string): Promise<string> {
  return assignWork(store, scoped(work, "given"), own);
}

/** Makes some work that of the instance with this key, unless another has it. */
export function assignWork(store: Store, work: Work, key: string): Promise<string> {
  return store.database.transaction((tx) => claim(store, tx, work, key));
}

/** Whether a step of an instance has begun in a business database, whose commits the repository may not have heard of. */
export async function writesElsewhere({ database, tables }: Store, instanceId: number): Promise<boolean> {
  const found = await database.query(sql`
    select 1 from ${tables.checkpoint}
    where job_instance_id = ${instanceId} and kind like ${`%${ELSEWHERE}`} and phase <> 'completed' limit 1`);
  return found.length > 0;
}

/** Whether any step of an instance has written an item, or has not ended, and so may not have told. */
export async function mayHaveWritten({ database, tables }: Store, instanceId: number): Promise<boolean> {
  const found = await database.query(sql`
    select 1 from ${tables.execution} e join ${tables.step} s on s.job_execution_id = e.job_execution_id
    where e.job_instance_id = ${instanceId} and (s.write_count > 0 or s.end_time is null) limit 1`);
  return found.length > 0;
}

/** The keys of the instances that some work has, even purged ones. */
export async function instancesOf(store: Store, { jobName, keys }: Work): Promise<string[]> {
  const owners = await store.database.query<{ owner: string }>(sql`
    select owner_key as owner from ${store.tables.work} where job_name = ${jobName} and work_key in (${sql.join(keys)})`);
  return storedInstances(store, { jobName, keys: [...keys, ...owners.map(({ owner }) => owner)] });
}

/** The last execution of the instance with this key, unless that has been purged. */
export async function lastExecutionId(
  { database, tables }: Store,
  jobName: string,
  key: string,
): Promise<number | undefined> {
  const [last] = await database.query<{ id: number | null }>(sql`
    select (select max(job_execution_id + 0) from ${tables.execution} e where e.job_instance_id = i.job_instance_id) as id
    from ${tables.instance} i where job_name = ${jobName} and job_key = ${key}`);
  return last?.id ?? undefined;
}

async function storedInstances({ database, tables }: Store, { jobName, keys }: Work): Promise<string[]> {
  const among = sql`job_name = ${jobName} and job_key in (${sql.join(keys)})`;
  const rows = await database.query<{ key: string }>(sql`
    select job_key as "key" from ${tables.instance} where ${among}
    union select job_key from ${tables.purgedInstance} where ${among}`);
  return keys.filter((key) => rows.some((row) => row.key === key));
}

function scoped({ jobName, keys }: Work, scope: string): Work {
  return { jobName, keys: keys.map((key) => checkpointKey(scope, key)) };
}

/** Takes all the keys for `claimant`, or none if another holds one of them. Resolves to whoever holds the work. */
export async function claim(store: Store, tx: DatabaseTransaction, work: Work, claimant: string): Promise<string> {
  const { work: table } = store.tables;
  const among = (keys: readonly string[]): Sql => sql`job_name = ${work.jobName} and work_key in (${sql.join(keys)})`;
  const holders = (): Promise<{ key: string; owner: string }[]> =>
    tx.query(sql`select work_key as "key", owner_key as owner from ${table} where ${among(work.keys)}`);
  const before = await holders();
  const [first] = work.keys.flatMap((key) => before.filter((row) => row.key === key));
  if (first) return first.owner;

  // In order, so that of two launches that race, the one that takes the first common key takes them all.
  const rows = work.keys.toSorted().map((key) => ({ job_name: work.jobName, work_key: key, owner_key: claimant }));
  tx.defer(insertNew(store, table, ["job_name", "work_key"], rows));
  const winner = (await holders()).find(({ owner }) => owner !== claimant);
  if (winner) tx.defer(sql`delete from ${table} where ${among(work.keys)} and owner_key = ${claimant}`);
  return winner?.owner ?? claimant;
}
