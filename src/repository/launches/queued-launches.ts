import { dialectOf } from "../../database/dialect.ts";
import { storable } from "../../domain/failure.ts";
import type { JobParameter } from "../../domain/job-parameters.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { RequestTerms } from "../handshakes.ts";
import { loadExecutionStates } from "../history/execution-state.ts";
import type { Store } from "../job-repository.ts";
import { SHORT_TEXT, toDate } from "../rows.ts";
import type { Tables } from "../schema/tables.ts";
import { stopInstance } from "./control.ts";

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
  /** Why the last worker to look at it did not start it. */
  readonly refusal: string | null;
  /** Release 0.1.0 has stored none. */
  readonly terms?: RequestTerms;
  /** Whether a worker had its version when it was asked for. */
  readonly wasServed?: boolean;
  /** For the next run of a job, the launch that must be over first. */
  readonly after?: { readonly id: string; readonly parameters: readonly JobParameter[] } | undefined;
  /** The request as it is stored, which differs each time that it is made. */
  readonly request: string;
}

type Request = Pick<QueuedLaunch, "version" | "parameters" | "givenKey" | "terms" | "wasServed" | "after">;
type NewLaunch = Request & Pick<QueuedLaunch, "id" | "pool" | "job">;

/**
 * It takes the place of an earlier request to run the same instance. If that is being run, the run serves both.
 * To ask is to start by hand, so it lifts a stop of the instance, if there is one already.
 */
export async function queueLaunch({ database, tables }: Store, launch: NewLaunch, instanceId = 0): Promise<void> {
  const { id, pool, job, ...request } = launch;
  await database.execute(
    sql`update ${tables.unfinished} set stopped_execution_id = null where job_instance_id = ${instanceId}`,
    sql`delete from ${tables.queuedLaunch} where launch_id = ${id} and not ${isBeingRun(tables)}`,
    sql`
      update ${tables.queuedLaunch} set pool = ${pool}, request = ${JSON.stringify(request)}, refusal = null,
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

/** The oldest thousand, of all or of some jobs in one pool. */
export function listQueued(store: Store, of?: { pool: string; jobs: readonly string[] }): Promise<QueuedLaunch[]> {
  return select(store, of ? sql`pool = ${of.pool} and job_name in (${sql.join(["", ...of.jobs])})` : sql`1 = 1`);
}

/** Stores why a launch waits. */
export async function refuseQueued({ database, tables }: Store, queued: QueuedLaunch, why: string): Promise<void> {
  const refusal = storable(why, SHORT_TEXT);
  if (refusal === queued.refusal) return;
  await database.execute(sql`update ${tables.queuedLaunch} set refusal = ${refusal} where launch_id = ${queued.id}`);
}

/** Lets another worker go on with it once the execution in hand has stopped, unless an operator has asked for that. */
export function handBack({ database, tables }: Store, id: string): Promise<void> {
  return database.execute(
    sql`update ${tables.queuedLaunch} set start_count = 0 where launch_id = ${id} and ${isBeingRun(tables)}`,
  );
}

/** A request that has been started, made again or handed back since it was read stays. Resolves to whether it has gone. */
export async function removeQueued(store: Store, { id, executionId, starts, request }: QueuedLaunch): Promise<boolean> {
  await store.database.execute(sql`
    delete from ${store.tables.queuedLaunch}
    where launch_id = ${id} and coalesce(job_execution_id, 0) = ${executionId ?? 0} and start_count = ${starts}
      and request = ${request}`);
  return (await findQueued(store, id)) === undefined;
}

/** Gives up a launch that no worker is running. A run that it has begun is stopped, or a server would resume that. */
export async function cancelQueued(store: Store, queued: QueuedLaunch): Promise<boolean> {
  const [last] = await loadExecutionStates(store, queued.executionId === null ? [] : [queued.executionId]);
  if (last?.isLatest) await stopInstance(store, last.instanceId);
  return removeQueued(store, queued);
}

/** Whether the execution `e` belongs to a queued launch, which only a worker of its pool may go on with. */
export function isQueued({ queuedLaunch }: Tables): Sql {
  return sql`exists (select 1 from ${queuedLaunch} q where q.job_execution_id = e.job_execution_id)`;
}

function isBeingRun(tables: Tables): Sql {
  return sql`exists (
    select 1 from ${tables.execution} e
    where e.job_execution_id = ${tables.queuedLaunch}.job_execution_id and e.status in ('STARTING', 'STARTED'))`;
}

async function select({ database, tables }: Store, where: Sql): Promise<QueuedLaunch[]> {
  type Row = Omit<QueuedLaunch, keyof Request | "createTime"> & { created: string };
  const rows = await database.query<Row>(sql`
    select launch_id as id, pool as pool, job_name as job, request as request, job_execution_id as "executionId",
      start_count as starts, create_time as created, refusal as refusal
    from ${tables.queuedLaunch} where ${where} order by create_time limit 1000`);
  return rows.map(({ created, ...row }) => ({
    ...row,
    ...(JSON.parse(row.request) as Request),
    createTime: toDate(created),
  }));
}
