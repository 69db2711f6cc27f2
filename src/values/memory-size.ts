import { types } from "node:util";
import { Decimal } from "./decimal.ts";

/** A reader of ours ends a batch once its records take this many bytes, so a chunk never overshoots by much. */
export const MAX_BATCH_BYTES = 8 * 1024 * 1024;

/** What a number, a reference or an object's header takes. */
const WORD = 8;

/** The reference, the header and the fields. */
const DECIMAL_SIZE = 7 * WORD;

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
export function memorySize(record: unknown): number {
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
  if (!types.isProxy(value) && value instanceof Decimal) return DECIMAL_SIZE;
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
    if (depth > 0 && types.isProxy(value)) return size;
    if (Array.isArray(value) || value instanceof Set) {
      for (const member of value) size += sizeOfMember(member, value, depth + 1);
    } else if (value instanceof Map) {
      for (const entry of value) for (const member of entry) size += sizeOfMember(member, value, depth + 1);
    } else if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) {
      size += value.byteLength;
    } else {
      let at = 0;
      for (const key in value) size += sizeOfMember(fieldOf(value, key, depth === 0 ? at++ : -1), value, depth + 1);
    }
  } catch {
    // A proxy or an iterator has thrown. Measuring must not fail a step that may never touch it.
  }
  return size;
}

/** The keys of the latest records that were found to be no getters. Looking at each again would take ten times as long. */
const plainKeys: string[] = [];

/** A getter is not called: an ORM's may run a query. `place` is that of a record's own key, and -1 for a nested one. */
function fieldOf(object: object, key: string, place: number): unknown {
  if (place >= 0 && plainKeys[place] === key) return (object as Record<string, unknown>)[key];
  const field = Object.getOwnPropertyDescriptor(object, key);
  if (place >= 0 && field && !field.get) plainKeys[place] = key;
  return field?.value;
}
