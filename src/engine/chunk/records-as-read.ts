import type { ChunkStep } from "../../definition/chunk-step.ts";
import type { AsRead } from "../../domain/reject.ts";
import { isGrouping } from "../../item/group-reader.ts";
import { Unreadable, type Batch } from "../../item/item-reader.ts";

/** Gives `records[index]` as it was read. */
export type RecordsAsRead = (index: number) => AsRead;

/**
 * Keeps a batch's records for their rejects, where the step skips and the source has no text to go back to. Processors
 * may change an item in place, so a step that has any keeps a copy.
 */
export function keepAsRead({ records, origin }: Batch<unknown>, step: ChunkStep): RecordsAsRead | undefined {
  if (!step.options.skip) return undefined;
  const first = records.findIndex((record) => !(record instanceof Unreadable));
  if (first < 0 || origin?.(first)?.raw !== undefined) return undefined;
  const kept = step.stages.length > 0 ? copyOf(records) : records.slice();
  const isGroup = isGrouping(step.reader);
  return (index) => ({ item: kept[index], isGroup });
}

/** An object with more values than this is copied once. If a later batch has it too, it is a look-up table and no record. */
const MOST_VALUES = 10_000;
const lookUps = new WeakSet<object>();

/** Deeper than JSON is ever nested, and far from the end of the stack. */
const MOST_LEVELS = 200;

/** The copy of `value`'s members as a value of its type, which a replay gives back. */
function ofSameType(value: object, members: object): object {
  if (value instanceof Map) return new Map(members as [unknown, unknown][]);
  if (value instanceof Set) return new Set(members as unknown[]);
  const prototype = Object.getPrototypeOf(value) as object | null;
  return prototype === Object.getPrototypeOf(members) ? members : (Object.setPrototypeOf(members, prototype) as object);
}

/** A copy with the same JSON form. A flat record costs one spread, and what records share is copied once. */
function copyOf(records: readonly unknown[]): unknown[] {
  const copies = new Map<object, unknown>();
  let count = 0;
  const copy = (value: unknown, level: number): unknown => {
    if (typeof value !== "object" || value === null || level > MOST_LEVELS || ArrayBuffer.isView(value)) return value;
    if (value instanceof Date) return new Date(value);
    if (value instanceof Unreadable || "toJSON" in value) return value;
    const known = level === 0 ? undefined : (copies.get(value) ?? (lookUps.has(value) ? value : undefined));
    if (known) return known;
    const isList = Array.isArray(value) || value instanceof Map || value instanceof Set;
    const result = (isList ? [...value] : { ...value }) as Record<string, unknown>;
    const before = count;
    if (level > 0) copies.set(value, result);
    for (const key in result) {
      count++;
      if (typeof result[key] === "object") result[key] = copy(result[key], level + 1);
    }
    if (count - before > MOST_VALUES) lookUps.add(value);
    return ofSameType(value, result);
  };
  return records.map((record) => copy(record, 0));
}
