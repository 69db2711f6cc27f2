import { randomBytes } from "node:crypto";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { EMPTY_CONTEXT } from "../../domain/execution-context.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import type { FlowDrawing } from "../../domain/flow-drawing.ts";
import type { JobParameter } from "../../domain/job-parameters.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";
import { markUnread } from "../alerts/alert-cursor.ts";
import { ELSEWHERE } from "../checkpoints/checkpoint.ts";
import { findPurged, recordFlow } from "../history/executions.ts";
import type { Store } from "../job-repository.ts";
import { insertNew, insertWithId } from "../rows.ts";
import { lastExecutionClosed, lateStatementsOf, lockInstance, vacate, type TakeoverOptions } from "./control.ts";
import { isMarkedForRecovery } from "./crashes.ts";
import { insertLease, readLease, thisProcess } from "./lease.ts";
import { Ownership } from "./ownership.ts";
import { INSTANCE_STOPPED, isStopped } from "./unfinished.ts";

/** What the caller of a launch has asked for, beside its parameters. */
export interface LaunchTerms {
  /** The key of the parameters as given, without defaults. By it the same command finds its unfinished instance again. */
  readonly givenKey: string;
  readonly condition?: LaunchCondition | undefined;
  readonly acceptLateStatement?: boolean | undefined;
  /** Adds to the transaction that starts the execution. It may refuse the launch by throwing. */
  readonly onStart?: ((tx: DatabaseTransaction, instanceId: number, key: string) => Promise<void>) | undefined;
}

interface LaunchRequest extends LaunchTerms, TakeoverOptions {
  readonly jobName: string;
  /** The key of the instance. */
  readonly key: string;
  readonly parameters: readonly JobParameter[];
  readonly flow: FlowDrawing;
  readonly restartable: boolean;
  readonly hasAlerts: boolean;
  /** The URL of the job's module, if it is known. */
  readonly module: string | undefined;
  readonly leaseDuration: number;
  /** Given the steps that have committed work. It may refuse the launch by throwing, and then nothing is stored. */
  readonly checkSteps: (names: readonly string[]) => void;
  /** Called before an instance whose last execution crashed is resumed. */
  readonly onCrashed: (instanceId: number, lastId: number) => Promise<void>;
}

export interface Refusal {
  readonly reason: "ALREADY_COMPLETE" | "ABANDONED" | "NOT_RESTARTABLE" | "LATE_STATEMENT";
  /** The instance's last execution. */
  readonly executionId: number;
}

/** Applies the launch rules: starts an execution and takes the instance's lease, or says why not. */
export async function startExecution(store: Store, request: LaunchRequest): Promise<Ownership | Refusal> {
  const token = randomBytes(8).toString("hex");
  const identity = sql`job_name = ${request.jobName} and job_key = ${request.key}`;
  const find = sql`select job_instance_id as id from ${store.tables.instance} where ${identity}`;
  const row = { version: 0, job_name: request.jobName, job_key: request.key };
  for (;;) {
    const [known] = await store.database.query<{ id: number }>(find);
    if (known) {
      await vacate(store, known.id, request);
      const [last] = await store.database.query<{ id: number; code: string }>(sql`
        select job_execution_id as id, exit_code as code from ${store.tables.execution}
        where job_instance_id = ${known.id} order by job_execution_id desc limit 1`);
      if (last?.code === CRASHED) await request.onCrashed(known.id, last.id);
    }
    const outcome = await store.database.transaction(async (tx) => {
      if (!known) tx.defer(insertNew(store, store.tables.instance, ["job_name", "job_key"], [row]));
      const [instance] = await tx.query<{ id: number }>(find);
      return instance && startIn(store, tx, instance.id, token, request);
    }, token);
    if (outcome) return outcome;
  }
}

