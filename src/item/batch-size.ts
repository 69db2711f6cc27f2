import { MAX_BATCH_BYTES, memorySize } from "../values/memory-size.ts";
import { Unreadable, type Batch } from "./item-reader.ts";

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
