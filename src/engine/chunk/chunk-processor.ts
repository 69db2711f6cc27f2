import type { ChunkStep } from "../../definition/chunk-step.ts";
import type { FailureSite } from "../../domain/failure.ts";
import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { callWithItems, LOOSE_IN_PROCESS_CHUNK } from "../../item/async-callbacks.ts";
import { withPlaces } from "../../item/idempotency-key.ts";
import {
  defined,
  gather,
  Several,
  spread,
  type ChunkProcessor,
  type ItemProcessor,
} from "../../item/item-processor.ts";
import { Unreadable } from "../../item/item-reader.ts";
import { isPromiseLike, type Awaitable } from "../../runtime/awaitable.ts";
import { cannotRepeat, Snapshot } from "../../values/snapshot.ts";
import { Fault } from "../faults.ts";
import type { StepRun } from "../step-run.ts";
import type { Dispatcher } from "../threads/dispatcher.ts";
import type { Chunk } from "./chunk.ts";
import type { CommitQueue } from "./commit-queue.ts";
import type { KeyLedger } from "../keys/key-ledger.ts";
import type { Lanes } from "./lanes.ts";
import type { Overlap } from "./overlap.ts";
import { checkSkipLimit, isSkippable } from "./skipping.ts";

/** What the processing of all a step's chunks has in common. */
export interface Pipeline {
  readonly run: StepRun;
  readonly step: ChunkStep;
  readonly overlap: Overlap;
  readonly commits: CommitQueue;
  readonly keys: KeyLedger;
  /** Set where the processors run in other threads or processes. */
  readonly threads: Dispatcher | undefined;
}

/** Where one chunk is processed. */
export interface Setting {
  readonly lanes: Lanes;
  /** The chunk's number. Earlier chunks get the lanes first. */
  readonly rank: number;
  readonly scope: StepScope;
  /** Ends the waits between attempts. */
  readonly windingDown: AbortSignal;
  /** Called as soon as the chunk is sure to fail the step. */
  readonly onFailure?: () => void;
}

/** The outcome of a call whose last attempt threw. */
class Failed {
  readonly error: unknown;

  constructor(error: unknown) {
    this.error = error;
  }
}

/** What a call was given, so that a repeat or a reject can have it as it was. */
interface Undo {
  readonly items: Snapshot;
  /** Only a serial step's processors can change the contexts. */
  readonly contexts: Snapshot | undefined;
  /** That of the contexts in the snapshot, which need not be taken again while it is the same. */
  version: number;
}

type Processor = ItemProcessor<unknown, unknown>;

/**
 * Takes one chunk through the step's processors, which see an item once unless it fails and is retried. Calls may end
 * in any order, but their outcomes are taken in the order of the input. So the values, the skips and the error are the
 * same in one lane as in many.
 */
export class ChunkProcessing {
  readonly #pipeline: Pipeline;
  readonly #chunk: Chunk;
  readonly #setting: Setting;
  /** The values that the stage in hand has outcomes for, and how many of them stay in play. */
  #taken = 0;
  #kept = 0;
  /** How many values the call in hand has, for a failure that comes from outside. */
  #span = 1;

  constructor(pipeline: Pipeline, chunk: Chunk, setting: Setting) {
    this.#pipeline = pipeline;
    this.#chunk = chunk;
    this.#setting = setting;
  }

  /** Where the earliest item is that has no outcome yet. */
  readonly site = (): FailureSite => this.#chunk.site("process", this.#taken, this.#taken + this.#span);

  /** Begins the chunk, with the reader's `scope`. Skips the unreadable records, or fails on the first. */
  async admit(scope: StepScope): Promise<void> {
    const { beforeChunk, afterRead, onReadError } = this.#pipeline.run.hooks;
    const chunk = this.#chunk;
    if (beforeChunk) await beforeChunk(scope);
    if (!afterRead && !hasUnreadable(chunk.values)) return;
    for (const value of chunk.values) {
      const isUnreadable = value instanceof Unreadable;
      await (isUnreadable ? onReadError?.(value.error, scope) : afterRead?.(value, scope));
      this.#take(isUnreadable ? new Failed(value.error) : value, "read");
    }
    this.#endStage();
  }

