import { dialectOf } from "../../database/dialect.ts";
import type { JobParameter } from "../../domain/job-parameters.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { toDate } from "../rows.ts";
import type { Tables } from "../schema/tables.ts";

/** A job that waits for a worker to run it, or that one is running. Its row stays until the run has ended. */
export interface QueuedLaunch {
  /** The same for each request to run one instance. */
  readonly id: string;
  readonly pool: string;
  readonly job: string;
  readonly version: string;
  readonly parameters: readonly JobParameter[];
  readonly givenKey: string;
  /** The execution that a worker has started for it. */
  readonly executionId: number | null;
  /** How many executions have been started for it since it was last handed back. */
  readonly starts: number;
  readonly createTime: Date;
}

type Request = Pick<QueuedLaunch, "version" | "parameters" | "givenKey">;
type NewLaunch = Request & Pick<QueuedLaunch, "id" | "pool" | "job">;

/** It takes the place of an earlier request to run the same instance. If that is being run, the run serves both. */
export async function queueLaunch({ database, tables }: Store, launch: NewLaunch): Promise<void> {
  const { id, pool, job, ...request } = launch;
  await database.execute(
    sql`delete from ${tables.queuedLaunch} where launch_id = ${id} and not ${isBeingRun(tables)}`,
    sql`
      update ${tables.queuedLaunch} set pool = ${pool}, request = ${JSON.stringify(request)},
        start_count = case when start_count > 1 then 1 else start_count end
      where launch_id = ${id}`,
    sql`
      insert into ${tables.queuedLaunch} (launch_id, pool, job_name, request, start_count, create_time)
      values (${id}, ${pool}, ${job}, ${JSON.stringify(request)}, 0, ${database.driver.now})
      ${dialectOf(database).onConflict([sql`launch_id`], [])}`,
  );
}

export async function findQueued(store: Store, id: string): Promise<QueuedLaunch | undefined> {
  return (await select(store, sql`launch_id = ${id}`))[0];
}

/** The oldest thousand. */
export function listQueued(store: Store): Promise<QueuedLaunch[]> {
  return select(store, sql`1 = 1`);
}

/** Lets another worker go on with it once the execution in hand has stopped, unless an operator has asked for that. */
export function handBack({ database, tables }: Store, id: string): Promise<void> {
  return database.execute(
    sql`update ${tables.queuedLaunch} set start_count = 0 where launch_id = ${id} and ${isBeingRun(tables)}`,
  );
}

/** A request that has been started, made again or handed back since it was read stays. Resolves to whether it has gone. */
export async function removeQueued(store: Store, { id, executionId, starts }: QueuedLaunch): Promise<boolean> {
  await store.database.execute(sql`
    delete from ${store.tables.queuedLaunch}
    where launch_id = ${id} and coalesce(job_execution_id, 0) = ${executionId ?? 0} and start_count = ${starts}`);
  return (await findQueued(store, id)) === undefined;
}

function isBeingRun(tables: Tables): Sql {
  return sql`exists (
    select 1 from ${tables.execution} e
    where e.job_execution_id = ${tables.queuedLaunch}.job_execution_id and e.status in ('STARTING', 'STARTED'))`;
}

async function select({ database, tables }: Store, where: Sql): Promise<QueuedLaunch[]> {
  type Row = Omit<QueuedLaunch, keyof Request | "createTime"> & { request: string; created: string };
  const rows = await database.query<Row>(sql`
    select launch_id as id, pool as pool, job_name as job, request as request, job_execution_id as "executionId",
      start_count as starts, create_time as created
    from ${tables.queuedLaunch} where ${where} order by create_time limit 1000`);
  return rows.map(({ request, created, ...row }) => ({
    ...row,
    ...(JSON.parse(request) as Request),
    createTime: toDate(created),
  }));
}
