import { setImmediate as nextTurn } from "node:timers/promises";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { isPromiseLike, settled, type Awaitable } from "../../runtime/awaitable.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { StepScope } from "../../domain/scope.ts";
import { withPlaces } from "../../item/idempotency-key.ts";
import {
  defined,
  gather,
  Several,
  spread,
  type ChunkProcessor as Whole,
  type ItemProcessor,
} from "../../item/item-processor.ts";
import { Unreadable } from "../../item/item-reader.ts";
import { Fault, isJudged } from "../faults.ts";
import type { Chunk } from "./chunk.ts";
import { Pacer } from "./pacer.ts";
import { Pristine, takesTurns } from "./pristine.ts";
import { checkSkipLimit, isSkippable } from "./skipping.ts";
import type { StepView } from "./step-view.ts";

/** What the processor needs to know of the commits that it may be running ahead of. */
export interface Pipeline {
  readonly isAhead: boolean;
  /** Stops running ahead for good. Returns the commits that are still under way, if there are any. */
  fallInLine(): Promise<void> | undefined;
}

/** For work whose calls are never made again because of the commits. */
export const IN_LINE: Pipeline = { isAhead: false, fallInLine: () => undefined };

/** How an item's last attempt ended. */
export type ItemOutcome = { readonly result: unknown } | { readonly error: unknown };

const SKIPPED = Symbol("skipped");

type Processor = ItemProcessor<unknown, unknown>;

/** Takes a chunk's records through the step's processors. Each sees an item once, unless it fails and is retried. */
export class ChunkProcessor {
  readonly #run: StepView;
  readonly #step: ChunkStep;
  readonly #pipeline: Pipeline;
  readonly #pacer = new Pacer();
  #pristine = new Pristine(false);

  constructor(run: StepView, step: ChunkStep, pipeline: Pipeline) {
    this.#run = run;
    this.#step = step;
    this.#pipeline = pipeline;
  }

  async process(chunk: Chunk): Promise<void> {
    await this.admit(chunk);
    for (const stage of this.#step.stages) {
      if (stage.each === "item") await this.#eachItem(chunk, this.#withHooks(stage.process));
      else await this.wholeChunk(chunk, stage.process);
    }
  }

  /** Begins a chunk. Skips the unreadable records, or fails on the first. */
  async admit(chunk: Chunk): Promise<void> {
    const { hooks, scope } = this.#run;
    if (hooks.beforeChunk) await hooks.beforeChunk(scope);
    if (!hooks.afterRead && !chunk.values.some(isUnreadable)) return;
    let kept = 0;
    for (const [index, value] of chunk.values.entries()) {
      if (isUnreadable(value)) {
        await hooks.onReadError?.(value.error, scope);
        this.#skip(chunk, index, "read", value.error);
      } else {
        if (hooks.afterRead) await hooks.afterRead(value, scope);
        chunk.keep(index, kept++, value);
      }
    }
    chunk.truncate(kept);
  }

