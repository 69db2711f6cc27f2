import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Database } from "../../database/database.ts";
import { EMPTY_CONTEXT } from "../../domain/execution-context.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import type { StoredSkip } from "../../domain/reject.ts";
import { sql } from "../../domain/sql.ts";
import { addCounts, NO_COUNTS, totalSkips, type StepCounts } from "../../domain/step-execution.ts";
import type { UndoRecord } from "../../domain/undo.ts";
import { StartLimitExceededError } from "../../errors/errors.ts";
import { conceal } from "../../secrets/references.ts";
import type { Target } from "../business-databases.ts";
import { rejectValues } from "../history/reject-rows.ts";
import { setEnding, type Ending, type Ownership } from "../launches/ownership.ts";
import { stepMessages, type StepMessages } from "../messages.ts";
import { COUNT_COLUMNS, insertWithId, IS_RUNNING, shortContext, toCounts, type CountsRow } from "../rows.ts";
import { StepRecord, type UndoTerms } from "../undo/step-record.ts";
import {
  addToTally,
  countValues,
  haveChanged,
  repositoryCheckpointStore,
  setCounts,
  storeContexts,
  type CheckpointStore,
  type ContextTexts,
} from "./checkpoint-store.ts";
import {
  checkCredentials,
  checkKind,
  checkpointKey,
  ELSEWHERE,
  lastCheckpoint,
  ofStep,
  raiseEpoch,
  toCheckpoint,
  type Checkpoint,
} from "./checkpoint.ts";
import { setProvisional } from "./provisional-counts.ts";
import { TargetCheckpoint, type TargetRequest } from "./target-checkpoint.ts";

export interface ClaimRequest extends TargetRequest {
  /** The business database that the step writes to, if that is not the repository's. */
  readonly target: Target | undefined;
  readonly startLimit: number | undefined;
  /** Takes the last visit up again even if it completed, in place of making a new one. */
  readonly reopen: boolean;
  /** The number of a new visit, where that is not the next one. A partition has that of its plan. */
  readonly visit?: number | undefined;
  /** Set if the job is undoable. */
  readonly undo?: UndoTerms | undefined;
}

/**
 * Starts a step, or takes it up again after a commit whose outcome is unknown.
 *
 * It raises the epoch first and reads second. The update waits for a commit that is under way and refuses any later
 * one, so the checkpoint that it then reads is final.
 */
export async function claimStep(ownership: Ownership, given: ClaimRequest): Promise<StepClaim> {
  const { target } = given;
  if (target?.isSandbox) return claimInSandbox(ownership, given, target.database);
  const request = target ? { ...given, kind: given.kind + ELSEWHERE } : given;
  let claimed = await claimInRepository(ownership, request);
  if (!target || claimed.checkpoint.phase === "completed") {
    return new StepClaim(ownership, given, claimed, repositoryCheckpointStore(ownership, claimed.stepExecutionId));
  }
  const checkpoint = new TargetCheckpoint(ownership, target, request, claimed.checkpoint);
  // If the business database holds an epoch as high as ours, the repository gives a higher one. It does that only for
  // the holder of the lease, so a displaced owner can never win the step back.
  for (let held: number | undefined; (held = await checkpoint.claim(claimed.checkpoint)) !== undefined;) {
    claimed = await claimInRepository(ownership, request, held);
  }
  await checkpoint.mirror();
  const { epoch } = claimed.checkpoint;
  claimed = await ownership.transaction(async (tx) => {
    const mirrored = (await lastCheckpoint(ownership.store, tx, ownership.instanceId, request.name)) as Checkpoint;
    // The step execution began with the context of the repository's copy, which a kill may have left behind.
    tx.queue(storeContexts(ownership.store, mirrored.key, claimed.stepExecutionId, mirrored));
    const joined = await joinExecution(ownership, tx, request, { ...mirrored, epoch });
    tx.defer(setProvisional(ownership.store, mirrored.key, joined.stepExecutionId));
    return joined;
  });
  return new StepClaim(ownership, given, claimed, checkpoint.store(claimed.stepExecutionId, epoch));
}

async function claimInSandbox(ownership: Ownership, request: ClaimRequest, sandbox: Database): Promise<StepClaim> {
  const { sandboxCheckpointStore } = await import("./sandbox-checkpoint.ts");
  const claimed = await claimInRepository(ownership, request);
  return new StepClaim(
    ownership,
    request,
    claimed,
    sandboxCheckpointStore(ownership, claimed.stepExecutionId, sandbox),
  );
}

