import { setImmediate as nextTurn } from "node:timers/promises";
import { DEFAULT_CHUNK_SIZE, type ChunkStep } from "../../definition/chunk-step.ts";
import type { ExecutionContext } from "../../domain/execution-context.ts";
import type { Retries } from "../../domain/retry.ts";
import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { idempotentScope } from "../../item/idempotent.ts";
import { MAX_CHUNK_BYTES, type Batch, type OpenReader } from "../../item/item-reader.ts";
import { withTakesNull } from "../../item/item-source.ts";
import { throttledScope } from "../../item/throttle.ts";
import { settled } from "../../runtime/awaitable.ts";
import { decode } from "../../values/codec.ts";
import { milliseconds } from "../../values/duration.ts";
import { Abort, Cancellation, settlesWithin } from "../abort.ts";
import { Fault } from "../faults.ts";
import { eachContext, type ContextName, type Contexts } from "../step-contexts.ts";
import type { StepRun } from "../step-run.ts";
import { encodePart } from "../step-target.ts";
import { Chunk } from "./chunk.ts";
import { ContextOverlay, cut } from "./context-overlay.ts";
import type { KeyLedger } from "../keys/key-ledger.ts";
import { isParallel } from "./overlap.ts";
import { keepAsRead } from "./records-as-read.ts";

/** How long a read that is under way gets to end before its reader is closed. */
const READ_GRACE_MS = 200;

/** A chunk of up to this many records is read in less time than a turn of the event loop takes. */
const TINY_CHUNK = 10;

/** Resolves when all other promises have run as far as they can. */
const nextTick = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

/** Gathers a reader's batches into chunks. */
export class ChunkReader {
  /** For the reader and its hooks. */
  readonly scope: StepScope;
  /** Where their use of the contexts goes while they are ahead of their chunk's turn. */
  readonly overlays: Contexts<ContextOverlay>;
  /** Whether the reader has used a context in a read. A serial step then reads each chunk in its turn. */
  usesContexts = false;
  /** The call of `next` that is under way. */
  gathering: Promise<Chunk> | undefined;
  readonly #keys: KeyLedger;
  readonly #run: StepRun;
  readonly #step: ChunkStep;
  readonly #halt: AbortSignal;
  readonly #commitAfter: number | undefined;
  /** Lets the chunk before go first, and gives heartbeats and signals their turn unless each commit does that. */
  readonly #giveWay: () => Promise<void>;
  readonly #close: () => Promise<void>;
  #isAhead: boolean;
  #reader: OpenReader<unknown> | undefined;
  /** After the last batch that was read. */
  #position: string;
  /** The call that is under way. It can outlast a chunk that was cut short by `commitAfter`. */
  #reading: Promise<Batch<unknown> | null> | undefined;
  #hasEnded = false;
  /** The records of all chunks so far, those of earlier executions too. */
  #count: number;
  /** The count at which a dry run with a limit stops reading. */
  readonly #end: number;

  static async open(run: StepRun, step: ChunkStep, keys: KeyLedger, halt: AbortSignal): Promise<ChunkReader> {
    const reader = new ChunkReader(run, step, keys, halt);
    await reader.#withRetries(() => reader.#open());
    reader.usesContexts = false;
    cut(reader.overlays)(run.contexts);
    return reader;
  }

