import type { ChunkStep } from "../../definition/chunk-step.ts";
import { EMPTY_CONTEXT } from "../../domain/execution-context.ts";
import { Abort, Cancellation, settlesWithin } from "../abort.ts";
import type { StepRun } from "../step-run.ts";
import { Dispatcher } from "../threads/dispatcher.ts";
import { openTransport } from "../threads/open-transport.ts";
import type { Transport } from "../threads/transport.ts";
import { ChunkAhead, type Workshop } from "./chunk-ahead.ts";
import { ChunkProcessor, IN_LINE, type Pipeline } from "./chunk-processor.ts";
import { ChunkReader } from "./chunk-reader.ts";
import type { ChunkSupply } from "./chunk-supply.ts";
import { Chunk } from "./chunk.ts";
import { ContextForecast, type ContextStage } from "./context-forecast.ts";
import { Lanes } from "./lanes.ts";
import { Pacer } from "./pacer.ts";
import { viewOf, type StepView } from "./step-view.ts";

/** How many records for each lane may wait behind the chunk in hand, so that one slow item does not idle the rest. */
const RECORDS_PER_LANE = 8;

/** How long calls that were cancelled are waited for. */
const CANCEL_GRACE_MS = 10_000;

/** Reads and processes chunks ahead of the commits, within a window, and hands them over in order. */
export class ChunksAhead implements ChunkSupply {
  readonly #run: StepRun;
  readonly #shop: Workshop;
  readonly #forecast: ContextForecast;
  /** Ends the reading. */
  readonly #halt: Abort;
  readonly #view: StepView;
  readonly #reader: ChunkReader;
  readonly #admission: ChunkProcessor;
  /** The window holds at least this many chunks. */
  readonly #leastChunks: number;
  /** From the chunk in hand onwards. */
  readonly #window: ChunkAhead[] = [];
  /** How many chunks, and how many records, have entered the window and have left it. */
  readonly #entered = { chunks: 0, records: 0 };
  readonly #left = { chunks: 0, records: 0 };
  #entering: Promise<void> | undefined;
  #hasEnded = false;

  static async create(run: StepRun, step: ChunkStep): Promise<ChunksAhead> {
    const transport = await openTransport(run, step);
    run.closing(() => transport?.close());
    return new ChunksAhead(run, step, transport);
  }

  private constructor(run: StepRun, step: ChunkStep, transport: Transport | undefined) {
    const dispatcher = transport && new Dispatcher(run, step, transport);
    const lanes = new Lanes(step.options.concurrency ?? transport?.lanes ?? 1);
    const cancelAfter = (rank: number): void => this.#cancelFrom(rank + 1);
    this.#run = run;
    this.#shop = { run, step: dispatcher?.step ?? step, lanes, dispatcher, pacer: new Pacer(), cancelAfter };
    this.#forecast = new ContextForecast(run.contexts);
    this.#halt = new Abort(run.windingDown);
    this.#view = viewOf(run, this.#forecast.scope, this.#halt.signal);
    this.#reader = new ChunkReader(this.#view, step);
    this.#admission = new ChunkProcessor(this.#view, step, IN_LINE);
    // A call of processChunk takes a whole chunk into its lane, and so may a request.
    this.#leastChunks = 2 + (step.stages.some(({ each }) => each === "chunk") ? lanes.count : (transport?.lanes ?? 0));
    // One listener for all chunks, since adding one takes longer with each that a signal has.
    const { signal } = run.scope;
    signal.addEventListener("abort", () => this.#window.forEach((chunk) => chunk.cancel(signal.reason)));
    const { windingDown } = run;
    windingDown.addEventListener("abort", () => this.#window.forEach((chunk) => chunk.windDown(windingDown.reason)));
  }

  async open(): Promise<void> {
    await this.#reader.open();
    this.#forecast.cut().apply();
  }

  async next(): Promise<Chunk> {
    if (this.#entered.chunks === 0) this.#forecast.catchUp();
    else {
      this.#left.chunks++;
      this.#left.records += this.#window.shift()?.chunk.size ?? 0;
    }
    this.#fill();
    while (!this.#window[0]) await this.#entering;
    const [head] = this.#window;
    if (head.chunk.size === 0) await head.takeTurn();
    return head.chunk;
  }

  async process(_chunk: Chunk, pipeline: Pipeline): Promise<void> {
    // Later chunks are processed during a commit in any case, and the skip limit needs the commits that came before.
    await pipeline.fallInLine();
    const head = this.#window[0] as ChunkAhead;
    this.#run.whereabouts = () => head.whereabouts();
    await head.takeTurn();
  }

  async cancel(): Promise<void> {
    this.#cancelFrom(0);
    const work = Promise.all([this.#entering, ...this.#window.map((chunk) => chunk.idle())]);
    if (this.#run.scope.signal.aborted || (await settlesWithin(work, CANCEL_GRACE_MS))) return;
    this.#run.scope.log.warn("A processor goes on although scope.signal has aborted. The step ends without it.");
  }

  async close(): Promise<void> {
    await this.#reader.close();
  }

  #cancelFrom(rank: number): void {
    this.#hasEnded = true;
    this.#halt.abort(new Cancellation("The step reads no further."));
    for (const chunk of this.#window.slice(Math.max(rank - this.#left.chunks, 0))) chunk.cancel();
  }

  #fill(): void {
    if (this.#entering || this.#hasEnded) return;
    const waiting = this.#entered.records - this.#left.records - (this.#window[0]?.chunk.size ?? 0);
    if (this.#window.length >= this.#leastChunks && waiting >= RECORDS_PER_LANE * this.#shop.lanes.count) return;
    this.#entering = this.#enter().then(() => {
      this.#entering = undefined;
      this.#fill();
    });
  }

  /** Takes the next chunk as far as its processors. What goes wrong on the way is kept for the chunk's turn. */
  async #enter(): Promise<void> {
    const { windingDown } = this.#view;
    let chunk = new Chunk("", 0);
    let reading: ContextStage = { snapshot: { step: EMPTY_CONTEXT, job: EMPTY_CONTEXT }, apply() {} };
    let refusal: { error: unknown } | undefined;
    try {
      chunk = await this.#reader.next();
      if (chunk.size > 0) {
        windingDown.throwIfAborted();
        await this.#admission.admit(chunk);
        windingDown.throwIfAborted();
      }
      reading = this.#forecast.cut();
    } catch (error) {
      refusal = { error };
    }
    this.#hasEnded ||= chunk.size === 0 || refusal !== undefined;
    this.#entered.records += chunk.size;
    this.#window.push(new ChunkAhead(this.#shop, this.#entered.chunks++, chunk, reading, refusal));
  }
}
