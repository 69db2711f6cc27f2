import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { BatchStatus } from "../domain/batch-status.ts";
import { CRASHED } from "../domain/exit-status.ts";
import { PARENT, SCHEDULED_TIME } from "../domain/job-parameters.ts";
import type { Owed } from "../domain/owed.ts";
import { sql, type Sql } from "../domain/sql.ts";
import { decode } from "../values/codec.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import { CHECKPOINT_COLUMNS, ELSEWHERE, toCheckpoint, type CheckpointRow } from "./checkpoints/checkpoint.ts";
import { loadExecutionStates, type ExecutionState } from "./history/execution-state.ts";
import type { Store } from "./job-repository.ts";
import { findCandidates } from "./launches/crashes.ts";
import { isQueued, listQueued, type QueuedLaunch } from "./launches/queued-launches.ts";
import { listWorkers } from "./launches/workers.ts";
import { readable, toDate } from "./rows.ts";
import type { Tables } from "./schema/tables.ts";

/** What an instance holds back. */
export interface Withheld extends Owed {
  readonly instanceId: number;
  /** The outboxes in the repository's own database that hold it. */
  readonly outboxes: readonly string[];
}

/** The last execution `e` and the instance `i` of all that may owe something. */
function openInstances(tables: Tables): Sql {
  return sql`
    (select job_instance_id from ${tables.unfinished} union select job_instance_id from ${tables.lease}) u
    join ${tables.instance} i on i.job_instance_id = u.job_instance_id
    join ${tables.execution} e on e.job_execution_id =
      (select max(o.job_execution_id + 0) from ${tables.execution} o where o.job_instance_id = u.job_instance_id)`;
}

const IDS_PER_QUERY = 1000;

/** Those of some executions that no live process runs, by id. */
async function idleAmong(store: Store, ids: readonly number[]): Promise<Map<number, ExecutionState>> {
  const idle = new Map<number, ExecutionState>();
  const distinct = [...new Set(ids)];
  for (let at = 0; at < distinct.length; at += IDS_PER_QUERY) {
    for (const each of await loadExecutionStates(store, distinct.slice(at, at + IDS_PER_QUERY))) {
      if (!each.owner || each.state !== each.status) idle.set(each.id, each);
    }
  }
  return idle;
}

/** The runs whose processes have died. A nested job is left to the job around it. */
export async function owedCrashes(store: Store): Promise<Owed[]> {
  const { database, tables } = store;
  const toResume = new Set((await findCandidates(store)).map(({ executionId }) => executionId));
  const closed = await database.query<{ id: number }>(sql`
    select e.job_execution_id as id from ${openInstances(tables)}
    where e.status = 'FAILED' and e.exit_code = ${CRASHED} and not ${hasParameter(tables, PARENT)}
      and not ${isQueued(tables)}`);
  const idle = await idleAmong(store, [...toResume, ...closed.map(({ id }) => id)]);
  return [...idle.values()]
    .filter(
      ({ isLatest, state, exitCode, owner }) =>
        isLatest && (owner || state === "STOPPED" || (state === "FAILED" && exitCode === CRASHED)),
    )
    .map(({ id, job, status, exitMessage, ranUntil }) => {
      const reason =
        toResume.has(id) && status !== "STOPPING"
          ? "A server that has the job resumes it, and so does a restart."
          : "No server resumes it: restart it or abandon it.";
      const what = exitMessage || "The run has lost its process.";
      return { kind: "crash", job, executionId: id, since: ranUntil, what, reason, isOnlyCopy: false };
    });
}