  async #eachItem(chunk: Chunk, process: Processor): Promise<void> {
    const { values } = chunk;
    let index = 0;
    const scope = withPlaces(this.#run.scope, () => chunk.placeAt(index));
    let kept = 0;
    this.#run.whereabouts = () => chunk.site("process", index);
    const mayRepeat = this.#mayRepeat();
    this.#beginPass();
    const call = (): unknown => process(values[index], scope);
    const skip = (error: unknown): unknown => this.#skip(chunk, index, "process", error);
    for (; index < values.length; index++) {
      const item = values[index];
      let result: unknown;
      this.#mark(mayRepeat ? item : undefined);
      try {
        result = process(item, scope);
        if (isPromiseLike(result)) result = await this.#inLine(result, call);
        defined(result);
      } catch (error) {
        result = await this.#recover(error, item, call).catch(skip);
      }
      if (result === null) chunk.filtered++;
      else if (result !== SKIPPED) chunk.keep(index, kept++, result);
      if (this.#pacer.isDue()) await nextTurn().then(() => scope.signal.throwIfAborted());
    }
    chunk.truncate(kept);
  }

  /** Processes one item, with its hooks and retries, and leaves the chunk as it is. */
  async attempt(chunk: Chunk, index: number, processor: Processor): Promise<ItemOutcome> {
    const [item, process] = [chunk.values[index], this.#withHooks(processor)];
    const scope = withPlaces(this.#run.scope, () => chunk.placeAt(index));
    const call = async (): Promise<unknown> => defined(await process(item, scope));
    this.#mark(item);
    try {
      return { result: await call().catch((error: unknown) => this.#recover(error, item, call)) };
    } catch (error) {
      return { error };
    }
  }

  /** Filters or skips the value at `index`, or keeps its result as the next after `kept`. Returns how many are kept. */
  take(chunk: Chunk, index: number, kept: number, outcome: ItemOutcome): number {
    const result = "error" in outcome ? this.#skip(chunk, index, "process", outcome.error) : outcome.result;
    if (result === null) chunk.filtered++;
    if (result === null || result === SKIPPED) return kept;
    chunk.keep(index, kept, result);
    return kept + 1;
  }

  async wholeChunk(chunk: Chunk, process: Whole<unknown, unknown>): Promise<void> {
    let kept = 0;
    (await this.#range(chunk, process, 0, chunk.values.length)).forEach((result, index) => {
      kept = this.take(chunk, index, kept, { result });
    });
    chunk.truncate(kept);
  }

  /** One result for each value in the range. After a skippable error, it is halved until the bad item stands alone. */
  async #range(chunk: Chunk, process: Whole<unknown, unknown>, from: number, to: number): Promise<readonly unknown[]> {
    if (from === to) return [];
    const values = chunk.values.slice(from, to);
    const scope = withPlaces(this.#run.scope, chunk.placesIn(from, to));
    const call = (): Promise<unknown[]> => this.#callWhole(process, values, scope);
    await this.#pipeline.fallInLine();
    this.#run.whereabouts = () => chunk.site("process", from, to);
    this.#beginPass();
    this.#mark(this.#mayRepeat() ? values : undefined);
    try {
      return await call().catch((error: unknown) => this.#recover(error, values, call));
    } catch (error) {
      if (to - from === 1) return [this.#skip(chunk, from, "process", error)];
      if (isJudged(error)) throw error;
      if (!isSkippable(this.#step.options.skip, error)) throw new Fault(error, chunk.site("process", from, to));
      const middle = (from + to) >>> 1;
      const left = await this.#range(chunk, process, from, middle);
      return left.concat(await this.#range(chunk, process, middle, to));
    }
  }

  async #callWhole(process: Whole<unknown, unknown>, values: readonly unknown[], scope: StepScope): Promise<unknown[]> {
    const { hooks } = this.#run;
    const items = spread(values);
    if (hooks.beforeProcess) for (const item of items) await hooks.beforeProcess(item, scope);
    const results = await process([...items], scope);
    if (results?.length !== items.length) {
      throw new JobDefinitionError(
        `processChunk was given ${items.length} items and returned ${results?.length ?? "no"} results. ` +
          "Return one for each, with null for an item to filter out.",
      );
    }
    if (hooks.afterProcess)
      for (const [at, item] of items.entries()) await hooks.afterProcess(item, results[at], scope);
    let next = 0;
    return values.map((value) =>
      value instanceof Several ? gather(results.slice(next, (next += value.items.length))) : defined(results[next++]),
    );
  }

  /**
   * Waits for a processor's promise. If the call was made ahead of earlier commits, in the belief that the processor is
   * synchronous, it may have missed their rows. So it is made again after them, and no later call runs ahead.
   */
  async #inLine(result: PromiseLike<unknown>, call: () => unknown): Promise<unknown> {
    const commits = this.#pipeline.fallInLine();
    if (commits) {
      await settled(result);
      await commits;
      this.#takeBack();
    }
    const value = await (commits ? call() : result);
    this.#run.scope.signal.throwIfAborted();
    return value;
  }

  /** Calls again for as long as the retry policy says, and then throws the last error. */
  async #recover<T>(first: unknown, item: unknown, call: () => Awaitable<T>): Promise<T> {
    const { hooks, scope } = this.#run;
    const retries = this.#run.retries("process", this.#step.options.retry);
    for (let error = first; ;) {
      scope.signal.throwIfAborted();
      if (isJudged(error)) throw error;
      this.#takeBack();
      await hooks.onProcessError?.(error, item, scope);
      if (!(await retries.waitAfter(error))) throw error;
      await this.#pipeline.fallInLine();
      try {
        return defined(await call()) as T;
      } catch (next) {
        error = next;
      }
    }
  }

  /** Whether a processor can be given the same item again. */
  #mayRepeat(): boolean {
    const { skip, retry } = this.#step.options;
    return skip !== undefined || retry !== undefined || this.#pipeline.isAhead;
  }

  /** Begins a run of calls in which no item comes twice. */
  #beginPass(): void {
    // Noting young items in an object that has grown old would also cost the garbage collector a record of each.
    this.#pristine = new Pristine(takesTurns(this.#step));
  }

  #mark(item: unknown): void {
    this.#pristine.keep(item);
    this.#run.contexts.mark();
  }

  /** Undoes what a call did to its item and to the contexts. */
  #takeBack(): void {
    this.#pristine.putBack();
    this.#run.contexts.undo();
  }

  /** Skips the value, or fails the step if that is not allowed. */
  #skip(chunk: Chunk, index: number, phase: "read" | "process", error: unknown): typeof SKIPPED {
    const { skip } = this.#step.options;
    if (isJudged(error)) throw error;
    if (!isSkippable(skip, error)) throw new Fault(error, chunk.site(phase, index));
    chunk.skips.push(chunk.skipAt(index, phase, error));
    checkSkipLimit(skip, this.#run.claim.skips, chunk.skips);
    return SKIPPED;
  }

  #withHooks(process: Processor): Processor {
    const { beforeProcess, afterProcess } = this.#run.hooks;
    if (!beforeProcess && !afterProcess) return process;
    return async (item: unknown, scope: StepScope) => {
      await beforeProcess?.(item, scope);
      const result = defined(await process(item, scope));
      await afterProcess?.(item, result instanceof Several ? result.items : result, scope);
      return result;
    };
  }
}

function isUnreadable(value: unknown): value is Unreadable {
  return value instanceof Unreadable;
}
