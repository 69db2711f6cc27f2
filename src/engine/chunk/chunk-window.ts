import type { StepScope } from "../../domain/scope.ts";
import { MAX_CHUNK_BYTES } from "../../item/item-reader.ts";
import { settled, untilAborted } from "../../runtime/awaitable.ts";
import { Abort, Cancellation, settlesWithin } from "../abort.ts";
import { waitingFor } from "../database-scope.ts";
import { eachContext, type Contexts } from "../step-contexts.ts";
import { ChunkProcessing, type Pipeline } from "./chunk-processor.ts";
import type { ChunkReader } from "./chunk-reader.ts";
import type { Chunk } from "./chunk.ts";
import { checkUnchanged, ContextOverlay, cut } from "./context-overlay.ts";
import { Lanes } from "./lanes.ts";
import { SharedObjects } from "./shared-objects.ts";
import { checkSkipLimit } from "./skipping.ts";
import { waitForThrottle } from "./throttling.ts";

/** How many records for each lane may wait behind the chunk in hand, so that one slow item does not idle the rest. */
const RECORDS_PER_LANE = 8;

/** However many lanes there are, no more is read once the chunks that wait hold this much. */
const MAX_WINDOW_BYTES = 4 * MAX_CHUNK_BYTES;

/** How long calls that were cancelled are waited for. */
const CANCEL_GRACE_MS = 10_000;

/** A chunk that has been read, and waits for its turn. */
interface Waiting {
  readonly chunk: Chunk;
  readonly rank: number;
  /** For when the writer has had all earlier chunks. Resolves when this one is ready for it. */
  takeTurn(): Promise<void>;
  /** In a parallel step: aborts its calls, and with `windDown` only its waits between attempts. */
  readonly abort?: Abort;
  readonly windDown?: Abort;
}

/** The chunks between reader and writer. It reads and processes as far ahead as it may, and hands them over in order. */
export class ChunkWindow {
  readonly #pipeline: Pipeline;
  readonly #reader: ChunkReader;
  readonly #halt: Abort;
  readonly #lanes: Lanes;
  /** For the processors of a serial step. */
  readonly #scope: StepScope;
  /** The chunk in hand, and those after it. */
  readonly #chunks: Waiting[] = [];
  /** What they hold together. */
  readonly #held = { records: 0, bytes: 0 };
  /** The read that is under way. It stays here if it fails, until the chunks before it have had their turn. */
  #reading: Promise<void> | undefined;
  #hasEnded = false;
  #count = 0;
  #keysAdmitted: Promise<void> = Promise.resolve();
  readonly #sharedByRecords = new SharedObjects();
  readonly #sharedByResults = new SharedObjects();
  /** While the writer has items that may share objects with other chunks. */
  #isExclusive = false;
  /** In a parallel step, the contexts as the writer has left them. */
  #written: Contexts<string> | undefined;

