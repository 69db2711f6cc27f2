import { setImmediate } from "node:timers/promises";
import { PARENT, RUN_ID } from "../../domain/job-parameters.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { toDate } from "../rows.ts";

/** An instance that has completed or been abandoned, and so never changes again. */
export interface Expired {
  readonly id: number;
  readonly job: string;
  readonly key: string;
  readonly status: "COMPLETED" | "ABANDONED";
  /** When it came to that status, in milliseconds. */
  readonly ended: number;
  readonly lastId: number;
  readonly executionIds: readonly number[];
  /** Its `run.id`, or 0. */
  readonly runId: number;
}

export interface ExpiredPage {
  readonly expired: readonly Expired[];
  /** How many instances are as old, but unfinished or still needed by an unfinished job. */
  readonly kept: number;
}

const PAGE = 1000;

/** Walks through all instances, or one job's, a page at a time. */
export async function* findExpired(store: Store, before: number, job: string | undefined): AsyncGenerator<ExpiredPage> {
  const { database, tables } = store;
  for (let after = 0; ; await setImmediate()) {
    const page = await database.query<{ id: number; job: string; key: string }>(sql`
      select job_instance_id as id, job_name as job, job_key as "key" from ${tables.instance}
      where job_instance_id > ${after} ${job === undefined ? sql`` : sql`and job_name = ${job}`}
      order by job_instance_id limit ${PAGE}`);
    if (page.length === 0) return;
    after = page.at(-1)?.id ?? after;

    const byInstance = await executionsOf(
      store,
      page.map(({ id }) => id),
    );
    const old = page.flatMap((instance) => {
      const executions = byInstance.get(instance.id) ?? [];
      const last = executions.at(-1);
      if (!last || toDate(last.updated).getTime() > before) return [];
      const executionIds = executions.map(({ id }) => id);
      return [
        { ...instance, status: last.status, ended: toDate(last.updated).getTime(), lastId: last.id, executionIds },
      ];
    });
    const { runIds, needed } = await runIdsAndParents(
      store,
      old.map(({ lastId }) => lastId),
    );
    const expired = old.flatMap(({ status, ...instance }) =>
      isFinal(status) && !needed.has(instance.lastId)
        ? [{ ...instance, status, runId: runIds.get(instance.lastId) ?? 0 }]
        : [],
    );
    yield { expired, kept: old.length - expired.length };
    // Ids rise with time, so after a whole page that began too late there is nothing more to find.
    if ([...byInstance.values()].every(([first]) => first && toDate(first.created).getTime() > before)) return;
  }
}

function isFinal(status: string): status is Expired["status"] {
  return status === "COMPLETED" || status === "ABANDONED";
}

interface ExecutionRow {
  readonly id: number;
  readonly instanceId: number;
  readonly status: string;
  readonly created: string;
  readonly updated: string;
}

/** Each instance's executions, oldest first. */
async function executionsOf(
  { database, tables }: Store,
  instanceIds: readonly number[],
): Promise<Map<number, ExecutionRow[]>> {
  const rows = await database.query<ExecutionRow>(sql`
    select job_execution_id as id, job_instance_id as "instanceId", status as status, create_time as created,
      coalesce(case when status = 'COMPLETED' then end_time end, last_updated, create_time) as updated
    from ${tables.execution} where job_instance_id in ${list(instanceIds)}`);
  const byInstance = new Map(instanceIds.map((id) => [id, [] as ExecutionRow[]]));
  for (const row of rows.sort((a, b) => a.id - b.id)) byInstance.get(row.instanceId)?.push(row);
  return byInstance;
}

/** The run numbers of some executions, and which of them ran inside a job that may yet ask how they ended. */
async function runIdsAndParents(
  store: Store,
  executionIds: readonly number[],
): Promise<{ runIds: Map<number, number>; needed: Set<number> }> {
  const { database, tables } = store;
  const rows = await database.query<{ id: number; name: string; text: string }>(sql`
    select job_execution_id as id, parameter_name as name, parameter_value as text from ${tables.params}
    where job_execution_id in ${list(executionIds)} and parameter_name in (${RUN_ID}, ${PARENT})`);
  const numbered = rows.filter(({ name, text }) => name === RUN_ID && Number.isSafeInteger(Number(text)));
  const nested = rows.filter(({ name }) => name === PARENT);
  const parents = await database.query<{ key: string; instanceId: number }>(sql`
    select checkpoint_key as "key", job_instance_id as "instanceId" from ${tables.checkpoint}
    where checkpoint_key in ${list(nested.map(({ text }) => text))}`);
  const byInstance = await executionsOf(
    store,
    parents.map(({ instanceId }) => instanceId),
  );
  const unfinished = new Set(
    parents
      .filter(({ instanceId }) => !isFinal(byInstance.get(instanceId)?.at(-1)?.status ?? "COMPLETED"))
      .map(({ key }) => key),
  );
  return {
    runIds: new Map(numbered.map(({ id, text }) => [id, Number(text)])),
    needed: new Set(nested.filter(({ text }) => unfinished.has(text)).map(({ id }) => id)),
  };
}

function list(values: readonly unknown[]): Sql {
  return values.length === 0 ? sql`(null)` : sql`(${sql.join(values)})`;
}
