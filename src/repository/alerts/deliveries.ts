import { hash } from "node:crypto";
import { describeReceiver, type Alert, type AlertDelivery, type AlertReceiver } from "../../domain/alert.ts";
import { storable } from "../../domain/failure.ts";
import type { Owed } from "../../domain/owed.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { insertNew, repositoryTime } from "../rows.ts";

interface AlertRow extends Omit<AlertDelivery, "time"> {
  readonly time: number;
  readonly receiverKey: string;
}

const COLUMNS = sql`
  alert_key as id, alert_kind as kind, job_name as job, job_execution_id as "executionId", time_ms as time, message as message,
  link as link, receiver as receiver, receiver_key as "receiverKey", alert_state as state, attempts as attempts, error as error`;

const IS_WAITING = sql`alert_state = 'WAITING'`;

/** Stores an alert for each receiver. One that is there already stays as it is, whoever has raised it. */
export function raise(store: Store, alert: Alert, receivers: readonly AlertReceiver[]): Sql {
  const rows = receivers.map((receiver) => ({
    alert_key: alert.id,
    receiver_key: hash("sha256", describeReceiver(receiver), "hex").slice(0, 32),
    job_name: alert.job,
    alert_kind: alert.kind,
    job_execution_id: alert.executionId,
    time_ms: alert.time.getTime(),
    attempts: 0,
    claimed_until_ms: 0,
    message: storable(alert.message),
    link: alert.link,
    receiver: JSON.stringify(receiver),
    alert_state: "WAITING",
  }));
  return insertNew(store, store.tables.alert, ["alert_key", "receiver_key"], rows);
}

export async function isRaised({ database, tables }: Store, id: string): Promise<boolean> {
  return (await database.query(sql`select 1 from ${tables.alert} where alert_key = ${id} limit 1`)).length > 0;
}

/** The keys of the receivers for which alerts of these jobs wait. */
export async function awaitedReceivers({ database, tables }: Store, jobs: readonly string[]): Promise<string[]> {
  const rows = await database.query<{ key: string }>(sql`
    select distinct receiver_key as "key" from ${tables.alert} where ${IS_WAITING} and job_name in (${sql.join(jobs)})`);
  return rows.map(({ key }) => key);
}

export interface Claim {
  readonly alert: Alert;
  readonly receiver: AlertReceiver;
  /** Records that it has been sent, or why not. */
  end(error: string | null): Promise<void>;
}

/**
 * Takes a receiver's next alert for `duration` milliseconds, after which another sender may repeat it. Those that have been
 * tried least come first, so one that the receiver refuses holds up no other.
 */
export async function claimNext(
  store: Store,
  key: string,
  jobs: readonly string[],
  duration: number,
): Promise<Claim | undefined> {
  const { database, tables } = store;
  for (;;) {
    const now = await repositoryTime(store);
    const isFree = sql`${IS_WAITING} and receiver_key = ${key} and claimed_until_ms <= ${now}`;
    const [row] = await database.query<AlertRow>(sql`
      select ${COLUMNS} from ${tables.alert} where ${isFree} and job_name in (${sql.join(jobs)})
      order by attempts, time_ms, alert_key limit 1`);
    if (!row) return undefined;
    const { id, kind, job, executionId, time, message, link } = row;
    const { rowCount } = await database.transaction((tx) =>
      tx.query(sql`
        update ${tables.alert} set claimed_until_ms = ${now + duration}, attempts = attempts + 1
        where alert_key = ${id} and ${isFree}`),
    );
    if (rowCount === 0) continue;
    return {
      alert: { id, kind, job, executionId, time: new Date(time), message, link },
      receiver: JSON.parse(row.receiver) as AlertReceiver,
      end: (error) =>
        database.execute(sql`
          update ${tables.alert}
          set alert_state = ${error === null ? "SENT" : "WAITING"}, error = ${error && storable(error)}, claimed_until_ms = 0
          where alert_key = ${id} and receiver_key = ${key} and ${IS_WAITING}`),
    };
  }
}

export interface AlertFilter {
  readonly job?: string | undefined;
  /** Default 50, and at most 1000. */
  readonly limit?: number | undefined;
}

const MOST_LISTED = 1000;

function ofJob(job: string | undefined): Sql {
  return job === undefined ? sql`1 = 1` : sql`job_name = ${job}`;
}

function nameOf(receiver: string): string {
  return describeReceiver(JSON.parse(receiver) as AlertReceiver);
}

/** Newest first. */
export async function listDeliveries(
  { database, tables }: Store,
  { job, limit = 50 }: AlertFilter,
): Promise<AlertDelivery[]> {
  const rows = await database.query<AlertRow>(sql`
    select ${COLUMNS} from ${tables.alert} where ${ofJob(job)}
    order by time_ms desc, alert_key, receiver_key limit ${Math.min(limit, MOST_LISTED)}`);
  return rows.map(({ receiverKey: _key, ...row }) => ({
    ...row,
    time: new Date(row.time),
    receiver: nameOf(row.receiver),
  }));
}

/** For each job and receiver, the alerts that wait, if one has failed or has waited since `overdue`. */
export async function owedAlerts({ database, tables }: Store, overdue: number): Promise<Owed[]> {
  const rows = await database.query<Pick<AlertRow, "job" | "receiver" | "time" | "error"> & { count: number }>(sql`
    select job_name as job, min(receiver) as receiver, count(*) as count, min(time_ms) as time, max(error) as error
    from ${tables.alert} where ${IS_WAITING} group by job_name, receiver_key`);
  return rows
    .filter(({ time, error }) => error !== null || time <= overdue)
    .map(({ job, receiver, count, time, error }) => ({
      kind: "alerts",
      job,
      executionId: null,
      since: new Date(time),
      what: `${Number(count) === 1 ? "An alert has" : `${count} alerts have`} not reached ${nameOf(receiver)}.`,
      reason: `${error ?? "No server has sent it yet."} To give up, run: batchwright abandon --alerts ${job}`,
      isOnlyCopy: false,
    }));
}

export function abandonDeliveries({ database, tables }: Store, job: string): Promise<void> {
  return database.execute(
    sql`update ${tables.alert} set alert_state = 'ABANDONED' where ${IS_WAITING} and job_name = ${job}`,
  );
}

/** Deletes old alerts that no longer wait. One about an execution stays as long as that, or it could be raised again. */
export function purgeAlerts({ database, tables }: Store, before: number, job: string | undefined): Promise<void> {
  return database.execute(sql`
    delete from ${tables.alert} where not ${IS_WAITING} and time_ms <= ${before} and ${ofJob(job)}
      and not exists (select 1 from ${tables.execution} e where e.job_execution_id = ${tables.alert}.job_execution_id)`);
}
