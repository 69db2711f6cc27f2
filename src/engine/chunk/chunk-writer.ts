import type { ChunkStep } from "../../definition/chunk-step.ts";
import { replayNumberOf } from "../../domain/job-parameters.ts";
import type { Provenance } from "../../domain/reject.ts";
import { databaseErrorKind, isDataError, isInfrastructureError, isTransient } from "../../domain/retry.ts";
import type { WriteScope } from "../../domain/scope.ts";
import { JobDefinitionError, messageOf, type Origin } from "../../errors/errors.ts";
import { AsyncCallbacks } from "../../item/async-callbacks.ts";
import { isGrouping } from "../../item/group-reader.ts";
import { lastingName, withPlaces } from "../../item/idempotency-key.ts";
import { spread } from "../../item/item-processor.ts";
import { MAX_CHUNK_BYTES } from "../../item/item-reader.ts";
import { withSource } from "../../item/item-source.ts";
import { pipelinedUntil, streamableWrites, type OpenWriter } from "../../item/item-writer.ts";
import { withReader, withRecords, type Origins } from "../../item/raw-records.ts";
import { keepsScope, passesScopeOn } from "../../item/scope-use.ts";
import { decode } from "../../values/codec.ts";
import { cannotRepeat, Snapshot } from "../../values/snapshot.ts";
import { isConstant } from "../../values/value-kinds.ts";
import { Fault } from "../faults.ts";
import type { KeyLedger } from "../keys/key-ledger.ts";
import type { StepRun } from "../step-run.ts";
import { encodePart, type StepTransaction } from "../step-target.ts";
import type { Chunk, ChunkSkip } from "./chunk.ts";
import { checkSkipLimit, isSkippable } from "./skipping.ts";

/** The items in a streamed chunk's first piece. A piece this many times the last is encoded while that is inserted. */
const [FIRST_PIECE, PIECE_GROWTH] = [64, 4];

/** A chunk's source has refused to enlist: its records have passed to somebody else, and must not be written. */
export class SourceConflict extends Fault {}

/** Gives chunks to the step's writer, inside transactions that the commit queue begins and ends. */
export class ChunkWriter {
  readonly #run: StepRun;
  readonly #step: ChunkStep;
  readonly #keys: KeyLedger;
  #writer!: OpenWriter<unknown>;
  #isPipelined = false;
  /** Set once a writer of {@link pipelinedUntil} has needed one of the job's. Each later chunk waits for its commit. */
  #hasStoppedPipelining = false;
  /** What is being written. */
  #writing: { readonly tx: StepTransaction; readonly chunk: Chunk } | undefined;
  #close!: () => Promise<void>;
  #epoch = 0;
  #hasWritten = false;
  /** The last state that was encoded, if it cannot change. */
  #constant: { readonly state: unknown; readonly text: string } | undefined;
  /** What user code has been given since the last {@link release}. */
  readonly #snapshots: Snapshot[] = [];
  /** Why a rollback could not put the items back, and the error that it was for. */
  #obstacle: string | undefined;
  #lastError: unknown;

  static async open(run: StepRun, step: ChunkStep, keys: KeyLedger): Promise<ChunkWriter> {
    const writer = new ChunkWriter(run, step, keys);
    run.closing(() => writer.release());
    await writer.#open();
    return writer;
  }

  private constructor(run: StepRun, step: ChunkStep, keys: KeyLedger) {
    this.#run = run;
    this.#step = step;
    this.#keys = keys;
  }

  /** Whether nothing can tell how often, or how early, the writer is called. */
  get isUnobserved(): boolean {
    const { beforeWrite, afterWrite, onWriteError, onSkip, onChunkError } = this.#run.hooks;
    return this.#isPipelined && !(beforeWrite ?? afterWrite ?? onWriteError ?? onSkip ?? onChunkError);
  }

  /** Whether user code is given the items, which a rollback then restores. */
  get restoresItems(): boolean {
    return !this.isUnobserved || this.#writer.callsJobCode === true;
  }

