import { setImmediate as nextTurn } from "node:timers/promises";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { isTransient } from "../../domain/error-kinds.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Retries } from "../../domain/retry.ts";
import { addCounts, NO_COUNTS, totalSkips, type StepCounts } from "../../domain/step-execution.ts";
import type { OpenWriter } from "../../item/item-writer.ts";
import { encodePart } from "../../repository/checkpoints/checkpoint.ts";
import type { ContextTexts } from "../../repository/checkpoints/checkpoint-store.ts";
import { Doubt, Fault, isJudged } from "../faults.ts";
import type { StepRun } from "../step-run.ts";
import type { Pipeline } from "./chunk-processor.ts";
import type { Chunk, ChunkSkip } from "./chunk.ts";
import { ItemWriting } from "./item-writing.ts";
import { checkSkipLimit } from "./skipping.ts";

/** Hooks that are given the contexts while a chunk is processed, and so could tell if that happened early. */
const EARLY_HOOKS = ["beforeChunk", "beforeRead", "afterRead", "onReadError", "beforeProcess", "afterProcess"] as const;

/** One chunk on its way to its commit. */
interface Passage {
  readonly chunk: Chunk;
  /** The commit of the chunk before, if that may still be under way. */
  readonly after: Promise<void> | undefined;
  /** The contexts at the chunk's end, taken early if later chunks may change them before it commits. */
  readonly contexts: ContextTexts | undefined;
  /** Lets the next chunk start. */
  readonly release: () => void;
  /** Once the writer has flushed, its output cannot be taken back in memory. */
  isFlushed?: boolean;
  hasFailed?: boolean;
}

/** Writes chunks and commits them, in order, each with its checkpoint. */
export class ChunkWriter implements Pipeline {
  readonly #run: StepRun;
  readonly #step: ChunkStep;
  readonly #writer: OpenWriter<unknown>;
  readonly #items: ItemWriting;
  #runsAhead: boolean;
  /** The commits under way, oldest first. Each waits for the one before. */
  readonly #underWay: Promise<void>[] = [];
  /** The first transaction of the last chunk. */
  #latest: DatabaseTransaction | undefined;
  /** The one transaction of an atomic step, and what it holds so far. */
  readonly #whole: DatabaseTransaction | undefined;
  #held: StepCounts = NO_COUNTS;
  #heldState: string | undefined;

  constructor(run: StepRun, step: ChunkStep, writer: OpenWriter<unknown>, whole: DatabaseTransaction | undefined) {
    this.#run = run;
    this.#step = step;
    this.#writer = writer;
    this.#whole = whole;
    this.#items = new ItemWriting(run, step, writer);
    this.#runsAhead =
      this.#items.isUnobserved && !step.awaits && !whole && !EARLY_HOOKS.some((name) => run.hooks[name]);
  }

