import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { DatabaseTransaction } from "../database/database-transaction.ts";
import { dialectOf } from "../database/dialect.ts";
import { PARENT, RUN_ID } from "../domain/job-parameters.ts";
import { itemToJson } from "../domain/reject.ts";
import { sql, type Row, type Sql } from "../domain/sql.ts";
import { unreadInstances } from "./alerts/alert-cursor.ts";
import type { Store } from "./job-repository.ts";
import { owedOutput } from "./owed.ts";
import { withoutOpenReplays } from "./replays.ts";
import { insertNew, toDate } from "./rows.ts";
import type { Tables } from "./schema/tables.ts";
import { instancesBeyondMarks, purgeWindows } from "./watermarks.ts";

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

interface ExpiredPage {
  readonly expired: readonly Expired[];
  /** How many instances are as old, but unfinished, still needed by an unfinished job, or owing something. */
  readonly kept: number;
}

const PAGE = 1000;

/** Walks through all instances, or one job's, a page at a time. Those that are still `undoable` are kept. */
export async function* findExpired(
  store: Store,
  before: number,
  job: string | undefined,
  undoable: readonly number[] = [],
): AsyncGenerator<ExpiredPage> {
  const { database, tables } = store;
  // An instance that comes to owe something after this has ended too late to be found.
  const owing = new Set((await owedOutput(store)).map(({ instanceId }) => instanceId));
  for (const id of [...undoable, ...(await unreadInstances(store))]) owing.add(id);
  for (const id of await instancesBeyondMarks(store, job)) owing.add(id);
  const found = new Set<number>();
  for (let after = 0; ; await setImmediate()) {
    const page = await database.query<{ id: number; job: string; key: string }>(sql`
      select job_instance_id as id, job_name as job, job_key as "key" from ${tables.instance}
      where job_instance_id > ${after} ${job === undefined ? sql`` : sql`and job_name = ${job}`}
      order by job_instance_id limit ${PAGE}`);
    if (page.length === 0) return;
    after = page.at(-1)?.id ?? after;

    const byInstance = await executionsOf(store, page);
    const old = page.flatMap((instance) => {
      const executions = byInstance.get(instance.id) ?? [];
      const last = executions.at(-1);
      const ended = last ? toDate(last.updated).getTime() : Infinity;
      if (!last || ended > before) return [];
      return [
        { ...instance, status: last.status, ended, lastId: last.id, executionIds: executions.map(({ id }) => id) },
      ];
    });
    const { runIds, needed } = await runIdsAndParents(store, old);
    const free = old.flatMap(({ status, ...instance }) =>
      isFinal(status) && !needed.has(instance.lastId) && !owing.has(instance.id)
        ? [{ ...instance, status, runId: runIds.get(instance.lastId) ?? 0 }]
        : [],
    );
    const expired = await withoutOpenReplays(store, free, found);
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
  instances: readonly Pick<Expired, "id">[],
): Promise<Map<number, ExecutionRow[]>> {
  const instanceIds = instances.map(({ id }) => id);
  const rows = await database.query<ExecutionRow>(sql`
    select job_execution_id as id, job_instance_id as "instanceId", status as status, create_time as created,
      coalesce(case when status = 'COMPLETED' then end_time end, last_updated, create_time) as updated
    from ${tables.execution} where job_instance_id in ${list(instanceIds)}`);
  const byInstance = new Map(instanceIds.map((id) => [id, [] as ExecutionRow[]]));
  for (const row of rows.sort((a, b) => a.id - b.id)) byInstance.get(row.instanceId)?.push(row);
  return byInstance;
}

/** The run numbers of some instances' last executions, and which of them ran inside a job that may yet ask how they ended. */
async function runIdsAndParents(
  store: Store,
  instances: readonly Pick<Expired, "lastId">[],
): Promise<{ runIds: Map<number, number>; needed: Set<number> }> {
  const { database, tables } = store;
  const rows = await database.query<{ id: number; name: string; text: string }>(sql`
    select job_execution_id as id, parameter_name as name, parameter_value as text from ${tables.params}
    where job_execution_id in ${list(instances.map(({ lastId }) => lastId))} and parameter_name in (${RUN_ID}, ${PARENT})`);
  const numbered = rows.filter(({ name, text }) => name === RUN_ID && Number.isSafeInteger(Number(text)));
  const nested = rows.filter(({ name }) => name === PARENT);
  const parents = await database.query<{ key: string; id: number }>(sql`
    select checkpoint_key as "key", job_instance_id as id from ${tables.checkpoint}
    where checkpoint_key in ${list(nested.map(({ text }) => text))}`);
  const byInstance = await executionsOf(store, parents);
  const open = parents.filter(({ id }) => !isFinal(byInstance.get(id)?.at(-1)?.status ?? "COMPLETED"));
  const unfinished = new Set(open.map(({ key }) => key));
  return {
    runIds: new Map(numbered.map(({ id, text }) => [id, Number(text)])),
    needed: new Set(nested.filter(({ text }) => unfinished.has(text)).map(({ id }) => id)),
  };
}

function list(values: readonly unknown[]): Sql {
  return values.length === 0 ? sql`(null)` : sql`(${sql.join(values)})`;
}

type Owner = "instance" | "execution" | "step";

/**
 * What each table's rows belong to, in the order in which they are deleted. These tables may hold
 * any number of rows for one instance, and are emptied a part at a time.
 */
const BULKY = {
  reject: "instance",
  replayRecord: "instance",
  replay: "instance",
  partition: "instance",
  tally: "instance",
  keySnapshot: "instance",
  issuedKeys: "instance",
  trail: "instance",
  messageStep: "instance",
  input: "instance",
  outputSegment: "instance",
  stagedOutput: "instance",
  strayUpload: "instance",
  terms: "instance",
  mark: "instance",
  checkpoint: "instance",
  sample: "execution",
  logLine: "execution",
  flowOutcome: "execution",
  partitionOwner: "execution",
  failure: "execution",
  stepContext: "step",
  step: "execution",
} as const satisfies Partial<Record<keyof Tables, Owner>>;

/** A launch reads these, so they go in one transaction. */
const LAST = {
  executionFlow: "execution",
  lock: "execution",
  recovery: "execution",
  alertUnread: "execution",
  unfinished: "instance",
  jobContext: "execution",
  launch: "execution",
  params: "execution",
  execution: "execution",
  instance: "instance",
} as const satisfies Partial<Record<keyof Tables, Owner>>;

/** The tables that a purge leaves alone, and why. Its type makes whoever adds a table decide how that is purged. */
export const UNPURGED: Readonly<Record<Exclude<keyof Tables, keyof typeof BULKY | keyof typeof LAST>, string>> = {
  schema: "It has one row.",
  lease: "A row ends with its execution.",
  worker: "Workers clear it.",
  queuedLaunch: "Workers clear it.",
  flow: "It has one row for each shape of a job.",
  schedule: "It has one row for each schedule.",
  scheduleLease: "It has one row for each job.",
  purgedInstance: "It is what refuses a purged instance.",
  purgedJob: "It has one row for each job.",
  work: "It leads other launches of the same work to a purged instance.",
  backfill: "A row ends with its backfill.",
  fileInbox: "It has one row for each job.",
  arrival: "A row spares the reading of a file that is still there. `purgeArrivals` deletes the others.",
  watermark: "The newest row that was read is the mark. `purgeWindows` deletes the others.",
  alert: "One that waits is owed. `purgeAlerts` deletes the others.",
  alertCursor: "It has one row for each deadline.",
  inbox: "Its readers clear it.",
  outbox: "A row ends when it has been published.",
  undoStep: "Its rows go when they expire, and their instance is kept until then.",
  undoEntry: "Its rows go with those of `undoStep`.",
  undoBlock: "Its rows go with those of `undoStep`.",
  undoAlias: "Its rows go with those of `undoStep`.",
  targetCheckpoint: "It is in a business database.",
  targetReject: "It is in a business database.",
};

/** The rows of one table that belong to some instances. */
interface History {
  readonly table: Sql;
  readonly owner: Owner;
  readonly where: Sql;
}

function historyOf(tables: Tables, instances: readonly Expired[]): { bulky: History[]; last: History[] } {
  const ofExecutions = sql`job_execution_id in (${sql.join(instances.flatMap(({ executionIds }) => executionIds))})`;
  const conditions: Record<Owner, Sql> = {
    instance: sql`job_instance_id in (${sql.join(instances.map(({ id }) => id))})`,
    execution: ofExecutions,
    step: sql`step_execution_id in (select step_execution_id from ${tables.step} where ${ofExecutions})`,
  };
  const list = (group: Partial<Record<keyof Tables, Owner>>): History[] =>
    Object.entries(group).map(([name, owner]) => ({
      table: tables[name as keyof Tables],
      owner,
      where: conditions[owner],
    }));
  return { bulky: list(BULKY), last: list(LAST) };
}

const ROWS_PER_FETCH = 1000;

/** Every row of some instances, as JSON Lines, a page at a time. */
export async function* exportHistory(store: Store, instances: readonly Expired[]): AsyncGenerator<string> {
  const { bulky, last } = historyOf(store.tables, instances);
  // What a row refers to comes before it.
  for (const { table, where } of [...bulky, ...last].reverse()) {
    const name = table.texts.join("").split(".").at(-1);
    // An original comes before its replays.
    const order = table === store.tables.instance ? sql`order by job_instance_id` : sql``;
    const cursor = await store.database.cursor(sql`select * from ${table} where ${where} ${order}`);
    try {
      for (let rows; (rows = await cursor.fetch(ROWS_PER_FETCH)).length > 0;) {
        yield rows.map((row) => `${itemToJson({ table: name, row: inLowerCase(row) })}\n`).join("");
      }
    } finally {
      await cursor.close();
    }
  }
}

/** Databases differ in the letter case of the names that they give back. */
function inLowerCase(row: Row): Row {
  const lower: Row = {};
  for (const column in row) lower[column.toLowerCase()] = row[column];
  return lower;
}

/** The most rows of the bulky tables that one transaction deletes. */
const ROWS_PER_DELETE = 2000;
/** A job that waits for SQLite's write lock asks for it at least this often. */
const SHORTEST_PAUSE_MS = 6;

/**
 * Deletes the history of some instances in short transactions, and resolves to those that no other purger got to first.
 * An instance's executions go last, with the tombstone that refuses it, so one that is half done is found and finished later.
 */
export async function remove(
  store: Store,
  instances: readonly Expired[],
  signal: AbortSignal | undefined,
): Promise<Expired[]> {
  const { database, tables } = store;
  const { bulky, last } = historyOf(tables, instances);
  const { forUpdate, isEmbedded } = dialectOf(database);
  for (;;) {
    signal?.throwIfAborted();
    const began = performance.now();
    const removed = await database.transaction(async (tx) => {
      // Locking the instances keeps other purges out, so a table from which nothing was deleted has none of their rows.
      const rows = await tx.query<{ id: number }>(sql`
        select job_instance_id as id from ${tables.instance}
        where job_instance_id in (${sql.join(instances.map(({ id }) => id))}) order by job_instance_id ${forUpdate}`);
      const ids = new Set(rows.map(({ id }) => id));
      if (ids.size === 0) return [];
      await purgeWindows(store, tx, [...ids]);
      let allowed = ROWS_PER_DELETE;
      for (const history of bulky) {
        allowed -= await deleteSome(tx, history, allowed);
        if (allowed === 0) return undefined;
      }
      const present = instances.filter(({ id }) => ids.has(id));
      leaveTombstones(store, tx, present);
      for (const { table, where } of last) tx.defer(sql`delete from ${table} where ${where}`);
      return present;
    });
    // SQLite has one writer and no queue, so a running job is left half of the time.
    if (isEmbedded) await sleep(Math.max(SHORTEST_PAUSE_MS, performance.now() - began));
    if (removed) return removed;
  }
}

/** Resolves to how many rows it has deleted, which is `limit` at most. */
async function deleteSome(tx: DatabaseTransaction, { table, owner, where }: History, limit: number): Promise<number> {
  const some = sql`from ${table} where ${where} limit ${sql.raw(String(limit))}`;
  if (owner === "step") {
    // With the subquery in the DELETE, MariaDB would read the whole table.
    const ids = (await tx.query(sql`select step_execution_id as id ${some}`)).map(({ id }) => id);
    if (ids.length > 0) tx.defer(sql`delete from ${table} where step_execution_id in (${sql.join(ids)})`);
    return ids.length;
  }
  return (await tx.query(dialectOf(tx.driver).deleteLimited(table, some))).rowCount;
}

/** Keeps what outlives the history: enough to refuse each instance, to number the next run, and for the metrics. */
function leaveTombstones(store: Store, tx: DatabaseTransaction, instances: readonly Expired[]): void {
  const { purgedInstance, purgedJob } = store.tables;
  const records = instances.map(({ id, job, key, lastId, status, ended }) => ({
    job_name: job,
    job_key: key,
    job_instance_id: id,
    job_execution_id: lastId,
    status,
    end_ms: ended,
  }));
  tx.defer(insertNew(store, purgedInstance, ["job_name", "job_key"], records));

  for (const name of [...new Set(instances.map(({ job }) => job))].sort()) {
    const own = instances.filter(({ job }) => job === name);
    const runId = Math.max(...own.map((instance) => instance.runId));
    const success = Math.max(...own.map(({ status, ended }) => (status === "COMPLETED" ? ended : 0)));
    tx.defer(insertNew(store, purgedJob, ["job_name"], [{ job_name: name, last_run_id: 0, last_success_ms: 0 }]));
    tx.defer(sql`update ${purgedJob} set last_run_id = ${runId} where job_name = ${name} and last_run_id < ${runId}`);
    tx.defer(
      sql`update ${purgedJob} set last_success_ms = ${success} where job_name = ${name} and last_success_ms < ${success}`,
    );
  }
}
