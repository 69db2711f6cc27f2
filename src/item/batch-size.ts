/** A chunk ends once its records take this many bytes, even if it has fewer than `chunkSize`. */
export const MAX_CHUNK_BYTES = 32 * 1024 * 1024;

/** A reader of ours ends a batch once its records take this many bytes, so a chunk never overshoots by much. */
export const MAX_BATCH_BYTES = 8 * 1024 * 1024;

/** What a number, a reference or an object's header takes. */
const WORD = 8;

/** Values this deep may be part of a cycle, so from here on each object is counted once. */
const CYCLE_DEPTH = 3;

/** About how many bytes of memory a record holds. */
export function sizeOf(value: unknown, depth = 0, seen?: Set<object>): number {
  if (typeof value === "string") return 2 * WORD + value.length;
  if (typeof value !== "object" || value === null) return WORD;
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return value.byteLength;
  if (depth >= CYCLE_DEPTH && (seen ??= new Set()).size === seen.add(value).size) return WORD;
  let size = 2 * WORD;
  const isCollection = Array.isArray(value) || value instanceof Map || value instanceof Set;
  if (isCollection) for (const each of value) size += WORD + sizeOf(each, depth + 1, seen);
  else for (const key in value) size += WORD + sizeOf((value as Record<string, unknown>)[key], depth + 1, seen);
  return size;
}
