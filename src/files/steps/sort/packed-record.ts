import type { ByteList } from "../../../values/byte-list.ts";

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
export function compareRecords(viewA: DataView, a: number, viewB: DataView, b: number, depth: number): number {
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