/** The claim's epoch is higher than `above`, if that is given. */
function claimInRepository(ownership: Ownership, request: ClaimRequest, above?: number): Promise<Claimed> {
  return ownership.transaction(async (tx) => {
    if (above !== undefined) {
      tx.defer(sql`
        update ${ownership.store.tables.checkpoint} set epoch = ${above}
        where ${ofStep(ownership.instanceId, request.name)} and phase <> 'completed' and epoch < ${above}`);
    }
    const { checkpoint, isNew } = await claimCheckpoint(ownership, tx, request);
    return joinExecution(ownership, tx, request, checkpoint, isNew);
  });
}

/** Finds the step execution that is running, or starts one. A visit that is new has none yet. */
async function joinExecution(
  ownership: Ownership,
  tx: DatabaseTransaction,
  request: ClaimRequest,
  checkpoint: Checkpoint,
  isNew = false,
): Promise<Claimed> {
  const { store, instanceId, executionId } = ownership;
  const { tables } = store;
  checkCredentials(checkpoint, request.name);
  const [running] = isNew
    ? []
    : await tx.query<CountsRow & { id: number }>(sql`
    select step_execution_id as id, ${COUNT_COLUMNS} from ${tables.step}
    where job_execution_id = ${executionId} and step_name = ${request.name} and ${IS_RUNNING}`);
  const stepExecutionId = running?.id ?? (await insertStepExecution(ownership, tx, request, checkpoint));
  const [earlier] =
    checkpoint.visit === 1
      ? []
      : await tx.query(sql`
    select coalesce(sum(skip_count), 0) as skips from ${tables.checkpoint}
    where ${ofStep(instanceId, request.name)} and visit < ${checkpoint.visit} and skip_count > 0`);
  return {
    name: request.name,
    stepExecutionId,
    checkpoint,
    counts: running ? toCounts(running) : NO_COUNTS,
    jobContext: await ownership.jobContext(tx),
    earlierSkips: Number(earlier?.skips ?? 0),
  };
}

async function claimCheckpoint(
  { store, instanceId }: Ownership,
  tx: DatabaseTransaction,
  { name, kind, reopen, visit: given }: ClaimRequest,
): Promise<{ checkpoint: Checkpoint; isNew: boolean }> {
  const { checkpoint: table } = store.tables;
  tx.defer(sql`
    update ${table} set epoch = epoch + 1, kind = case when seq = 0 then ${kind} else kind end
    where ${ofStep(instanceId, name)} and phase <> 'completed'`);
  const last = await lastCheckpoint(store, tx, instanceId, name);
  if (last && (last.phase !== "completed" || reopen)) {
    checkKind(last, name, kind);
    // A row that already has these commits is left alone, since it may have counted rollbacks after them.
    const { pendingCounts } = last;
    if (pendingCounts) tx.defer(sql`${setCounts(store, pendingCounts)} and commit_count < ${pendingCounts[6]}`);
    return { checkpoint: last, isNew: false };
  }
  const visit = given ?? (last?.visit ?? 0) + 1;
  const key = checkpointKey(store.id, instanceId, name, visit);
  tx.defer(sql`
    insert into ${table} (checkpoint_key, job_instance_id, step_name, visit, epoch, seq, phase, skip_count, kind)
    values (${key}, ${instanceId}, ${name}, ${visit}, 1, 0, 'working', 0, ${kind})`);
  const empty = { state: null, context: EMPTY_CONTEXT, jobContextChanges: EMPTY_CONTEXT };
  return { checkpoint: toCheckpoint({ key, visit, epoch: 1, seq: 0, phase: "working", kind, ...empty }), isNew: true };
}

