import type { StandardSchemaV1 } from "@standard-schema/spec";
import { BatchError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { BadValue } from "../../values/bad-value.ts";
import {
  bindByPosition,
  describeMismatch,
  itemBuilder,
  matchHeader,
  spelledBindings,
  type Binding,
  type Item,
} from "../fields/bindings.ts";
import { field, type FieldContext, type Fields, type Spelling, type TextFieldOptions } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { malformedFile } from "../input/input-errors.ts";
import { NEEDS_MORE, NO_RECORD, type LineParser } from "../lines/line-format.ts";
import type { TextInput } from "../lines/text-input.ts";
import { checkOptionNames, refuseColumns } from "../option-names.ts";
import { recordFormat, type RecordOptions } from "../records/record-format.ts";
import {
  checkFieldsOrTypes,
  PREFIX,
  type ReadItem,
  type ReadRecord,
  type RecordSyntax,
  type RecordTypes,
  type Shape,
} from "../records/record-layout.ts";
import { commaNote } from "./comma-note.ts";
import {
  contextOf,
  findLayout,
  namedWidth,
  quoteOf,
  SEPARATORS,
  type CsvLayout,
  type LayoutOptions,
} from "./csv-layout.ts";
import { checkDialect, RowSplitter } from "./row-splitter.ts";

export interface CsvReaderOptions<Record = never>
  extends FileReaderOptions, RecordOptions<Record>, LayoutOptions, Spelling, TextFieldOptions {}

/** Reads CSV or TSV. The items are the output of `schema`, or what `fields` describe, or strings keyed by the header. */
export function csvReader<
  F extends Fields | undefined = undefined,
  Types extends RecordTypes | undefined = undefined,
  Group extends string | undefined = undefined,
  Schema extends StandardSchemaV1 | undefined = undefined,
>(
  path: InputPath,
  options?: Shape<F, Types, Group, Schema> & Omit<CsvReaderOptions<NoInfer<ReadRecord<F, Types>>>, "fields" | "schema">,
): ItemReader<NoInfer<ReadItem<F, Types, Group, Schema>>>;
export function csvReader(path: InputPath, options: CsvReaderOptions & Shape = {}): ItemReader<unknown> {
  checkOptionNames("csv", options);
  refuseColumns("csvReader", options);
  checkDialect(options.separator, options.quote);
  const isBare = options.header === false;
  checkFieldsOrTypes(isBare ? "csvReader with `header: false`" : "csvReader", options, isBare);
  const format = recordFormat<CsvLayout>("csv", options, (input) => ({
    syntax: csvSyntax(input, options),
    async open(stored) {
      // Only a reader with fields notes how the first rows spell dates and numbers, and later rows cannot settle that.
      if (stored && options.fields && !stored.spellings) {
        throw new BatchError(
          "STEP_CHANGED",
          `${input.origin().source} was read without \`fields\` up to the last commit. Restore the reader, or run the ` +
            "job anew with a different identifying parameter.",
        );
      }
      return csvParser(input, stored ?? (await findLayout(input, options)), options);
    },
  }));
  return fileReader(path, options, format);
}

/** Rows that are known by their first value. Each shows its own separator, as the first one in its line. */
function csvSyntax(input: TextInput, options: LayoutOptions & FieldContext): RecordSyntax {
  const separators = options.separator === undefined ? SEPARATORS : [options.separator];
  const separator = new RegExp(`[${anyOf(separators)}]`);
  const blank = new RegExp(`^[\\s${anyOf(separators)}]*$`);
  const quote = quoteOf(options);
  return {
    isBlank: (line) => blank.test(line),

    singleLinesEnd: singleLinesFinder(input, options.separator ?? "", quote),

    startsWith(line, prefix) {
      const end = line.search(separator);
      const first = (end < 0 ? line : line.slice(0, end)).trim();
      return first === prefix || first === quote + prefix + quote;
    },

    parser(fields) {
      const parsers = new Map<string, LineParser<Item, CsvLayout>>();
      // A spreadsheet fills a header or trailer record to the width of the other rows.
      const width = PREFIX in fields ? Infinity : Object.keys(fields).length;
      return () => {
        const used = separator.exec(input.peekLine())?.[0] ?? options.separator ?? ",";
        const layout = { separator: used, width, ...(used === ";" && { doubtsPoint: true as const }) };
        const parser = parsers.get(used) ?? csvParser(input, layout, { ...options, fields });
        parsers.set(used, parser);
        return parser.next();
      };
    },
  };
}

/** Makes items of the rows below the header. */
function csvParser(
  input: TextInput,
  layout: CsvLayout,
  options: LayoutOptions & FieldContext,
): LineParser<Item, CsvLayout> {
  const { separator, header, spellings } = layout;
  const splitter = new RowSplitter(separator, quoteOf(options), input.newline);
  if (header !== undefined) splitter.split(header + input.newline, 0);
  const titles = splitter.row();
  const bindings = header === undefined ? bindByPosition(options.fields ?? {}) : bindByTitle(titles, options, input);
  /** Cells from here to the layout's width are under no title. They must be empty, and may be left out. */
  const named = header === undefined ? bindings.length : namedWidth(titles);
  const build = itemBuilder(spelledBindings(bindings, spellings), contextOf(layout, options));
  const above = [options.decimalMark ? undefined : commaNote(spellings), header].filter((line) => line !== undefined);

  function fits(): boolean {
    const { count } = splitter;
    return count === named || (count > named && count <= layout.width && splitter.isEmptyFrom(named));
  }

  /** Files that were joined end to end have their header again. */
  function repeatsHeader(): boolean {
    const { cells } = splitter;
    if (titles.length < 2 || cells[1] !== titles[1]) return false;
    return titles.every((title, cell) => title === cells[cell]?.replace(/^\uFEFF/, ""));
  }

  function insideQuotes(): typeof NEEDS_MORE {
    checkSize(input.text.length);
    if (!input.ended) return NEEDS_MORE;
    const origin = { ...input.origin(), raw: input.takeLine() };
    throw malformedFile(
      origin,
      "a quote in this record is never closed. Close it or, if quotes are plain text in this file, set `quote: false`.",
    );
  }

  function checkSize(end: number): void {
    input.checkRecordSize(end, undefined, undefined, "It may have a quote that is never closed. ");
  }

  /**
   * Moves past a malformed row, and throws what is wrong with it. A stray quote runs on to the next quote in the file, so
   * the row is cut short at the first line that it swallowed which is a good row in itself.
   */
  function refuse(hasStrayQuote: boolean): typeof NEEDS_MORE {
    const { end, count } = splitter;
    const { at, line } = input;
    for (input.takeLine(); input.at < end; input.takeLine()) {
      const shape = splitter.split(input.text, input.at);
      // Where the quotes were in order, the line that closes them is the tail of a value, however much it looks like a row.
      const isTail = !hasStrayQuote && splitter.end === end;
      if (shape === "whole" && fits() && !isTail) break;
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
    const expected = `${header === undefined ? "`fields` has" : "the header has"} ${named}`;
    const hint = count < named ? "" : ` A value that holds ${JSON.stringify(separator)} must be quoted.`;
    const title = named === 1 && header !== undefined ? " If a title stands above the header, set `skipLines`." : "";
    const alone =
      named === 1 ? " If the file has one column, set `separator` to a character that it does not use." : "";
    throw new BadValue(
      `The row has ${count} ${count === 1 ? "value" : "values"} where ${expected}.${hint}${title}${alone}`,
    );
  }

  return {
    header: above.join("\n") || undefined,
    singleLinesEnd: singleLinesFinder(input, separator, quoteOf(options)),
    next() {
      const shape = splitter.split(input.text, input.at);
      if (shape === "open") return insideQuotes();
      if (splitter.lines > 1) checkSize(splitter.end);
      const isBlank = splitter.isBlank();
      if (!isBlank && (shape === "stray" || !fits())) return refuse(shape === "stray");
      input.at = splitter.end;
      input.line += splitter.lines;
      return isBlank || repeatsHeader() ? NO_RECORD : build(splitter.cells);
    },
    state: () => layout,
  };
}

function bindByTitle(titles: readonly string[], { fields }: LayoutOptions, input: TextInput): readonly Binding[] {
  const text = field.text();
  if (!fields)
    return titles.slice(0, namedWidth(titles)).map((title, cell) => ({ name: title.trim(), field: text, cell }));
  const match = matchHeader(fields, titles);
  const problem = describeMismatch(match, titles);
  if (problem) throw malformedFile(input.origin(), problem);
  return match.bindings;
}

/** The most text that the pattern sees at once, which bounds the stack that it needs. */
const REACH = 64 * 1024;

/**
 * Finds how far the lines from `input.at` are each a row, much faster than splitting them. A line is one if each of its
 * quotes opens a value, or doubles a quote, and is closed in that line. Any other is left to the parser.
 */
function singleLinesFinder(input: TextInput, separator: string, quote: string): (stop: number) => number {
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
function anyOf(characters: readonly string[]): string {
  return characters.map((character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`).join("");
}