/** Resolves to nothing if another launch got there first. */
async function startIn(
  store: Store,
  tx: DatabaseTransaction,
  instanceId: number,
  token: string,
  request: LaunchRequest,
): Promise<Ownership | Refusal | undefined> {
  const { tables } = store;
  await lockInstance(store, tx, instanceId);
  const lease = await readLease(store, instanceId, tx);
  // Our own token here means that this transaction has committed before, and the reply was lost.
  if (lease) return lease.token === token ? new Ownership(store, lease) : undefined;

  const last = await lastExecutionClosed(store, tx, instanceId);
  const recordLaunch = request.condition && (await meetCondition(store, tx, request.condition, last?.id));
  const purged = last ? undefined : await findPurged(store, request.jobName, request.key, tx);
  if (purged) {
    tx.defer(sql`delete from ${tables.instance} where job_instance_id = ${instanceId}`);
    return { reason: purged.status === "COMPLETED" ? "ALREADY_COMPLETE" : "ABANDONED", executionId: purged.id };
  }
  if (last) {
    // A tick that is refused is settled all the same, and its schedule shows the execution that stood for it.
    if (recordLaunch && request.condition?.type === "tick") tx.defer(recordLaunch(instanceId, last.id));
    if (last.status === "COMPLETED") return { reason: "ALREADY_COMPLETE", executionId: last.id };
    if (last.status === "ABANDONED") return { reason: "ABANDONED", executionId: last.id };
    const isHeld = async (): Promise<boolean> =>
      (last.status === "STOPPED" && !(await isMarkedForRecovery(store, tx, last.id))) ||
      isStopped(store, instanceId, tx);
    // A queued launch does go on with a run that its worker stopped in order to drain.
    const isQueued = request.condition?.type === "queued";
    if (isQueued ? await isStopped(store, instanceId, tx) : isSupervised(request) && (await isHeld())) {
      throw new BatchError(INSTANCE_STOPPED, `Execution ${last.id} was stopped, and waits for a restart by hand.`);
    }
    if (!request.restartable) return { reason: "NOT_RESTARTABLE", executionId: last.id };
    if (!request.acceptLateStatement && (await lateStatementsOf(store, tx, last.id)).length > 0) {
      return { reason: "LATE_STATEMENT", executionId: last.id };
    }
    const steps = await tx.query<{ name: string }>(sql`
      select distinct step_name as name from ${tables.checkpoint}
      where job_instance_id = ${instanceId} and (seq > 0 or kind like ${`%${ELSEWHERE}`})
        and step_name not in (select step_name from ${tables.partition} where job_instance_id = ${instanceId})`);
    request.checkSteps(steps.map(({ name }) => name));
  }

  await request.onStart?.(tx, instanceId, request.key);
  const executionId = await insertExecution(store, tx, instanceId, last?.id, request);
  recordFlow(store, tx, executionId, request);
  if (request.hasAlerts) tx.defer(markUnread(store, executionId, request.jobName));
  const held = { ...thisProcess(), instanceId, executionId, token, duration: request.leaseDuration };
  tx.defer(insertLease(store, held));
  if (recordLaunch) tx.defer(recordLaunch(instanceId, executionId));
  return new Ownership(store, held);
}

async function insertExecution(
  { tables, database }: Store,
  tx: DatabaseTransaction,
  instanceId: number,
  previousId: number | undefined,
  { parameters, givenKey, module }: LaunchRequest,
): Promise<number> {
  const { now } = database.driver;
  const insert = sql`
    insert into ${tables.execution}
      (version, job_instance_id, create_time, start_time, last_updated, status, exit_code, exit_message)
    values (0, ${instanceId}, ${now}, ${now}, ${now}, 'STARTED', 'UNKNOWN', '')`;
  const id = await insertWithId(tx, insert, sql`job_execution_id`);
  for (const { name, type, text, identifying } of parameters) {
    tx.defer(sql`
      insert into ${tables.params} (job_execution_id, parameter_name, parameter_type, parameter_value, identifying)
      values (${id}, ${name}, ${type}, ${text}, ${identifying ? "Y" : "N"})`);
  }
  const context =
    previousId === undefined
      ? sql`values (${id}, '{}', ${EMPTY_CONTEXT})`
      : sql`select ${id}, short_context, serialized_context from ${tables.jobContext} where job_execution_id = ${previousId}`;
  tx.defer(sql`insert into ${tables.jobContext} (job_execution_id, short_context, serialized_context) ${context}`);
  tx.defer(sql`
    insert into ${tables.launch} (job_execution_id, given_key, module, directory)
    values (${id}, ${givenKey}, ${module ?? null}, ${process.cwd()})`);
  return id;
}

