import type { TakesNull } from "../../item/item-source.ts";
import { BadValue } from "../../values/bad-value.ts";
import { byteItemBuilder, itemBuilder, spelledBindings, type Binding, type Item } from "../fields/bindings.ts";
import { ASCII } from "../fields/byte-cells.ts";
import type { FieldContext } from "../fields/field.ts";
import { malformedFile } from "../input/input-errors.ts";
import type { ByteLines } from "../lines/byte-lines.ts";
import { NEEDS_MORE, NO_RECORD, type LineParser } from "../lines/line-format.ts";
import { RUNS_ON, UNUSUAL, type Scan } from "../lines/scanning.ts";
import type { TextInput } from "../lines/text-input.ts";
import { columnsOf, contextOf, spellingOf, type CsvLayout, type LayoutOptions } from "./csv-layout.ts";
import { allNullDoubt, withNullAs } from "./empty-values.ts";
import { equalsHeader, isHeaderAgain } from "./repeated-header.ts";
import { describeStrayQuote, escapeAdvice, misfitFinder } from "./row-fit.ts";
import { RowScanner } from "./row-scanner.ts";
import { MAX_COLUMNS, quoteOf, RowSplitter, type DialectOptions } from "./row-splitter.ts";
import type { Cells } from "./sample-rows.ts";

