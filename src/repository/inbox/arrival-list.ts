import type { Arrival, InboxState } from "../../domain/arrival.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import type { Owed } from "../../domain/owed.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { loadExecutionStates, type ExecutionState } from "../history/execution-state.ts";
import type { Store } from "../job-repository.ts";
import { ARRIVAL_COLUMNS, IS_TAKEN, IS_WAITING, type ArrivalRow } from "./arrivals.ts";

export interface ArrivalFilter {
  readonly job?: string | undefined;
  /** Only those that are neither loaded nor given up, and no duplicates. */
  readonly unfinished?: boolean | undefined;
  /** Default 50, and at most 1000. */
  readonly limit?: number | undefined;
  /** The `next` of the page before. */
  readonly cursor?: number | undefined;
}

interface ListedRow extends ArrivalRow {
  readonly executionId: number | null;
  readonly purgedAs: string | null;
  readonly isToResume: number | null;
}

const MOST_LISTED = 1000;

/** Newest first. */
export async function arrivalPage(
  store: Store,
  filter: ArrivalFilter,
): Promise<{ items: Arrival[]; next: number | null }> {
  const { job, unfinished, cursor } = filter;
  const limit = Math.min(filter.limit ?? 50, MOST_LISTED);
  const conditions = [
    job === undefined ? sql`` : sql`and a.job_name = ${job}`,
    cursor === undefined ? sql`` : sql`and arrival_id < ${cursor}`,
    unfinished ? sql`and (${IS_WAITING} or ${isUnfinished(store)})` : sql``,
  ];
  const found = await select(
    store,
    sql`1 = 1 ${sql.join(conditions, " ")} order by arrival_id desc limit ${limit + 1}`,
  );
  const items = found.slice(0, limit).map(({ arrival }) => arrival);
  return { items, next: found.length > limit ? (items.at(-1)?.id ?? null) : null };
}

export async function loadArrival(store: Store, id: number): Promise<Arrival | undefined> {
  return (await select(store, sql`arrival_id = ${id}`))[0]?.arrival;
}

/** The file that an instance has taken. */
export async function arrivalOfInstance(store: Store, instanceId: number): Promise<Arrival | undefined> {
  return (await select(store, isTakenBy(store, sql`${instanceId}`)))[0]?.arrival;
}

export async function inboxStates({ database, tables }: Store): Promise<InboxState[]> {
  const rows = await database.query<Omit<InboxState, "polled"> & { polled: number }>(sql`
    select job_name as job, files as files, polled_ms as polled, error as error from ${tables.fileInbox} order by job_name`);
  return rows.map((row) => ({ ...row, polled: new Date(row.polled) }));
}

function isTakenBy({ tables }: Store, instanceIds: Sql): Sql {
  return sql`${IS_TAKEN} and i.job_instance_id in (${instanceIds})
    and owner_key in (select job_key from ${tables.instance} where job_instance_id in (${instanceIds}))`;
}

function isUnfinished(store: Store): Sql {
  const { unfinished, lease } = store.tables;
  const open = sql`select job_instance_id from ${unfinished} union select job_instance_id from ${lease}`;
  return sql`(${isTakenBy(store, open)} and e.status not in ('COMPLETED', 'ABANDONED'))`;
}

async function select(store: Store, rest: Sql): Promise<{ arrival: Arrival; execution: ExecutionState | undefined }[]> {
  const { database, tables } = store;
  const rows = await database.query<ListedRow>(sql`
    select ${ARRIVAL_COLUMNS}, e.job_execution_id as "executionId", p.status as "purgedAs", r.job_execution_id as "isToResume"
    from ${tables.arrival} a
    left join ${tables.instance} i on i.job_name = a.job_name and i.job_key = a.owner_key
    left join ${tables.execution} e on e.job_execution_id =
      (select max(o.job_execution_id + 0) from ${tables.execution} o where o.job_instance_id = i.job_instance_id)
    left join ${tables.recovery} r on r.job_execution_id = e.job_execution_id
    left join ${tables.purgedInstance} p on p.job_name = a.job_name and p.job_key = a.owner_key
    where ${rest}`);
  const states = await loadExecutionStates(
    store,
    rows.flatMap(({ executionId }) => executionId ?? []),
  );
  const byId = new Map(states.map((each) => [each.id, each]));
  return rows.map((row) => {
    const { id, job, place: file, size, seen, executionId } = row;
    const execution = byId.get(executionId ?? 0);
    const [state, reason] = standing(row, execution);
    return { arrival: { id, job, file, size, seen: new Date(seen), state, reason, executionId }, execution };
  });
}