/** The ticks whose runs have failed or stopped, as one entry for each job. */
export async function owedRuns({ database, tables }: Store): Promise<Owed[]> {
  const rows = await database.query<{ job: string; runs: number; id: number; since: string }>(sql`
    select i.job_name as job, count(*) as runs, min(e.job_execution_id) as id, min(e.create_time) as since
    from ${openInstances(tables)}
    where e.status in ('FAILED', 'STOPPED', 'UNKNOWN') and e.exit_code <> ${CRASHED}
      and e.job_execution_id not in (select job_execution_id from ${tables.recovery})
      and ${hasParameter(tables, SCHEDULED_TIME)} and not ${hasParameter(tables, PARENT)}
    group by i.job_name`);
  return rows.map(({ job, runs, id, since }) => {
    const what = `The schedules have left ${counted(Number(runs), "run")} failed or stopped.`;
    const reason = "No server tries such a run again: restart it or abandon it.";
    return { kind: "ticks", job, executionId: id, since: toDate(since), what, reason, isOnlyCopy: false };
  });
}

function hasParameter({ params }: Tables, name: string): Sql {
  return sql`exists (select 1 from ${params} p where p.job_execution_id = e.job_execution_id and parameter_name = ${name})`;
}

/** The queued launches that no worker is running. */
export async function owedLaunches(store: Store): Promise<{ launch: QueuedLaunch; owed: Owed }[]> {
  const queued = await listQueued(store);
  if (queued.length === 0) return [];
  const workers = (await listWorkers(store)).filter(({ status }) => status === "working");
  const idle = await idleAmong(
    store,
    queued.flatMap(({ executionId }) => executionId ?? []),
  );
  const hasEnded = (status: BatchStatus): boolean => status === "COMPLETED" || status === "ABANDONED";
  return queued
    .filter(({ executionId }) => executionId === null || !hasEnded(idle.get(executionId)?.status ?? "COMPLETED"))
    .map((launch) => {
      const { job, pool, executionId, createTime: since } = launch;
      const reason = workers.some((worker) => worker.pool === pool && worker.jobs.includes(job))
        ? (launch.refusal ?? `No worker of pool "${pool}" has taken it yet.`)
        : `No worker of pool "${pool}" has the job. Start one that has.`;
      const what = "A launch is queued.";
      return { launch, owed: { kind: "launch", job, executionId, since, what, reason, isOnlyCopy: false } };
    });
}

interface StepRow extends CheckpointRow {
  readonly executionId: number;
  readonly step: string;
  readonly receives: number;
  readonly sends: number;
}

/** The writers whose output a later step of the same instance has yet to turn into a file. */
const INTERMEDIATE = / to (sorted runs|part of )/;

/** What the steps of `instances`, or of all, have committed and not yet sent or published. */
export async function owedOutput(store: Store, instances?: readonly number[]): Promise<Withheld[]> {
  const { database, tables } = store;
  const has = (role: string): Sql => sql`(
    select count(*) from ${tables.messageStep} m where m.checkpoint_key = c.checkpoint_key and m.step_role = ${role})`;
  const rows = await database.query<StepRow>(sql`
    select ${CHECKPOINT_COLUMNS}, c.step_name as step, e.job_execution_id as "executionId",
      ${has("receives")} as receives, ${has("sends")} as sends
    from ${openInstances(tables)} join ${tables.checkpoint} c on c.job_instance_id = u.job_instance_id
    where ${instances ? sql`u.job_instance_id in (${sql.join(instances)})` : sql`1 = 1`}
      and (${has("receives")} + ${has("sends")} > 0 or (c.phase <> 'completed' and c.seq > 0))`);
  if (rows.length === 0) return [];
  const idle = await idleAmong(
    store,
    rows.map(({ executionId }) => executionId),
  );
  const outboxes = await database.query<OutboxRow>(sql`
    select outbox_id as id, count(*) as size from ${tables.outbox} group by outbox_id`);
  return rows.flatMap((row) => {
    const execution = idle.get(row.executionId);
    if (!execution) return [];
    const { id: executionId, instanceId, job, status, ranUntil: since } = execution;
    const canRestart = status !== "COMPLETED" && status !== "ABANDONED";
    const reason = canRestart ? "A restart goes on with them." : "Its instance has ended, and cannot be restarted.";
    return [...unsent(row, outboxes), ...unpublished(row, status)]
      .filter(({ isOnlyCopy }) => isOnlyCopy || canRestart)
      .map((each) => ({
        ...each,
        job,
        instanceId,
        executionId,
        since,
        what: `Step "${row.step}" ${each.what}.`,
        reason,
      }));
  });
}

