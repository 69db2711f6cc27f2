import type { ChunkStep, Stage } from "../../definition/chunk-step.ts";
import { settled } from "../../runtime/awaitable.ts";
import type { FailureSite } from "../../domain/failure.ts";
import type { StepScope } from "../../domain/scope.ts";
import { placesInOrder } from "../../item/idempotency-key.ts";
import type { ItemProcessor } from "../../item/item-processor.ts";
import { Abort, Cancellation } from "../abort.ts";
import type { StepRun } from "../step-run.ts";
import type { Consignment, Dispatcher, Replay } from "../threads/dispatcher.ts";
import { ChunkProcessor, IN_LINE, type ItemOutcome } from "./chunk-processor.ts";
import type { Chunk } from "./chunk.ts";
import type { ContextStage } from "./context-forecast.ts";
import { checkReads, ContextViews, SIDES } from "./context-views.ts";
import type { Lanes } from "./lanes.ts";
import type { Pacer } from "./pacer.ts";
import { checkSkipLimit, isSkippable } from "./skipping.ts";
import { viewOf, type StepView } from "./step-view.ts";

/** What the chunks of one run share. */
export interface Workshop {
  readonly run: StepRun;
  readonly step: ChunkStep;
  readonly lanes: Lanes;
  readonly pacer: Pacer;
  /** Set where the processors run elsewhere. */
  readonly dispatcher: Dispatcher | undefined;
  /** Called once the chunk of this rank is sure to fail the step. */
  readonly cancelAfter: (rank: number) => void;
}

/**
 * One chunk that is processed ahead of its turn. Its items run in any order, but their outcomes are taken in stage by
 * stage and item by item, so it ends with the values, the skips and the error that a serial run would give it.
 */
export class ChunkAhead {
  readonly chunk: Chunk;
  readonly #shop: Workshop;
  readonly #rank: number;
  readonly #reading: ContextStage;
  readonly #contexts: ContextViews;
  readonly #abort = new Abort();
  readonly #windDown = new Abort(this.#abort.signal);
  readonly #view: StepView;
  readonly #underWay = new Set<Promise<void>>();
  readonly #processed: Promise<void>;