  /** Resolves when the next chunk may be processed: after this one's commit, or sooner where nothing can tell. */
  write(chunk: Chunk): Promise<void> {
    if (this.#whole) return this.#hold(this.#whole, chunk);
    const after = this.#underWay.at(-1);
    if (!this.#runsAhead) return this.#commit({ chunk, after, contexts: undefined, release() {} });
    return this.#writeAhead(chunk, after);
  }

  async #writeAhead(chunk: Chunk, after: Promise<void> | undefined): Promise<void> {
    await new Promise<void>((release) => {
      const commit = this.#commit({ chunk, after, contexts: this.#run.contexts.toStore(), release });
      this.#underWay.push(commit);
      commit.then(() => {
        void this.#underWay.shift();
        release();
      }, this.#run.fail);
    });
    // One chunk commits while the next is made and, with a file, a few more are synced, which evens out slow syncs.
    if (this.#underWay.length <= (this.#writer.flush ? 4 : 1)) return;
    await this.#underWay[0];
    await nextTurn();
  }

  get isAhead(): boolean {
    return this.#underWay.length > 0;
  }

  fallInLine(): Promise<void> | undefined {
    this.#runsAhead = false;
    return this.#underWay.at(-1);
  }

  /** Lets the writer finish, calls `close`, and commits the seal. After that the step's work is never done again. */
  async seal(position: string, close: () => Promise<void>): Promise<void> {
    const run = this.#run;
    const sealIn = async (tx: DatabaseTransaction): Promise<void> => {
      const state = await run.call(tx, (scope) => this.#writer.finish?.(scope), false);
      await tx.settle();
      await close();
      const writerState = state === undefined ? this.#heldState : encodePart(state, "The writer's state");
      const counts = { ...this.#held, commits: Math.min(this.#held.commits, 1) };
      await run.commit(tx, { ...run.contexts.toStore(), position, writerState, counts, seals: true }, 1);
    };
    await (this.#whole ? sealIn(this.#whole) : run.transact(sealIn)).catch((error: unknown) => {
      throw beyondRetry(error, new Fault(error, { phase: "write" }));
    });
  }

  /** Tries the chunk whole. After a failure it is tried again, or sifted for bad items, or fails the step. */
  async #commit(passage: Passage): Promise<void> {
    const run = this.#run;
    const { chunk, after } = passage;
    let retries: Retries | undefined;
    for (let retrying: unknown, sifts = false; ;) {
      try {
        return await run.transact((tx) => this.#attempt(tx, passage, sifts), { after, retrying });
      } catch (error) {
        const fault = new Fault(error, chunk.site("write", 0, chunk.values.length));
        if (isJudged(error) || run.scope.signal.aborted) throw error;
        await run.hooks.onWriteError?.(error, this.#items.itemsOf(chunk), run.scope);
        if (passage.isFlushed) throw beyondRetry(error, fault);
        retrying = error;
        passage.hasFailed = true;
        retries ??= run.retries("write", this.#step.options.retry, true);
        if (await retries.waitAfter(error)) continue;
        if (sifts || !this.#items.isWorthSifting(error)) throw fault;
        sifts = true;
      }
    }
  }

  async #attempt(tx: DatabaseTransaction, passage: Passage, sifts: boolean): Promise<void> {
    const { chunk, after } = passage;
    const { claim, contexts } = this.#run;
    if (chunk.enlist) {
      // No item is at fault here, and the reader may hand over other records next time.
      await this.#run.call(tx, chunk.enlist, false).catch((error: unknown) => {
        throw beyondRetry(error, new Fault(error, { phase: "read" }));
      });
    }
    let skips: ChunkSkip[] = [];
    if (sifts) skips = await this.#items.sift(tx, chunk, claim.skips, true);
    else await this.#items.write(tx, chunk);
    if (after && !passage.hasFailed && !this.#writer.flush && this.#latest) tx.sendBehind(this.#latest);
    if (!passage.hasFailed) this.#latest = tx;

    // A synchronous processor can query SQLite, and must then find this chunk's rows.
    const mayRunAhead = tx.driver.dialect !== "sqlite" || !tx.isUsed;
    if (chunk.skips.length + skips.length > 0) {
      if (mayRunAhead && !this.#writer.flush) passage.release();
      await after;
      await this.#storeSkips(tx, chunk, skips, claim.skips);
    }
    let flushing: Promise<string> | undefined;
    if (this.#writer.flush) {
      // Rows that the database may still refuse must not reach the file.
      if (this.#step.options.skip && tx.isUsed) tx.queue(tx.driver.checkDeferred);
      await tx.settle();
      passage.isFlushed = true;
      if (this.#items.isUnobserved) chunk.dropItems();
      flushing = this.#flush(tx);
    }
    if (mayRunAhead) passage.release();
    const writerState = flushing && (await flushing);
    if (after) await after;
    const { context, jobContextChanges } = passage.contexts ?? contexts.toStore();
    const counts = chunk.counts(skips.length);
    await this.#run.commit(
      tx,
      { context, jobContextChanges, position: chunk.position, writerState, counts },
      chunk.fraction,
    );
  }

  /** Writes a chunk of an atomic step. Only savepoints can retry or skip here, so they are used if either is allowed. */
  async #hold(tx: DatabaseTransaction, chunk: Chunk): Promise<void> {
    const { skip, retry } = this.#step.options;
    const skipped = this.#run.claim.skips + totalSkips(this.#held);
    if (chunk.enlist) {
      throw new JobDefinitionError(
        `Step "${this.#step.name}" cannot be atomic: its reader waits for each chunk's commit.`,
      );
    }
    try {
      let skips: ChunkSkip[] = [];
      if (skip ?? retry) skips = await this.#items.sift(tx, chunk, skipped, false);
      else await this.#items.write(tx, chunk);
      await this.#storeSkips(tx, chunk, skips, skipped);
      await tx.settle();
      if (this.#writer.flush) this.#heldState = await this.#flush(tx);
      tx.forgetUndo();
      this.#held = addCounts(this.#held, chunk.counts(skips.length));
    } catch (error) {
      throw beyondRetry(error, new Fault(error, chunk.site("write", 0, chunk.values.length)));
    }
  }

  async #storeSkips(tx: DatabaseTransaction, chunk: Chunk, inWrite: ChunkSkip[], before: number): Promise<void> {
    const { claim, hooks } = this.#run;
    const { onSkip } = hooks;
    const skips = chunk.skips.concat(inWrite).sort((a, b) => a.record - b.record);
    checkSkipLimit(this.#step.options.skip, await claim.skipsBefore(tx, skips.length, before), skips);
    if (chunk.reportSkips) await this.#run.call(tx, (scope) => chunk.reportSkips?.(skips, scope), false);
    if (onSkip && skips.length > 0) {
      // The hook's first statement would send the queued rows, and their error would pass for the hook's own.
      await tx.settle();
      this.#run.protectContexts(tx);
    }
    for (const { record: _record, ...skip } of skips) {
      claim.storeReject(tx, skip);
      if (onSkip) await this.#run.call(tx, (scope) => onSkip(skip, scope), false);
    }
  }

  #flush(tx: DatabaseTransaction): Promise<string> {
    const flushing = this.#run.call(tx, (scope) => this.#writer.flush?.(scope), false);
    return flushing.then((state) => encodePart(state, "The writer's state"));
  }
}

/** For an error after which the work cannot be repeated from memory: a passing one goes back to the checkpoint. */
function beyondRetry(error: unknown, fault: Fault): Error {
  if (isJudged(error)) return error;
  return isTransient(error) ? new Doubt(error) : fault;
}
