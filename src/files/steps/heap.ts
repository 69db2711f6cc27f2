/** A binary min-heap whose first entry is changed in place, as in a k-way merge. */
export class Heap<T> {
  readonly #entries: T[];
  readonly #isBefore: (a: T, b: T) => boolean;

  constructor(entries: readonly T[], isBefore: (a: T, b: T) => boolean) {
    // A sorted array is a heap.
    this.#entries = entries.toSorted((a, b) => (isBefore(a, b) ? -1 : 1));
    this.#isBefore = isBefore;
  }

  get first(): T | undefined {
    return this.#entries[0];
  }

  /** Restores the order after the first entry has changed or, unless it `stays`, removes that entry. */
  update(stays: boolean): void {
    const entries = this.#entries;
    const moved = (stays ? entries[0] : entries.pop()) as T;
    if (entries.length === 0) return;
    let at = 0;
    for (let child = 1; child < entries.length; child = 2 * at + 1) {
      if (child + 1 < entries.length && this.#isBefore(entries[child + 1] as T, entries[child] as T)) child++;
      if (!this.#isBefore(entries[child] as T, moved)) break;
      entries[at] = entries[child] as T;
      at = child;
    }
    entries[at] = moved;
  }
}
