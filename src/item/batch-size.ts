import { Unreadable, type Batch } from "./item-reader.ts";

/** A chunk ends once its records take this many bytes, even if it has fewer than `chunkSize`. */
export const MAX_CHUNK_BYTES = 32 * 1024 * 1024;

/** A reader of ours ends a batch once its records take this many bytes, so a chunk never overshoots by much. */
export const MAX_BATCH_BYTES = 8 * 1024 * 1024;

/** What a number, a reference or an object's header takes. */
const WORD = 8;

/** What an error takes with its message and stack, neither of which is enumerable. */
const ERROR_SIZE = 1024;

/** Values this deep may be part of a cycle, so from here on each object is counted once. */
const CYCLE_DEPTH = 3;

/** What lies deeper is not counted, so that a long linked list cannot overflow the stack. */
const MAX_DEPTH = 500;

/** A nested object of this size is worth recognising when another record refers to it too. */
const SHAREABLE_SIZE = 4096;

/**
 * Each large nested object, and the object that it was first found in. Found in any other, it is shared and adds no
 * memory. Otherwise a lookup table that every record refers to would be walked, and counted, once for each record.
 */
const firstParents = new WeakMap<object, object>();

/** The objects counted so far in the record being measured. Most records are too shallow to need it. */
let seen: Set<object> | undefined;

/** About how many bytes of memory a record holds. It never throws, and cannot see into private fields or closures. */
export function sizeOf(record: unknown): number {
  if (typeof record !== "object" || record === null) return sizeOfPrimitive(record);
  const size = sizeOfObject(record, 0);
  seen = undefined;
  return size;
}

function sizeOfPrimitive(value: unknown): number {
  return typeof value === "string" ? 2 * WORD + value.length : WORD;
}

function sizeOfMember(value: unknown, parent: object, depth: number): number {
  if (typeof value !== "object" || value === null) return WORD + sizeOfPrimitive(value);
  const firstParent = firstParents.get(value);
  if (depth > MAX_DEPTH || (firstParent && firstParent !== parent)) return WORD;
  if ((firstParent || depth >= CYCLE_DEPTH) && (seen ??= new Set()).size === seen.add(value).size) return WORD;
  const size = sizeOfObject(value, depth);
  if (size >= SHAREABLE_SIZE) firstParents.set(value, parent);
  return WORD + size;
}

function sizeOfObject(value: object, depth: number): number {
  let size = 2 * WORD;
  try {
    if (value.constructor === Object) {
      for (const key in value) size += sizeOfMember((value as Record<string, unknown>)[key], value, depth + 1);
    } else if (Array.isArray(value) || value instanceof Set) {
      for (const member of value) size += sizeOfMember(member, value, depth + 1);
    } else if (value instanceof Map) {
      for (const entry of value) for (const member of entry) size += sizeOfMember(member, value, depth + 1);
    } else if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) {
      size += value.byteLength;
    } else if (value instanceof Unreadable) {
      size += ERROR_SIZE + sizeOfMember(value.error, value, depth + 1);
    } else {
      // An instance's getters are not called: an ORM's may run a query.
      for (const key of Object.keys(value)) {
        size += sizeOfMember(Object.getOwnPropertyDescriptor(value, key)?.value, value, depth + 1);
      }
    }
  } catch {
    // A getter or a proxy has thrown. Measuring must not fail a step that may never touch that property.
  }
  return size;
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
 * How many records to ask for next, from a source that can be asked only for a count, if `count` of them took `bytes`.
 * It at most doubles, because a few small records say little about those to come.
 */
export function nextCount(count: number, bytes: number, budget = MAX_BATCH_BYTES): number {
  return Math.max(1, Math.min(2 * count, Math.floor((count * budget) / (bytes + 1))));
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