async function insertStepExecution(
  ownership: Ownership,
  tx: DatabaseTransaction,
  { name, startLimit, undo }: ClaimRequest,
  checkpoint: Checkpoint,
): Promise<number> {
  const { tables, database } = ownership.store;
  const { now } = database.driver;
  if (startLimit !== undefined) {
    const [starts] = await tx.query<{ count: number }>(sql`
      select count(*) as count from ${tables.step} s join ${tables.execution} e on e.job_execution_id = s.job_execution_id
      where ${ofStep(ownership.instanceId, name)} and s.exit_code <> ${CRASHED}`);
    if (Number(starts?.count) >= startLimit) {
      throw new StartLimitExceededError(
        `Step "${name}" has been started ${starts?.count} times, which is its startLimit.`,
      );
    }
  }
  // A stop that was asked for a moment ago passes from the job to the step, whose commits report it.
  const insert = sql`
    insert into ${tables.step}
      (version, step_name, job_execution_id, create_time, start_time, last_updated, status, exit_code, exit_message)
    select 0, ${name}, job_execution_id, ${now}, ${now}, ${now}, status, 'EXECUTING', ''
    from ${tables.execution} where job_execution_id = ${ownership.executionId}`;
  const id = await insertWithId(tx, insert, sql`step_execution_id`);
  tx.defer(sql`
    insert into ${tables.stepContext} (step_execution_id, short_context, serialized_context)
    values (${id}, ${shortContext(checkpoint.context)}, ${conceal(checkpoint.context)})`);
  if (undo) {
    tx.defer(sql`
      insert into ${tables.undoStep} (step_execution_id, job_instance_id, keep_ms, checkpoint_key)
      values (${id}, ${ownership.instanceId}, ${undo.keep}, ${checkpoint.key})`);
  }
  return id;
}

interface Claimed {
  readonly name: string;
  readonly stepExecutionId: number;
  readonly checkpoint: Checkpoint;
  /** The work of this step execution so far. */
  readonly counts: StepCounts;
  /** The job's context, without this step's changes. */
  readonly jobContext: string;
  /** The skips of earlier visits to the step, which count towards its limit. */
  readonly earlierSkips: number;
}

/** What one commit adds to the counts, and what it changes in the checkpoint. */
export interface Advance
  extends ContextTexts, Partial<Pick<Checkpoint, "position" | "writerState" | "filled" | "fraction" | "exitCode">> {
  readonly counts: StepCounts;
  readonly seals?: boolean;
}

/** The right to commit one step's work, for as long as its epoch is the checkpoint's. */
export class StepClaim {
  readonly name: string;
  readonly stepExecutionId: number;
  readonly jobContext: string;
  /** Where the step's transactions run. */
  readonly database: Database;
  readonly messages: StepMessages;
  readonly undoRecord: UndoRecord | undefined;
  readonly tag: string;
  /** Whether a commit has found that the job is to stop. */
  stopRequested = false;
  /** Claims the same step anew. */
  readonly again: () => Promise<StepClaim>;
  readonly #ownership: Ownership;
  readonly #earlierSkips: number;
  readonly #checkpoints: CheckpointStore;
  #checkpoint: Checkpoint;
  #counts: StepCounts;

  constructor(ownership: Ownership, request: ClaimRequest, claimed: Claimed, checkpoints: CheckpointStore) {
    this.name = claimed.name;
    this.stepExecutionId = claimed.stepExecutionId;
    this.jobContext = claimed.jobContext;
    this.database = checkpoints.database;
    this.messages = stepMessages(checkpoints.ownTables ?? checkpoints, ownership, claimed.checkpoint.key);
    const { undo, target = ownership.store } = request;
    this.undoRecord = undo && new StepRecord(target, ownership, claimed.checkpoint.visit, undo);
    this.tag = checkpoints.tag;
    this.#ownership = ownership;
    this.again = () => claimStep(ownership, request);
    this.#earlierSkips = claimed.earlierSkips;
    this.#checkpoints = checkpoints;
    this.#checkpoint = claimed.checkpoint;
    this.#counts = claimed.counts;
  }

  /** As last committed. */
  get checkpoint(): Checkpoint {
    return this.#checkpoint;
  }

  get counts(): StepCounts {
    return this.#counts;
  }

  /** The step's committed skips, over the whole instance. */
  get skips(): number {
    return this.#earlierSkips + totalSkips(this.#checkpoint.totals);
  }

  /** The skips that count towards the limit before `count` more. Among partitions, `tx` keeps that true until it ends. */
  async skipsBefore(tx: DatabaseTransaction, count: number, own: number): Promise<number> {
    const { tallyKey: key, instanceId } = this.#ownership;
    if (key === undefined || count === 0) return own;
    const checkpoints = this.#checkpoints;
    const adding =
      checkpoints.tally?.(tx, key, count) ?? addToTally(tx, checkpoints.tables.tally, { key, instanceId }, count);
    return (await adding) - count;
  }

