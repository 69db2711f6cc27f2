import { setImmediate as nextTurn } from "node:timers/promises";
import { DEFAULT_CHUNK_SIZE, type ChunkStep } from "../../definition/chunk-step.ts";
import { settled, untilAborted } from "../../runtime/awaitable.ts";
import { decode } from "../../values/codec.ts";
import { milliseconds } from "../../values/duration.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Retries } from "../../domain/retry.ts";
import type { StepScope } from "../../domain/scope.ts";
import type { Batch, OpenReader } from "../../item/item-reader.ts";
import { encodePart } from "../../repository/checkpoints/checkpoint.ts";
import { settlesWithin } from "../abort.ts";
import { Fault, isJudged } from "../faults.ts";
import type { StepRun } from "../step-run.ts";
import { Chunk } from "./chunk.ts";
import { DeferredContext } from "./deferred-context.ts";

/** How long a read that is under way gets to end before its reader is closed. */
const READ_GRACE_MS = 200;

/** A chunk of up to this many records is read in less time than a turn of the event loop takes. */
const TINY_CHUNK = 10;

/** Resolves when all other promises have run as far as they can. */
const nextTick = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

type ReadingRun = Pick<StepRun, "scope" | "hooks" | "claim" | "windingDown" | "retries">;

function ignore(): void {}

/** Gathers a reader's batches into chunks, one chunk ahead of the step. */
export class ChunkReader {
  readonly #run: ReadingRun;
  readonly #step: ChunkStep;
  readonly #contexts: readonly [step: DeferredContext, job: DeferredContext];
  readonly #scope: StepScope;
  readonly #commitAfter: number | undefined;
  /** Lets the chunk before go first, and gives heartbeats and signals their turn unless each commit does that. */
  readonly #giveWay: () => Promise<void>;
  #reader: OpenReader<unknown> | undefined;
  /** After the last batch that was read. */
  #position: string;
  /** The call that is under way. It can outlast a chunk that was cut short by `commitAfter`. */
  #reading: Promise<Batch<unknown> | null> | undefined;
  #ahead: Promise<Chunk> | Chunk | undefined;
  #ended = false;
  /** The records of all chunks so far, those of earlier executions too. */
  #count: number;

  constructor(run: ReadingRun, step: ChunkStep) {
    const { commitAfter, atomic, chunkSize = DEFAULT_CHUNK_SIZE } = step.options;
    this.#run = run;
    this.#step = step;
    this.#contexts = [new DeferredContext(run.scope.context), new DeferredContext(run.scope.jobContext)];
    this.#scope = { ...run.scope, context: this.#contexts[0], jobContext: this.#contexts[1] };
    this.#commitAfter = commitAfter === undefined ? undefined : milliseconds(commitAfter, "commitAfter");
    const commitsWait = !atomic && run.claim.database.dialect !== "sqlite";
    this.#giveWay = commitsWait && chunkSize <= TINY_CHUNK ? nextTick : nextTurn;
    const { position, totals } = run.claim.checkpoint;
    this.#position = position;
    this.#count = totals.read + totals.skipped.read;
  }

  async open(): Promise<void> {
    await this.#withRetries(() => this.#open());
    for (const context of this.#contexts) context.apply();
  }

  /** The next chunk. At the end of the input it is empty. Waiting for a slow source ends when the job is to stop. */
  async next(): Promise<Chunk> {
    const ahead = this.#ahead ?? this.#gather();
    const chunk = ahead instanceof Chunk ? ahead : await untilAborted(ahead, this.#run.windingDown);
    for (const context of this.#contexts) context.apply();
    this.#ahead = undefined;
    // A hook may change the contexts directly, which must not happen ahead of the commits.
    if (chunk.size > 0 && !this.#run.hooks.beforeRead && !this.#run.hooks.onReadError) {
      const gathering = (this.#ahead = this.#gather());
      // Its failure is thrown by the next call.
      gathering.then((ready) => this.#ahead === gathering && (this.#ahead = ready), ignore);
    }
    return chunk;
  }

  async close(): Promise<void> {
    if (this.#reading) await settlesWithin(this.#reading, READ_GRACE_MS);
    await this.#close();
  }

  async #gather(): Promise<Chunk> {
    await this.#giveWay();
    const { chunkSize = DEFAULT_CHUNK_SIZE } = this.#step.options;
    const chunk = new Chunk(this.#position, this.#count);
    let due: number | undefined;
    while (chunk.size < chunkSize && !this.#ended && !chunk.enlist) {
      const limit = chunkSize - chunk.size;
      this.#reading ??= this.#withRetries(() => this.#read(limit));
      if (due !== undefined && !(await settlesWithin(this.#reading, due - performance.now()))) break;
      const batch = await this.#reading;
      this.#reading = undefined;
      this.#ended = batch === null;
      if (batch) chunk.add(batch);
      if (batch?.records.length === 0) await nextTurn();
      chunk.position = this.#position = encodePart(this.#reader?.position(), "The reader's position");
      chunk.fraction = this.#reader?.progress?.();
      if (this.#commitAfter !== undefined && chunk.size > 0) due ??= performance.now() + this.#commitAfter;
      if (due !== undefined && performance.now() >= due) break;
    }
    this.#count += chunk.size;
    return chunk;
  }

  async #read(limit: number): Promise<Batch<unknown> | null> {
    const { hooks, scope } = this.#run;
    scope.signal.throwIfAborted();
    if (hooks.beforeRead) await hooks.beforeRead(scope);
    const batch = await (this.#reader ?? (await this.#open())).read(limit);
    if (batch === null || Array.isArray(batch?.records)) return batch;
    throw new JobDefinitionError("A reader's read() must return { records }, or null at the end.");
  }

  /** A reader that threw may be anywhere, so each new attempt opens it again at the last known position. */
  async #withRetries<T>(work: () => Promise<T>): Promise<T> {
    let retries: Retries | undefined;
    for (;;) {
      try {
        return await work();
      } catch (error) {
        if (isJudged(error) || this.#run.scope.signal.aborted) throw error;
        await this.#run.hooks.onReadError?.(error, this.#run.scope);
        retries ??= this.#run.retries("read", this.#step.options.retry);
        if (!(await retries.waitAfter(error))) throw new Fault(error, { phase: "read" });
        await settled(this.#close());
      }
    }
  }

  async #open(): Promise<OpenReader<unknown>> {
    this.#reader = await this.#step.reader.open(decode(this.#position), this.#scope);
    if (this.#scope.signal.aborted) await this.#close();
    this.#scope.signal.throwIfAborted();
    return this.#reader;
  }

  async #close(): Promise<void> {
    const reader = this.#reader;
    this.#reader = undefined;
    await reader?.close?.();
  }
}
