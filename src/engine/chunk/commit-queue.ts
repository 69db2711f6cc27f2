import { setImmediate as nextTurn } from "node:timers/promises";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { isTransient, type Retries } from "../../domain/retry.ts";
import { NO_COUNTS } from "../../domain/step-execution.ts";
import { MAX_CHUNK_BYTES } from "../../item/item-reader.ts";
import { settled } from "../../runtime/awaitable.ts";
import type { Snapshot } from "../../values/snapshot.ts";
import type { Abort } from "../abort.ts";
import { Fault } from "../faults.ts";
import type { StepRun } from "../step-run.ts";
import type { StepTransaction } from "../step-target.ts";
import type { ChunkWriter } from "./chunk-writer.ts";
import type { Chunk, ChunkSkip } from "./chunk.ts";
import type { Overlap } from "./overlap.ts";

/** Chunks whose items take more than this together keep a server busy for long enough with one of them waiting. */
const MAX_WAITING_BYTES = 4 * 2 ** 20;
/** Nor do slow ones gain from a longer queue, in which a transaction stands open, with its locks, while the next is processed. */
const MAX_WAITING_MS = 50;

/** One transaction in which a chunk is written. */
interface Attempt {
  readonly tx: StepTransaction;
  /** Resolves when the writer has had the chunk, and is free for the next. */
  readonly written: Promise<unknown>;
  readonly committed: Promise<void>;
  /** Once the writer has flushed, a rollback no longer takes its output back. */
  isFlushed: boolean;
  /** Set if it is no more than queued statements, which can wait while an earlier chunk is written again. */
  readonly canWait: boolean;
}

/** A chunk whose results are in hand, until it has committed. */
interface Entry {
  readonly chunk: Chunk;
  readonly addedAt: number;
  attempt: Attempt | undefined;
  /** The contexts at the chunk's end, to go back to if the source takes a later chunk back. */
  end?: Snapshot;
  /** The writer's state, if its whole output is outside the transaction. A repeat then has only to commit that. */
  output?: Promise<string>;
  /** Resolves when it has committed, after however many attempts. */
  done?: Promise<void>;
}

/**
 * Commits chunks in order, each with its checkpoint. A chunk's first attempt may start while earlier ones commit. If one
 * of those fails, it is written again from the results in hand, and so is any after it that cannot just wait. No
 * processor is called again for that.
 */
export class CommitQueue {
  readonly #run: StepRun;
  readonly #step: ChunkStep;
  readonly #writer: ChunkWriter;
  readonly #overlap: Overlap;
  readonly #halt: Abort;
  /** Oldest first. One that has failed for good stays, and so fails whoever waits for the queue. */
  readonly #entries: Entry[] = [];
  #isRecovering = false;
  /** Whether the writer has flushed what has since been rolled back. */
  #mustReopen = false;
  #awaitsEach = false;
  #lastCommitted: Snapshot;

  /** `halt` is aborted when a chunk has failed for good. */
  constructor(run: StepRun, step: ChunkStep, writer: ChunkWriter, overlap: Overlap, halt: Abort) {
    this.#run = run;
    this.#step = step;
    this.#writer = writer;
    this.#overlap = overlap;
    this.#halt = halt;
    this.#lastCommitted = run.contexts.remember().release();
  }

