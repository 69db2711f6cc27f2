import { BadValue } from "../../values/bad-value.ts";
import { field, type FieldContext } from "../fields/field.ts";
import {
  bindByPosition,
  describeMismatch,
  itemBuilder,
  matchHeader,
  spelledBindings,
  type Binding,
  type Item,
} from "../fields/bindings.ts";
import { malformedFile } from "../input/input-errors.ts";
import { NEEDS_MORE, NO_RECORD, type LineParser } from "../lines/line-format.ts";
import type { TextInput } from "../lines/text-input.ts";
import { commaNote } from "./comma-note.ts";
import { contextOf, namedWidth, quoteOf, type CsvLayout, type LayoutOptions } from "./csv-layout.ts";
import { RowSplitter } from "./row-splitter.ts";

/** Makes items of the rows below the header. */
export class CsvParser implements LineParser<Item, CsvLayout> {
  readonly header: string | undefined;
  readonly singleLinesEnd: (stop: number) => number;
  readonly #input: TextInput;
  readonly #layout: CsvLayout;
  readonly #splitter: RowSplitter;
  readonly #titles: readonly string[];
  /** Cells from here to the layout's width are under no title. They must be empty, and may be left out. */
  readonly #named: number;
  readonly #build: (cells: readonly string[]) => Item;

  constructor(input: TextInput, layout: CsvLayout, options: LayoutOptions & FieldContext) {
    const above = [options.decimalMark ? undefined : commaNote(layout.spellings), layout.header];
    this.header = above.filter((line) => line !== undefined).join("\n") || undefined;
    this.singleLinesEnd = singleLinesFinder(input, layout.separator, quoteOf(options));
    this.#input = input;
    this.#layout = layout;
    this.#splitter = new RowSplitter({ separator: layout.separator, quote: quoteOf(options) }, input.newline);
    if (layout.header !== undefined) this.#splitter.split(layout.header + input.newline, 0);
    const titles = this.#splitter.row();
    const bindings = this.#bind(titles, options);
    this.#titles = titles.length > 1 ? titles : [];
    this.#named = layout.header === undefined ? bindings.length : namedWidth(titles);
    this.#build = itemBuilder(spelledBindings(bindings, layout.spellings), contextOf(layout, options));
  }

  next(): Item | typeof NO_RECORD | typeof NEEDS_MORE {
    const input = this.#input;
    const splitter = this.#splitter;
    const shape = splitter.split(input.text, input.at);
    if (shape === "open") return this.#insideQuotes();
    if (splitter.lines > 1) this.#checkSize(splitter.end);
    const isBlank = splitter.isBlank();
    if (!isBlank && (shape === "stray" || !this.#fits())) return this.#refuse(shape === "stray");
    input.at = splitter.end;
    input.line += splitter.lines;
    return isBlank || this.#repeatsHeader() ? NO_RECORD : this.#build(splitter.cells);
  }

  state(): CsvLayout {
    return this.#layout;
  }

  #bind(titles: readonly string[], { fields }: LayoutOptions): readonly Binding[] {
    if (this.#layout.header === undefined) return bindByPosition(fields ?? {});
    const text = field.text();
    if (!fields)
      return titles.slice(0, namedWidth(titles)).map((title, cell) => ({ name: title.trim(), field: text, cell }));
    const match = matchHeader(fields, titles);
    const problem = describeMismatch(match, titles);
    if (problem) throw malformedFile(this.#input.origin(), problem);
    return match.bindings;
  }

  #fits(): boolean {
    const { count } = this.#splitter;
    const { width } = this.#layout;
    if (count === this.#named) return true;
    return count > this.#named && count <= width && this.#splitter.isEmptyFrom(this.#named);
  }

  /** Files that were joined end to end have their header again. */
  #repeatsHeader(): boolean {
    const { cells } = this.#splitter;
    return (
      cells[1] === this.#titles[1] &&
      this.#titles.length > 0 &&
      this.#titles.every((title, cell) => title === cells[cell]?.replace(/^\uFEFF/, ""))
    );
  }

  #insideQuotes(): typeof NEEDS_MORE {
    const input = this.#input;
    this.#checkSize(input.text.length);
    if (!input.ended) return NEEDS_MORE;
    const origin = { ...input.origin(), raw: input.takeLine() };
    throw malformedFile(
      origin,
      "a quote in this record is never closed. Close it or, if quotes are plain text in this file, set `quote: false`.",
    );
  }

  #checkSize(end: number): void {
    this.#input.checkRecordSize(end, undefined, undefined, "It may have a quote that is never closed. ");
  }

  /**
   * Moves past a malformed row, and throws what is wrong with it. A stray quote runs on to the next quote in the file, so
   * the row is cut short at the first line that it swallowed which is a good row in itself.
   */
  #refuse(hasStrayQuote: boolean): typeof NEEDS_MORE {
    const input = this.#input;
    const splitter = this.#splitter;
    const { end, count } = splitter;
    const { at, line } = input;
    for (input.takeLine(); input.at < end; input.takeLine()) {
      const shape = splitter.split(input.text, input.at);
      // Where the quotes were in order, the line that closes them is the tail of a value, however much it looks like a row.
      const isTail = !hasStrayQuote && splitter.end === end;
      if (shape === "whole" && this.#fits() && !isTail) break;
      if (shape === "open" && !input.ended) {
        input.rewind(at, line);
        return NEEDS_MORE;
      }
    }
    if (hasStrayQuote || input.at < end) {
      throw new BadValue(
        "A quote is out of place. A quoted value must end at a separator, with each quote inside it doubled.",
      );
    }
    const expected = `${this.#layout.header === undefined ? "`fields` has" : "the header has"} ${this.#named}`;
    const hint =
      count < this.#named ? "" : ` A value that holds ${JSON.stringify(this.#layout.separator)} must be quoted.`;
    const title =
      this.#named === 1 && this.#layout.header !== undefined
        ? " If a title stands above the header, set `skipLines`."
        : "";
    const alone =
      this.#named === 1 ? " If the file has one column, set `separator` to a character that it does not use." : "";
    throw new BadValue(
      `The row has ${count} ${count === 1 ? "value" : "values"} where ${expected}.${hint}${title}${alone}`,
    );
  }
}

/** The most text that the pattern sees at once, which bounds the stack that it needs. */
const REACH = 64 * 1024;

/**
 * Finds how far the lines from `input.at` are each a row, much faster than splitting them. A line is one if each of its
 * quotes opens a value, or doubles a quote, and is closed in that line. Any other is left to the parser.
 */
export function singleLinesFinder(input: TextInput, separator: string, quote: string): (stop: number) => number {
  if (quote === "") return (stop) => stop;
  const [mark, end] = [anyOf([quote]), anyOf([input.newline])];
  const text = `[^${mark}${end}]*`;
  const opening = `(?<![^${anyOf(separator.split(""))}${mark}${end}])${mark}`;
  const restOfLine = new RegExp(`(?:${opening}${text}${mark}${text})+${end}`, "y");
  return (stop) => {
    const next = input.text.slice(input.at, Math.min(stop, input.at + REACH));
    let at = next.indexOf(quote);
    for (; at >= 0; at = next.indexOf(quote, restOfLine.lastIndex)) {
      restOfLine.lastIndex = at;
      if (!restOfLine.test(next)) break;
    }
    return input.at + next.lastIndexOf(input.newline, at < 0 ? next.length : at) + 1;
  };
}

/** The characters as they may stand anywhere in a pattern. */
export function anyOf(characters: readonly string[]): string {
  return characters.map((character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`).join("");
}
