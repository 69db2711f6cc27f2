import type { StepScope, WriteScope } from "../domain/scope.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import { ParseError, type Origin } from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { MAX_BATCH_BYTES, memorySize } from "../values/memory-size.ts";
import type { ItemSource } from "./item-source.ts";

/**
 * A source of items that can be opened again where it left off.
 *
 * `Position` is anything that an ExecutionContext can keep. It is stored with each chunk's commit.
 */
export interface ItemReader<Item, Position = unknown> {
  /** What the positions mean, such as `"csv"`. A restart is refused if this is no longer what it was. */
  readonly kind?: string;
  /** Tells it from other readers of its kind. A sequence refuses to resume if that of one which it has begun has changed. */
  readonly source?: string;
  /** The paths, globs and named databases that it reads. A remote worker must have the same as the manager. */
  readonly inputs?: readonly (string | DatabaseRef)[] | undefined;
  /** Set if reading changes or consumes the source, as with a queue. In an undoable job, its step then needs an `undo`. */
  readonly changesSource?: boolean | undefined;
  /** Called as the step starts, by a sequence that may open it only after the step has written something. */
  prepare?(scope: StepScope): Awaitable<void>;
  /** Opens the source just after `position`, or at its start if there is none. */
  open(position: Position | undefined, scope: StepScope): Awaitable<OpenReader<Item, Position>>;
  /** Says what store the items come from, so that a writer can give their values the same meaning in its own. */
  describe?(scope: StepScope): Awaitable<ItemSource | undefined>;
  /**
   * Asked when a completed instance is launched again, with the position at the end of its input.
   * Returns the name of the input if it is there and differs from what was read.
   */
  changedInput?(position: Position, scope: StepScope): Awaitable<string | undefined>;
  /**
   * For a replay: parses the text of a rejected record, as its origin had it or as it has been corrected, without opening
   * the source. A reader whose origins have no `raw` needs none, since its rejects are kept as items.
   */
  reread?(record: RejectedRecord, scope: StepScope): Awaitable<Batch<Item>>;
}

/** The origin of a record that is to be read again. */
export interface RejectedRecord extends Origin {
  readonly raw: string;
}

/** Has `reader` parse a rejected record, or says why it cannot. */
export async function reread<Item>(
  reader: Pick<ItemReader<Item>, "reread"> | undefined,
  record: RejectedRecord,
  scope: StepScope,
): Promise<Batch<Item>> {
  if (reader?.reread) return reader.reread(record, scope);
  throw new ParseError("The step's reader cannot parse a record apart from its source. Give it a reread() method.");
}

/** {@link reread} for a reader of several sources. */
export function rereadAmong<Item>(
  readers: readonly ItemReader<Item>[],
  record: RejectedRecord,
  scope: StepScope,
): Promise<Batch<Item>> {
  const [index = -1, ...inputs] = record.inputs ?? [];
  return reread(readers[index], { ...record, inputs }, scope);
}

export interface OpenReader<Item, Position = unknown> {
  /**
   * The next records, at most `limit` of them, or null at the end. Calls never overlap.
   *
   * A bad record that the reader can get past takes its place in the batch as an {@link Unreadable}. Throwing means
   * that the reader cannot go on, and is never skipped.
   */
  read(limit: number): Awaitable<Batch<Item> | null>;
  /** The position just after the last record that `read` returned, however much more is buffered. */
  position(): Position;
  /**
   * The position just after the first `count` records of the last batch, where `count` is 1 or more. Without it, a step
   * that commits inside a batch, as `groupBy` does, reads those records again on a restart, and they must not have changed.
   */
  positionWithin?(count: number): Position | undefined;
  /** How much of the source has been returned, from 0 to 1, if that is known. */
  progress?(): number | undefined;
  close?(): Awaitable<void>;
}

export interface Batch<Item> {
  readonly records: readonly (Item | Unreadable)[];
  /** About how many bytes the records take, if the reader knows. Otherwise the step measures them. */
  readonly bytes?: number | undefined;
  /**
   * Where `records[index]` came from. It is asked only about a record at fault or for an idempotency key, perhaps
   * after later reads. The step keeps this function and lets the batch go, so it is called without `this`.
   */
  readonly origin?: ((this: void, index: number) => Origin | undefined) | undefined;
  /**
   * For a source that must learn what has committed, such as a queue. The batch then ends its chunk, and this is called
   * in each transaction that is to commit that chunk, before the writer. It may write through `tx`, and acknowledge in
   * `tx.onCommit`. If it throws a DatabaseError of kind `conflict`, the step goes back to its last commit.
   */
  readonly enlist?: ((this: void, scope: WriteScope) => Awaitable<void>) | undefined;
  /** Goes with `enlist`. It is called in the same transaction, after the writer, if any of `records` were skipped. */
  readonly skipped?: ((this: void, indexes: readonly number[], scope: WriteScope) => Awaitable<void>) | undefined;
}

/** Stands in a batch for a record that could not be made into an item. The step skips it, or fails with `error`. */
export class Unreadable {
  readonly #error: unknown;

  constructor(error: unknown) {
    this.#error = error;
  }

  get error(): unknown {
    return this.#error;
  }
}

/** The readers that change their source merely by reading it, and so cannot be part of a dry run, each with the reason. */
export const takesMessages = new WeakMap<object, string>();

export { MAX_BATCH_BYTES };

/** A chunk ends once its records take this many bytes, even if it has fewer than `chunkSize`. */
export const MAX_CHUNK_BYTES = 32 * 1024 * 1024;

/** What an error takes with its message and stack, neither of which is enumerable. */
const ERROR_SIZE = 1024;

/** About how many bytes of memory a record holds. It never throws. */
export function sizeOf(record: unknown): number {
  return record instanceof Unreadable ? ERROR_SIZE + memorySize(record.error) : memorySize(record);
}

/** What a batch says that it takes, or else what its records are measured to take. */
export function bytesOf({ records, bytes }: Batch<unknown>): number {
  return bytes ?? records.reduce((sum: number, record) => sum + sizeOf(record), 0);
}

/**
 * The size of records that were decoded from `encoded` bytes, at no cost for each record. Short records take far more as
 * objects than as text, so two are measured, and the smaller stands for all in case the other is an outlier.
 */
export function decodedSize(records: readonly unknown[], encoded: number): number {
  return Math.max(encoded, records.length * Math.min(sizeOf(records[0]), sizeOf(records.at(-1))));
}

/**
 * How many records of `recordBytes` to ask for after `count`, from a source that can be asked only for a number of them.
 * It at most doubles, because a few small records say little about those to come. The default leaves room for larger ones.
 */
export function nextCount(count: number, recordBytes: number, budget = 0.75 * MAX_BATCH_BYTES): number {
  return Math.max(1, Math.min(2 * count, Math.floor(budget / (recordBytes + 1))));
}

/** Records that are gathered one at a time, up to a count or {@link MAX_BATCH_BYTES}. */
export class BatchBuilder<Item> {
  readonly records: (Item | Unreadable)[] = [];
  bytes = 0;
  readonly #limit: number;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get isFull(): boolean {
    return this.records.length >= this.#limit || this.bytes >= MAX_BATCH_BYTES;
  }

  add(record: Item | Unreadable, bytes = sizeOf(record)): void {
    this.records.push(record);
    this.bytes += bytes;
  }
}
