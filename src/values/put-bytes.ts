// The kernels of every encoder. Each writes a value at a position, and returns the position after it, or -1 for a value
// that it leaves to its caller. None checks for room: a typed array drops what is written past its end, and the position
// counts that too, so a caller compares once for a whole record, and writes that again in a larger buffer.
// Leave room for a usual record all the same: once V8 has seen a write past the end, that kernel is a third slower.

export type Put<Value> = (bytes: Uint8Array, at: number, value: Value) => number;

/** A table of the ASCII characters at which {@link putText} gives up. */
export function stopsAt(characters: string): Uint8Array {
  const stops = new Uint8Array(128);
  for (const code of Buffer.from(characters)) stops[code] = 1;
  return stops;
}

export const NO_STOPS = stopsAt("");

/** Writes text as UTF-8. It gives up at any of `stops`, and at half of a surrogate pair. */
export function putText(bytes: Uint8Array, at: number, text: string, stops: Uint8Array): number {
  for (let index = 0, end = text.length; index < end; index++) {
    const code = text.charCodeAt(index);
    if (code < 0x80) {
      if (stops[code] !== 0) return -1;
      bytes[at++] = code;
    } else if (code < 0x800) {
      bytes[at++] = 0xc0 | (code >> 6);
      bytes[at++] = 0x80 | (code & 0x3f);
    } else if (code < 0xd800 || code > 0xdfff) {
      bytes[at++] = 0xe0 | (code >> 12);
      bytes[at++] = 0x80 | ((code >> 6) & 0x3f);
      bytes[at++] = 0x80 | (code & 0x3f);
    } else if ((at = putPair(bytes, at, text.codePointAt(index++) ?? 0)) < 0) {
      return -1;
    }
  }
  return at;
}

function putPair(bytes: Uint8Array, at: number, point: number): number {
  if (point <= 0xffff) return -1;
  bytes[at++] = 0xf0 | (point >> 18);
  bytes[at++] = 0x80 | ((point >> 12) & 0x3f);
  bytes[at++] = 0x80 | ((point >> 6) & 0x3f);
  bytes[at++] = 0x80 | (point & 0x3f);
  return at;
}

const [MINUS, POINT, ZERO] = [45, 46, 48];

/** Writes a whole number from 0 to 2 ** 31 - 1. */
export function putDigits(bytes: Uint8Array, at: number, value: number): number {
  const end = at + digitsOf(value);
  for (let place = end, rest = value | 0; place > at;) {
    const next = (rest / 10) | 0;
    bytes[--place] = ZERO + rest - next * 10;
    rest = next;
  }
  return end;
}

/** Writes `units` with a point before the last `scale` digits, as `scaledText` does. It gives up beyond 32 bits. */
export function putScaled(bytes: Uint8Array, at: number, units: number | bigint, scale: number): number {
  if (typeof units !== "number" || Math.abs(units) > 0x7fffffff) return -1;
  if (units < 0) bytes[at++] = MINUS;
  let rest = Math.abs(units) | 0;
  if (scale === 0) return putDigits(bytes, at, rest);
  const end = at + Math.max(digitsOf(rest), scale + 1) + 1;
  for (let place = end, point = end - scale; place > at;) {
    if (place === point) bytes[--place] = POINT;
    const next = (rest / 10) | 0;
    bytes[--place] = ZERO + rest - next * 10;
    rest = next;
  }
  return end;
}

function digitsOf(value: number): number {
  let count = 1;
  for (let power = 10; power <= value; power *= 10) count++;
  return count;
}

/** Copies a few bytes. For so few, a loop is faster than `set`, which would also throw at the end of `bytes`. */
export function putFew(bytes: Uint8Array, at: number, few: Uint8Array): number {
  for (let index = 0; index < few.length; index++) bytes[at++] = few[index] ?? 0;
  return at;
}