  /** Resolves when the next chunk may be processed: after this one's commit, or sooner where nothing can tell. */
  async add(chunk: Chunk): Promise<void> {
    // An attempt that cannot wait must fail when any earlier one does, so none that waits may stand between them.
    const isBehindWaiting = this.#entries.length > 1 && this.#entries.at(-1)?.attempt?.canWait;
    if (this.#isRecovering || (isBehindWaiting && !this.#canWait(chunk))) await this.drain();
    const previous = this.#entries.at(-1);
    const entry: Entry = { chunk, addedAt: performance.now(), attempt: undefined };
    const { tx, written } = (entry.attempt = this.#attempt(entry, previous));
    this.#entries.push(entry);
    entry.done = this.#commit(entry, previous?.done);
    entry.done.catch((error: unknown) => this.#halt.abort(error));
    if (this.#overlap.commits === 0) return entry.done;

    await settled(written);
    if (!chunk.contexts || chunk.resultBytes > MAX_CHUNK_BYTES || !this.#run.target.mayOverlap(tx)) return entry.done;
    if (tx.isUsed && this.#entries.length > 1) await this.#takeAnswers();
    if (!this.#isFull()) return;
    while (this.#isFull()) await this.#entries[0]?.done;
    await nextTurn();
  }

  /**
   * Lets the event loop poll, so that a server's answer is seen and the next commit sent. A server that has answered is
   * ahead of us, and is given time for one more, since the queue would otherwise never shrink again.
   */
  async #takeAnswers(): Promise<void> {
    const [oldest] = this.#entries;
    // Only between two turns is there sure to be a poll.
    await nextTurn();
    await nextTurn();
    if (this.#entries[0] === oldest || this.#entries.length < 2) return;
    await this.#entries[0]?.done;
    await nextTurn();
  }

  #isFull(): boolean {
    const waiting = this.#entries.filter(({ output }) => !output);
    const bytes = waiting.reduce((sum, { chunk }) => sum + (chunk.resultBytes || chunk.bytes), 0);
    const isOverdue = waiting[0] !== undefined && performance.now() - waiting[0].addedAt > MAX_WAITING_MS;
    return this.#entries.length > (bytes > MAX_WAITING_BYTES || isOverdue ? 1 : this.#overlap.commits);
  }

  #canWait({ enlist }: Chunk): boolean {
    const { flushes, restoresItems } = this.#writer;
    return !flushes && !restoresItems && !enlist && !this.#entries.some(({ attempt }) => attempt?.tx.hasUndo);
  }

  /** Resolves when all chunks so far have committed. */
  async drain(): Promise<void> {
    await this.#entries.at(-1)?.done;
  }

  /**
   * For a processor that has shown that it can wait, and so could look at the database with a client of its own. From
   * now on its chunks are processed after all earlier commits. Settles as `result` does.
   */
  awaitEach(result?: PromiseLike<unknown>): PromiseLike<unknown> | undefined {
    this.#awaitsEach = true;
    if (this.#overlap.commits === 0 || this.#entries.length === 0) return result;
    return Promise.resolve(result).finally(() => this.drain());
  }

  /** What to wait for before a chunk is processed in a serial step. */
  beforeProcessing(): Promise<void> | undefined {
    return this.#awaitsEach ? this.drain() : undefined;
  }

  /** Takes the contexts back to the last commit. */
  restoreContexts(): void {
    this.#run.contexts.restore(this.#lastCommitted);
  }

  /** Lets the writer finish, and commits the seal. After that the step's work is never done again. */
  async seal(position: string): Promise<void> {
    const { target, contexts } = this.#run;
    let finished: { readonly writerState: string | undefined } | undefined;
    const sealIn = async (tx: StepTransaction): Promise<void> => {
      const { writerState } = finished ?? { writerState: await this.#writer.finish(tx) };
      if (!target.holdsWork(tx)) {
        // The writer's work is all outside the transaction, so a repeat has only to commit.
        finished = { writerState };
        tx.forgetUndo();
      }
      await target.commit(tx, { ...contexts.toStore(), position, writerState, counts: NO_COUNTS, seals: true }, 1);
    };
    const beforeRepeat = async (failure: unknown): Promise<void> => {
      if (!finished) await this.#writer.reopen(failure);
    };
    await target.transact(sealIn, { beforeRepeat }).catch((error: unknown) => {
      throw error instanceof Fault ? error : new Fault(error, { phase: "write" });
    });
  }

  /** Sees a chunk through to its commit. After a failure it is tried again, or bisected for bad items, or fails the step. */
  async #commit(entry: Entry, previous: Promise<void> | undefined): Promise<void> {
    const run = this.#run;
    const { chunk } = entry;
    if (previous) await previous;
    let retries: Retries | undefined;
    for (let failure: unknown, bisects = false; ;) {
      if (this.#mustReopen && !entry.output) await this.#writer.reopen(failure);
      if (!entry.output) this.#mustReopen = false;
      const attempt = (entry.attempt ??= this.#attempt(entry, undefined, bisects, failure));
      try {
        await attempt.committed;
        break;
      } catch (thrown) {
        await this.#discardLater();
        this.#mustReopen ||= attempt.isFlushed;
        failure = await run.target.rollback(attempt.tx, thrown);
        entry.attempt = undefined;
        if (failure instanceof Fault || run.scope.signal.aborted) throw failure;
        const fault = new Fault(failure, chunk.site("write", 0, chunk.values.length));
        await this.#writer.report(failure, chunk);
        if (!run.target.canRepeat || ((attempt.isFlushed || entry.output) && !isTransient(failure))) throw fault;
        retries ??= run.retries("write", this.#step.options.retry, true);
        if (!(await retries.waitAfter(failure))) {
          if (bisects || !this.#writer.isWorthBisecting(failure)) throw fault;
          bisects = true;
        }
      }
    }
    this.#entries.shift();
    this.#isRecovering = this.#entries.some(({ attempt }) => !attempt);
    if (this.#entries.length === 0) this.#writer.release();
  }

  /** Rolls back the attempts behind the oldest, newest first. */
  async #discardLater(): Promise<void> {
    this.#isRecovering = true;
    for (const later of this.#entries.slice(1).reverse()) {
      if (!later.attempt || later.attempt.canWait) continue;
      await settled(later.attempt.committed);
      await this.#run.target.discard(later.attempt.tx);
      this.#mustReopen ||= later.attempt.isFlushed;
      later.attempt = undefined;
    }
  }

  /** Writes a chunk in a new transaction, and commits that after the `previous` one. */
  #attempt(entry: Entry, previous: Entry | undefined, bisects = false, failure?: unknown): Attempt {
    const { target, contexts } = this.#run;
    const writer = this.#writer;
    const { chunk } = entry;
    const canWait = this.#canWait(chunk);
    const after = canWait ? previous?.done : previous?.attempt?.committed;
    const overlaps = this.#overlap.commits > 0;
    // A processor may write to SQLite with a handle of its own, and must then not find it locked.
    const background = overlaps && this.#step.stages.length === 0 && !writer.runsJobCode;
    const tx = target.begin({ after, background });
    target.writes.note(tx, writer.runsJobCode);
    let flushing = entry.output;
    let state: string | undefined;

    const write = async (): Promise<ChunkSkip[]> => {
      if (entry.output) return [];
      if (failure !== undefined) await target.prepareRepeat(tx, failure);
      const skips = await writer.write(tx, chunk, bisects);
      if (!overlaps && chunk.skips.length + skips.length > 0) await writer.storeSkips(tx, chunk, skips);
      if (writer.flushes) {
        await writer.settle(tx);
        attempt.isFlushed = true;
        void settled((flushing = writer.flush(tx)));
      } else {
        state = writer.state();
        if (previous?.attempt) tx.sendBehind(previous.attempt.tx);
      }
      // What user code has changed may have to be put back, so later processing must not build on it before the commit.
      if (overlaps && !this.#isRecovering && !writer.mayHaveChangedInput) {
        chunk.contexts = contexts.toStore();
        entry.end = contexts.remember().release();
        writer.release();
        if (!flushing || target.holdsWork(tx) || this.#entries.some((each) => each !== entry && !each.output))
          return skips;
        [entry.output, attempt.isFlushed] = [flushing, false];
        tx.forgetUndo();
        // Items that die young cost the garbage collector nothing.
        chunk.values = Array<unknown>(chunk.values.length);
      }
      return skips;
    };

    const commit = async (skips: ChunkSkip[]): Promise<void> => {
      const writerState = flushing ? await flushing : state;
      if (after) await after;
      if (overlaps && chunk.skips.length + skips.length > 0) await writer.storeSkips(tx, chunk, skips);
      const { context, jobContextChanges } = chunk.contexts ?? contexts.toStore();
      const counts = chunk.counts(skips.length);
      const advance = { context, jobContextChanges, position: chunk.position, writerState, counts };
      await target.commit(tx, advance, chunk.fraction);
      this.#run.samples?.committed(chunk, skips);
      this.#lastCommitted = entry.end ?? contexts.remember().release();
    };

    const written = write();
    const committed = written.then(commit);
    void settled(committed);
    const attempt: Attempt = { tx, written, committed, isFlushed: false, canWait };
    return attempt;
  }
}