/** Makes items of the rows below the header. */
export function csvParser(
  input: TextInput,
  layout: CsvLayout,
  options: LayoutOptions & FieldContext,
  takesNull?: TakesNull,
): LineParser<Item, CsvLayout> {
  const { separator, header, spellings, unused = [] } = layout;
  const splitter = new RowSplitter(separator, options, input.newline);
  const columns = columnsOf(header === undefined ? [] : rowsOf(header, splitter), unused, options, input);
  const { named, total } = columns;
  const bindingsIn = (row: Pick<RowSplitter, "isQuoted">): Binding[] =>
    spelledBindings(columns.bindings, spellings).map((each) => {
      if (options.nullAs !== undefined) return withNullAs(each, row, options.nullAs, each.field.isOptional);
      return takesNull?.(each.name) ? withNullAs(each, row, "", true) : each;
    });
  const build = itemBuilder(bindingsIn(splitter), contextOf(layout, options));
  const misfitOf = misfitFinder(columns, layout, options);
  const hasUnused = unused.length > 0;
  const [firstTitles, moreTitles] = columns.header;
  const secondTitle = firstTitles?.[1];
  const nullDoubt = allNullDoubt(columns.bindings, options, takesNull);
  let isEven = named === total;

  function misfit(): string | undefined {
    const { count } = splitter;
    const isPlain = count === named || (count > named && count <= layout.width && splitter.isEmptyFrom(named));
    if (isPlain && !hasUnused) return undefined;
    return count > MAX_COLUMNS
      ? `The row has ${count} values, and the limit is ${MAX_COLUMNS}.`
      : misfitOf(splitter.row(), (cell) => splitter.isQuoted(cell));
  }

  function isAllNull(): boolean {
    return options.nullAs === "" && splitter.count === named && splitter.isBareFrom(0);
  }

  function repeatsHeader(): boolean {
    const { cells } = splitter;
    // The second value spares most rows the comparison. The first may have a byte order mark.
    if (secondTitle === undefined || (cells[1] !== secondTitle && moreTitles === undefined)) return false;
    return equalsHeader(columns.header, splitter.row()) && isHeaderAgain(cells, layout.headerTwin, build, options);
  }

  function insideQuotes(): typeof NEEDS_MORE {
    checkSize(input.text.length);
    if (!input.ended) return NEEDS_MORE;
    const origin = { ...input.origin(), raw: input.takeLine() };
    const advice = "Close it or, if quotes are plain text in this file, set `quote: false`.";
    throw malformedFile(
      origin,
      `a quote in this record is never closed. ${escapeAdvice(origin.raw, options) ?? advice}`,
    );
  }

  function checkSize(end: number): void {
    input.checkRecordSize(end, undefined, undefined, "It may have a quote that is never closed. ");
  }

  /**
   * Moves past a malformed row, and throws what is wrong with it. A stray quote runs on to the next quote in the file, so
   * the row is cut short at the first line that it swallowed which is a good row in itself. Without a `fault`, it has such a quote.
   */
  function refuse(fault: string | undefined): typeof NEEDS_MORE {
    const hasStrayQuote = fault === undefined;
    const { end } = splitter;
    const { at, line } = input;
    for (input.takeLine(); input.at < end; input.takeLine()) {
      const shape = splitter.split(input.text, input.at);
      // Where the quotes were in order, the line that closes them is the tail of a value, however much it looks like a row.
      const isTail = !hasStrayQuote && splitter.end === end;
      if (shape === "whole" && splitter.count >= named && misfit() === undefined && !isTail) break;
      if (shape === "open" && !input.ended) {
        input.rewind(at, line);
        return NEEDS_MORE;
      }
    }
    if (fault !== undefined && input.at >= end) throw new BadValue(fault);
    throw new BadValue(describeStrayQuote(input.text.slice(at, input.at), options));
  }

  /** Takes the rows that plainly fit the columns. It must leave to `next` every row that it does more with than build. */
  function scanner(lines: ByteLines): Scan<Item> | undefined {
    if (moreTitles || layout.width < named || (secondTitle !== undefined && named < 2)) return undefined;
    const rows = RowScanner.of(lines, separator, options, layout.width);
    const buildFrom = rows && byteItemBuilder(bindingsIn(rows.cells), contextOf(layout, options));
    if (!buildFrom) return undefined;
    const { cells } = rows;
    const titleSize = Buffer.byteLength(secondTitle ?? "");
    const fits = (count: number): boolean => {
      if (count < named && (!options.ragged || options.nullAs)) return false;
      for (let cell = count; cell < named; cell++) cells.mark(cell, 0, 0, ASCII);
      for (let cell = named; cell < count; cell++) if (!cells.isEmpty(cell)) return false;
      isEven &&= count === named;
      return unused.every((cell) => cells.isEmpty(cell));
    };
    return () => {
      const shape = rows.split();
      if (shape !== "whole") return shape === "open" ? RUNS_ON : UNUSUAL;
      if ((rows.count !== named || hasUnused) && !fits(rows.count)) return UNUSUAL;
      if (secondTitle !== undefined && cells.equals(1, secondTitle, titleSize)) return UNUSUAL;
      if (nullDoubt && cells.isQuoted(0) && cells.isEmpty(0)) return UNUSUAL;
      lines.at = rows.end;
      lines.line += rows.lines;
      return buildFrom(cells);
    };
  }

  return {
    header,
    scanner,
    isEven: () => isEven,
    spelling: spellingOf(layout, total, options),
    singleLinesEnd: singleLinesFinder(input, separator, options),
    next() {
      const shape = splitter.split(input.text, input.at);
      if (shape === "open") return insideQuotes();
      if (splitter.lines > 1) checkSize(splitter.end);
      const isBlank = splitter.isBlank() && !isAllNull();
      if (shape === "stray") return refuse(undefined);
      if (!isBlank && (splitter.count !== named || hasUnused)) {
        const fault = misfit();
        if (fault !== undefined) return refuse(fault);
        isEven &&= splitter.count === named;
        for (let cell = splitter.count; cell < named; cell++) splitter.cells[cell] = options.nullAs ?? "";
      }
      input.at = splitter.end;
      input.line += splitter.lines;
      if (nullDoubt && splitter.isQuoted(0) && splitter.cells[0] === "" && splitter.isBareFrom(1)) throw nullDoubt;
      return isBlank || repeatsHeader() ? NO_RECORD : build(splitter.cells);
    },
    state: () => layout,
  };
}

function rowsOf(header: string, splitter: RowSplitter): Cells[] {
  const text = header + splitter.newline;
  const rows: Cells[] = [];
  for (let at = 0; at < text.length && splitter.split(text, at) !== "open"; at = splitter.end)
    rows.push(splitter.row());
  return rows;
}

/** The most text that the pattern sees at once, which bounds the stack that it needs. */
const REACH = 64 * 1024;

/**
 * Finds how far the lines from `input.at` are each a row, much faster than splitting them. A line is one if each of its
 * quotes opens a value, or doubles a quote, and is closed in that line. Any other is left to the parser.
 */
export function singleLinesFinder(
  input: TextInput,
  separator: string,
  options: DialectOptions,
): (stop: number) => number {
  if (options.escape !== undefined) return () => 0;
  const quote = quoteOf(options);
  if (quote === "") return (stop) => stop;
  const [mark, end] = [anyOf([quote]), anyOf([input.newline])];
  const text = `[^${mark}${end}]*`;
  const opening = `(?<![^${anyOf(separator.length === 1 ? [separator] : [])}${mark}${end}])${mark}`;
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
