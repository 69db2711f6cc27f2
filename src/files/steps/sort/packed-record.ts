import { endianness } from "node:os";
import type { ByteList } from "../byte-list.ts";

// A record, in memory and on disk, is the length of its key and of its body as little-endian 32-bit numbers, then the
// key, then the body. Zeros fill each of those to a multiple of four bytes, and count in the key's length only.

export const HEAD_SIZE = 8;

/** About the most that a batch of records takes, so that large ones come a few at a time. */
export const BATCH_BYTES = 1024 * 1024;

/** A range of a list's bytes, which are not changed afterwards. */
export interface Span {
  readonly list: ByteList;
  readonly start: number;
  readonly end: number;
}

export function keyLength(view: DataView, record: number): number {
  return view.getUint32(record, true);
}

export function bodyLength(view: DataView, record: number): number {
  return view.getUint32(record + 4, true);
}

export function recordSize(view: DataView, record: number): number {
  return HEAD_SIZE + keyLength(view, record) + ((bodyLength(view, record) + 3) & ~3);
}

/** Leaves room for a record's head. Its key is to be added next. */
export function beginRecord(out: ByteList): void {
  out.reserve(HEAD_SIZE);
  out.length += HEAD_SIZE;
}

/** Ends the key of the record that began at `record`. Its body is to be added next. */
export function endKey(out: ByteList, record: number): void {
  out.pad();
  out.view.setUint32(record, out.length - record - HEAD_SIZE, true);
}

export function endRecord(out: ByteList, record: number): void {
  out.view.setUint32(record + 4, out.length - record - HEAD_SIZE - keyLength(out.view, record), true);
  out.pad();
}

/** Compares keys that agree in their first `depth` bytes. No key is a prefix of another, so one length suffices. */
export function compareKeys(viewA: DataView, a: number, viewB: DataView, b: number, depth: number): number {
  for (let at = HEAD_SIZE + depth, end = HEAD_SIZE + keyLength(viewA, a); at < end; at += 4) {
    const wordA = viewA.getUint32(a + at);
    const wordB = viewB.getUint32(b + at);
    if (wordA !== wordB) return wordA < wordB ? -1 : 1;
  }
  return 0;
}

/** The bytes of the spans, in as few pieces as they allow. */
export function piecesOf(spans: readonly Span[]): Buffer[] {
  const pieces: Buffer[] = [];
  let start: number | undefined;
  for (const [index, span] of spans.entries()) {
    start ??= span.start;
    const next = spans[index + 1];
    if (next?.list === span.list && next.start === span.end) continue;
    pieces.push(span.list.bytes.subarray(start, span.end));
    start = undefined;
  }
  return pieces;
}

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
