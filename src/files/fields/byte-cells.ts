import { utf8Of } from "../../values/byte-scan.ts";
import { dayExists } from "../../values/calendar.ts";
import { PIECE, type ByteLines } from "../lines/byte-lines.ts";
import { MOST_DECIMALS } from "./usual-forms.ts";

/** What is true of a cell, as bits. */
export const ASCII = 0;
export const NOT_ASCII = 1;
export const HAS_DOUBLED_QUOTES = 2;
export const QUOTED = 4;

const MINUS = 45;
const POINT = 46;
const ZERO = 48;

/** A double holds every number of this many digits. */
const EXACT_DIGITS = 15;

const undoubled = Buffer.allocUnsafeSlow(PIECE);

type Parse = (text: string) => unknown;

/**
 * The cells of one record, as places in bytes. A format marks them, and only those that a field reads become values.
 * Each typed method takes its type's usual form from the bytes, and leaves any other text to the field's parser.
 */
export class ByteCells {
  readonly #lines: ByteLines;
  readonly #bytes: Buffer;
  /** Each cell's start, end and traits. */
  readonly #marks: Int32Array;

  constructor(lines: ByteLines, capacity: number) {
    this.#lines = lines;
    this.#bytes = lines.bytes;
    this.#marks = new Int32Array(3 * capacity);
  }

  /** The bounds of a quoted cell are those inside its quotes. */
  mark(cell: number, start: number, end: number, traits: number): void {
    const marks = this.#marks;
    marks[3 * cell] = start;
    marks[3 * cell + 1] = end;
    marks[3 * cell + 2] = traits;
  }

  isEmpty(cell: number): boolean {
    return this.#marks[3 * cell] === this.#marks[3 * cell + 1];
  }

  isQuoted(cell: number): boolean {
    return ((this.#marks[3 * cell + 2] as number) & QUOTED) !== 0;
  }

  /** Whether the cell's text is `text`, which takes `size` bytes. */
  equals(cell: number, text: string, size: number): boolean {
    const marks = this.#marks;
    const own = (marks[3 * cell + 1] as number) - (marks[3 * cell] as number);
    const most = (marks[3 * cell + 2] as number) & HAS_DOUBLED_QUOTES ? 2 * size : size;
    return own >= size && own <= most && this.text(cell) === text;
  }

  text(cell: number): string {
    const marks = this.#marks;
    const start = marks[3 * cell] as number;
    const end = marks[3 * cell + 1] as number;
    const traits = (marks[3 * cell + 2] as number) & ~QUOTED;
    if (traits === ASCII) return this.#lines.piece.latin1.slice(start, end);
    return traits === NOT_ASCII ? utf8Of(this.#bytes, start, end) : withSingleQuotes(this.#bytes, start, end);
  }

  integer(cell: number, parse: Parse): unknown {
    const bytes = this.#bytes;
    const start = this.#marks[3 * cell] as number;
    const end = this.#marks[3 * cell + 1] as number;
    const first = bytes[start] === MINUS ? start + 1 : start;
    if (first >= end || end - first > EXACT_DIGITS) return parse(this.text(cell));
    let value = 0;
    for (let at = first; at < end; at++) {
      const digit = (bytes[at] as number) - ZERO;
      if (digit < 0 || digit > 9) return parse(this.text(cell));
      value = value * 10 + digit;
    }
    return first === start ? value : 0 - value;
  }

  /** `usual` has a bit for each number of decimals that needs no parser. */
  decimal(cell: number, parse: Parse, usual: number): unknown {
    const start = this.#marks[3 * cell] as number;
    const end = this.#marks[3 * cell + 1] as number;
    const decimals = decimalsOf(this.#bytes, start, end);
    if (decimals < 0 || ((usual >> decimals) & 1) === 0) return parse(this.text(cell));
    return this.#lines.piece.latin1.slice(start, end);
  }

  date(cell: number, parse: Parse): unknown {
    const start = this.#marks[3 * cell] as number;
    const end = this.#marks[3 * cell + 1] as number;
    if (end - start !== 10 || !isIsoDate(this.#bytes, start)) return parse(this.text(cell));
    return this.#lines.piece.latin1.slice(start, end);
  }
}

/** The text of a quoted cell. The byte at `end` is its closing quote. */
function withSingleQuotes(bytes: Buffer, start: number, end: number): string {
  const quote = bytes[end];
  let length = 0;
  for (let at = start; at < end; at++) {
    const byte = bytes[at] as number;
    undoubled[length++] = byte;
    if (byte === quote) at++;
  }
  return utf8Of(undoubled, 0, length);
}

/** The number of decimals in a short number with no needless zero or sign, or -1. */
function decimalsOf(bytes: Buffer, start: number, end: number): number {
  const first = bytes[start] === MINUS ? start + 1 : start;
  let point = end;
  let digits = 0;
  for (let at = first; at < end; at++) {
    const digit = (bytes[at] as number) - ZERO;
    if (digit >= 0 && digit <= 9) digits |= digit;
    else if (digit === POINT - ZERO && point === end) point = at;
    else return -1;
  }
  if (point <= first || point === end - 1 || end - first > MOST_DECIMALS) return -1;
  if ((point - first > 1 && bytes[first] === ZERO) || (first > start && digits === 0)) return -1;
  return point === end ? 0 : end - point - 1;
}

function isIsoDate(bytes: Buffer, at: number): boolean {
  if (bytes[at + 4] !== MINUS || bytes[at + 7] !== MINUS) return false;
  const year = twoDigits(bytes, at) * 100 + twoDigits(bytes, at + 2);
  return dayExists(year, twoDigits(bytes, at + 5), twoDigits(bytes, at + 8));
}

/** For other bytes than digits it is so negative that no date made from it exists. */
function twoDigits(bytes: Buffer, at: number): number {
  const tens = (bytes[at] as number) - ZERO;
  const ones = (bytes[at + 1] as number) - ZERO;
  return tens >= 0 && tens <= 9 && ones >= 0 && ones <= 9 ? tens * 10 + ones : -10_000;
}
