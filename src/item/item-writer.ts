import { types } from "node:util";
import type { StepScope, WriteScope } from "../domain/scope.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { after, type Awaitable } from "../runtime/awaitable.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import { callWithItems } from "./async-callbacks.ts";
import type { TakesNull } from "./item-source.ts";
import { forwarding } from "./scope-use.ts";

/**
 * A target for items. A writer that only uses `scope.tx` needs nothing but `write`. One that keeps output elsewhere,
 * such as in a file, reports a `State` with each commit and is opened again from it.
 *
 * A step's calls come in this order: `open`; for each chunk `write`, `flush` and the commit; then `finish`, `close`,
 * the commit that seals the step, and `publish`.
 */
export interface ItemWriter<Item, State = unknown> {
  /** What the states mean, such as `"csv"`. A restart is refused if this is no longer what it was. */
  readonly kind?: string;
  /** The file that it writes, if it writes one. Two partitions that name the same are refused. */
  readonly path?: string;
  /** The files of the writers that it hands items to. A remote worker must have the manager's directory for each. */
  readonly outputs?: readonly string[];
  /**
   * The databases that it needs `tx` to run on, with undefined for `scope.database`. A step's checkpoint is kept in
   * that database, so a step whose writers need two is refused.
   */
  readonly databases?: readonly (DatabaseRef | undefined)[];
  /**
   * True if a replay may open it with no state, since it then adds to what the step has written and replaces none of that.
   * The default is true only for a writer that names its `databases`.
   */
  readonly replayable?: boolean;
  /** Whether an old item could replace newer data, as in an update. A replay is then refused once the job has run again. */
  overwrites?(scope: StepScope): Awaitable<boolean | undefined>;
  /** True if writing an item again changes nothing. A watermark may then give it rows that another instance has written. */
  readonly idempotent?: boolean;
  /** Opens the target as it was at `state`, dropping whatever was written after it, or empty if there is none. */
  open(state: State | undefined, scope: StepScope): Awaitable<OpenWriter<Item, State>>;
  /** Asked before a step resumes, with the state of its last commit or of each partition's. Throws if that work is gone. */
  checkResume?(state: State, scope: StepScope): Awaitable<void>;
  /** Says under which keys it keeps null apart from empty text, so that a CSV reader right before it can do so too. */
  takesNull?(scope: StepScope): Awaitable<TakesNull | undefined>;
  /** Makes the sealed output visible. After a crash it is called again with the same state, and without `open`. */
  publish?(state: State, scope: StepScope): Awaitable<void>;
}

export interface OpenWriter<Item, State = unknown> {
  /**
   * True if nothing can tell that the next chunk is processed and written while this one is still committing: the
   * writer leaves items and contexts alone, `write` is synchronous, and `flush` can be called again before it resolves.
   */
  readonly pipelined?: boolean;
  /**
   * Set on a pipelined writer that hands its items to a function of the job's. The step then checks whether that has
   * changed them, and puts them back before a repeat.
   */
  readonly callsJobCode?: boolean;
  /**
   * Writes one or more items. A retry, or the search for a bad item, rolls the call back and calls again, so hold
   * output in memory until `flush`, and drop it in `scope.tx.onRollback`.
   */
  readonly write: (items: readonly Item[], scope: WriteScope) => Awaitable<unknown>;
  /** Makes all that was written before this call durable, and returns the state to commit with it. */
  flush?(scope: WriteScope): Awaitable<State>;
  /** For a writer that has no `flush`, since all its output is in the transaction: the state to commit with a chunk. */
  state?(): State;
  /** After the last chunk, also of an empty input: completes the output durably, and returns the state to seal. */
  finish?(scope: WriteScope): Awaitable<State>;
  /** Frees resources, whether the step finished or not. An error here fails the step before it is sealed. */
  close?(): Awaitable<void>;
}

export function leavesItemsAlone({ pipelined, callsJobCode }: OpenWriter<never>): boolean {
  return pipelined === true && !callsJobCode;
}

/**
 * The `write` functions of ours that only queue statements for each item. They may be given a chunk in several calls, so
 * that the database can start on the first rows. A job's wrapper around one is another function, and gets chunks whole.
 */
export const streamableWrites = new WeakSet<OpenWriter<never>["write"]>();

/** The files that a writer is known to write before it is open. */
export function outputsOf({ path, outputs = [] }: Pick<ItemWriter<never>, "path" | "outputs">): readonly string[] {
  return path === undefined ? outputs : [path, ...outputs];
}

/**
 * The open writers of ours that learn only from the items whether they need a writer of the job's, and so cannot promise
 * to be `pipelined`. A step whose own writer is one of these pipelines it all the same, and gives it a function to await
 * in `write` before it opens such a writer. That waits for all earlier commits, and ends the pipelining for good.
 */
export const pipelinedUntil = new WeakMap<OpenWriter<never>, (stopPipelining: () => Promise<void>) => void>();

/** For a writer that hands items on to another, which gets a list of its own and has its async callbacks waited for. */
export function writeShare<Item>(
  writer: OpenWriter<Item>,
  items: readonly Item[],
  scope: WriteScope,
): Awaitable<unknown> {
  if (writer.pipelined) return writer.write(writer.callsJobCode ? [...items] : items, scope);
  return callWithItems(items, (list) => writer.write(list, scope));
}

/** The short form of a writer. */
export type WriteFunction<Item, Scope = WriteScope> = (items: readonly Item[], scope: Scope) => Awaitable<unknown>;

export function toWriter<Item>(writer: ItemWriter<Item> | WriteFunction<Item>): ItemWriter<Item> {
  if (typeof writer !== "function") return writer;
  const write: WriteFunction<Item> = (items, scope) => after(writer(items, scope), checkWritten);
  return { replayable: true, overwrites: () => true, open: () => ({ write: forwarding([writer], write) }) };
}

/** Refuses the results which show that a function has written nothing, though its items would count as written. */
function checkWritten(result: unknown): void {
  if (types.isGeneratorObject(result)) {
    throw new JobDefinitionError("A write function must not be a generator: nothing would run it.");
  }
  if (isPlainObject(result) && typeof result.open === "function") {
    throw new JobDefinitionError(
      "A write function returned a writer, and so wrote nothing. " +
        "Give .write() the writer itself, or lateBound((scope) => writer) if it depends on the scope.",
    );
  }
}

/** Closes every writer, and then throws the first error if there was one. */
export async function closeAll(writers: readonly Pick<OpenWriter<never>, "close">[]): Promise<void> {
  const results = await Promise.allSettled(writers.map(async (writer) => writer.close?.()));
  const failed = results.find((result) => result.status === "rejected");
  if (failed) throw failed.reason;
}
