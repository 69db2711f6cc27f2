import { sql, type Sql } from "../../domain/sql.ts";
import type { StepCounts } from "../../domain/step-execution.ts";
import type { Store } from "../job-repository.ts";
import { COUNT_COLUMNS, toCounts, toDate, type CountsRow } from "../rows.ts";

/** An execution that has ended. Times are in milliseconds. */
export interface Ended {
  readonly id: number;
  readonly job: string;
  readonly status: string;
  readonly code: string;
  readonly started: number;
  readonly ended: number;
}

export interface StepTotal {
  readonly job: string;
  readonly step: string;
  readonly counts: StepCounts;
}

interface Row extends Omit<Ended, "started" | "ended"> {
  readonly started: string;
  readonly ended: string | null;
}

const PAGE = 1000;
/** Ids commit out of order. One that is still missing after this long was rolled back. */
const GAP_TIMEOUT_MS = 120_000;

/** Tells of each execution once, when it has ended. Its work grows with what is new, and not with the history. */
export class ExecutionFeed {
  readonly #store: Store;
  /** The highest id that has been seen. */
  #seen = 0;
  /** The ids up to `#seen` that have not ended, each with the time at which to give up on it if it still has no row. */
  #open = new Map<number, number>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** Starts the feed at the present, and resolves to those of the newest executions that have ended before it. */
  async start(): Promise<Ended[]> {
    const { database, tables } = this.#store;
    const [newest] = await database.query(sql`select max(job_execution_id) as id from ${tables.execution}`);
    const running = await database.query<{ id: number }>(sql`select job_execution_id as id from ${tables.lease}`);
    this.#seen = Math.max(0, Number(newest?.id ?? 0) - PAGE);
    this.#open = new Map(running.filter(({ id }) => id <= this.#seen).map(({ id }) => [id, 0]));
    const past: Ended[] = [];
    await this.read(async (ended) => void past.push(...ended));
    return past;
  }

  /** Hands over what has ended since the last call, a page at a time. A page that `take` refuses comes again. */
  async read(take: (ended: readonly Ended[]) => Promise<void>): Promise<void> {
    const open = [...this.#open.keys()];
    for (let at = 0; at < open.length; at += PAGE) {
      const ids = open.slice(at, at + PAGE);
      const rows = await this.#rows(sql`job_execution_id in (${sql.join(ids)})`);
      await take(endedAmong(rows));
      this.#note(ids, rows);
    }
    for (let rows; (rows = await this.#rows(sql`job_execution_id > ${this.#seen}`)).length > 0;) {
      await take(endedAmong(rows));
      const last = rows.at(-1)?.id ?? 0;
      const near = Array.from({ length: Math.min(last - this.#seen, PAGE) }, (_, back) => last - back);
      this.#note([...near, ...rows.map(({ id }) => id)], rows);
      this.#seen = last;
    }
  }

  /** The newest executions of one job, back to its last success. */
  async backToSuccess(job: string): Promise<Ended[]> {
    const { database, tables } = this.#store;
    const found: Ended[] = [];
    for (let before = Number.MAX_SAFE_INTEGER, size = 20; ; size = PAGE) {
      // Ordered as the index is, or a planner may walk through the instances of all jobs.
      const ids = await database.query<{ id: number }>(sql`
        select job_instance_id as id from ${tables.instance} where job_name = ${job} and job_instance_id < ${before}
        order by job_name desc, job_instance_id desc limit ${size}`);
      if (ids.length === 0) return found;
      const ended = endedAmong(
        await this.#rows(sql`job_instance_id in (${sql.join(ids.map(({ id }) => id))})`, 100 * PAGE),
      );
      const succeeded = ended.filter(({ status }) => status === "COMPLETED");
      found.push(...(found.length === 0 ? ended : succeeded));
      if (succeeded.length > 0) return found;
      before = ids.at(-1)?.id ?? 0;
    }
  }

  /** The work of some executions, by step. A partitioned step counts earlier executions' too, so its partitions stand in for it. */
  async stepsOf(executions: readonly Ended[]): Promise<StepTotal[]> {
    if (executions.length === 0) return [];
    const { database, tables } = this.#store;
    const jobs = new Map(executions.map(({ id, job }) => [id, job]));
    const rows = await database.query<CountsRow & { id: number; step: string }>(sql`
      select s.job_execution_id as id, ${COUNT_COLUMNS}, coalesce(
        (select max(parent_name) from ${tables.partition} p
          where p.job_instance_id = e.job_instance_id and p.step_name = s.step_name), s.step_name) as step
      from ${tables.step} s join ${tables.execution} e on e.job_execution_id = s.job_execution_id
      where s.job_execution_id in (${sql.join([...jobs.keys()])}) and not exists (
        select 1 from ${tables.checkpoint} c join ${tables.partition} p on plan_key = checkpoint_key and partition_number = 1
        where c.job_instance_id = e.job_instance_id and c.step_name = s.step_name)`);
    return rows.map((row) => ({ job: jobs.get(row.id) ?? "", step: row.step, counts: toCounts(row) }));
  }

  #note(ids: readonly number[], rows: readonly Row[]): void {
    const found = new Map(rows.map((row) => [row.id, row]));
    const now = performance.now();
    for (const id of ids) {
      const row = found.get(id);
      const giveUpAt = this.#open.get(id) ?? now + GAP_TIMEOUT_MS;
      if (row ? row.ended === null : now < giveUpAt) this.#open.set(id, giveUpAt);
      else this.#open.delete(id);
    }
  }

  #rows(where: Sql, limit = PAGE): Promise<Row[]> {
    const { database, tables } = this.#store;
    return database.query<Row>(sql`
      select job_execution_id as id, status as status, exit_code as code, end_time as ended,
        coalesce(start_time, create_time) as started,
        (select job_name from ${tables.instance} i where i.job_instance_id = e.job_instance_id) as job
      from ${tables.execution} e where ${where} order by job_execution_id limit ${limit}`);
  }
}

function endedAmong(rows: readonly Row[]): Ended[] {
  return rows.flatMap(({ started, ended, ...row }) =>
    ended === null ? [] : [{ ...row, started: toDate(started).getTime(), ended: toDate(ended).getTime() }],
  );
}