  /** Whether the job's code may send statements in a chunk, as a `pipelined` writer of its own does too. */
  get runsJobCode(): boolean {
    return this.restoresItems || !keepsScope(this.#writer.write);
  }

  /** Whether it has output outside the transaction, which a rollback cannot take back once it has been flushed. */
  get flushes(): boolean {
    return this.#writer.flush !== undefined;
  }

  /** Whether user code may have changed the items or the contexts since the last {@link release}. */
  get mayHaveChangedInput(): boolean {
    return this.#hasStoppedPipelining || this.#snapshots.some((snapshot) => snapshot.hasChanged() || snapshot.obstacle);
  }

  /** For when no rollback needs to put back what has been written so far. */
  release(): void {
    for (const snapshot of this.#snapshots.splice(0)) snapshot.discard();
    this.#obstacle = undefined;
  }

  /** Drops what was flushed and never committed, as a restart would: under a new epoch, from the last state. */
  async reopen(cause: unknown): Promise<void> {
    const { scope, target } = this.#run;
    await this.#close().catch((error: unknown) => scope.log.warn(`Closing failed too: ${messageOf(error)}`));
    await target.prepareReopening(this.#epoch, cause);
    await this.#open();
  }

  /** Writes a chunk and returns the items that it skipped. With `bisects`, it does so under savepoints. */
  async write(tx: StepTransaction, chunk: Chunk, bisects: boolean): Promise<ChunkSkip[]> {
    const { target } = this.#run;
    const { skip, retry } = this.#step.options;
    const skips: ChunkSkip[] = [];
    if (chunk.enlist) await this.#enlist(tx, chunk, chunk.enlist);
    if (chunk.values.length === 0) return skips;
    this.#writing = { tx, chunk };
    // An atomic step cannot roll its transaction back for one chunk, so only savepoints can retry or skip there.
    if (bisects || (target.isAtomic && (skip ?? retry))) await this.#bisect(tx, chunk, skips, bisects);
    else await this.#writeRange(tx, chunk, 0, chunk.values.length);
    return skips;
  }

  /** Stores the chunk's rejects. All earlier chunks must have committed, since their skips count towards the limit. */
  async storeSkips(tx: StepTransaction, chunk: Chunk, inWrite: ChunkSkip[]): Promise<void> {
    const { target } = this.#run;
    const { onSkip } = this.#run.hooks;
    const skips = chunk.skips.concat(inWrite).sort((a, b) => a.record - b.record);
    checkSkipLimit(this.#step.options.skip, await target.skipsBefore(tx, skips.length), skips);
    if (chunk.reportSkips) await target.call(tx, (scope) => chunk.reportSkips?.(skips, scope));
    if (onSkip) {
      // The hook's first statement would send the queued rows, and their error would pass for the hook's own.
      await tx.settle();
      const items = skips.map(({ item }) => item);
      this.#protect(tx, items);
    }
    for (const { record, asRead, ...skip } of skips) {
      target.reject(tx, { ...skip, asRead, provenance: this.#provenanceOf(chunk, record, skip.origin) });
      if (onSkip) await target.call(tx, (scope) => onSkip(skip, scope));
    }
  }

  /** Sends the chunk's rows, because one that the database may still refuse must not reach a file. */
  settle(tx: StepTransaction): Promise<void> {
    return this.#step.options.skip ? this.#run.target.verify(tx) : tx.settle();
  }

  /** Resolves to the writer's state, encoded, once all that has been written is durable. */
  async flush(tx: StepTransaction): Promise<string> {
    if (!this.#isPipelined) this.#protect(tx, []);
    return encodePart(await this.#run.target.call(tx, (scope) => this.#writer.flush?.(scope)), "The writer's state");
  }

  /** The state of a writer that does not flush, encoded, if it has one. */
  state(): string | undefined {
    const state = this.#writer.state?.();
    if (state === undefined) return undefined;
    if (state === this.#constant?.state) return this.#constant.text;
    const text = encodePart(state, "The writer's state");
    if (isConstant(state)) this.#constant = { state, text };
    return text;
  }

  /** Lets the writer finish and closes it. Resolves to the state to seal, if it gave one. */
  async finish(tx: StepTransaction): Promise<string | undefined> {
    this.#run.contexts.protect(tx);
    const state = await this.#run.target.call(tx, (scope) => this.#writer.finish?.(scope));
    await tx.settle();
    await this.#close();
    return state === undefined ? undefined : encodePart(state, "The writer's state");
  }

  /** Tells the listeners of a failed call, after its rollback. */
  async report(error: unknown, chunk: Chunk, from = 0, to = chunk.values.length): Promise<void> {
    const { hooks, scope } = this.#run;
    this.#lastError = error;
    if (!hooks.onWriteError) return;
    const items = this.#itemsOf(chunk, from, to);
    const snapshot = new Snapshot(scope.step.key).take(items);
    await hooks.onWriteError(error, items.slice(), scope).finally(() => this.#restore(snapshot));
  }

  /** Whether to look for the item behind an error: to skip it or, where the search goes unseen, just to name it. */
  isWorthBisecting(error: unknown): boolean {
    if (isSkippable(this.#step.options.skip, error)) return true;
    return this.isUnobserved && !this.#obstacle && isDataError(error) && !isInfrastructureError(error);
  }

  async #open(): Promise<void> {
    const { scope, claim } = this.#run;
    const { stages, reader } = this.#step;
    const opening = stages.length > 0 ? scope : withReader(withSource(scope, await reader.describe?.(scope)), reader);
    const writer = await this.#step.writer.open(decode(claim.checkpoint.writerState), opening);
    this.#close = this.#run.closing(() => writer.close?.());
    this.#writer = writer;
    this.#epoch = scope.step.epoch;
    this.#hasWritten = false;
    const pipeline = this.#hasStoppedPipelining ? undefined : pipelinedUntil.get(writer);
    pipeline?.(() => this.#stopPipelining());
    this.#isPipelined = writer.pipelined === true || pipeline !== undefined;
    if (!pipeline && passesScopeOn(writer.write)) this.#keys.expectKeys();
  }

  /** Called amid a write, before any writer of the job's has run in it. It makes up for what a pipelined one is spared. */
  async #stopPipelining(): Promise<void> {
    if (!this.#isPipelined || !this.#writing) return;
    const { tx, chunk } = this.#writing;
    await tx.options.after;
    if (!this.restoresItems) this.#protect(tx, this.#itemsOf(chunk, 0, chunk.values.length));
    this.#keys.expectKeys();
    [this.#isPipelined, this.#hasStoppedPipelining] = [false, true];
  }

  async #enlist(tx: StepTransaction, chunk: Chunk, enlist: NonNullable<Chunk["enlist"]>): Promise<void> {
    const { target } = this.#run;
    if (target.isAtomic) {
      const message = `Step "${this.#step.name}" cannot be atomic: its reader waits for each chunk's commit.`;
      throw new Fault(new JobDefinitionError(message));
    }
    if (!chunk.contexts) this.#protect(tx, []);
    await target.call(tx, enlist).catch((error: unknown) => {
      // No item is at fault here, so the only errors that pass are the transaction's own.
      if (isTransient(tx.failure?.error) || databaseErrorKind(error) === "connection") throw error;
      throw new (isTransient(error) ? SourceConflict : Fault)(error, { phase: "read" });
    });
  }

  /** Writes the values from `from` up to `to` in one call. What is queued may still fail when it is sent. */
  async #writeRange(tx: StepTransaction, chunk: Chunk, from: number, to: number): Promise<void> {
    const run = this.#run;
    const { beforeWrite, afterWrite } = run.hooks;
    const items = this.#itemsOf(chunk, from, to);
    const places = chunk.placesIn(from, to);
    const originOf = chunk.recordPlacesIn(from, to);
    const origins = this.#step.stages.length === 0 ? (): Origins => chunk.originsFrom(from) : undefined;
    const write = (list: unknown[], scope: WriteScope): unknown =>
      this.#writer.write(list, withPlaces(origins ? withRecords(scope, items, origins) : scope, places, originOf));
    // A chunk that has its contexts was left alone by its first attempt, and later chunks may be changing them by now.
    if (chunk.contexts || !this.restoresItems) {
      // A writer may encode all that it is given as one string, and those have a limit.
      const most = Math.ceil(items.length / Math.max(1, chunk.resultBytes / MAX_CHUNK_BYTES));
      const streams = items.length > FIRST_PIECE && this.#streams(tx, chunk);
      for (let at = 0, size = streams ? FIRST_PIECE : most; at < items.length; size *= PIECE_GROWTH) {
        const piece = items.slice(at, (at += Math.min(size, most)));
        await run.target.call(tx, (scope) => write(piece, scope));
        if (streams) tx.sendEarly();
      }
      this.#hasWritten = true;
      return;
    }
    if (this.#obstacle) {
      const why = `The writer cannot be given its items again as they were: ${this.#obstacle}`;
      throw new Fault(cannotRepeat(why, this.#lastError), chunk.site("write", from, to));
    }
    this.#protect(tx, items);
    const call = (work: (list: unknown[], scope: WriteScope) => unknown): Promise<unknown> => {
      const callbacks = new AsyncCallbacks();
      const list = callbacks.watch(items.slice());
      return run.target.call(tx, (scope) => work(list, scope), {
        callbacks,
        watch: work === write && !this.#isPipelined,
      });
    };
    // V8 makes a function old from birth if it is assigned to a property as written, and it would keep the items alive.
    if (!this.isUnobserved) run.site = chunk.site.bind(chunk, "write", from, to);
    if (beforeWrite) await call(beforeWrite);
    await call(write);
    if (!afterWrite) return;
    await tx.settle();
    await call(afterWrite);
  }

  /**
   * Whether the database may start on a chunk's first rows while the rest are encoded. That pays where the next chunk
   * has to wait for this one's commit, and is safe where only our own code runs until then.
   */
  #streams(tx: StepTransaction, chunk: Chunk): boolean {
    const { target } = this.#run;
    // A writer checks its columns against the items of its first call, so that has a whole chunk.
    if (!this.#hasWritten) return false;
    if (!streamableWrites.has(this.#writer.write) || !target.isEmbedded || target.isAtomic) return false;
    return !this.restoresItems && !chunk.reportSkips && !tx.isUsed;
  }

  /**
   * Writes what can be written, from left to right. A range that fails is rolled back to its savepoint and halved. Only
   * an item that fails alone is skipped, so the result is that of writing one by one.
   */
  async #bisect(tx: StepTransaction, chunk: Chunk, skips: ChunkSkip[], hasFailed: boolean): Promise<void> {
    const { skip: policy } = this.#step.options;
    const writeRange = async (from: number, to: number, isSuspect: boolean): Promise<boolean> => {
      const isSingle = to - from === 1;
      const failure = isSuspect && !isSingle ? { error: undefined } : await this.#tryRange(tx, chunk, from, to);
      if (!failure) return true;
      if (isSingle) {
        if (!isSkippable(policy, failure.error)) throw new Fault(failure.error, chunk.site("write", from));
        skips.push(chunk.skipAt(from, "write", failure.error));
        checkSkipLimit(policy, this.#run.target.skips + chunk.skips.length, skips);
      } else {
        const middle = (from + to) >>> 1;
        // If the left half is clean, the fault is likely in the right one, which then need not be tried whole.
        await writeRange(middle, to, await writeRange(from, middle, false));
      }
      return false;
    };
    await writeRange(0, chunk.values.length, hasFailed);
  }

  /** Writes a range under a savepoint. Returns its error if that is one to bisect for, and throws any other. */
  async #tryRange(tx: StepTransaction, chunk: Chunk, from: number, to: number): Promise<{ error: unknown } | void> {
    const run = this.#run;
    const retries = run.retries("write", this.#step.options.retry);
    for (;;) {
      try {
        return await tx.savepoint(async () => {
          await this.#writeRange(tx, chunk, from, to);
          await run.target.verify(tx);
        });
      } catch (error) {
        // These are the transaction's troubles, and not the range's.
        if (error instanceof Fault || isTransient(error) || tx.failure) throw error;
        run.claim.countRollbacks(1);
        await this.report(error, chunk, from, to);
        const isSuspect = this.isWorthBisecting(error);
        if ((!isSuspect || to - from === 1) && (await retries.waitAfter(error))) continue;
        if (isSuspect) return { error };
        throw new Fault(error, chunk.site("write", from, to));
      }
    }
  }

  /** Takes `items` and the contexts back to what they are now, if `tx` rolls back past this point. */
  #protect(tx: StepTransaction, items: readonly unknown[]): void {
    const { scope, contexts } = this.#run;
    const ofItems = new Snapshot(scope.step.key).take(items);
    const ofContexts = contexts.remember();
    this.#snapshots.push(ofItems, ofContexts);
    tx.onRollback(() => {
      this.#restore(ofItems);
      contexts.restore(ofContexts);
      // They have done their work. Emptied, they hold no memory while a search goes on.
      for (const snapshot of [ofItems, ofContexts]) snapshot.discard();
    });
  }

  #restore(snapshot: Snapshot): void {
    snapshot.restore();
    snapshot.release();
    this.#obstacle ??= snapshot.obstacle;
  }

  #provenanceOf(chunk: Chunk, record: number, origin: Origin | undefined): Provenance {
    const place = chunk.first + record;
    return {
      place,
      name: lastingName(this.#run.scope, this.#keys.nameOf(place, origin)),
      ...(isGrouping(this.#step.reader) && { grouped: true }),
      ...(chunk.reportSkips && { marked: true }),
      ...(replayNumberOf(this.#run.scope.params) !== undefined && { unit: place + 1 }),
    };
  }

  #itemsOf(chunk: Chunk, from: number, to: number): unknown[] {
    const values = to - from === chunk.values.length ? chunk.values : chunk.values.slice(from, to);
    return this.#step.expands ? spread(values) : values;
  }
}
