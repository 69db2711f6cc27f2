import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { isDataError, isInfrastructureError, isTransient } from "../../domain/error-kinds.ts";
import type { WriteScope } from "../../domain/scope.ts";
import { withPlaces } from "../../item/idempotency-key.ts";
import { spread } from "../../item/item-processor.ts";
import type { OpenWriter } from "../../item/item-writer.ts";
import { Fault, isJudged } from "../faults.ts";
import type { StepRun } from "../step-run.ts";
import type { Chunk, ChunkSkip } from "./chunk.ts";
import { Pristine, takesTurns } from "./pristine.ts";
import { checkSkipLimit, isSkippable } from "./skipping.ts";

/** Gives a chunk's items to the writer, inside a transaction that somebody else begins and commits. */
export class ItemWriting {
  readonly #run: StepRun;
  readonly #step: ChunkStep;
  readonly #writer: OpenWriter<unknown>;
  /** Whether nothing can tell how often, or how early, the writer is called. */
  readonly isUnobserved: boolean;

  constructor(run: StepRun, step: ChunkStep, writer: OpenWriter<unknown>) {
    const { beforeWrite, afterWrite, onWriteError, onSkip, onChunkError } = run.hooks;
    this.#run = run;
    this.#step = step;
    this.#writer = writer;
    this.isUnobserved =
      writer.pipelined === true && !(beforeWrite ?? afterWrite ?? onWriteError ?? onSkip ?? onChunkError);
  }

  /** Writes the values from `from` up to `to` in one call. What is queued may still fail when it is sent. */
  async write(tx: DatabaseTransaction, chunk: Chunk, from = 0, to = chunk.values.length): Promise<void> {
    if (from === to) return;
    const items = this.itemsOf(chunk, from, to);
    const write = (scope: WriteScope): unknown =>
      this.#writer.write(items, withPlaces(scope, chunk.placesIn(from, to)));
    if (this.isUnobserved) {
      await this.#run.call(tx, write, false);
      return;
    }
    const { beforeWrite, afterWrite } = this.#run.hooks;
    const pristine = new Pristine(takesTurns(this.#step)).keep(items);
    tx.onRollback(() => pristine.putBack());
    this.#run.protectContexts(tx);
    this.#run.whereabouts = () => chunk.site("write", from, to);
    if (beforeWrite) await this.#run.call(tx, (scope) => beforeWrite(items, scope), false);
    await this.#run.call(tx, write);
    if (!afterWrite) return;
    await tx.settle();
    await this.#run.call(tx, (scope) => afterWrite(items, scope), false);
  }

  itemsOf(chunk: Chunk, from = 0, to = chunk.values.length): unknown[] {
    const values = chunk.values.slice(from, to);
    return this.#step.expands ? spread(values) : values;
  }

  /** Whether to look for the item behind an error: to skip it or, where the search goes unseen, just to name it. */
  isWorthSifting(error: unknown): boolean {
    if (isSkippable(this.#step.options.skip, error)) return true;
    return this.isUnobserved && isDataError(error) && !isInfrastructureError(error);
  }

  /**
   * Writes what can be written, from left to right, and returns the skips. A range that fails is rolled back to its
   * savepoint and halved. Only an item that fails alone is skipped, so the result is that of writing one by one.
   *
   * `skipped` counts the step's skips before this chunk. `hasFailed` says that the whole chunk has been tried.
   */
  async sift(tx: DatabaseTransaction, chunk: Chunk, skipped: number, hasFailed: boolean): Promise<ChunkSkip[]> {
    const skips: ChunkSkip[] = [];
    const { skip: policy } = this.#step.options;
    const writeRange = async (from: number, to: number, isSuspect: boolean): Promise<boolean> => {
      const isSingle = to - from === 1;
      const failure = isSuspect && !isSingle ? { error: undefined } : await this.#tryRange(tx, chunk, from, to);
      if (!failure) return true;
      if (isSingle) {
        if (!isSkippable(policy, failure.error)) throw new Fault(failure.error, chunk.site("write", from));
        skips.push(chunk.skipAt(from, "write", failure.error));
        checkSkipLimit(policy, skipped + chunk.skips.length, skips);
      } else {
        const middle = (from + to) >>> 1;
        // If the left half is clean, the fault is likely in the right one, which then need not be tried whole.
        await writeRange(middle, to, await writeRange(from, middle, false));
      }
      return false;
    };
    if (chunk.values.length > 0) await writeRange(0, chunk.values.length, hasFailed);
    return skips;
  }

  /** Writes a range under a savepoint. Returns its error if that is one to sift for, and throws any other. */
  async #tryRange(tx: DatabaseTransaction, chunk: Chunk, from: number, to: number): Promise<{ error: unknown } | void> {
    const { hooks, scope, claim } = this.#run;
    const retries = this.#run.retries("write", this.#step.options.retry);
    for (;;) {
      try {
        return await tx.savepoint(async () => {
          await this.write(tx, chunk, from, to);
          if (tx.isUsed) tx.queue(tx.driver.checkDeferred);
        });
      } catch (error) {
        // These are the transaction's troubles, and not the range's.
        if (isJudged(error) || isTransient(error) || tx.failure) throw error;
        claim.countRollbacks(1);
        await hooks.onWriteError?.(error, this.itemsOf(chunk, from, to), scope);
        const isSuspect = this.isWorthSifting(error);
        if ((!isSuspect || to - from === 1) && (await retries.waitAfter(error))) continue;
        if (isSuspect) return { error };
        throw new Fault(error, chunk.site("write", from, to));
      }
    }
  }
}