  private constructor(run: StepRun, step: ChunkStep, keys: KeyLedger, halt: AbortSignal) {
    const { commitAfter, atomic, chunkSize = DEFAULT_CHUNK_SIZE } = step.options;
    const abort = new Abort(run.scope.signal);
    this.#keys = keys;
    this.#run = run;
    this.#step = step;
    this.#halt = halt;
    // With `commitAfter` any read may outlast its chunk, and so be ahead of its turn.
    this.#isAhead = isParallel(step) || commitAfter !== undefined;
    this.overlays = eachContext((name) => new ContextOverlay(name, () => run.contexts[name]));
    this.scope = {
      ...run.scope,
      ...run.target.writes.scope,
      ...throttledScope(step.options.throttle !== undefined),
      ...idempotentScope(step.writer.idempotent === true),
      ...eachContext((name) => this.#contextOf(name)),
      signal: abort.signal,
    };
    this.#commitAfter = commitAfter === undefined ? undefined : milliseconds(commitAfter, "commitAfter");
    this.#giveWay = !atomic && !run.target.isEmbedded && chunkSize <= TINY_CHUNK ? nextTick : nextTurn;
    const { position, totals } = run.claim.checkpoint;
    this.#position = position;
    this.#count = totals.read + totals.skipped.read;
    const { counts } = run.claim;
    this.#end = this.#count - counts.read - counts.skipped.read + (run.job.rehearsal?.limit ?? Infinity);
    this.#close = run.closing(async () => {
      if (!this.#hasEnded) abort.abort(new Cancellation("The step reads no further."));
      if (this.#reading) await settlesWithin(this.#reading, READ_GRACE_MS);
      await this.#closeReader();
    });
  }

  /** The next chunk. At the end of the input it is empty. */
  next(isAhead: boolean): Promise<Chunk> {
    return (this.gathering = this.#gather(isAhead));
  }

  /** Resolves once the batch after the last chunk has been read, or could not be. The next chunk will begin with it. */
  readAhead(): Promise<void> {
    if (this.gathering || this.#hasEnded) return settled(this.gathering);
    const { chunkSize = DEFAULT_CHUNK_SIZE } = this.#step.options;
    this.#isAhead = true;
    return settled((this.#reading ??= this.#withRetries(() => this.#read(chunkSize))));
  }

  async #gather(isAhead: boolean): Promise<Chunk> {
    this.#isAhead = isAhead || this.#commitAfter !== undefined;
    const { contexts } = this.#run;
    const { writes } = contexts;
    await this.#giveWay();
    const unread = this.#end - this.#count;
    const chunkSize = Math.min(this.#step.options.chunkSize ?? DEFAULT_CHUNK_SIZE, unread);
    const chunk = new Chunk(this.#position, this.#count, this.#keys);
    let due: number | undefined;
    while (chunk.size < chunkSize && chunk.bytes < MAX_CHUNK_BYTES && !this.#hasEnded && !chunk.enlist) {
      const limit = chunkSize - chunk.size;
      this.#reading ??= this.#withRetries(() => this.#read(limit));
      if (due !== undefined && !(await settlesWithin(this.#reading, due - performance.now()))) break;
      const batch = await this.#reading;
      this.#reading = undefined;
      this.#hasEnded = batch === null;
      if (batch) this.#run.samples?.read(this.#step, chunk, batch);
      if (batch) chunk.add(batch, keepAsRead(batch, this.#step));
      if (batch?.records.length === 0) await nextTurn();
      chunk.position = this.#position = encodePart(this.#reader?.position(), "The reader's position");
      chunk.fraction = this.#reader?.progress?.();
      if (this.#commitAfter !== undefined && chunk.size > 0) due ??= performance.now() + this.#commitAfter;
      if (due !== undefined && performance.now() >= due) break;
    }
    // It may also have the step's own context, from a listener.
    this.usesContexts ||= !isAhead && contexts.writes > writes;
    this.#count += chunk.size;
    this.gathering = undefined;
    this.#run.inputs.watched.chunkRead();
    return chunk;
  }

  /** Closes the reader at the end of its input, and returns its position there. */
  async finish(): Promise<string> {
    await this.#close();
    cut(this.overlays)(this.#run.contexts);
    return this.#position;
  }

  /** The real context in the chunk's turn, and the overlay ahead of it. */
  #contextOf(name: ContextName): ExecutionContext {
    const now = (): ExecutionContext => (this.#isAhead ? this.overlays : this.#run.contexts)[name];
    const looking = (): ExecutionContext => ((this.usesContexts = true), now());
    return {
      get: (key) => looking().get(key),
      has: (key) => looking().has(key),
      keys: () => looking().keys(),
      set: (key, value) => now().set(key, value),
      delete: (key) => now().delete(key),
    };
  }

  async #read(limit: number): Promise<Batch<unknown> | null> {
    const { beforeRead } = this.#run.hooks;
    this.scope.signal.throwIfAborted();
    if (beforeRead) await beforeRead(this.scope);
    const batch = await (this.#reader ?? (await this.#open())).read(limit);
    if (batch !== null && !Array.isArray(batch?.records)) {
      throw new JobDefinitionError("A reader's read() must return { records }, or null at the end.");
    }
    this.#keys.noteRead(batch);
    return batch;
  }

  /** A reader that threw may be anywhere, so each new attempt opens it again at the last known position. */
  async #withRetries<T>(work: () => Promise<T>): Promise<T> {
    const run = this.#run;
    for (let retries: Retries | undefined; ;) {
      try {
        return await work();
      } catch (error) {
        if (error instanceof Fault || this.scope.signal.aborted) throw error;
        await run.hooks.onReadError?.(error, this.scope);
        retries ??= run.retries("read", this.#step.options.retry, false, {
          scope: this.scope,
          windingDown: this.#halt,
        });
        if (!(await retries.waitAfter(error))) throw new Fault(error, { phase: "read" });
        await settled(this.#closeReader());
      }
    }
  }

  async #open(): Promise<OpenReader<unknown>> {
    const { reader, stages, writer } = this.#step;
    const isUntyped = stages.length === 0 && (await reader.describe?.(this.scope))?.store === "csv";
    const takesNull = isUntyped ? await writer.takesNull?.(this.#run.scope) : undefined;
    this.#reader = await reader.open(decode(this.#position), withTakesNull(this.scope, takesNull));
    if (this.scope.signal.aborted) await this.#closeReader();
    this.scope.signal.throwIfAborted();
    return this.#reader;
  }

  async #closeReader(): Promise<void> {
    const reader = this.#reader;
    this.#reader = undefined;
    await reader?.close?.();
  }
}
