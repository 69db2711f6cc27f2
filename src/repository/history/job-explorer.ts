import { setTimeout as sleep } from "node:timers/promises";
import { dialectOf } from "../../database/dialect.ts";
import type { JobExecution, JobExecutionSummary } from "../../domain/job-execution.ts";
import type { JobInstance } from "../../domain/job-instance.ts";
import { JobOperationError } from "../../domain/launch-errors.ts";
import type { ResourceLock } from "../../domain/lock.ts";
import type { PartitionState } from "../../domain/partition.ts";
import type { Reject } from "../../domain/reject.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { WatermarkState } from "../../domain/watermark.ts";
import type { WorkerState } from "../../domain/worker.ts";
import { milliseconds, type Duration } from "../../values/duration.ts";
import { storeOf, type JobRepository, type Store } from "../job-repository.ts";
import { listLocks } from "../launches/locks.ts";
import { listWorkers } from "../launches/workers.ts";
import { listPartitions } from "../partitions/partitions.ts";
import { listWatermarks } from "../watermarks.ts";
import { searchExecutions, type ExecutionFilter } from "./execution-search.ts";
import { findExecution, findExecutions } from "./executions.ts";
import type { JobProgress } from "./job-progress.ts";
import { findRejects } from "./reject-search.ts";

export interface PageRequest<Cursor = number> {
  /** Default 50, and at most 1000. */
  readonly limit?: number | undefined;
  /** The `next` of the page before. */
  readonly cursor?: Cursor | undefined;
}

export interface Page<Item, Cursor = number> {
  readonly items: readonly Item[];
  /** The cursor of the next page, if there is one. */
  readonly next: Cursor | undefined;
}

export interface FollowOptions {
  readonly every?: Duration | undefined;
  /** Ends the following, with an AbortError. */
  readonly signal?: AbortSignal | undefined;
}

export type { ExecutionFilter };

const MAX_PAGE_SIZE = 1000;

/** Reads what a repository holds. It changes nothing. */
export class JobExplorer {
  readonly #store: Store;

  constructor(repository: JobRepository) {
    this.#store = storeOf(repository);
  }

  /** The names of the jobs that have run, in the database's order of text. */
  jobs(request: PageRequest<string> = {}): Promise<Page<string, string>> {
    const { database, tables } = this.#store;
    const after = all(given(sql`job_name >`, request.cursor));
    const fetch = async (limit: number): Promise<string[]> => {
      // A planner without a loose index scan would read every instance, so the recursion leaps from name to name.
      const names = dialectOf(database).hasLooseIndexScan
        ? sql`select job_name as name from ${tables.instance} where ${after} group by job_name order by job_name`
        : sql`
            with recursive names (name) as (
              select min(job_name) from ${tables.instance} where ${after} union all
              select (select min(job_name) from ${tables.instance} where job_name > name) from names where name is not null)
            select name from names where name is not null`;
      return (await database.query<{ name: string }>(sql`${names} limit ${limit}`)).map(({ name }) => name);
    };
    return page(request, (name) => name, fetch);
  }

  /** Instances, newest first. */
  instances(request: Pick<ExecutionFilter, "job"> & PageRequest = {}): Promise<Page<JobInstance>> {
    const { database, tables } = this.#store;
    const where = all(given(sql`job_name =`, request.job), given(sql`job_instance_id <`, request.cursor));
    return page(request, idOf, (limit) =>
      database.query<JobInstance>(sql`
        select job_instance_id as id, job_name as "jobName", job_key as "key" from ${tables.instance}
        where ${where} order by job_instance_id desc limit ${limit}`),
    );
  }

  /** Executions, newest first. */
  executions(request: ExecutionFilter & PageRequest = {}): Promise<Page<JobExecutionSummary>> {
    return page(request, idOf, async (limit) => {
      const ids = await searchExecutions(this.#store, { ...request, before: request.cursor }, limit);
      return findExecutions(this.#store, ids);
    });
  }

  /** One execution with its steps, contexts and failures. */
  execution(id: number): Promise<JobExecution | undefined> {
    return findExecution(this.#store, id);
  }

  /** How far the execution's instance has come, in that execution or in those that have resumed it. */
  async progress(executionId: number): Promise<JobProgress> {
    return (await import("./job-progress.ts")).loadJobProgress(this.#store, executionId);
  }

  /** Gives the {@link progress} now and then `every` so often, by default each second, up to the first that `isOver`. */
  async *follow(executionId: number, { every = "1s", signal }: FollowOptions = {}): AsyncGenerator<JobProgress> {
    const interval = milliseconds(every, "every");
    for (;;) {
      const progress = await this.progress(executionId);
      yield progress;
      if (progress.isOver) return;
      await sleep(interval, undefined, { signal });
    }
  }

  /** The partitions of the last visit to each of an instance's partitioned steps, with the work of all its executions. */
  partitions(instanceId: number): Promise<readonly PartitionState[]> {
    return listPartitions(this.#store, instanceId);
  }

  /** The workers that run, and those that have lately fallen silent. */
  workers(): Promise<readonly WorkerState[]> {
    return listWorkers(this.#store);
  }

  /** The resources that are held or waited for now, each with its holder. */
  locks(): Promise<readonly ResourceLock[]> {
    return listLocks(this.#store);
  }

  /** How far jobs have read their tables. */
  watermarks({ job }: { readonly job?: string | undefined } = {}): Promise<readonly WatermarkState[]> {
    return listWatermarks(this.#store, job);
  }

  /**
   * The records that an instance has skipped in all its executions, in the order in which they were committed.
   * Those of a partitioned `step` are its partitions'.
   */
  rejects(
    instanceId: number,
    request: { readonly step?: string | undefined } & PageRequest = {},
  ): Promise<Page<Reject>> {
    const { step, cursor } = request;
    return page(request, idOf, (limit) => findRejects(this.#store, instanceId, { step, cursor }, limit));
  }
}

function given(comparison: Sql, value: unknown): Sql[] {
  return value === undefined ? [] : [sql`${comparison} ${value}`];
}

function all(...conditions: Sql[][]): Sql {
  return sql.join([sql`1 = 1`, ...conditions.flat()], " and ");
}

function idOf({ id }: { readonly id: number }): number {
  return id;
}

async function page<Item, Cursor>(
  { limit = 50 }: PageRequest<Cursor>,
  cursorOf: (item: NoInfer<Item>) => Cursor,
  fetch: (limit: number) => Promise<Item[]>,
): Promise<Page<Item, Cursor>> {
  if (!Number.isInteger(limit) || limit < 1 || limit > MAX_PAGE_SIZE) {
    throw new JobOperationError(`A page holds 1 to ${MAX_PAGE_SIZE} entries, not ${limit}.`);
  }
  const found = await fetch(limit + 1);
  const last = found[limit - 1];
  return { items: found.slice(0, limit), next: found.length > limit && last ? cursorOf(last) : undefined };
}

/** The items of all the pages of one of the explorer's lists, fetched as they are needed. */
export async function* everyItem<Item, Cursor = number>(
  fetch: (request: PageRequest<Cursor>) => Promise<Page<Item, Cursor>>,
): AsyncGenerator<Item> {
  let cursor: Cursor | undefined;
  do {
    const page = await fetch({ cursor, limit: 1000 });
    yield* page.items;
    cursor = page.next;
  } while (cursor !== undefined);
}