interface OutboxRow {
  readonly id: string;
  readonly size: number;
}

type Finding = Pick<Withheld, "kind" | "what" | "isOnlyCopy" | "outboxes">;

function unsent({ sends, phase, kind, state }: StepRow, all: readonly OutboxRow[]): Finding[] {
  if (sends === 0 || phase === "completed") return [];
  const found = { kind: "messages", isOnlyCopy: true } as const;
  // The repository does not know a business database's URL, and so cannot look.
  if (kind.endsWith(ELSEWHERE)) {
    return [{ ...found, outboxes: [], what: "may have unsent messages in the outbox of its business database" }];
  }
  const own = all.filter(({ id }) => state?.includes(`"${id}"`));
  const size = own.reduce((sum, each) => sum + Number(each.size), 0);
  const what = `has ${counted(size, "unsent message")} in its outbox`;
  return size === 0 ? [] : [{ ...found, outboxes: own.map(({ id }) => id), what }];
}

function unpublished(row: StepRow, status: BatchStatus): Finding[] {
  const { phase, kind, seq, receives } = row;
  if (phase === "completed" && (status === "COMPLETED" || !INTERMEDIATE.test(kind))) return [];
  const found = { kind: "output", isOnlyCopy: receives > 0, outboxes: [] } as const;
  // The repository's copy of such a checkpoint may be behind, or not made yet.
  const isCopy = kind.endsWith(ELSEWHERE);
  if (isCopy && seq === 0 && receives > 0) {
    return [{ ...found, what: "may have acknowledged messages whose output is not published" }];
  }
  return readable<Finding[]>([{ ...found, what: "has a checkpoint that cannot be read" }], () => {
    const { writerState, totals } = toCheckpoint(row);
    if (totals.written === 0 || !keepsOutput(decode(writerState))) return [];
    const count = counted(totals.written, receives > 0 ? "acknowledged message" : "item");
    return [{ ...found, what: `has ${isCopy ? "at least " : ""}${count} in output that is not published` }];
  });
}

/** A writer has a state only if it keeps output outside the transaction. An outbox is counted by itself. */
function keepsOutput(state: unknown): boolean {
  if (state instanceof Map) return [...state.values()].some(keepsOutput);
  // A table writer's only says where its committed rows are.
  if (isPlainObject(state) && "filled" in state) return false;
  return state !== undefined && !(isPlainObject(state) && "outbox" in state && "posted" in state);
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** An instance, and the unfinished ones that ran inside it, at any depth. Only it can resume them. */
export async function withNested({ database, tables }: Store, instanceId: number): Promise<number[]> {
  const family = [instanceId];
  for (const parent of family) {
    const nested = await database.query<{ id: number }>(sql`
      select u.job_instance_id as id from ${openInstances(tables)}
      join ${tables.params} p on p.job_execution_id = e.job_execution_id and p.parameter_name = ${PARENT}
      where p.parameter_value in (select checkpoint_key from ${tables.checkpoint} where job_instance_id = ${parent})`);
    family.push(...nested.map(({ id }) => id).filter((id) => !family.includes(id)));
  }
  return family;
}

/** Takes instances off the account, and deletes the messages that they have `withheld`. */
export function writeOff(
  { tables }: Store,
  tx: DatabaseTransaction,
  instances: readonly number[],
  withheld: readonly Withheld[],
): void {
  for (const id of withheld.flatMap(({ outboxes }) => outboxes)) {
    tx.defer(sql`delete from ${tables.outbox} where outbox_id = ${id}`);
  }
  for (const table of [tables.unfinished, tables.messageStep, tables.recovery]) {
    tx.defer(sql`delete from ${table} where job_instance_id in (${sql.join(instances)})`);
  }
}
