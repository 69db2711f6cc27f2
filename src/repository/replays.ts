import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { BatchStatus } from "../domain/batch-status.ts";
import { JobOperationError } from "../domain/launch-errors.ts";
import type { RejectReplay } from "../domain/reject.ts";
import { sql, type Sql } from "../domain/sql.ts";
import { UNDONE } from "../domain/undo.ts";
import { BatchError } from "../errors/errors.ts";
import { CHECKPOINT_COLUMNS, ELSEWHERE, toCheckpoint, type CheckpointRow } from "./checkpoints/checkpoint.ts";
import type { Queryable, Store } from "./job-repository.ts";

// A replay is an instance of its own, whose steps read numbered units of rejects from a list that never changes. So a
// reject needs no mark: it is resolved once the step's checkpoint has passed its unit without rejecting that again, and
// both of those commit with the unit's rows, in whichever database.

export interface Replay {
  /** The instance whose rejects it has. */
  readonly originalId: number;
  readonly number: number;
  /** Its own instance, and that one's last execution. They are null until it has started. */
  readonly instanceId: number | null;
  readonly executionId: number | null;
  readonly status: BatchStatus | null;
  readonly exitCode: string | null;
}

export function isFinished({ status }: Replay): boolean {
  return status === "COMPLETED" || status === "ABANDONED";
}

function findReplays({ tables }: Store, source: Queryable, where: Sql): Promise<Replay[]> {
  return source.query<Replay>(sql`
    select r.job_instance_id as "originalId", replay_number as number, replay_instance_id as "instanceId",
      e.job_execution_id as "executionId", e.status as status, e.exit_code as "exitCode"
    from ${tables.replay} r left join ${tables.execution} e on e.job_execution_id =
      (select max(job_execution_id + 0) from ${tables.execution} l where l.job_instance_id = r.replay_instance_id)
    where ${where} order by replay_number`);
}

/** The replays of an instance's rejects, oldest first. Only the last can be unfinished. */
export function replaysOf(store: Store, source: Queryable, originalId: number): Promise<Replay[]> {
  return findReplays(store, source, sql`r.job_instance_id = ${originalId}`);
}

/** The replay that an instance is, if it is one. */
export async function replayIn(store: Store, source: Queryable, instanceId: number): Promise<Replay | undefined> {
  return (await findReplays(store, source, sql`replay_instance_id = ${instanceId}`))[0];
}

/** The last execution of an instance, which is refused unless that has completed. */
export async function completedExecution({ tables }: Store, source: Queryable, instanceId: number): Promise<number> {
  const [last] = await source.query<{ id: number; status: BatchStatus }>(sql`
    select job_execution_id as id, status as status from ${tables.execution}
    where job_instance_id = ${instanceId} order by job_execution_id desc limit 1`);
  if (last?.status === "COMPLETED") return last.id;
  if (!last) throw new JobOperationError(`Instance ${instanceId} has been purged, and its rejects with it.`);
  const wayOn = last.status === "ABANDONED" ? "Run the job anew" : "Let it complete first";
  throw new JobOperationError(
    `Only a completed instance is replayed, and execution ${last.id} is ${last.status}. ${wayOn}.`,
  );
}

/** A reject in a replay. The rejects of one unit are posted together, or not at all. */
export interface ReplayRecord extends Pick<RejectReplay, "corrected" | "masked"> {
  readonly rejectId: number;
  readonly step: string;
  /** Counted from 1 in each step. */
  readonly unit: number;
}

export type ReplayKey = Pick<Replay, "originalId" | "number">;

function isReplay({ originalId, number }: ReplayKey): Sql {
  return sql`job_instance_id = ${originalId} and replay_number = ${number}`;
}

export function insertReplay({ tables }: Store, tx: DatabaseTransaction, { originalId, number }: ReplayKey): void {
  tx.defer(sql`insert into ${tables.replay} (job_instance_id, replay_number) values (${originalId}, ${number})`);
}

export async function insertRecords(
  { tables }: Store,
  tx: DatabaseTransaction,
  { originalId, number }: ReplayKey,
  records: readonly ReplayRecord[],
): Promise<void> {
  const rows = records.map(
    ({ rejectId, step, unit, corrected, masked }) =>
      sql`(${sql.join([rejectId, number, originalId, unit, step, corrected, masked])})`,
  );
  await tx.query(sql`
    insert into ${tables.replayRecord} (reject_id, replay_number, job_instance_id, unit_number, step_name, corrected, masked)
    values ${sql.join(rows)}`);
}