  constructor(pipeline: Pipeline, reader: ChunkReader, halt: Abort) {
    const { run, overlap, commits } = pipeline;
    this.#pipeline = pipeline;
    this.#reader = reader;
    this.#halt = halt;
    this.#lanes = new Lanes(overlap.lanes);
    this.#scope = overlap.commits === 0 ? run.scope : { ...run.scope, ...waitingFor(() => commits.drain(), run.scope) };
    if (overlap.window > 0) eachContext((name) => reader.overlays[name].detach());
    // One listener for all chunks, since adding one takes longer with each that a signal has.
    for (const [signal, which] of [[run.scope.signal, "abort"] as const, [run.windingDown, "windDown"] as const]) {
      signal.addEventListener("abort", () => this.#chunks.forEach((each) => each[which]?.abort(signal.reason)));
    }
  }

  /** Gives each chunk when it has been processed, and goes on once the writer has had it. */
  async *processed(): AsyncGenerator<Chunk> {
    const { run, step, overlap, commits } = this.#pipeline;
    const { throttle } = step.options;
    for (;;) {
      run.site = () => ({ phase: "read" });
      run.clock.enter("read");
      if (overlap.window > 0) this.#written = eachContext((name) => run.contexts[name].encode());
      this.#fill();
      if (!this.#chunks[0]) await settled(untilAborted(this.#reading, this.#halt.signal));
      const head = this.#chunks[0];
      // Without a chunk, the read has failed or the waiting was halted, and this throws the reason.
      if (!head) return await untilAborted(this.#reading, this.#halt.signal);
      if (head.chunk.size === 0) return await head.takeTurn();
      if (throttle && head.rank > 0) await waitForThrottle(run, throttle, commits);
      run.windingDown.throwIfAborted();
      run.clock.enter("process");
      await head.takeTurn();
      yield head.chunk;
      this.#chunks.shift();
      this.#held.records -= head.chunk.size;
      this.#held.bytes -= head.chunk.bytes;
    }
  }

  /** Calls `write` for the chunk in hand. If items share objects, nothing else runs until it has committed. */
  async handOver(write: () => Promise<void>): Promise<void> {
    const { run, step, overlap, commits } = this.#pipeline;
    run.clock.enter("write");
    this.#isExclusive = this.#sharedByResults.arePossible && (overlap.restores || overlap.window === 0);
    this.#fill();
    if (!this.#isExclusive) return write();
    // A read that is under way may be waiting for this very commit, or for a slow source.
    const mayWait = overlap.restores && !this.#chunks[0]?.chunk.enlist && step.options.commitAfter === undefined;
    if (mayWait) await settled(untilAborted(this.#reading, this.#halt.signal));
    await this.#lanes.exclusively(() => write().then(() => commits.drain()));
    this.#isExclusive = false;
  }

  /** Cancels the work on the chunks that are left, and waits for it to end. */
  async cancel(): Promise<void> {
    const { scope } = this.#pipeline.run;
    this.#cancelAfter(-1);
    if (scope.signal.aborted) return;
    if (!(await settlesWithin(this.#lanes.idle(), CANCEL_GRACE_MS))) {
      scope.log.warn("A processor goes on although scope.signal has aborted. The step ends without it.");
    }
    for (const { chunk } of this.#chunks) await this.#pipeline.keys.noteFailure(chunk, this.#reader);
  }

  #cancelAfter(last: number): void {
    const reason = new Cancellation("The step ends before this item.");
    this.#hasEnded = true;
    this.#halt.abort(reason);
    for (const { rank, abort } of this.#chunks) if (rank > last) abort?.abort(reason);
  }

  #fill(): void {
    if (this.#reading || this.#hasEnded || !this.#hasRoom()) return;
    const isParallel = this.#pipeline.overlap.window > 0;
    this.#reading = this.#reader.next(isParallel || this.#chunks.length > 0).then(async (chunk) => {
      if (isParallel && chunk.size > 0) await this.#startAhead(chunk, this.#count++);
      else this.#leaveForTurn(chunk, this.#count++);
      this.#held.records += chunk.size;
      this.#held.bytes += chunk.bytes;
      this.#hasEnded ||= chunk.size === 0;
      this.#reading = undefined;
      if (isParallel) this.#fill();
    });
    void settled(this.#reading);
  }

  #hasRoom(): boolean {
    const { run, overlap } = this.#pipeline;
    const [head, next] = this.#chunks;
    if (!head) return true;
    // A failed call is undone, and with it whatever the reader has done meanwhile to an object that items share.
    if ((this.#isExclusive && overlap.restores) || this.#sharedByRecords.arePossible) return false;
    // Nothing can keep a reader that is ahead from an object of the contexts to which user code holds a reference.
    if (overlap.window === 0)
      return !next && overlap.readsAhead && !this.#reader.usesContexts && !run.contexts.isShared;
    if (this.#held.bytes - head.chunk.bytes >= MAX_WINDOW_BYTES) return false;
    return (
      this.#chunks.length < overlap.window || this.#held.records - head.chunk.size < RECORDS_PER_LANE * overlap.lanes
    );
  }

  /** A chunk of a serial step is processed in its turn, with the real contexts. */
  #leaveForTurn(chunk: Chunk, rank: number): void {
    const { run, step, overlap, commits, keys } = this.#pipeline;
    const applyReading = cut(this.#reader.overlays);
    const takeTurn = async (): Promise<void> => {
      applyReading(run.contexts);
      if (chunk.size === 0) return;
      if (step.options.skip ?? step.options.retry) this.#sharedByRecords.lookAt(chunk.values);
      // The first chunk has to show whether the step's code holds on to objects that its stages share.
      if (rank > 0 && !(overlap.restores && this.#sharedByResults.arePossible)) this.#fill();
      const setting = { lanes: this.#lanes, rank, scope: this.#scope, windingDown: run.windingDown };
      const processing = new ChunkProcessing(this.#pipeline, chunk, setting);
      await keys.admit(chunk, this.#reader);
      await commits.beforeProcessing();
      await processing.admit(run.scope);
      run.site = processing.site;
      await processing.process();
      this.#sharedByResults.lookAt(chunk.values);
    };
    this.#chunks.push({ chunk, rank, takeTurn });
  }

  /** A chunk of a parallel step is processed at once, with an overlay of the contexts as its reading has left them. */
  async #startAhead(chunk: Chunk, rank: number): Promise<void> {
    const { run, step, keys } = this.#pipeline;
    const reader = this.#reader;
    const abort = new Abort();
    const windDown = new Abort(abort.signal);
    const onFailure = (): void => this.#cancelAfter(rank);
    const scope = { ...run.scope, signal: abort.signal };
    const setting = { lanes: this.#lanes, rank, scope, windingDown: windDown.signal, onFailure };
    const processing = new ChunkProcessing(this.#pipeline, chunk, setting);

    this.#halt.signal.throwIfAborted();
    const admitted = processing.admit(reader.scope);
    await settled(admitted);
    this.#halt.signal.throwIfAborted();
    const overlays = eachContext((name) => ContextOverlay.readOnly(name, reader.overlays[name].encode()));
    Object.assign(scope, overlays);
    const applyReading = cut(reader.overlays);
    // Chunks are admitted in order, so that each finds the fingerprints of those after it.
    this.#keysAdmitted = this.#keysAdmitted.then(() => keys.admit(chunk, reader));
    const processed = Promise.all([this.#keysAdmitted, admitted])
      .then(() => processing.process())
      .then(() => this.#sharedByResults.lookAt(chunk.values));
    processed.catch(() => this.#cancelAfter(rank - 1));

    const takeTurn = async (): Promise<void> => {
      run.site = processing.site;
      await settled(processed);
      // A reference from `beforeStep` would let a processor change the real contexts.
      if (this.#written) checkUnchanged(run.contexts, this.#written);
      applyReading(run.contexts);
      cut(overlays)(run.contexts);
      // Only now is it known how many skips earlier chunks have used.
      checkSkipLimit(step.options.skip, run.target.skips, chunk.skips);
      await processed;
    };
    this.#chunks.push({ chunk, rank, takeTurn, abort, windDown });
  }
}
