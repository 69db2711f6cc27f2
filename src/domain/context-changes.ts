import { encode } from "../values/codec.ts";
import { decodeContext, EMPTY_CONTEXT } from "./execution-context.ts";

// A step stores only what it changed in the job's context, so that steps which run side by side keep each other's keys.
// Changes are encoded like a context: each key maps to [its new value], or to [] if it was deleted.

/**
 * `committed` are the changes that the step had made before it was resumed. Their keys stay changed, even if a parallel
 * step has since put an equal value into `before`, so that the conflict between the two is still seen.
 */
export function changesBetween(before: string, after: string, committed: string): string {
  if (before === after && committed === EMPTY_CONTEXT) return EMPTY_CONTEXT;
  const [was, is] = [decodeContext(before), decodeContext(after)];
  const changes = new Map<string, unknown[]>();
  for (const key of decodeContext(committed).keys()) changes.set(key, is.has(key) ? [is.get(key)] : []);
  for (const key of was.keys()) if (!is.has(key)) changes.set(key, []);
  for (const [key, value] of is) if (!was.has(key) || encode(was.get(key)) !== encode(value)) changes.set(key, [value]);
  return encode(changes);
}

export function applyChanges(context: string, changes: string): string {
  if (changes === EMPTY_CONTEXT) return context;
  const entries = decodeContext(context);
  for (const [key, change] of decodeContext(changes) as Map<string, unknown[]>) {
    if (change.length === 0) entries.delete(key);
    else entries.set(key, change[0]);
  }
  return encode(entries);
}
