import { fourOf, hasInk, markEnd, plainEnd } from "../../values/byte-scan.ts";
import { ASCII, ByteCells, HAS_DOUBLED_QUOTES, NOT_ASCII, QUOTED } from "../fields/byte-cells.ts";
import type { ByteLines } from "../lines/byte-lines.ts";
import { quoteOf, type DialectOptions, type RowShape } from "./row-splitter.ts";

const LINE_FEED = 10;
const RETURN = 13;
const SPACE = 32;

/** In place of the index at which a value stops. */
const OPEN = -1;
const ODD = -2;

/** Marks for more cells would take more memory than the lines. */
const MAX_CELLS = 4096;

/**
 * Splits rows as a RowSplitter does, in bytes and without making strings. It calls `stray` whatever it leaves to that:
 * white space around quotes, a row that may be blank, and one with more cells than it has room for.
 */
export class RowScanner {
  readonly cells: ByteCells;
  count = 0;
  /** The index after the row's line end, and how many lines the row takes. */
  end = 0;
  lines = 0;
  readonly #input: ByteLines;
  readonly #capacity: number;
  readonly #separator: number;
  /** Without quotes, this is the separator too, which is always looked for first. */
  readonly #quote: number;

  /** Undefined unless the separator and the quote are each one byte, and there is no escape. */
  static of(input: ByteLines, separator: string, options: DialectOptions, capacity: number): RowScanner | undefined {
    const quote = quoteOf(options);
    const fits = Buffer.byteLength(separator) === 1 && /^[!-~]?$/.test(quote) && options.escape === undefined;
    if (!fits || capacity > MAX_CELLS) return undefined;
    return new RowScanner(input, separator.charCodeAt(0), (quote || separator).charCodeAt(0), capacity);
  }

  private constructor(input: ByteLines, separator: number, quote: number, capacity: number) {
    this.cells = new ByteCells(input, capacity);
    this.#input = input;
    this.#capacity = capacity;
    this.#separator = separator;
    this.#quote = quote;
  }

  /** Marks the cells of the row that the input stands at, and does not move it. */
  split(): RowShape {
    const { bytes, view, at: start } = this.#input;
    const { cells } = this;
    const separator = this.#separator;
    const separators = fourOf(separator);
    const quotes = fourOf(this.#quote);
    const capacity = this.#capacity;
    this.lines = 1;
    for (let cell = 0, at = start; cell < capacity; cell++) {
      let stop = bytes[at] === separator ? at : plainEnd(view, at, separators, quotes);
      let byte = bytes[stop];
      if (byte === separator || byte === LINE_FEED) cells.mark(cell, at, stop, ASCII);
      else {
        stop = bytes[at] === this.#quote ? this.#markQuoted(cell, at) : this.#markUnquoted(cell, at, stop);
        if (stop < 0) return stop === OPEN ? "open" : "stray";
        byte = bytes[stop];
      }
      at = stop + 1;
      if (byte !== LINE_FEED) continue;
      this.count = cell + 1;
      this.end = at;
      return hasInk(bytes, start, at, separator) ? "whole" : "stray";
    }
    return "stray";
  }

  /** Goes on from `stop`, and gives the index of the separator or line feed after the value. */
  #markUnquoted(cell: number, start: number, stop: number): number {
    const { bytes, view } = this.#input;
    const separators = fourOf(this.#separator);
    const quotes = fourOf(this.#quote);
    let traits = ASCII;
    let byte = bytes[stop] as number;
    for (; byte !== this.#separator && byte !== LINE_FEED; byte = bytes[stop] as number) {
      if (byte >= 0x80) traits = NOT_ASCII;
      else if (byte === this.#quote && bytes[start] === SPACE) return ODD;
      stop =
        traits === ASCII ? plainEnd(view, stop + 1, separators, quotes) : markEnd(view, stop + 1, separators, quotes);
    }
    let end = stop;
    if (byte === LINE_FEED) while (end > start && bytes[end - 1] === RETURN) end--;
    this.cells.mark(cell, start, end, traits);
    return stop;
  }

  #markQuoted(cell: number, start: number): number {
    const { bytes, view, end } = this.#input;
    const quote = this.#quote;
    const quotes = fourOf(quote);
    let traits = QUOTED;
    let at = start + 1;
    for (; ; at++) {
      at = traits & NOT_ASCII ? markEnd(view, at, quotes, quotes) : plainEnd(view, at, quotes, quotes);
      const byte = bytes[at] as number;
      if (byte === quote) {
        if (bytes[++at] !== quote) break;
        traits |= HAS_DOUBLED_QUOTES;
      } else if (byte === LINE_FEED) {
        if (at + 1 === end) return OPEN;
        this.lines++;
      } else if (byte >= 0x80) traits |= NOT_ASCII;
    }
    this.cells.mark(cell, start + 1, at - 1, traits);
    if (bytes[at] === RETURN && bytes[at + 1] === LINE_FEED) at++;
    return bytes[at] === this.#separator || bytes[at] === LINE_FEED ? at : ODD;
  }
}
