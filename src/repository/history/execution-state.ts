import { BATCH_STATUSES, isRunning, type BatchStatus } from "../../domain/batch-status.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { leaseColumns, ownerState, type LeaseRow } from "../launches/lease.ts";
import { toDate } from "../rows.ts";
import type { Tables } from "../schema/tables.ts";

/** The stored status, unless that says running and the owner is dead or silent. */
export type State = BatchStatus | "CRASHED" | "SILENT";

export const STATES: readonly State[] = [...BATCH_STATUSES, "CRASHED", "SILENT"];

/** How an execution really stands. */
export interface ExecutionState {
  readonly id: number;
  readonly instanceId: number;
  readonly job: string;
  readonly status: BatchStatus;
  readonly state: State;
  readonly exitCode: string;
  readonly exitMessage: string;
  readonly startTime: Date;
  readonly endTime: Date | null;
  /** The last time, by the database's clock, at which it is known to have run. */
  readonly ranUntil: Date;
  readonly owner: { readonly host: string; readonly pid: number; readonly lastSeen: Date } | null;
  /** Whether no later execution has resumed its instance. */
  readonly isLatest: boolean;
}

export function hasLostOwner<Each extends Pick<ExecutionState, "state">>(
  execution: Each,
): execution is Each & { readonly state: "CRASHED" | "SILENT" } {
  return execution.state === "CRASHED" || execution.state === "SILENT";
}

interface SignsOfLife {
  readonly updated: string;
  /** Null, like all the lease's columns, if there is no lease. */
  readonly renewed: string | null;
  /** When one of its steps last started, committed or ended. Null once it has ended itself. */
  readonly stepped: string | null;
}

function lifeColumns({ step }: Tables): Sql {
  return sql`
    coalesce(e.last_updated, e.create_time) as updated, case when e.end_time is null then
      (select max(s.last_updated) from ${step} s where s.job_execution_id = e.job_execution_id) end as stepped`;
}

function withLease({ execution, lease }: Tables): Sql {
  return sql`${execution} e
    left join ${lease} l on l.job_instance_id = e.job_instance_id and l.job_execution_id = e.job_execution_id`;
}

function latestSign({ updated, renewed, stepped }: SignsOfLife): string {
  const own = renewed ?? updated;
  return stepped !== null && toDate(stepped) >= toDate(own) ? stepped : own;
}

/** The last time at which an unfinished execution is known to have run, as the database spells it. */
export async function lastSignOfLife({ tables }: Store, source: Queryable, id: number): Promise<string | undefined> {
  const [row] = await source.query<SignsOfLife>(sql`
    select ${lifeColumns(tables)}, renewed_time as renewed from ${withLease(tables)} where e.job_execution_id = ${id}`);
  return row && latestSign(row);
}

interface StateRow
  extends Pick<ExecutionState, "id" | "instanceId" | "job" | "status">, Omit<LeaseRow, "renewed">, SignsOfLife {
  readonly code: string | null;
  readonly message: string | null;
  readonly started: string;
  readonly ended: string | null;
  readonly latest: number;
}

/** Newest first. Status and lease are read in one statement, so that one which is just ending never looks ownerless. */
export async function loadExecutionStates(store: Store, ids: readonly number[]): Promise<ExecutionState[]> {
  const { database, tables } = store;
  if (ids.length === 0) return [];
  const rows = await database.query<StateRow>(sql`
    select e.job_execution_id as id, e.job_instance_id as "instanceId", status as status, exit_code as code,
      exit_message as message, coalesce(start_time, create_time) as started, end_time as ended,
      ${lifeColumns(tables)}, ${leaseColumns(store)},
      (select job_name from ${tables.instance} i where i.job_instance_id = e.job_instance_id) as job,
      ${latestOfInstance(tables)} as latest
    from ${withLease(tables)} where e.job_execution_id in (${sql.join(ids)})`);
  return rows.map(toExecutionState).sort((a, b) => b.id - a.id);
}

export async function loadExecutionState(store: Store, id: number): Promise<ExecutionState> {
  const [execution] = await loadExecutionStates(store, [id]);
  if (execution) return execution;
  throw new BatchError("NOT_FOUND", `There is no execution ${id}.`);
}

/** With "+ 0" no planner looks for the maximum by walking back through the executions of all instances. */
export function latestOfInstance({ execution }: Tables): Sql {
  return sql`(select max(o.job_execution_id + 0) from ${execution} o where o.job_instance_id = e.job_instance_id)`;
}

function toExecutionState(row: StateRow): ExecutionState {
  const { id, instanceId, job, status, host, pid } = row;
  const lastSeen = isRunning(status) && row.renewed !== null ? toDate(row.renewed) : undefined;
  const owner = lastSeen ? ownerState({ ...row, age: toDate(row.now).getTime() - lastSeen.getTime() }) : "dead";
  const state = !isRunning(status) || owner === "alive" ? status : owner === "dead" ? "CRASHED" : "SILENT";
  return {
    id,
    instanceId,
    job,
    status,
    state,
    exitCode: row.code ?? "UNKNOWN",
    exitMessage: row.message ?? "",
    startTime: toDate(row.started),
    endTime: row.ended === null ? null : toDate(row.ended),
    ranUntil: toDate(row.ended ?? (owner === "alive" ? row.now : latestSign(row))),
    owner: lastSeen ? { host, pid, lastSeen } : null,
    isLatest: row.latest === id,
  };
}