  /** `refusal` is the error, if any, that the chunk met before it came to its processors. */
  constructor(shop: Workshop, rank: number, chunk: Chunk, reading: ContextStage, refusal?: { error: unknown }) {
    this.chunk = chunk;
    this.#shop = shop;
    this.#rank = rank;
    this.#reading = reading;
    this.#contexts = new ContextViews(reading.snapshot);
    this.#view = viewOf(shop.run, { ...this.#contexts.scope, signal: this.#abort.signal }, this.#windDown.signal);
    this.#processed = refusal ? Promise.reject(refusal.error) : this.#process();
    this.#processed.catch(() => {
      this.cancel();
      shop.cancelAfter(rank);
    });
  }

  /** Where the earliest item is that has no outcome yet. */
  whereabouts(): FailureSite {
    return this.#view.whereabouts();
  }

  /** For when all earlier chunks have been written. Resolves once this one is ready for the writer. */
  async takeTurn(): Promise<void> {
    const { run, step } = this.#shop;
    this.#reading.apply();
    await settled(this.#processed);
    const reads = this.#contexts.finish();
    for (const side of SIDES) checkReads(side, reads[side], this.#reading.snapshot[side], run.contexts[side]);
    // Only now is it known how many skips earlier chunks have used.
    checkSkipLimit(step.options.skip, run.claim.skips, this.chunk.skips);
    await this.#processed;
  }

  /** Starts no more calls, and aborts the signal of those under way. */
  cancel(reason: unknown = new Cancellation("The step ends before this item.")): void {
    this.#abort.abort(reason);
  }

  /** Ends the waits between attempts. */
  windDown(reason: unknown): void {
    this.#windDown.abort(reason);
  }

  /** Resolves when no call for this chunk is under way. */
  async idle(): Promise<void> {
    await Promise.all(this.#underWay);
  }

  async #process(): Promise<void> {
    for (const [at, stage] of this.#shop.step.stages.entries()) {
      if (this.chunk.values.length === 0) return;
      await (stage.each === "item" ? this.#eachItem(at, stage.process) : this.#wholeChunk(at, stage));
    }
  }

  #wholeChunk(at: number, { process }: Extract<Stage, { each: "chunk" }>): Promise<void> {
    const { dispatcher } = this.#shop;
    const elsewhere = async (items: readonly unknown[], scope: StepScope): Promise<unknown[]> =>
      (await dispatcher?.whole(this.#consign(at, items, placesInOrder(scope)))) as unknown[];
    return new Promise((resolve, reject) => {
      const processor = this.#processor();
      const pieces = [dispatcher ? elsewhere : process];
      this.#inLanes(() => {
        const only = pieces.pop();
        return only && processor.wholeChunk(this.chunk, only).then(resolve, reject);
      }, reject);
    });
  }

  #eachItem(at: number, process: ItemProcessor<unknown, unknown>): Promise<void> {
    const { chunk } = this;
    const { step } = this.#shop;
    const outcomes: (ItemOutcome | undefined)[] = Array.from({ length: chunk.values.length });
    const judge = this.#processor();
    let [started, taken, kept, end] = [0, 0, 0, outcomes.length];
    this.#view.whereabouts = () => chunk.site("process", taken);

    return new Promise((resolve, reject) => {
      const finish = (index: number, outcome: ItemOutcome): void => {
        outcomes[index] = outcome;
        if ("error" in outcome && !isSkippable(step.options.skip, outcome.error)) {
          end = Math.min(end, index + 1);
          this.#shop.cancelAfter(this.#rank);
        }
        for (let next; taken < end && (next = outcomes[taken]); taken++) kept = judge.take(chunk, taken, kept, next);
        if (taken < outcomes.length) return;
        chunk.truncate(kept);
        resolve();
      };
      const fail = (error: unknown): void => {
        end = 0;
        reject(error);
      };
      this.#inLanes(() => {
        if (started >= end) return undefined;
        const from = started;
        started = Math.min(end, from + this.#sliceSize(at));
        return this.#slice(at, process, from, started, finish).catch(fail);
      }, reject);
    });
  }

  #sliceSize(stage: number): number {
    const { step, dispatcher, run } = this.#shop;
    // The hook must come before its own item's call.
    if (!dispatcher || run.hooks.beforeProcess) return 1;
    // After a run of quick items, the slow ones must still be spread over all lanes.
    return Math.min(dispatcher.sizeFor(stage), Math.ceil(this.chunk.size / (step.options.concurrency ?? 1)));
  }

  /** Processes some items, one after another. Elsewhere, their first attempts travel together. */
  async #slice(
    at: number,
    process: ItemProcessor<unknown, unknown>,
    from: number,
    to: number,
    finish: (index: number, outcome: ItemOutcome) => void,
  ): Promise<void> {
    const { dispatcher, pacer } = this.#shop;
    const { chunk } = this;
    const send = (first: number, last: number): Promise<Replay[]> | undefined => {
      const items = chunk.values.slice(first, last);
      const places = items.map((_, offset) => chunk.placeAt(first + offset));
      return dispatcher?.each(this.#consign(at, items, places));
    };
    const processor = this.#processor();
    const made = to - from > 1 ? await send(from, to) : undefined;
    for (let index = from; index < to; index++) {
      for (let pause; (pause = pacer.pause());) await pause;
      this.#abort.signal.throwIfAborted();
      let first = made?.[index - from];
      const elsewhere = (): unknown => {
        const replay = first;
        first = undefined;
        return replay ? replay() : send(index, index + 1)?.then(([again]) => again?.());
      };
      finish(index, await processor.attempt(chunk, index, dispatcher ? elsewhere : process));
    }
  }

  /** Has the lanes call `start` until it gives nothing. `reject` is told if the chunk is cancelled first. */
  #inLanes(start: () => Promise<void> | undefined, reject: (reason: unknown) => void): void {
    const { signal } = this.#abort;
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason));
    this.#shop.lanes.add({
      rank: this.#rank,
      start: () => {
        const piece = signal.aborted ? undefined : start()?.finally(() => piece && this.#underWay.delete(piece));
        if (piece) this.#underWay.add(piece);
        return piece;
      },
    });
  }

  /** Each has the memory of one call, to take it back. */
  #processor(): ChunkProcessor {
    return new ChunkProcessor(this.#view, this.#shop.step, IN_LINE);
  }

  #consign(stage: number, items: readonly unknown[], places: readonly string[]): Consignment {
    return { stage, items, places, contexts: this.#contexts, signal: this.#abort.signal };
  }
}
