// What the readers that work on the bytes of UTF-8 share. No function here checks its bounds: each caller keeps a line
// feed, and three bytes more, at or after every index that it passes.

const SPACE = 32;

/** An ASCII byte in each quarter of a word, as {@link plainEnd} takes it. */
export function fourOf(byte: number): number {
  return byte * 0x01010101;
}

/**
 * The index of the first byte from `at` that is one of two {@link fourOf}, is below `floor` as line ends are, or is not
 * ASCII. It tests four bytes at once: subtracting sets the top bit of each byte that was too small, and a borrow can only spoil
 * the bytes after the first such.
 */
export function plainEnd(view: DataView, at: number, first: number, second: number, floor = 0x0e0e0e0e): number {
  for (; ; at += 4) {
    const word = view.getInt32(at, true);
    const found = (((word ^ first) - 0x01010101) | ((word ^ second) - 0x01010101) | (word - floor) | word) & 0x80808080;
    if (found !== 0) return at + ((31 - Math.clz32(found ^ (found - 1))) >> 3);
  }
}

/** As {@link plainEnd}, but it passes over bytes that are not ASCII. */
export function markEnd(view: DataView, at: number, first: number, second: number, floor = 0x0e0e0e0e): number {
  for (; ; at += 4) {
    const word = view.getInt32(at, true);
    const found =
      (((word ^ first) - 0x01010101) | ((word ^ second) - 0x01010101) | (word - floor)) & ~word & 0x80808080;
    if (found !== 0) return at + ((31 - Math.clz32(found ^ (found - 1))) >> 3);
  }
}

/** Up to this many bytes, decoding here is faster than a call into Node. */
const SHORT = 64;

const units = new Uint16Array(SHORT);

/** One list for each length, since String.fromCharCode takes a whole list. */
const lists = Array.from({ length: SHORT + 1 }, (_, length) => Array.from({ length }, () => 0));

/** Bytes that are known to be valid UTF-8, as a string that shares its memory with no other. */
export function utf8Of(bytes: Buffer, start: number, end: number): string {
  if (end - start > SHORT) return bytes.toString("utf8", start, end);
  let count = 0;
  for (let at = start; at < end; count++) {
    const lead = bytes[at++] as number;
    if (lead < 0x80) units[count] = lead;
    else if (lead < 0xe0) units[count] = ((lead & 31) << 6) | ((bytes[at++] as number) & 63);
    else if (lead >= 0xf0) return bytes.toString("utf8", start, end);
    else units[count] = ((lead & 15) << 12) | (((bytes[at++] as number) & 63) << 6) | ((bytes[at++] as number) & 63);
  }
  const codes = lists[count] as number[];
  for (let at = 0; at < count; at++) codes[at] = units[at] as number;
  return String.fromCharCode.apply(null, codes);
}

/**
 * Whether the bytes surely hold a character that is neither white space nor the byte `except`. The few lead bytes with
 * which one of Unicode's spaces may start count as no such character.
 */
export function hasInk(bytes: Uint8Array, start: number, end: number, except = -1): boolean {
  for (let at = start; at < end; at++) {
    const byte = bytes[at] as number;
    if (byte < 0x80 ? byte > SPACE && byte !== except : byte > 0xc2 && (byte < 0xe1 || byte > 0xe3) && byte !== 0xef)
      return true;
  }
  return false;
}
