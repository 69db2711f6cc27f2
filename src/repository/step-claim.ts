import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { Statement } from "../database/driver.ts";
import { applyChanges } from "../domain/context-changes.ts";
import { messageOf } from "../domain/errors.ts";
import { EMPTY_CONTEXT } from "../domain/execution-context.ts";
import { storable } from "../domain/failure.ts";
import { itemToJson, type Skip } from "../domain/reject.ts";
import { sql } from "../domain/sql.ts";
import { addCounts, NO_COUNTS, totalSkips, type StepCounts } from "../domain/step-execution.ts";
import { encodeState, lastCheckpoint, type Checkpoint } from "./checkpoint.ts";
import type { Ending, Ownership } from "./ownership.ts";
import { IS_RUNNING, setContext } from "./rows.ts";
import { changeTrail, type TrailChanges } from "./trail.ts";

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

export type ContextTexts = Pick<Checkpoint, "context" | "jobContextChanges">;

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
  readonly #tag: string;
  readonly #moveCheckpoint: Statement;
  readonly #moveCounts: Statement;
  #checkpoint: Checkpoint;
  #counts: StepCounts;

  constructor(ownership: Ownership, claimed: Claimed) {
    this.name = claimed.name;
    this.stepExecutionId = claimed.stepExecutionId;
    this.jobContext = claimed.jobContext;
    this.#ownership = ownership;
    this.#earlierSkips = claimed.earlierSkips;
    this.#tag = `${ownership.token} ${claimed.stepExecutionId}.`;
    this.#checkpoint = claimed.checkpoint;
    this.#counts = claimed.counts;

    // These two run with every chunk, so they are compiled once, and `commit` gives their values in this order.
    const { tables, database } = ownership.store;
    const _ = null;
    const moveCheckpoint = sql`
      update ${tables.checkpoint} set seq = seq + 1, phase = ${_}, skip_count = ${_}, state = ${_}
      where checkpoint_key = ${_} and epoch = ${_} and seq = ${_}`;
    const moveCounts = sql`
      update ${tables.step}
      set version = version + 1, last_updated = ${database.driver.now}, read_count = ${_}, write_count = ${_},
        filter_count = ${_}, read_skip_count = ${_}, process_skip_count = ${_}, write_skip_count = ${_},
        commit_count = ${_}, rollback_count = ${_}
      where step_execution_id = ${_} returning status as status`;
    this.#moveCheckpoint = { ...database.driver.compile(moveCheckpoint), frequent: true, fence: true };
    this.#moveCounts = { ...database.driver.compile(moveCounts), frequent: true };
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

  begin(after?: Promise<unknown>): DatabaseTransaction {
    return this.#ownership.store.database.begin({ tag: this.#tag, after });
  }

  /** Counts rollbacks. They are stored with the next commit, or at the step's end. */
  countRollbacks(rollbacks: number): void {
    this.#counts = addCounts(this.#counts, { ...NO_COUNTS, rollbacks });
  }

  storeReject(tx: DatabaseTransaction, { phase, error, origin, item }: Skip): void {
    const { store, instanceId } = this.#ownership;
    const text = (value: string | undefined): string | null => value?.toWellFormed().replaceAll("\0", "\uFFFD") ?? null;
    const what = [phase, storable(messageOf(error)), phase === "read" ? null : itemToJson(item)];
    const where = [origin ? storable(origin.source) : null, origin?.line ?? null, text(origin?.raw)];
    tx.defer(sql`
      insert into ${store.tables.reject}
        (job_instance_id, step_execution_id, step_name, phase, error, item, source, line, raw, header, encoding)
      values (${instanceId}, ${this.stepExecutionId}, ${this.name}, ${sql.join([...what, ...where])},
        ${text(origin?.header)}, ${text(origin?.encoding)})`);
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
    const { read, written, filtered, skipped, commits, rollbacks } = addCounts(this.#counts, advance.counts);
    const counts = [read, written, filtered, skipped.read, skipped.process, skipped.write, commits, rollbacks];
    const moved = [next.phase, totalSkips(next.totals), encodeState(next), last.key, last.epoch, last.seq];
    const statements = [
      { ...this.#moveCheckpoint, values: moved.map(String) },
      ...this.#storeContexts(next, last),
      { ...this.#moveCounts, values: [...counts, this.stepExecutionId].map(String) },
    ];
    // On SQLite this transaction has kept the heartbeat waiting, so it renews the lease itself.
    if (tx.driver.dialect === "sqlite") statements.unshift(this.#ownership.renewal);

    const [step] = await tx.commit(statements);
    this.#checkpoint = next;
    this.#counts = addCounts(this.#counts, advance.counts);
    this.stopRequested ||= step?.status === "STOPPING";
  }

  /** Ends whatever transactions this claim has left open on the server. */
  async evict(): Promise<void> {
    await this.#ownership.store.database.driver.evict(this.#tag);
  }

  /**
   * Ends the step execution, and hands its committed changes on to the job's context. A step that completed gives
   * its final `contexts`. Work that is still under way, as after a timeout, can commit no more.
   */
  async end(ending: Ending, trail: TrailChanges, contexts?: ContextTexts): Promise<void> {
    const ownership = this.#ownership;
    const { store, instanceId, executionId } = ownership;
    const { tables } = store;
    const { key } = this.#checkpoint;
    await ownership.transaction(async (tx) => {
      tx.defer(sql`update ${tables.checkpoint} set epoch = epoch + 1 where checkpoint_key = ${key}`);
      const { rowCount } = await tx.query(sql`
        update ${tables.step} set ${ownership.setEnding(ending)}, rollback_count = ${this.#counts.rollbacks}
        where step_execution_id = ${this.stepExecutionId} and ${IS_RUNNING}`);
      if (rowCount === 0) return;
      ownership.recordFailures(tx, ending.failures, this.stepExecutionId);
      changeTrail(store, tx, instanceId, trail);

      const stored = (await lastCheckpoint(store, tx, instanceId, this.name)) as Checkpoint;
      const { context, jobContextChanges } = contexts ?? stored;
      tx.queue(this.#storeContexts({ context, jobContextChanges: EMPTY_CONTEXT }, stored));
      if (ending.status === "COMPLETED") {
        tx.defer(sql`update ${tables.checkpoint} set phase = 'completed', seq = seq + 1 where checkpoint_key = ${key}`);
      }
      if (jobContextChanges === EMPTY_CONTEXT) return;
      const merged = applyChanges(await ownership.jobContext(tx), jobContextChanges);
      tx.defer(sql`update ${tables.jobContext} set ${setContext(merged)} where job_execution_id = ${executionId}`);
    });
  }

  #storeContexts(next: ContextTexts, stored: ContextTexts): Statement[] {
    if (next.context === stored.context && next.jobContextChanges === stored.jobContextChanges) return [];
    const { tables, database } = this.#ownership.store;
    const updates = [
      sql`
        update ${tables.checkpoint} set step_context = ${next.context}, job_context_changes = ${next.jobContextChanges}
        where checkpoint_key = ${this.#checkpoint.key}`,
      sql`update ${tables.stepContext} set ${setContext(next.context)} where step_execution_id = ${this.stepExecutionId}`,
    ];
    return updates.map((update) => ({ ...database.driver.compile(update), frequent: true }));
  }
}
