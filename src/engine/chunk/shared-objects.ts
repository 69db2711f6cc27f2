import { types } from "node:util";
import { isDecimal } from "../../values/value-kinds.ts";

/** Until this many items have been looked at, any that hold objects may turn out to share them. */
const FIRST_ITEMS = 1000;

/** After that a sample is looked at, which is sparse for as long as no item has held an object. */
const [SAMPLE_EVERY, SPARSE_SAMPLE_EVERY] = [61, 499];

/** Nothing deeper is looked at. */
const MAX_DEPTH = 8;

/**
 * Finds out whether a step's items share an object, such as the account that they are booked to. Its stages must then
 * take turns: one that ran ahead could change the object while the writer has it, and a rollback would undo that too.
 */
export class SharedObjects {
  /** The number of the item in which each object was first met. */
  readonly #firstItems = new WeakMap<object, number>();
  #items = 0;
  #hasNested = false;
  #isShared = false;

  get arePossible(): boolean {
    return this.#isShared || (this.#hasNested && this.#items < FIRST_ITEMS);
  }

  lookAt(items: readonly unknown[]): void {
    const stride = this.#items < FIRST_ITEMS ? 1 : this.#hasNested ? SAMPLE_EVERY : SPARSE_SAMPLE_EVERY;
    for (let at = 0; at < items.length && !this.#isShared; at += stride) {
      this.#items++;
      this.#visit(items[at], 0);
    }
  }

  #visit(value: unknown, depth: number): void {
    if (typeof value !== "object" || value === null || depth > MAX_DEPTH || this.#isShared || isValue(value)) return;
    const first = this.#firstItems.get(value);
    this.#hasNested ||= depth > 0;
    if (first !== undefined) return void (this.#isShared = first !== this.#items);
    this.#firstItems.set(value, this.#items);
    if (Array.isArray(value) || value instanceof Map || value instanceof Set) {
      for (const member of value.values()) this.#visit(member, depth + 1);
    } else {
      for (const key of Object.keys(value)) this.#visit(Object.getOwnPropertyDescriptor(value, key)?.value, depth + 1);
    }
  }
}

/** These are commonly shared, as a time of loading or a fee is, and stand for values. */
function isValue(object: object): boolean {
  return types.isProxy(object) || object instanceof Date || ArrayBuffer.isView(object) || isDecimal(object);
}
