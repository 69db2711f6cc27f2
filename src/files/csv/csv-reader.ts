import type { StandardSchemaV1 } from "@standard-schema/spec";
import { BatchError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import type { FieldContext, Fields, Spelling, TextFieldOptions } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import type { TextInput } from "../lines/text-input.ts";
import { checkOptionNames, refuseOption } from "../option-names.ts";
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
import { findLayout, quoteOf, SEPARATORS, type CsvLayout, type LayoutOptions } from "./csv-layout.ts";
import { anyOf, CsvParser, singleLinesFinder } from "./csv-parser.ts";
import { checkDialect } from "./row-splitter.ts";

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
  refuseOption(
    options,
    "columns",
    "csvReader takes its columns as `fields`, with `header: false` if there are no titles.",
  );
  checkDialect(options.separator, options.quote);
  checkFieldsOrTypes(
    options.header === false ? "csvReader with `header: false`" : "csvReader",
    options,
    options.header === false,
  );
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
      return new CsvParser(input, stored ?? (await findLayout(input, options)), options);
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
      const parsers = new Map<string, CsvParser>();
      // A spreadsheet fills a header or trailer record to the width of the other rows.
      const width = PREFIX in fields ? Infinity : Object.keys(fields).length;
      return () => {
        const used = separator.exec(input.peekLine())?.[0] ?? options.separator ?? ",";
        const layout = { separator: used, width, ...(used === ";" && { doubtsPoint: true as const }) };
        const parser = parsers.get(used) ?? new CsvParser(input, layout, { ...options, fields });
        parsers.set(used, parser);
        return parser.next();
      };
    },
  };
}