const WHY_WAITING = {
  resting: "It may still be written, and has to stay unchanged for the inbox's time of rest.",
  unmarked:
    "It has no marker of its own. One that is older than the file, or has counted before, must be written anew.",
  ready: "It is whole, and waits for its turn with a server or a poll.",
  held: "It has to be launched by hand.",
};

function standing(row: ListedRow, execution: ExecutionState | undefined): [Arrival["state"], string | null] {
  const { state, note } = row;
  if (state === "duplicate") return ["DUPLICATE", note];
  if (state === "dropped") return ["ABANDONED", "It was given up before it had started."];
  if (state === "lost") return ["FAILED", note];
  if (state !== "taken") return ["WAITING", note ?? WHY_WAITING[state]];
  const status = execution?.state ?? row.purgedAs;
  if (status === "ABANDONED") return ["ABANDONED", null];
  if (!execution || status === "COMPLETED") return ["LOADED", null];
  if (hasCrashed(execution) && (execution.owner || row.isToResume))
    return ["FAILED", "Its process has died. The next poll resumes it, and so does a restart."];
  if (execution.owner) return ["RUNNING", null];
  if (status === "STOPPED") return ["STOPPED", "Its run was stopped. Restart it or abandon it."];
  return ["FAILED", `${execution.exitMessage.replace(/(?<=[^.])$/, ".")} Restart it or abandon it.`.trim()];
}

function hasCrashed({ state, exitCode }: ExecutionState): boolean {
  return state === "CRASHED" || state === "SILENT" || exitCode === CRASHED;
}

/**
 * The files that have failed or cannot be started, the inboxes that cannot be listed, and for each job the files that
 * have waited since `overdue`. A run that has crashed is on the account as a crash.
 */
export async function owedFiles(store: Store, overdue: number): Promise<Owed[]> {
  const { database, tables } = store;
  const owed = (job: string, since: Date, what: string, reason: string, executionId: number | null = null): Owed => {
    return { kind: "files", job, executionId, since, what, reason, isOnlyCopy: false };
  };
  const isResumed = sql`e.job_execution_id in (select job_execution_id from ${tables.recovery})`;
  const stuck = [
    ...(await select(store, sql`${IS_WAITING} and note is not null order by arrival_id limit ${MOST_LISTED}`)),
    ...(await select(store, sql`${isUnfinished(store)} and not ${isResumed} order by arrival_id limit ${MOST_LISTED}`)),
  ].filter(({ execution }) => !execution || !(execution.owner || hasCrashed(execution)));
  const queues = await database.query<{ job: string; state: keyof typeof WHY_WAITING; files: number; id: number }>(sql`
    select job_name as job, arrival_state as state, count(*) as files, min(arrival_id) as id from ${tables.arrival}
    where ${IS_WAITING} and note is null and seen_ms <= ${overdue} group by job_name, arrival_state`);
  const found = stuck.map(({ arrival: { job, file, seen, reason, executionId } }) =>
    owed(job, seen, `${file} has not been loaded.`, reason ?? "", executionId),
  );
  for (const { job, state, files, id } of queues) {
    const first = await loadArrival(store, id);
    const others = Number(files) > 1 ? `, and so do ${Number(files) - 1} more` : "";
    if (first) found.push(owed(job, first.seen, `${first.file} waits in the inbox${others}.`, WHY_WAITING[state]));
  }
  for (const { job, files, polled, error } of await inboxStates(store)) {
    if (error !== null) found.push(owed(job, polled, `The inbox ${files} could not be listed.`, error));
  }
  return found;
}
