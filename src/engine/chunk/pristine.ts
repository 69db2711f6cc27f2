import { isPlainObject } from "../../domain/values.ts";
import { Several } from "../../item/item-processor.ts";

/** How many values are kept of all that is nested in one item. It may refer to a large table. */
const MAX_NESTED = 1000;

/** Objects that have more keys than that. Listing them again for each item would take too long. */
const tooLarge = new WeakSet<object>();

/**
 * What items were like before a processor or writer was called. One that changes an item and then fails must be given
 * it again as it was, and as the same object. An item is kept with its own properties, a list of items with each of
 * them, and the plain objects and arrays inside an item up to a limit.
 */
export class Pristine {
  /** For each object: itself, its number of keys, then each key and its value. It is reused from item to item. */
  readonly #notes: unknown[] = [];
  #length = 0;
  /** The nested objects among them. Many items may share one. */
  #nested: Set<unknown> | undefined;

  /** Forgets what was kept before. */
  keep(item: unknown): this {
    this.#length = 0;
    this.#nested = undefined;
    this.#noteItem(item);
    return this;
  }

  putBack(): void {
    const notes = this.#notes;
    for (let at = 0; at < this.#length;) {
      const [target, count] = [notes[at++] as object, notes[at++] as number];
      const kept = new Map(Array.from({ length: count }, () => [String(notes[at++]), notes[at++]]));
      for (const key of Object.keys(target)) if (!kept.has(key)) Reflect.deleteProperty(target, key);
      if (Array.isArray(target)) Reflect.set(target, "length", count);
      for (const [key, value] of kept) Reflect.set(target, key, value);
    }
  }

  #noteItem(item: unknown): void {
    if (typeof item !== "object" || item === null || ArrayBuffer.isView(item)) return;
    if (item instanceof Several) return this.#noteItem(item.items);
    const start = this.#length;
    if (!this.#note(item)) return;
    if (Array.isArray(item)) for (const element of item) this.#noteItem(element);
    else this.#noteNested(start);
  }

  /** Goes through the notes from `start` on as they grow, so that what is nearest to the item comes first. */
  #noteNested(start: number): void {
    const notes = this.#notes;
    const nested = (this.#nested ??= new Set());
    let room = MAX_NESTED;
    for (let at = start + 3; at < this.#length; at += 2) {
      const value = notes[at];
      if (typeof value !== "object" || nested.has(value)) continue;
      if (Array.isArray(value) ? value.length > room : !isPlainObject(value) || tooLarge.has(value)) continue;
      const before = this.#length;
      nested.add(value);
      this.#note(value as object);
      const count = notes[before + 1] as number;
      if (count > MAX_NESTED) tooLarge.add(value as object);
      if (count > room) this.#length = before;
      else room -= count;
    }
  }

  /** Returns false if it is sure that none of the values is an object. */
  #note(target: object): boolean {
    const notes = this.#notes;
    const start = this.#length;
    let at = start + 2;
    let nests = false;
    notes[start] = target;
    notes[start + 1] = 0;
    if (Array.isArray(target)) {
      for (let index = 0; index < target.length; index++) {
        notes[at++] = index;
        notes[at++] = target[index];
      }
      nests = true;
    } else {
      for (const key in target) {
        const value = (target as Record<string, unknown>)[key];
        notes[at++] = key;
        notes[at++] = value;
        nests ||= typeof value === "object" && value !== null;
      }
    }
    notes[start + 1] = (at - start - 2) / 2;
    this.#length = at;
    return nests;
  }
}
