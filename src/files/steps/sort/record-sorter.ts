import { compareRecords, HEAD_SIZE, keyLength, recordSize } from "./packed-record.ts";

/** What sorting takes for each record, besides the record. */
export const INDEX_SIZE = 16;

/** Up to this many records are sorted by comparing their keys, and up to this many words by insertion. */
const [FEW_RECORDS, FEW_WORDS] = [4, 32];

/**
 * Sorts packed records by radix, with no call to a comparator. Each entry of its index is four bytes of a key and the
 * record's offset. The entries are sorted by those words, and then those that agree by the next four bytes.
 */
export class RecordSorter {
  readonly capacity: number;
  readonly #entries: Int32Array;
  readonly #spare: Int32Array;
  readonly #starts = new Int32Array(256);

  constructor(capacity: number) {
    this.capacity = capacity;
    this.#entries = new Int32Array(2 * capacity);
    this.#spare = new Int32Array(2 * capacity);
  }

  /** Calls `visit` with the offset of each of the `count` records in `view`, in the order of their keys. It is stable. */
  sort(view: DataView, count: number, visit: (record: number) => void): void {
    const entries = this.#entries;
    const size = 2 * count;
    for (let at = 0, record = 0; at < size; at += 2, record += recordSize(view, record)) entries[at + 1] = record;

    // Where each range that is sorted by one more word ends. A group is visited as soon as it is in order, while its
    // records are still in the processor's cache.
    const ends: number[] = [];
    for (let from = 0, to = size; from < size;) {
      const depth = 4 * ends.length;
      if (to - from > 2 * FEW_RECORDS && depth < keyLength(view, entries[from + 1] as number)) {
        this.#sortByWord(view, from, to, depth);
        ends.push(to);
      } else {
        this.#sortFew(view, from, to, depth);
        for (; from < to; from += 2) visit(entries[from + 1] as number);
        while (ends.length > 0 && ends[ends.length - 1] === from) ends.pop();
      }
      const end = ends.length > 0 ? (ends[ends.length - 1] as number) : size;
      for (to = from + 2; to < end && entries[to] === entries[from];) to += 2;
    }
  }

  /** For a few records, or any number whose keys are equal. */
  #sortFew(view: DataView, from: number, to: number, depth: number): void {
    const entries = this.#entries;
    for (let next = from + 3; next < to; next += 2) {
      const record = entries[next] as number;
      let at = next;
      for (; at > from + 1 && compareRecords(view, record, view, entries[at - 2] as number, depth) < 0; at -= 2) {
        entries[at] = entries[at - 2] as number;
      }
      entries[at] = record;
    }
  }

  #sortByWord(view: DataView, from: number, to: number, depth: number): void {
    const entries = this.#entries;
    let [differing, isSorted] = [0, true];
    for (let at = from, before = 0; at < to; at += 2) {
      const word = view.getInt32((entries[at + 1] as number) + HEAD_SIZE + depth);
      if (word >>> 0 < before >>> 0) isSorted = false;
      if (at > from) differing |= word ^ before;
      entries[at] = before = word;
    }
    if (isSorted) return;
    if (to - from <= 2 * FEW_WORDS) return this.#insertWords(from, to);
    let [source, target] = [entries, this.#spare];
    for (let shift = 0; shift < 32; shift += 8) {
      if (((differing >>> shift) & 0xff) === 0) continue;
      this.#distribute(source, target, from, to, shift);
      [source, target] = [target, source];
    }
    if (source !== entries) for (let at = from; at < to; at++) entries[at] = source[at] as number;
  }

  #insertWords(from: number, to: number): void {
    const entries = this.#entries;
    for (let next = from + 2; next < to; next += 2) {
      const word = entries[next] as number;
      const record = entries[next + 1] as number;
      let at = next;
      for (; at > from && (entries[at - 2] as number) >>> 0 > word >>> 0; at -= 2) {
        entries[at] = entries[at - 2] as number;
        entries[at + 1] = entries[at - 1] as number;
      }
      entries[at] = word;
      entries[at + 1] = record;
    }
  }

  /** A counting sort by one byte of each word. */
  #distribute(source: Int32Array, target: Int32Array, from: number, to: number, shift: number): void {
    const starts = this.#starts.fill(0);
    for (let at = from; at < to; at += 2) (starts[((source[at] as number) >>> shift) & 0xff] as number) += 2;
    for (let byte = 0, start = from; byte < 256; byte++) {
      const size = starts[byte] as number;
      starts[byte] = start;
      start += size;
    }
    for (let at = from; at < to; at += 2) {
      const word = source[at] as number;
      const place = ((starts[(word >>> shift) & 0xff] as number) += 2) - 2;
      target[place] = word;
      target[place + 1] = source[at + 1] as number;
    }
  }
}
