/** A reader of ours ends a batch once its records take this many bytes, so a chunk never overshoots by much. */
export const MAX_BATCH_BYTES = 8 * 1024 * 1024;

/** What a number, a reference or an object's header takes. */
const WORD = 8;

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
