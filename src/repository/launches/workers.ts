import { sql } from "../../domain/sql.ts";
import type { WorkerState } from "../../domain/worker.ts";
import type { Store } from "../job-repository.ts";
import { ageOf, toDate } from "../rows.ts";
import { thisProcess } from "./lease.ts";

export const WORKER_HEARTBEAT_MS = 2000;
const SILENT_AFTER_MS = 5 * WORKER_HEARTBEAT_MS;
const FORGOTTEN_AFTER_MS = 3_600_000;

export type WorkerReport = Pick<WorkerState, "id" | "versions" | "queue" | "pool" | "slots" | "status"> & {
  /** How many partitions or chunks it has, and how many queued jobs. */
  readonly busy: number;
  readonly launches: number;
};

/** Writes a worker's row. It only tells people and waiting jobs who is there: no work depends on it. */
export async function renewWorker({ database, tables }: Store, report: WorkerReport): Promise<void> {
  const { id, versions, queue, pool, slots, busy, launches, status } = report;
  const { now } = database.driver;
  const { host, pid } = thisProcess();
  await database.transaction(async (tx) => {
    const { rowCount } = await tx.query(sql`
      update ${tables.worker} set busy = ${busy}, launches = ${launches}, status = ${status}, renewed_time = ${now}
      where worker_id = ${id}`);
    if (rowCount > 0) return;
    const row = [id, host, pid, JSON.stringify(versions), queue, pool, slots, busy, launches, status];
    tx.defer(sql`
      insert into ${tables.worker}
        (worker_id, host, pid, jobs, queue, pool, slots, busy, launches, status, start_time, renewed_time)
      values (${sql.join(row)}, ${now}, ${now})`);
  });
}

export function removeWorkers({ database, tables }: Store, ids: readonly string[]): Promise<void> {
  return database.execute(sql`delete from ${tables.worker} where worker_id in (${sql.join(ids)})`);
}

export async function forgetDeadWorkers(store: Store): Promise<void> {
  const dead = (await findWorkers(store)).flatMap(({ age, state }) => (age > FORGOTTEN_AFTER_MS ? state.id : []));
  if (dead.length > 0) await removeWorkers(store, dead);
}

/** The workers that run, and those that have died within the last hour, oldest first. */
export async function listWorkers(store: Store): Promise<WorkerState[]> {
  return (await findWorkers(store)).filter(({ age }) => age <= FORGOTTEN_AFTER_MS).map(({ state }) => state);
}

async function findWorkers({ database, tables }: Store): Promise<{ state: WorkerState; age: number }[]> {
  type Row = Omit<WorkerState, "jobs" | "versions" | "startTime" | "lastSeen" | "busyWithSteps"> & { launches: number };
  const rows = await database.query<Row & Record<"jobs" | "started" | "renewed" | "now", string>>(sql`
    select worker_id as id, host as host, pid as pid, jobs as jobs, queue as queue, pool as pool, slots as slots,
      busy as busy, coalesce(launches, 0) as launches, status as status, start_time as started,
      renewed_time as renewed, ${database.driver.now} as now
    from ${tables.worker} order by start_time`);
  return rows.map(({ jobs, started, renewed, now, launches, ...row }) => {
    const versions = JSON.parse(jobs) as WorkerState["versions"];
    const age = ageOf({ now, renewed });
    const status = age > SILENT_AFTER_MS ? "silent" : row.status;
    const times = { startTime: toDate(started), lastSeen: toDate(renewed) };
    const [busy, busyWithSteps] = status === "silent" ? [0, 0] : [Math.max(row.busy, launches), row.busy];
    return { age, state: { ...row, jobs: Object.keys(versions), versions, status, busy, busyWithSteps, ...times } };
  });
}
