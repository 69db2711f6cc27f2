import type { ChunkStep } from "../../definition/chunk-step.ts";
import { Several } from "../../item/item-processor.ts";
import { isPlainObject } from "../../values/value-kinds.ts";

/** How many values are kept of all that is nested in one item. */
const MAX_NESTED = 1000;

/** Nested objects that are never restored: they have been met twice, and so are no one item's own, or are too large. */
const leftAlone = new WeakSet<object>();

/** Whether nothing else works on items while one call does. Otherwise, restoring a nested object may undo that work. */
export function takesTurns({ options }: ChunkStep): boolean {
  return (options.concurrency ?? 1) === 1;
}

/**
 * What items were like before a processor or writer was called. One that changes an item and then fails must be given
 * it again as it was, and as the same object. An item is kept with its own properties, and a list with each of its items.
 */
export class Pristine {
  /** For each object: itself, its number of keys, then each key and its value. It is reused from item to item. */
  readonly #notes: unknown[] = [];
  #length = 0;
  readonly #isDeep: boolean;
  /** The nested objects that have been met, each with the place of its notes. */
  #nested: Map<object, number> | undefined;

  /** With `isDeep`, the plain objects and arrays inside an item are kept too. No item may then be kept twice. */
  constructor(isDeep: boolean) {
    this.#isDeep = isDeep;
  }

  /** Forgets what was kept before. */
  keep(item: unknown): this {
    this.#length = 0;
    this.#noteItem(item);
    return this;
  }

  putBack(): void {
    const notes = this.#notes;
    for (let at = 0; at < this.#length;) {
      const isSpared = this.#nested?.get(notes[at] as object) === at && leftAlone.has(notes[at] as object);
      const [target, count] = [notes[at++] as object, notes[at++] as number];
      const kept = new Map(Array.from({ length: count }, () => [String(notes[at++]), notes[at++]]));
      if (isSpared) continue;
      for (const key of Object.keys(target)) if (!kept.has(key)) Reflect.deleteProperty(target, key);
      if (Array.isArray(target)) Reflect.set(target, "length", count);
      for (const [key, value] of kept) Reflect.set(target, key, value);
    }
  }

  #noteItem(item: unknown): void {
    if (typeof item !== "object" || item === null || ArrayBuffer.isView(item)) return;
    if (item instanceof Several) return this.#noteItem(item.items);
    const start = this.#length;
    this.#note(item);
    if (Array.isArray(item)) for (const element of item) this.#noteItem(element);
    else if (this.#isDeep) this.#noteNested(start);
  }

  /** Goes through the notes from `start` on as they grow, so that what is nearest to the item comes first. */
  #noteNested(start: number): void {
    const end = this.#length + 2 * MAX_NESTED;
    for (let at = start + 3; at < this.#length; at += 2) {
      const value = this.#notes[at];
      if (typeof value !== "object" || !(Array.isArray(value) || isPlainObject(value)) || leftAlone.has(value))
        continue;
      const nested = (this.#nested ??= new Map());
      const place = this.#length;
      if (!nested.has(value) && this.#noteWithin(value, end)) nested.set(value, place);
      else leftAlone.add(value);
    }
  }

  /** Notes nothing and returns false if the notes would pass `end`, or if a getter throws. */
  #noteWithin(target: object, end: number): boolean {
    const start = this.#length;
    try {
      if (Array.isArray(target) && start + 2 * target.length > end) return false;
      this.#note(target);
      if (this.#length <= end) return true;
    } catch {
      // The job's own code may never call that getter.
    }
    this.#length = start;
    return false;
  }

  #note(target: object): void {
    const notes = this.#notes;
    const start = this.#length;
    let at = start + 2;
    notes[start] = target;
    notes[start + 1] = 0;
    if (Array.isArray(target)) {
      for (let index = 0; index < target.length; index++) {
        notes[at++] = index;
        notes[at++] = target[index];
      }
    } else {
      for (const key in target) {
        notes[at++] = key;
        notes[at++] = (target as Record<string, unknown>)[key];
      }
    }
    notes[start + 1] = (at - start - 2) / 2;
    this.#length = at;
  }
}