  async process(): Promise<void> {
    const { step, commits, threads } = this.#pipeline;
    const { lanes, rank, scope } = this.#setting;
    for (const [number, stage] of step.stages.entries()) {
      if (this.#chunk.values.length === 0) return;
      if (stage.each === "item") await this.#eachItem(number, stage.process);
      else {
        await commits.awaitEach();
        const calls = [threads?.chunkProcessor(number, this.#chunk) ?? stage.process];
        await lanes.run(rank, () => {
          const process = scope.signal.aborted ? undefined : calls.pop();
          return process && this.#bisect(process, this.#chunk.values.length);
        });
      }
      scope.signal.throwIfAborted();
      this.#endStage();
    }
  }

  /** Gives the lanes the items in slices. A serial step's one slice is the whole chunk. */
  #eachItem(stage: number, local: Processor): Promise<void> {
    const { run, step, overlap, threads, commits } = this.#pipeline;
    const { lanes, rank, scope: shared, onFailure } = this.#setting;
    const chunk = this.#chunk;
    const { values } = chunk;
    /** The outcomes that have come before their turn. */
    const early: unknown[] = [];
    let [started, end] = [0, values.length];

    const slice = async (from: number, to: number): Promise<void> => {
      const cursor = { index: from };
      const scope = withPlaces(
        shared,
        () => chunk.issue(chunk.placeAt(cursor.index)),
        () => chunk.recordPlaceAt(cursor.index),
      );
      const process = this.#withHooks(
        threads ? await threads.itemProcessor(stage, { chunk, from, to, at: () => cursor.index }, shared) : local,
      );
      const undo = this.#undo();
      try {
        for (; cursor.index < Math.min(to, end); cursor.index++) {
          for (let pause; (pause = lanes.pause()); scope.signal.throwIfAborted()) await pause;
          let outcome: unknown;
          try {
            outcome = this.#callFrom(cursor, overlap.window === 0 ? to - 1 : from, process, scope, undo);
            if (isPromiseLike(outcome)) {
              outcome = await commits.awaitEach(outcome);
              scope.signal.throwIfAborted();
            }
            defined(outcome);
          } catch (error) {
            const item = values[cursor.index];
            outcome = await this.#recover(error, item, undo, async () => defined(await process(item, scope)));
            if (outcome instanceof Failed && !isSkippable(step.options.skip, outcome.error)) {
              end = Math.min(end, cursor.index + 1);
              onFailure?.();
            }
          }
          // A result may hold an object that the writer has just now, which it must then not restore.
          if (overlap.window > 0 && !(outcome instanceof Failed)) undo?.items.take([outcome]);
          if (cursor.index > this.#taken) early[cursor.index] = outcome;
          else this.#take(outcome, "process");
          while (this.#taken < early.length && this.#taken in early) this.#take(early[this.#taken], "process");
        }
      } catch (error) {
        end = 0;
        throw error;
      } finally {
        release(undo);
      }
    };

    // The hook must come before its own item's call, so with it a request to a thread has one item.
    const sliceSize = (): number =>
      overlap.window === 0 ? end : !threads || run.hooks.beforeProcess ? 1 : threads.sliceSize(stage, chunk.size);
    this.#span = 1;
    return lanes.run(rank, () => {
      if (started >= end || shared.signal.aborted) return undefined;
      return slice(started, (started = Math.min(end, started + sliceSize())));
    });
  }

  /**
   * The bare loop. It calls `process` from the cursor on, and takes the results for as long as they need no waiting. It
   * returns the first that does, or the one for `last`, with the cursor at its item.
   */
  #callFrom(cursor: { index: number }, last: number, process: Processor, scope: StepScope, undo?: Undo): unknown {
    const chunk = this.#chunk;
    const { values } = chunk;
    const { lanes } = this.#setting;
    for (let { index } = cursor; ; this.#taken = cursor.index = ++index) {
      if (undo) this.#remember(undo, [values[index]]);
      const result = process(values[index], scope);
      if (index >= last || result === undefined || isPromiseLike(result) || !lanes.goesOn()) return result;
      if (result === null) chunk.filtered++;
      else chunk.keep(index, this.#kept++, result);
    }
  }

  /** Calls `processChunk` with the next `count` values. After a skippable error they are halved until the bad one is alone. */
  async #bisect(process: ChunkProcessor<unknown, unknown>, count: number): Promise<void> {
    const chunk = this.#chunk;
    const [from, to] = [this.#taken, this.#taken + count];
    const values = chunk.values.slice(from, to);
    const scope = withPlaces(this.#setting.scope, chunk.placesIn(from, to), chunk.recordPlacesIn(from, to));
    const call = (): Promise<unknown[]> => this.#callWhole(process, values, scope);
    const undo = this.#undo();
    this.#span = count;
    if (undo) this.#remember(undo, values);
    const outcome = await call()
      .catch((error: unknown) => this.#recover(error, values, undo, call))
      .finally(() => release(undo));
    if (!(outcome instanceof Failed)) return outcome.forEach((result) => this.#take(result, "process"));
    const { error } = outcome;
    if (count === 1 || error instanceof Fault) return this.#take(outcome, "process");
    if (!isSkippable(this.#pipeline.step.options.skip, error)) throw new Fault(error, this.site());
    if (undo?.items.obstacle) throw new Fault(unrepeatable(undo.items, error), this.site());
    await this.#bisect(process, count >>> 1);
    await this.#bisect(process, count - (count >>> 1));
  }

  async #callWhole(process: ChunkProcessor<unknown, unknown>, values: unknown[], scope: StepScope): Promise<unknown[]> {
    const { beforeProcess, afterProcess } = this.#pipeline.run.hooks;
    const items = spread(values);
    if (beforeProcess) for (const item of items) await beforeProcess(item, scope);
    const results = await callWithItems(items, (list) => process(list, scope), LOOSE_IN_PROCESS_CHUNK);
    if (results?.length !== items.length || results.some(isPromiseLike)) {
      const what = results?.some?.(isPromiseLike)
        ? "promises, which need Promise.all"
        : `${results?.length ?? "no"} results`;
      throw new JobDefinitionError(
        `processChunk was given ${items.length} items and returned ${what}. ` +
          "Return one result for each, with null for an item to filter out.",
      );
    }
    if (afterProcess) for (const [at, item] of items.entries()) await afterProcess(item, results[at], scope);
    let next = 0;
    return values.map((value) =>
      value instanceof Several ? gather(results.slice(next, (next += value.items.length))) : defined(results[next++]),
    );
  }

  /** Takes a failed call back, and calls again for as long as the retry policy says. */
  async #recover<T>(
    first: unknown,
    given: unknown,
    undo: Undo | undefined,
    call: () => Awaitable<T>,
  ): Promise<T | Failed> {
    const { run, step, commits } = this.#pipeline;
    const { scope, windingDown } = this.#setting;
    const retries = run.retries("process", step.options.retry, false, this.#setting);
    for (let error = first; ;) {
      try {
        scope.signal.throwIfAborted();
        if (error instanceof Fault || (windingDown.aborted && error === windingDown.reason)) return new Failed(error);
        undo?.items.restore();
        if (undo?.contexts) run.contexts.restore(undo.contexts);
        await run.hooks.onProcessError?.(error, given, scope);
        const willRetry = await retries.waitAfter(error);
        // What the hooks have done to the contexts stays, and what they have done to the item does not.
        if (run.hooks.onProcessError) undo?.items.restore();
        if (!willRetry) return new Failed(error);
        if (undo?.items.obstacle) return new Failed(unrepeatable(undo.items, error));
        await commits.awaitEach();
      } catch (fatal) {
        return new Failed(fatal);
      }
      if (undo?.contexts) run.contexts.remember(undo.contexts);
      try {
        return await call();
      } catch (next) {
        error = next;
      }
    }
  }

  /** Only a policy repeats or rejects an item. A parallel step also needs to know which objects its calls share. */
  #undo(): Undo | undefined {
    const { run, step, overlap } = this.#pipeline;
    if (overlap.window > 0) return { items: new Snapshot({}), contexts: undefined, version: -1 };
    if (!step.options.skip && !step.options.retry) return undefined;
    return { items: new Snapshot(run.scope.step.key), contexts: new Snapshot(run.scope.step.key), version: -1 };
  }

  #remember(undo: Undo, values: readonly unknown[]): void {
    const { contexts } = this.#pipeline.run;
    undo.items.take(values);
    if (!undo.contexts || undo.version === contexts.version) return;
    undo.version = contexts.version;
    contexts.remember(undo.contexts);
  }

  /** Keeps, filters or skips the next value by its outcome, or fails the step. */
  #take(outcome: unknown, phase: "read" | "process"): void {
    const chunk = this.#chunk;
    if (outcome instanceof Failed) {
      const { run, step } = this.#pipeline;
      const { error } = outcome;
      if (error instanceof Fault) throw error;
      if (!isSkippable(step.options.skip, error)) throw new Fault(error, chunk.site(phase, this.#taken));
      chunk.skips.push(chunk.skipAt(this.#taken, phase, error));
      checkSkipLimit(step.options.skip, run.target.skips, chunk.skips);
    } else if (outcome === null && phase === "process") chunk.filtered++;
    else chunk.keep(this.#taken, this.#kept++, outcome);
    this.#taken++;
  }

  #endStage(): void {
    this.#chunk.values.length = this.#kept;
    this.#taken = this.#kept = 0;
  }

  #withHooks(process: Processor): Processor {
    const { beforeProcess, afterProcess } = this.#pipeline.run.hooks;
    if (!beforeProcess && !afterProcess) return process;
    return async (item: unknown, scope: StepScope) => {
      await beforeProcess?.(item, scope);
      const result = defined(await process(item, scope));
      await afterProcess?.(item, result instanceof Several ? result.items : result, scope);
      return result;
    };
  }
}

/** A loop of its own, which V8 optimises although `admit` runs only once for each chunk. */
function hasUnreadable(values: readonly unknown[]): boolean {
  for (let at = 0; at < values.length; at++) if (values[at] instanceof Unreadable) return true;
  return false;
}

function release(undo: Undo | undefined): void {
  undo?.items.release();
  undo?.contexts?.release();
}

function unrepeatable({ obstacle }: Snapshot, cause: unknown): Error {
  return cannotRepeat(`The processor cannot be given its input again as it was: ${obstacle}`, cause);
}