  /** For a step whose work others commit: takes `totals` as its counts. */
  async adopt(totals: StepCounts): Promise<void> {
    const update = setCounts(this.#ownership.store, countValues(this.stepExecutionId, totals));
    this.#counts = totals;
    this.#checkpoint = { ...this.#checkpoint, totals };
    await this.#ownership.transaction((tx) => tx.defer(update));
  }

  begin(after?: Promise<unknown>, mayChangeSchema = false, background = false): DatabaseTransaction {
    const schemaFence = mayChangeSchema ? this.#checkpoints.hold(this.#checkpoint) : undefined;
    return this.database.begin({ tag: this.tag, after, schemaFence, background });
  }

  /** Counts rollbacks. They are stored with the next commit, or at the step's end. */
  countRollbacks(rollbacks: number): void {
    this.#counts = addCounts(this.#counts, { ...NO_COUNTS, rollbacks });
  }

  storeReject(tx: DatabaseTransaction, skip: StoredSkip): void {
    const values = [this.stepExecutionId, this.name, ...rejectValues(skip)];
    this.#checkpoints.reject(tx, this.#checkpoint.seq + 1, values);
  }

  /** Moves the checkpoint and the counts, and commits them with all else in `tx`, unless this claim has been overtaken. */
  async commit(tx: DatabaseTransaction, advance: Advance): Promise<void> {
    const last = this.#checkpoint;
    const next: Checkpoint = {
      key: last.key,
      visit: last.visit,
      epoch: last.epoch,
      kind: last.kind,
      seq: last.seq + 1,
      phase: advance.seals ? "sealed" : "working",
      position: advance.position ?? last.position,
      writerState: advance.writerState ?? last.writerState,
      filled: advance.filled ?? last.filled,
      fraction: advance.fraction ?? last.fraction,
      exitCode: advance.exitCode ?? null,
      totals: addCounts(last.totals, advance.counts),
      context: advance.context,
      jobContextChanges: advance.jobContextChanges,
    };
    const isStopping = await this.#checkpoints.commit(tx, last, next, addCounts(this.#counts, advance.counts));
    this.#checkpoint = next;
    this.#counts = addCounts(this.#counts, advance.counts);
    this.stopRequested ||= isStopping;
  }

  /** Ends whatever transactions this claim has left open on the server. */
  async evict(): Promise<void> {
    await this.database.driver.evict(this.tag);
  }

  /**
   * Ends the step execution, and hands its committed changes on to the job's context. A step that completed gives
   * its final `contexts`. Work that is still under way, as after a timeout, can commit no more. What
   * `alongside` writes commits with it.
   */
  async end(
    ending: Ending,
    alongside: (tx: DatabaseTransaction, jobContextChanges: string) => void,
    contexts?: ContextTexts,
  ): Promise<void> {
    const ownership = this.#ownership;
    const { store, instanceId } = ownership;
    const { tables } = store;
    const { key } = this.#checkpoint;
    const isCopied = await this.#checkpoints.close?.(ending.status === "COMPLETED");
    await ownership.transaction(async (tx) => {
      raiseEpoch(store, tx, sql`checkpoint_key = ${key}`);
      if (isCopied) tx.defer(setProvisional(store, key, null));
      const { rowCount } = await tx.query(sql`
        update ${tables.step} set ${setEnding(store, ending)}, rollback_count = ${this.#counts.rollbacks}
        where step_execution_id = ${this.stepExecutionId} and ${IS_RUNNING}`);
      if (rowCount === 0) return;
      ownership.recordFailures(tx, ending.failures, this.stepExecutionId);

      const stored = (await lastCheckpoint(store, tx, instanceId, this.name)) as Checkpoint;
      const { context, jobContextChanges } = contexts ?? stored;
      alongside(tx, jobContextChanges);
      const kept = { context, jobContextChanges: await ownership.handOn(tx, jobContextChanges) };
      if (haveChanged(kept, stored)) tx.queue(storeContexts(store, key, this.stepExecutionId, kept));
      if (ending.status === "COMPLETED") {
        tx.defer(sql`update ${tables.checkpoint} set phase = 'completed', seq = seq + 1 where checkpoint_key = ${key}`);
      }
    });
  }
}