export function amendRecord(
  { tables }: Store,
  { number }: ReplayKey,
  record: Omit<ReplayRecord, "step" | "unit">,
): Sql {
  return sql`
    update ${tables.replayRecord} set corrected = ${record.corrected}, masked = ${record.masked}
    where reject_id = ${record.rejectId} and replay_number = ${number}`;
}

export function setReplayInstance({ tables }: Store, replay: ReplayKey, instanceId: number): Sql {
  return sql`update ${tables.replay} set replay_instance_id = ${instanceId} where ${isReplay(replay)}`;
}

/** The steps of a replay, in the order of their first rejects, with how many units each has. */
export function stepsOfReplay(
  { database, tables }: Store,
  replay: ReplayKey,
  source: Queryable = database,
): Promise<{ name: string; units: number }[]> {
  return source.query(sql`
    select step_name as name, max(unit_number) as units from ${tables.replayRecord} where ${isReplay(replay)}
    group by step_name order by min(reject_id)`);
}

/** The ids of the rejects in each of a step's units from `first` to `last`, and a query from `from` on that picks them. */
export async function unitsOf(
  { database, tables }: Store,
  replay: ReplayKey,
  step: string,
  [first, last]: readonly [number, number],
): Promise<{ units: number[][]; from: Sql }> {
  const records = sql`
    from ${tables.replayRecord} where ${isReplay(replay)} and step_name = ${step} and unit_number between ${first} and ${last}`;
  const rows = await database.query<{ id: number; unit: number }>(
    sql`select reject_id as id, unit_number as unit ${records} order by reject_id`,
  );
  const units: number[][] = [];
  for (const { id, unit } of rows) (units[unit - first] ??= []).push(id);
  return { units, from: sql`from ${tables.reject} where reject_id in (select reject_id ${records})` };
}

/** What has become of those of the rejects that a replay has had, by their ids. */
export async function replayStates(
  store: Store,
  source: Queryable,
  originalId: number,
  ids: readonly number[],
): Promise<Map<number, RejectReplay>> {
  const states = new Map<number, RejectReplay>();
  if (ids.length === 0) return states;
  const records = await source.query<ReplayRecord & { number: number }>(sql`
    select reject_id as "rejectId", replay_number as number, step_name as step, unit_number as unit,
      corrected as corrected, masked as masked
    from ${store.tables.replayRecord} where reject_id in (${sql.join(ids)})`);
  for (const replay of records.length > 0 ? await replaysOf(store, source, originalId) : []) {
    const own = records.filter(({ number }) => number === replay.number);
    if (own.length === 0) continue;
    const outcomeOf = await outcomesIn(store, source, replay, own);
    for (const record of own) {
      const { number, corrected, masked } = record;
      const outcome = outcomeOf(record);
      if (outcome)
        states.set(record.rejectId, { ...outcome, number, executionId: replay.executionId, corrected, masked });
    }
  }
  return states;
}

/** A record that an abandoned replay never came to has no outcome there. */
async function outcomesIn(
  { tables }: Store,
  source: Queryable,
  replay: Replay,
  records: readonly ReplayRecord[],
): Promise<(record: ReplayRecord) => Pick<RejectReplay, "state" | "error"> | undefined> {
  const inSteps = sql`job_instance_id = ${replay.instanceId ?? 0} and step_name in (${sql.join([...new Set(records.map(({ step }) => step))])})`;
  // In this order, so that a unit which a checkpoint has passed has its failure by then.
  const checkpoints = await source.query<CheckpointRow & { step: string }>(
    sql`select step_name as step, ${CHECKPOINT_COLUMNS} from ${tables.checkpoint} where ${inSteps}`,
  );
  const failures = await source.query<{ step: string; unit: number; error: string }>(sql`
    select step_name as step, replay_unit as unit, error as error from ${tables.reject}
    where replay_unit in (${sql.join(records.map(({ unit }) => unit))}) and ${inSteps}`);
  const totals = new Map(checkpoints.map((row) => [row.step, toCheckpoint(row).totals]));
  const errors = new Map(failures.map(({ step, unit, error }) => [`${unit} ${step}`, error]));
  return ({ step, unit }) => {
    const done = totals.get(step);
    if (!done || unit > done.read + done.skipped.read) {
      return isFinished(replay) ? undefined : { state: "waiting", error: null };
    }
    const error = errors.get(`${unit} ${step}`) ?? null;
    return { state: error === null ? "resolved" : "failed", error };
  };
}

