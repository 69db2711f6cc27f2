import { JobDefinitionError } from "../../errors/errors.ts";
import type { Newline } from "../lines/line-ends.ts";

export function checkDialect(separator: string | undefined, quote: string | false | undefined = '"'): void {
  for (const [option, value] of Object.entries({ separator, quote })) {
    if (value === undefined || value === false || /^[^\r\n]$/.test(value)) continue;
    throw new JobDefinitionError(`\`${option}\` must be one character, and no line end, not ${JSON.stringify(value)}.`);
  }
  if (separator === quote) throw new JobDefinitionError("`separator` and `quote` must differ.");
}

/**
 * - `whole`: a well-formed row.
 * - `stray`: something other than a separator follows a closing quote. The row is taken to end with that line.
 * - `open`: the text ends inside quotes.
 */
export type RowShape = "whole" | "stray" | "open";

/** More than any database or spreadsheet has. Cells past it are counted and not kept. */
export const MAX_COLUMNS = 100_000;

const [RETURN, SPACE] = [13, 32];

/**
 * Splits text into rows as RFC 4180 has it. Beyond that, a quote inside an unquoted value is text, and spaces may
 * stand around a quoted one. What it says of a row is good until the next call.
 */
export class RowSplitter {
  /** The first {@link count} are the row's. */
  readonly cells: string[] = [];
  count = 0;
  /** The index after the row's line end, and how many lines the row takes. */
  end = 0;
  lines = 0;
  hasQuotes = false;
  readonly #separator: string;
  readonly #quote: string;
  readonly #quoteCode: number;
  readonly newline: Newline;
  /** The last search for a row's first separator. Rows that have none must not each search to the end. */
  readonly #searched = { text: "", from: 0, found: 0 };

  /** `quote` is empty if nothing is quoted. */
  constructor(separator: string, quote: string, newline: Newline) {
    this.#separator = separator;
    this.#quote = quote;
    this.#quoteCode = quote === "" ? -1 : quote.charCodeAt(0);
    this.newline = newline;
  }

  /** Splits the row at `start`. `text` ends with a line end. */
  split(text: string, start: number): RowShape {
    const { cells } = this;
    const separator = this.#separator;
    let lineEnd = text.indexOf(this.newline, start);
    let count = 0;
    let shape: RowShape = "whole";
    this.lines = 1;
    this.hasQuotes = false;
    for (let at = start; at <= lineEnd; count++) {
      let end: number;
      let cell: string;
      let first = at;
      let code = text.charCodeAt(at);
      while (code === SPACE && separator !== " ") code = text.charCodeAt(++first);
      if (code === this.#quoteCode) {
        this.hasQuotes = true;
        let close = text.indexOf(this.#quote, first + 1);
        const firstQuote = close;
        while (close >= 0 && text.charCodeAt(close + 1) === code) close = text.indexOf(this.#quote, close + 2);
        if (close < 0) return "open";
        for (; lineEnd < close; this.lines++) lineEnd = text.indexOf(this.newline, lineEnd + 1);
        cell = text.slice(first + 1, close);
        if (firstQuote < close) cell = cell.split(this.#quote + this.#quote).join(this.#quote);
        end = this.#afterPadding(text, close + 1, lineEnd);
        if (end < lineEnd && text[end] !== separator) [shape, end] = ["stray", lineEnd];
      } else {
        end = count === 0 ? this.#firstSeparator(text, at) : text.indexOf(separator, at);
        let last = end;
        if (end < 0 || end > lineEnd) {
          last = end = lineEnd;
          while (last > at && text.charCodeAt(last - 1) === RETURN) last--;
        }
        cell = text.slice(at, last);
      }
      if (count <= MAX_COLUMNS) cells[count] = cell;
      at = end + 1;
    }
    this.count = count;
    this.end = lineEnd + 1;
    return shape;
  }

  /** A copy of the row's cells. */
  row(): string[] {
    return this.cells.slice(0, this.count);
  }

  /** Whether the cells from `first` on hold nothing but white space. */
  isEmptyFrom(first: number): boolean {
    for (let cell = first; cell < this.count; cell++) if (this.cells[cell]?.trim() !== "") return false;
    return true;
  }

  /** Whether the row is an empty line, or a spreadsheet's empty row. `""` is how a row of empty values is written. */
  isBlank(): boolean {
    const code = this.cells[0]?.charCodeAt(0) ?? 0;
    return !(code > SPACE && code < 128) && !this.hasQuotes && this.isEmptyFrom(0);
  }

  #firstSeparator(text: string, at: number): number {
    const searched = this.#searched;
    if (at < searched.from || at > searched.found || text !== searched.text) {
      const found = text.indexOf(this.#separator, at);
      searched.from = at;
      searched.found = found < 0 ? text.length : found;
    }
    // It is assigned even if equal, because the same string compares at once and an equal copy character by character.
    searched.text = text;
    return searched.found;
  }

  #afterPadding(text: string, at: number, lineEnd: number): number {
    while (at < lineEnd && text[at] !== this.#separator && (text[at] === " " || text[at] === "\r")) at++;
    return at;
  }
}
