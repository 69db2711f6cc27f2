import type { Owed } from "../domain/owed.ts";
import { sql } from "../domain/sql.ts";
import { checkpointKey } from "./checkpoints/checkpoint.ts";
import type { Store } from "./job-repository.ts";
import { insertNew, repositoryTime } from "./rows.ts";

/** A backfill that a server has accepted, and that has not ended. */
export interface StoredBackfill {
  readonly key: string;
  readonly job: string;
  /** As JSON. */
  readonly request: string;
  /** In milliseconds, by the database's clock. */
  readonly accepted: number;
  /** How many of its first values need nothing more. */
  readonly done: number;
}

/** The same request is stored once, however often it comes. */
export async function insertBackfill(store: Store, job: string, request: string): Promise<void> {
  const row = {
    backfill_key: checkpointKey(job, request),
    job_name: job,
    request,
    accepted_ms: await repositoryTime(store),
    done_count: 0,
  };
  await store.database.execute(insertNew(store, store.tables.backfill, ["backfill_key"], [row]));
}

export function listBackfills({ database, tables }: Store): Promise<StoredBackfill[]> {
  return database.query(sql`
    select backfill_key as "key", job_name as job, request as request, accepted_ms as accepted, done_count as done
    from ${tables.backfill} order by accepted_ms`);
}

/** The values of stored backfills that have not had their turn. */
export async function owedBackfills(store: Store): Promise<Owed[]> {
  return (await listBackfills(store)).map(({ job, request, accepted, done }) => {
    const { parameter, values } = JSON.parse(request) as { parameter: string; values: unknown[] };
    return {
      kind: "backfill",
      job,
      executionId: null,
      since: new Date(accepted),
      what: `A backfill has ${values.length - done} of its ${values.length} values left, from ${parameter} ${JSON.stringify(values[done])} on.`,
      reason: `A server that has the job runs them in turn. Start one if there is none, or give them up with: batchwright abandon --backfills ${job}`,
      isOnlyCopy: false,
    };
  });
}

/** Moves a backfill on to `done` of its `total` values, and ends it at the last. */
export async function advanceBackfill(
  { database, tables }: Store,
  { key, accepted }: StoredBackfill,
  done: number,
  total: number,
): Promise<void> {
  const isBehind = sql`backfill_key = ${key} and accepted_ms = ${accepted} and done_count <= ${done}`;
  await database.execute(
    done < total
      ? sql`update ${tables.backfill} set done_count = ${done} where ${isBehind}`
      : sql`delete from ${tables.backfill} where ${isBehind}`,
  );
}

export function deleteBackfillsOf({ database, tables }: Store, job: string): Promise<number> {
  return database.transaction(
    async (tx) => (await tx.query(sql`delete from ${tables.backfill} where job_name = ${job}`)).rowCount,
  );
}

/** The last execution of each of a job's instances whose `parameter` starts with a day in the range. Replays are left out. */
export function executionsByDay(
  { database, tables }: Store,
  job: string,
  parameter: string,
  [from, to]: readonly [string, string],
): Promise<{ text: string; id: number }[]> {
  return database.query(sql`
    select max(p.parameter_value) as text, max(e.job_execution_id) as id
    from ${tables.instance} i join ${tables.execution} e on e.job_instance_id = i.job_instance_id
    join ${tables.params} p on p.job_execution_id = e.job_execution_id and p.parameter_name = ${parameter}
    where i.job_name = ${job} and substr(p.parameter_value, 1, 10) between ${from} and ${to}
      and not exists (select 1 from ${tables.replay} r where r.replay_instance_id = i.job_instance_id)
    group by i.job_instance_id`);
}

/** The earliest day that a job has been run for, in the history that is left. */
export async function firstDayOf(
  { database, tables }: Store,
  job: string,
  parameter: string,
): Promise<string | undefined> {
  const [first] = await database.query<{ day: string | null }>(sql`
    select min(substr(p.parameter_value, 1, 10)) as "day"
    from ${tables.instance} i join ${tables.execution} e on e.job_instance_id = i.job_instance_id
    join ${tables.params} p on p.job_execution_id = e.job_execution_id and p.parameter_name = ${parameter}
    where i.job_name = ${job} and p.parameter_value like '____-__-__%'`);
  return first?.day ?? undefined;
}
