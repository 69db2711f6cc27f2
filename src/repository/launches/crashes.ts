import { CRASHED } from "../../domain/exit-status.ts";
import { storable, toFailure } from "../../domain/failure.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";
import { lastCheckpoint } from "../checkpoints/checkpoint.ts";
import { isNested, nestedLaunchKey } from "../history/nesting.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { insertFailure, insertNew, IS_RUNNING, SHORT_TEXT } from "../rows.ts";
import { isQueued } from "./queued-launches.ts";

/** The crashes with which an instance's history ends. */
interface CrashStreak {
  readonly crashes: number;
  /** How many of the last of them committed nothing. */
  readonly fruitless: number;
  /** Where the last one happened, as in `in step "load", after record 2000`. */
  readonly place: string;
}

/** So many crashes in a row without a commit are no coincidence. */
export const FRUITLESS_CRASHES = 3;

const LONGEST_STREAK = 100;
const MOST_STEPS_NAMED = 3;

/** Counts back from the execution `upTo`, which counts as crashed if it is still marked as running. */
export async function crashStreak(store: Store, instanceId: number, upTo: number): Promise<CrashStreak> {
  const { database, tables } = store;
  const attempts = await database.query<{ id: number; crashed: number; progressed: number }>(sql`
    select job_execution_id as id, case when exit_code = ${CRASHED} or ${IS_RUNNING} then 1 else 0 end as crashed,
      (select count(*) from ${tables.step} s where s.job_execution_id = e.job_execution_id
        and (s.commit_count > 0 or s.status = 'COMPLETED')) as progressed
    from ${tables.execution} e where job_instance_id = ${instanceId} and job_execution_id <= ${upTo}
    order by job_execution_id desc limit ${LONGEST_STREAK}`);
  const countWhile = (holds: (attempt: (typeof attempts)[number]) => boolean): number => {
    const other = attempts.findIndex((attempt) => !holds(attempt));
    return other < 0 ? attempts.length : other;
  };
  const crashes = countWhile(({ crashed }) => crashed > 0);
  let fruitless = countWhile(({ crashed, progressed }) => crashed > 0 && progressed === 0);

  const steps = await database.query<{ name: string }>(sql`
    select step_name as name from ${tables.step}
    where job_execution_id = ${attempts[0]?.id ?? 0} and (exit_code = ${CRASHED} or ${IS_RUNNING})
    order by step_execution_id desc limit ${MOST_STEPS_NAMED}`);
  const places: string[] = [];
  for (const { name } of steps) {
    const checkpoint = await lastCheckpoint(store, database, instanceId, name);
    const nested = checkpoint && (await nestedStreak(store, checkpoint.key));
    const records = checkpoint ? checkpoint.totals.read + checkpoint.totals.skipped.read : 0;
    // A job step commits nothing itself, however far the job inside it has come.
    if (nested) fruitless = Math.min(fruitless, nested.fruitless);
    places.push(
      `in step "${name}", ${nested?.place ?? (records > 0 ? `in the chunk after record ${records}` : "before its first record")}`,
    );
  }
  return { crashes, fruitless, place: places.join(" or ") || "outside any step" };
}

export function describeFruitless({ fruitless, place }: CrashStreak): string {
  return (
    `The job's process has died ${fruitless} times in a row without a commit, ${place}. ` +
    "Something there may be killing it, for instance a record that uses up its memory."
  );
}

async function nestedStreak(store: Store, parent: string): Promise<CrashStreak | undefined> {
  const { database, tables } = store;
  const [last] = await database.query<{ id: number; instanceId: number }>(sql`
    select e.job_execution_id as id, e.job_instance_id as "instanceId"
    from ${tables.launch} l join ${tables.execution} e on e.job_execution_id = l.job_execution_id
    where l.given_key = ${nestedLaunchKey(parent)}
    order by l.job_execution_id desc limit 1`);
  return last && crashStreak(store, last.instanceId, last.id);
}

/** An execution that may have crashed. `lastId` is its instance's last execution. */
export interface Candidate {
  readonly executionId: number;
  readonly instanceId: number;
  readonly job: string;
  readonly lastId: number;
}

/** Those that have a lease or are marked for recovery. A nested job is left to the job around it, a queued one to workers. */
export function findCandidates({ database, tables }: Store): Promise<Candidate[]> {
  // With "+ 0" no planner walks through all executions to get them in order.
  return database.query<Candidate>(sql`
    select e.job_execution_id as "executionId", e.job_instance_id as "instanceId", job_name as job,
      (select max(job_execution_id) from ${tables.execution} x where x.job_instance_id = e.job_instance_id) as "lastId"
    from (select job_execution_id from ${tables.lease} union select job_execution_id from ${tables.recovery}) s
    join ${tables.execution} e on e.job_execution_id = s.job_execution_id
    join ${tables.instance} i on i.job_instance_id = e.job_instance_id
    where not ${isQueued(tables)} and not ${isNested(tables)}
    order by e.job_execution_id + 0`);
}

/** Has a server resume an execution that stops because its process is told to end, as at a deployment. */
export function markForRecovery(
  store: Store,
  { executionId, instanceId }: Pick<Candidate, "executionId" | "instanceId">,
): Sql {
  const row = { job_execution_id: executionId, job_instance_id: instanceId };
  return insertNew(store, store.tables.recovery, ["job_execution_id"], [row]);
}

export async function isMarkedForRecovery({ tables }: Store, source: Queryable, executionId: number): Promise<boolean> {
  const rows = await source.query(
    sql`select 1 as marked from ${tables.recovery} where job_execution_id = ${executionId}`,
  );
  return rows.length > 0;
}

export async function clearRecovery({ database, tables }: Store, executionId: number): Promise<void> {
  await database.execute(sql`delete from ${tables.recovery} where job_execution_id = ${executionId}`);
}

/** What has become of an execution whose owner is known to be gone. */
export async function stateWithoutOwner(
  { database, tables }: Store,
  executionId: number,
): Promise<"crashed" | "terminated" | "stopping" | "ended"> {
  const [now] = await database.query<{ status: string; code: string; intended: number }>(sql`
    select status as status, exit_code as code,
      (select count(*) from ${tables.recovery} where job_execution_id = ${executionId}) as intended
    from ${tables.execution} where job_execution_id = ${executionId}`);
  if (now?.status === "STOPPING") return "stopping";
  if (now?.status === "STOPPED" && now.intended > 0) return "terminated";
  return now?.status === "STARTED" || (now?.status === "FAILED" && now.code === CRASHED && now.intended > 0)
    ? "crashed"
    : "ended";
}

/** Adds to a crashed execution why it is not resumed. Resolves to false if another supervisor has done so. */
export function recordNotResumed(store: Store, executionId: number, message: string): Promise<boolean> {
  const failure = { ...toFailure(new BatchError("NOT_RESUMED", message)), stack: undefined };
  const summary = storable(message, SHORT_TEXT);
  return store.database.transaction(async (tx) => {
    const { rowCount } = await tx.query(sql`
      update ${store.tables.execution} set exit_message = ${summary}, version = version + 1
      where job_execution_id = ${executionId} and exit_code = ${CRASHED} and exit_message <> ${summary}`);
    if (rowCount === 0) return false;
    tx.defer(insertFailure(store, executionId, failure));
    return true;
  });
}
