import { dialectOf } from "../../database/dialect.ts";
import type { JobParameter } from "../../domain/job-parameters.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { toDate } from "../rows.ts";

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

export class QueuedLaunches {
  readonly #store: Store;
  readonly #table: Sql;

  constructor(store: Store) {
    this.#store = store;
    this.#table = store.tables.queuedLaunch;
  }

  /** It takes the place of an earlier request to run the same instance. If that is being run, the run serves both. */
  async add({ id, pool, job, ...request }: Request & Pick<QueuedLaunch, "id" | "pool" | "job">): Promise<void> {
    const { database } = this.#store;
    await database.execute(
      sql`delete from ${this.#table} where launch_id = ${id} and not ${this.#isBeingRun()}`,
      sql`
        update ${this.#table} set pool = ${pool}, request = ${JSON.stringify(request)},
          start_count = case when start_count > 1 then 1 else start_count end
        where launch_id = ${id}`,
      sql`
        insert into ${this.#table} (launch_id, pool, job_name, request, start_count, create_time)
        values (${id}, ${pool}, ${job}, ${JSON.stringify(request)}, 0, ${database.driver.now})
        ${dialectOf(database).onConflict([sql`launch_id`], [])}`,
    );
  }

  async find(id: string): Promise<QueuedLaunch | undefined> {
    return (await this.#select(sql`launch_id = ${id}`))[0];
  }

  /** The oldest thousand. */
  list(): Promise<QueuedLaunch[]> {
    return this.#select(sql`1 = 1`);
  }

  /** Lets another worker go on with it once the execution in hand has stopped, unless an operator has asked for that. */
  handBack(id: string): Promise<void> {
    return this.#store.database.execute(
      sql`update ${this.#table} set start_count = 0 where launch_id = ${id} and ${this.#isBeingRun()}`,
    );
  }

  /** A request that has been started, made again or handed back since it was read stays. Resolves to whether it has gone. */
  async remove({ id, executionId, starts }: QueuedLaunch): Promise<boolean> {
    await this.#store.database.execute(sql`
      delete from ${this.#table}
      where launch_id = ${id} and coalesce(job_execution_id, 0) = ${executionId ?? 0} and start_count = ${starts}`);
    return (await this.find(id)) === undefined;
  }

  #isBeingRun(): Sql {
    return sql`exists (
      select 1 from ${this.#store.tables.execution} e
      where e.job_execution_id = ${this.#table}.job_execution_id and e.status in ('STARTING', 'STARTED'))`;
  }

  async #select(where: Sql): Promise<QueuedLaunch[]> {
    type Row = Omit<QueuedLaunch, keyof Request | "createTime"> & { request: string; created: string };
    const rows = await this.#store.database.query<Row>(sql`
      select launch_id as id, pool as pool, job_name as job, request as request, job_execution_id as "executionId",
        start_count as starts, create_time as created
      from ${this.#table} where ${where} order by create_time limit 1000`);
    return rows.map(({ request, created, ...row }) => ({
      ...row,
      ...(JSON.parse(request) as Request),
      createTime: toDate(created),
    }));
  }
}
