import { endianness } from "node:os";
import { compareKeys, HEAD_SIZE, keyLength, recordSize } from "./packed-record.ts";

/** What sorting takes for each record, besides the record. */
export const INDEX_SIZE = 8;

/** Which half of a 64-bit number weighs less. */
const LOW = endianness() === "LE" ? 0 : 1;
const HIGH = 1 - LOW;

/** Up to this many records are sorted by insertion. */
const FEW = 12;

/**
 * Calls `visit` with the offset of each of the `count` records in `view`, in the order of their keys, and of their
 * offsets where those are equal. `index` is room to work in.
 *
 * Four bytes of each key and the record's offset make one 64-bit number, which the engine sorts natively, with no call
 * to a comparator. Records that agree in those bytes are then sorted by the next four.
 */
export function sortRecords(
  view: DataView,
  count: number,
  index: BigUint64Array,
  visit: (record: number) => void,
): void {
  const halves = new Uint32Array(index.buffer);
  const offsetAt = (entry: number): number => halves[2 * entry + LOW] as number;
  for (let entry = 0, record = 0; entry < count; entry++, record += recordSize(view, record)) {
    halves[2 * entry + LOW] = record;
  }

  const visitFew = (from: number, to: number, depth: number): void => {
    for (let next = from + 1; next < to; next++) {
      const record = offsetAt(next);
      let at = next;
      for (; at > from && compareKeys(view, record, view, offsetAt(at - 1), depth) < 0; at--) {
        halves[2 * at + LOW] = offsetAt(at - 1);
      }
      halves[2 * at + LOW] = record;
    }
    for (let entry = from; entry < to; entry++) visit(offsetAt(entry));
  };

  const sortByWord = (from: number, to: number, depth: number): void => {
    let isSorted = true;
    for (let entry = from, before = 0; entry < to; entry++) {
      const word = view.getUint32(offsetAt(entry) + HEAD_SIZE + depth);
      if (word < before) isSorted = false;
      halves[2 * entry + HIGH] = before = word;
    }
    if (!isSorted) index.subarray(from, to).sort();
  };

  // Where each range that is sorted by one more word ends. A group is visited as soon as it is in order, while its
  // records are still in the processor's cache.
  const ends: number[] = [];
  for (let from = 0, to = count; from < count;) {
    const depth = 4 * ends.length;
    if (to - from > FEW && depth < keyLength(view, offsetAt(from))) {
      sortByWord(from, to, depth);
      ends.push(to);
    } else {
      visitFew(from, to, depth);
      from = to;
      while (ends.at(-1) === from) ends.pop();
    }
    const end = ends.at(-1) ?? count;
    for (to = from + 1; to < end && halves[2 * to + HIGH] === halves[2 * from + HIGH];) to++;
  }
}