/**
 * Whether an instance is a replay with a step that is partly done, or may be. Given up, it could leave a reject open
 * that a business database has posted, or one resolved whose file was never published.
 */
export async function isPartlyReplayed({ tables }: Store, source: Queryable, instanceId: number): Promise<boolean> {
  const found = await source.query(sql`
    select 1 as found from ${tables.replay} r join ${tables.checkpoint} c on c.job_instance_id = r.replay_instance_id
    where r.replay_instance_id = ${instanceId} and phase <> 'completed' and (seq > 0 or kind like ${`%${ELSEWHERE}`})`);
  return found.length > 0;
}

/** The job's newest execution since this one that belongs to other work, and has not been undone. */
export async function laterRun(
  { database, tables }: Store,
  job: string,
  instanceId: number,
  executionId: number,
): Promise<number | undefined> {
  const [later] = await database.query<{ id: number }>(sql`
    select e.job_execution_id as id from ${tables.execution} e join ${tables.instance} i on i.job_instance_id = e.job_instance_id
    where i.job_name = ${job} and i.job_instance_id <> ${instanceId}
      and (e.job_execution_id > ${executionId} or i.job_instance_id > ${instanceId})
      and not exists (select 1 from ${tables.replay} r where r.replay_instance_id = i.job_instance_id)
      and not exists (select 1 from ${tables.execution} u where u.job_instance_id = i.job_instance_id and u.exit_code = ${UNDONE})
    order by e.job_execution_id desc limit 1`);
  return later?.id;
}

/** Later runs are checked for as a replay is planned, which a restart does not do. So it must have none that are new. */
export async function refuseOvertakenReplay(store: Store, job: string, replay: Replay): Promise<void> {
  const { instanceId, executionId } = replay;
  if (instanceId === null || executionId === null || isFinished(replay)) return;
  const later = await laterRun(store, job, instanceId, executionId);
  if (later === undefined) return;
  throw new BatchError(
    "LATER_STEPS",
    `The job has run again since this replay began, last as execution ${later}, so it might replace a row with an older ` +
      `version of it. This checks for that, and resumes it: batchwright replay ${executionId}`,
  );
}

/** The names of an instance's steps and partitions, in the order of their first starts. */
export async function stepsInOrder({ database, tables }: Store, instanceId: number): Promise<string[]> {
  const rows = await database.query<{ name: string }>(sql`
    select step_name as name from ${tables.step} s join ${tables.execution} e on e.job_execution_id = s.job_execution_id
    where e.job_instance_id = ${instanceId} group by step_name order by min(step_execution_id)`);
  return rows.map(({ name }) => name);
}

/**
 * Those of some expired instances that a purge may take. An unfinished replay needs its original, and an original needs
 * its replays to tell which rejects are resolved. `taken` has the originals that earlier calls gave, and is added to.
 */
export async function withoutOpenReplays<Instance extends { readonly id: number; readonly status: string }>(
  store: Store,
  expired: readonly Instance[],
  taken: Set<number>,
): Promise<Instance[]> {
  const ids = sql.join([0, ...expired.map(({ id }) => id)]);
  const replays = await findReplays(
    store,
    store.database,
    sql`r.job_instance_id in (${ids}) or replay_instance_id in (${ids})`,
  );
  const present = new Map(expired.map(({ id, status }) => [id, status]));
  const open = replays.filter((each) => !isFinished(each) && present.get(each.originalId) === "COMPLETED");
  const kept = new Set(open.map(({ originalId }) => originalId));
  for (const { originalId, instanceId } of replays) {
    if (present.has(originalId) && !kept.has(originalId)) taken.add(originalId);
    if (instanceId !== null && !taken.has(originalId)) kept.add(instanceId);
  }
  return expired.filter(({ id }) => !kept.has(id));
}
