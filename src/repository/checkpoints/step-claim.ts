import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Database } from "../../database/database.ts";
import { storable } from "../../domain/failure.ts";
import { itemToSafeJson, type Skip } from "../../domain/reject.ts";
import { sql } from "../../domain/sql.ts";
import { addCounts, NO_COUNTS, totalSkips, type StepCounts } from "../../domain/step-execution.ts";
import { messageOf } from "../../errors/errors.ts";
import { hideSecrets } from "../../secrets/redact.ts";
import type { Ending, Ownership } from "../launches/ownership.ts";
import type { MessageStore } from "../messages/message-store.ts";
import { IS_RUNNING } from "../rows.ts";
import {
  addToTally,
  countValues,
  haveChanged,
  setCounts,
  storeContexts,
  type CheckpointStore,
  type ContextTexts,
} from "./checkpoint-store.ts";
import { lastCheckpoint, raiseEpoch, type Checkpoint } from "./checkpoint.ts";

export interface Claimed {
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
export interface Advance extends ContextTexts, Partial<Pick<Checkpoint, "position" | "writerState" | "exitCode">> {
  readonly counts: StepCounts;
  readonly seals?: boolean;
}

/** The right to commit one step's work, for as long as its epoch is the checkpoint's. */
export class StepClaim {
  readonly name: string;
  readonly stepExecutionId: number;
  readonly jobContext: string;
  /** Whether a commit has found that the job is to stop. */
  stopRequested = false;
  readonly #ownership: Ownership;
  readonly #earlierSkips: number;
  readonly #checkpoints: CheckpointStore;
  #checkpoint: Checkpoint;
  #counts: StepCounts;

  constructor(ownership: Ownership, claimed: Claimed, checkpoints: CheckpointStore) {
    this.name = claimed.name;
    this.stepExecutionId = claimed.stepExecutionId;
    this.jobContext = claimed.jobContext;
    this.#ownership = ownership;
    this.#earlierSkips = claimed.earlierSkips;
    this.#checkpoints = checkpoints;
    this.#checkpoint = claimed.checkpoint;
    this.#counts = claimed.counts;
  }

  get messages(): MessageStore {
    return { database: this.#checkpoints.database, tables: this.#checkpoints.tables };
  }

  /** Where the step's transactions run. */
  get database(): Database {
    return this.#checkpoints.database;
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
    return (await addToTally(tx, this.#checkpoints.tables.tally, { key, instanceId }, count)) - count;
  }

  /** For a step whose work others commit: takes `totals` as its counts. */
  async adopt(totals: StepCounts): Promise<void> {
    const update = setCounts(this.#ownership.store, countValues(this.stepExecutionId, totals));
    this.#counts = totals;
    this.#checkpoint = { ...this.#checkpoint, totals };
    await this.#ownership.transaction((tx) => tx.defer(update));
  }

  begin(after?: Promise<unknown>, mayChangeSchema = false): DatabaseTransaction {
    const schemaFence = mayChangeSchema ? this.#checkpoints.hold(this.#checkpoint) : undefined;
    return this.database.begin({ tag: this.#checkpoints.tag, after, schemaFence });
  }

  /** Counts rollbacks. They are stored with the next commit, or at the step's end. */
  countRollbacks(rollbacks: number): void {
    this.#counts = addCounts(this.#counts, { ...NO_COUNTS, rollbacks });
  }

  storeReject(tx: DatabaseTransaction, { phase, error, origin, item }: Skip): void {
    const text = (value: string | undefined): string | null =>
      value === undefined ? null : hideSecrets(value).toWellFormed().replaceAll("\0", "\uFFFD");
    const what = [phase, storable(messageOf(error)), phase === "read" ? null : itemToSafeJson(item)];
    const where = [origin ? storable(origin.source) : null, origin?.line ?? null, text(origin?.raw)];
    const values = [this.stepExecutionId, this.name, ...what, ...where, text(origin?.header), text(origin?.encoding)];
    tx.defer(this.#checkpoints.reject(this.#checkpoint.seq + 1, values));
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
    await this.database.driver.evict(this.#checkpoints.tag);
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
    await this.#checkpoints.close?.(ending.status === "COMPLETED");
    await ownership.transaction(async (tx) => {
      raiseEpoch(store, tx, sql`checkpoint_key = ${key}`);
      const { rowCount } = await tx.query(sql`
        update ${tables.step} set ${ownership.setEnding(ending)}, rollback_count = ${this.#counts.rollbacks}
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