/**
 * What a supervisor saw when it decided on a launch. It is checked again in the transaction that starts the execution,
 * so of several that decide alike only one launches, and a decision that is never carried out leaves no trace.
 */
export type LaunchCondition =
  /** The schedule is settled up to `settled`. The launch settles it up to `time`. Both are in milliseconds. */
  | { readonly type: "tick"; readonly schedule: string; readonly settled: number; readonly time: number }
  /** This is the instance's last execution. */
  | { readonly type: "last"; readonly executionId: number }
  /** A poller's: the file is at this `version`, and the instance that it goes to has this last execution, or none. */
  | { readonly type: "arrival"; readonly version?: string; readonly executionId?: number | undefined }
  /** This launch is still queued, and this is still the last execution that was started for it. */
  | { readonly type: "queued"; readonly id: string; readonly executionId: number | null }
  /** Nothing has to hold: a server was asked for the launch, and looks after the run as after one of its own. */
  | { readonly type: "requested" };

/** Whether a server or a poller has made the launch by itself. */
export function isSupervised({ condition }: Pick<LaunchTerms, "condition">): boolean {
  return condition?.type === "tick" || condition?.type === "last" || condition?.type === "arrival";
}

/** Whether a server has started the run's process, so that no command is there to be given again after a deployment. */
export function isUnattended(terms: LaunchTerms): boolean {
  return isSupervised(terms) || terms.condition?.type === "requested";
}

export const SUPERSEDED = "SUPERSEDED";

/**
 * Throws unless the condition holds for the locked instance, whose last execution is `lastId`. Resolves to what
 * records the execution that starts under it, if that has to be recorded.
 */
async function meetCondition(
  { tables }: Store,
  tx: DatabaseTransaction,
  condition: LaunchCondition,
  lastId: number | undefined,
): Promise<((instanceId: number, executionId: number) => Sql) | undefined> {
  if (condition.type === "requested") return undefined;
  if (condition.type === "last") {
    if (lastId === condition.executionId) return undefined;
    throw new BatchError(SUPERSEDED, `Execution ${condition.executionId} has been resumed by another process.`);
  }
  if (condition.type === "arrival") {
    if (lastId === condition.executionId) return undefined;
    throw new BatchError(SUPERSEDED, "Another launch has just taken this file.");
  }
  if (condition.type === "queued") {
    // It locks the row, so that the launch is either cancelled or started.
    const { rowCount } = await tx.query(sql`
      update ${tables.queuedLaunch} set pool = pool
      where launch_id = ${condition.id} and coalesce(job_execution_id, 0) = ${condition.executionId ?? 0}`);
    if (rowCount === 0) throw new BatchError(SUPERSEDED, "This launch has been started or cancelled.");
    return (_, executionId) => sql`
      update ${tables.queuedLaunch} set job_execution_id = ${executionId}, start_count = start_count + 1, refusal = null
      where launch_id = ${condition.id}`;
  }
  const { rowCount } = await tx.query(sql`
    update ${tables.schedule} set settled_ms = ${condition.time}, error = null
    where schedule_key = ${condition.schedule} and settled_ms = ${condition.settled}`);
  if (rowCount === 0) throw new BatchError(SUPERSEDED, "Another scheduler has dealt with this tick.");
  return (instanceId, executionId) => sql`
    update ${tables.schedule}
    set last_tick_ms = ${condition.time}, last_instance_id = ${instanceId}, last_execution_id = ${executionId}
    where schedule_key = ${condition.schedule}`;
}
