import { Several } from "../../item/item-processor.ts";

/**
 * What items were like before a processor or writer was called. One that changes an item and then fails must be given
 * it again as it was, and as the same object. Arrays are kept with their elements, and other objects with their own
 * properties only: objects nested in those are left as they are.
 */
export class Pristine {
  /** For each object: itself, its number of keys, then each key and its value. It is reused, so keeping allocates nothing. */
  readonly #notes: unknown[] = [];
  #length = 0;

  /** Forgets what was kept before. */
  keep(item: unknown): this {
    this.#length = 0;
    this.#note(item);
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

  #note(item: unknown): void {
    if (typeof item !== "object" || item === null || ArrayBuffer.isView(item)) return;
    if (item instanceof Several) return this.#note(item.items);
    const notes = this.#notes;
    const start = this.#length;
    let at = start + 2;
    notes[start] = item;
    notes[start + 1] = 0;
    if (Array.isArray(item)) {
      for (let index = 0; index < item.length; index++) {
        notes[at++] = index;
        notes[at++] = item[index];
      }
    } else {
      for (const key in item) {
        notes[at++] = key;
        notes[at++] = (item as Record<string, unknown>)[key];
      }
    }
    notes[start + 1] = (at - start - 2) / 2;
    this.#length = at;
    if (Array.isArray(item)) for (const element of item) this.#note(element);
  }
}
