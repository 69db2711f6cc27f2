import { JobDefinitionError } from "../../errors/errors.ts";
import type { Newline } from "../lines/line-ends.ts";

/** The characters that give a file its rows and values. */
export interface DialectOptions {
  /** What stands between values. By default it is whichever of comma, semicolon, tab and pipe the file uses. */
  readonly separator?: string | undefined;
  /** The character around values that hold separators or line ends, or false if there is none. */
  readonly quote?: string | false | undefined;
  /** A character that makes the next one plain text, as the backslash does in MySQL's exports. */
  readonly escape?: string | undefined;
}

export function checkDialect({ separator, quote = '"', escape }: DialectOptions): void {
  for (const [option, value] of Object.entries({ separator, quote, escape })) {
    const isLong = option === "separator";
    if (value === undefined || value === false || (isLong ? /^[^\r\n]+$/ : /^[^\r\n]$/).test(value)) continue;
    throw new JobDefinitionError(
      `\`${option}\` must be one character${isLong ? " or more" : ""}, and no line end, not ${JSON.stringify(value)}.`,
    );
  }
  if (quote === escape || [quote, escape].some((mark) => mark && separator?.includes(mark)))
    throw new JobDefinitionError("`separator`, `quote` and `escape` must differ. A doubled quote needs no `escape`.");
}

export function quoteOf({ quote = '"' }: DialectOptions): string {
  return quote || "";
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

/** What these characters stand for after an escape. */
const ESCAPED: Readonly<Record<string, string>> = { 0: "\0", b: "\b", n: "\n", r: "\r", t: "\t", Z: "\x1a" };

/**
 * Splits text into rows as RFC 4180 has it. Beyond that, a quote inside an unquoted value is text, and white space may
 * stand around a quoted one. What it says of a row is good until the next call.
 */
export class RowSplitter {
  /** The first {@link count} are the row's. */
  readonly cells: string[] = [];
  count = 0;
  /** The index after the row's line end, and how many lines the row takes. */
  end = 0;
  lines = 0;
  /** How many of the row's cells are in quotes. */
  quotes = 0;
  /** For each cell, the number of the last row in which it was quoted, so that a row need not clear the others. */
  readonly #quotedIn: number[] = [];
  #row = 0;
  readonly #separator: string;
  /** The code of a separator of one character, or -1. */
  readonly #separatorCode: number;
  readonly #quote: string;
  readonly #quoteCode: number;
  readonly #escape: string | undefined;
  readonly newline: Newline;
  /** The last search for a row's first separator. Rows that have none must not each search to the end. */
  readonly #searched = { text: "", from: 0, found: 0 };

  constructor(separator: string, options: DialectOptions, newline: Newline) {
    const quote = quoteOf(options);
    this.#escape = options.escape;
    this.#separator = separator;
    this.#separatorCode = separator.length === 1 ? separator.charCodeAt(0) : -1;
    this.#quote = quote;
    this.#quoteCode = quote === "" ? -1 : quote.charCodeAt(0);
    this.newline = newline;
  }

  /** Splits the row at `start`. `text` ends with a line end. */
  split(text: string, start: number): RowShape {
    if (this.#escape !== undefined) return this.#splitEscaped(text, start, this.#escape);
    const { cells } = this;
    const separator = this.#separator;
    let lineEnd = text.indexOf(this.newline, start);
    let count = 0;
    let shape: RowShape = "whole";
    this.lines = 1;
    this.quotes = 0;
    for (let at = start; at <= lineEnd; count++) {
      let end: number;
      let cell: string;
      let first = at;
      let code = text.charCodeAt(at);
      while (code === SPACE && !text.startsWith(separator, first)) code = text.charCodeAt(++first);
      if (code === this.#quoteCode) {
        this.#noteQuoted(count);
        let close = text.indexOf(this.#quote, first + 1);
        const firstQuote = close;
        while (close >= 0 && text.charCodeAt(close + 1) === code) close = text.indexOf(this.#quote, close + 2);
        if (close < 0) return "open";
        for (; lineEnd < close; this.lines++) lineEnd = text.indexOf(this.newline, lineEnd + 1);
        cell = text.slice(first + 1, close);
        if (firstQuote < close) cell = cell.split(this.#quote + this.#quote).join(this.#quote);
        end = close + 1;
        if (end < lineEnd && text.charCodeAt(end) !== this.#separatorCode) {
          end = this.#afterPadding(text, end, lineEnd);
          if (end < lineEnd && !text.startsWith(separator, end)) [shape, end] = ["stray", lineEnd];
        }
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
      at = end + separator.length;
    }
    this.count = count;
    this.end = lineEnd + 1;
    return shape;
  }

  /** As {@link split}, a character at a time. */
  #splitEscaped(text: string, start: number, escape: string): RowShape {
    const { newline } = this;
    const [separator, quote] = [this.#separator, this.#quote];
    let shape: RowShape = "whole";
    let [at, count] = [start, 0];
    this.quotes = 0;
    for (; ; at += separator.length) {
      let first = at;
      while (text[first] === " " && !text.startsWith(separator, first)) first++;
      const isQuoted = text[first] === quote;
      const from = isQuoted ? first + 1 : at;
      let cell = "";
      for (at = from; ; at++) {
        const char = text[at];
        if (char === undefined) return "open";
        if (char === escape) cell += ESCAPED[text.charAt(++at)] ?? text.charAt(at);
        else if (isQuoted && char === quote && text[at + 1] === quote) cell += text.charAt(++at);
        else if (isQuoted ? char === quote : this.#endsValue(text, at)) break;
        else cell += char;
      }
      // `\N` is kept for `nullAs`. Any other value with an escape is text, as if it had quotes.
      const written = text.slice(from, at);
      if (!isQuoted && written === `${escape}N`) cell = written;
      if (isQuoted || cell !== written) this.#noteQuoted(count);
      if (count <= MAX_COLUMNS) this.cells[count] = cell;
      count++;
      if (isQuoted) at = this.#afterPadding(text, at + 1, text.indexOf(newline, at));
      if (text.startsWith(separator, at)) continue;
      if (!this.#endsValue(text, at)) shape = "stray";
      break;
    }
    this.count = count;
    this.end = text.indexOf(newline, at) + 1;
    this.lines = 0;
    for (at = start; at < this.end; this.lines++) at = text.indexOf(newline, at) + 1;
    return shape;
  }

  #endsValue(text: string, at: number): boolean {
    if (text.startsWith(this.#separator, at)) return true;
    while (text[at] === "\r" && this.newline !== "\r") at++;
    return text[at] === this.newline;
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
    return !(code > SPACE && code < 128) && this.quotes === 0 && this.isEmptyFrom(0);
  }

  isQuoted(cell: number): boolean {
    return this.quotes > 0 && this.#quotedIn[cell] === this.#row;
  }

  /** Whether the cells from `first` on hold nothing at all, not even quotes. */
  isBareFrom(first: number): boolean {
    for (let cell = first; cell < this.count; cell++) if (this.cells[cell] !== "" || this.isQuoted(cell)) return false;
    return true;
  }

  #noteQuoted(cell: number): void {
    if (this.quotes++ === 0) this.#row++;
    if (cell <= MAX_COLUMNS) this.#quotedIn[cell] = this.#row;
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
    while (at < lineEnd && !text.startsWith(this.#separator, at) && text.charAt(at).trim() === "") at++;
    return at;
  }
}
