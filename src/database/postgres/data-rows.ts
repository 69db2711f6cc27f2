import { decodeInteger } from "../values.ts";
import type { Decoder } from "./postgres-decoding.ts";
import type { ResultRows } from "./result-rows.ts";

/** A message is a byte for its type, and a length that counts itself and all that follows. */
export const HEADER = 5;
const DATA_ROW = 0x44;

/** V8 makes a slice of a string without copying, which keeps the whole alive. So no whole is longer than this. */
const MAX_SHARED = 1 << 17;

/** Reads the DataRow messages among some bytes from the server. */
export class DataRows {
  readonly #bytes: Buffer;
  readonly #view: DataView;
  /** The bytes read as Latin-1, of which a field that is all ASCII is simply a slice. */
  readonly #text: string | undefined;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#text = bytes.length <= MAX_SHARED ? bytes.toString("latin1") : undefined;
  }

  /** Where the message at `at` ends or, if its header is not whole, where that does. */
  endOf(at: number): number {
    return at + HEADER > this.#bytes.length ? at + HEADER : at + 1 + this.#view.getInt32(at + 1);
  }

  /** Adds the whole rows that stand from `start` on to the result, and returns where they end. */
  addRows(start: number, result: ResultRows): number {
    const bytes = this.#bytes;
    const { rows, decoders, makeRow, meter } = result;
    const fields = Array<unknown>(decoders.length).fill(null);
    let at = start;
    for (let end = this.endOf(at); end <= bytes.length && bytes[at] === DATA_ROW; end = this.endOf((at = end))) {
      if (meter?.admit(end - at) === false) continue;
      try {
        this.#readFields(at + HEADER + 2, decoders, fields);
        rows.push(makeRow(fields));
      } catch (error) {
        result.fail(error);
      }
    }
    return at;
  }

  #readFields(start: number, decoders: readonly (Decoder | undefined)[], fields: unknown[]): void {
    const bytes = this.#bytes;
    const view = this.#view;
    const text = this.#text;
    for (let at = start, index = 0; index < decoders.length; index++) {
      const length = view.getInt32(at);
      at += 4;
      if (length < 0) {
        fields[index] = null;
        continue;
      }
      const end = at + length;
      const decode = decoders[index];
      const natural = decode === Number || decode === decodeInteger ? smallNatural(view, at, end) : -1;
      if (natural >= 0) {
        fields[index] = natural;
      } else {
        const field =
          text !== undefined && isAscii(view, at, end) ? text.slice(at, end) : bytes.toString(undefined, at, end);
        fields[index] = decode ? decode(field) : field;
      }
      at = end;
    }
  }
}

/** The value of up to nine digits, and -1 for anything else. */
function smallNatural(view: DataView, start: number, end: number): number {
  if (end - start > 9) return -1;
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = view.getUint8(at) - 48;
    if (digit < 0 || digit > 9) return -1;
    value = (value * 10 + digit) | 0;
  }
  return value;
}

/** Looks at four bytes at a time, from the end. Before a field stands its length, which at worst gives a false "no". */
function isAscii(view: DataView, start: number, end: number): boolean {
  let bits = 0;
  for (let at = end; at > start; at -= 4) bits |= view.getInt32(at - 4, true);
  return (bits & 0x80808080) === 0;
}
