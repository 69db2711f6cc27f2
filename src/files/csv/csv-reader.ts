import type { StandardSchemaV1 } from "@standard-schema/spec";
import { BatchError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { takesNullOf } from "../../item/item-source.ts";
import type { Item } from "../fields/bindings.ts";
import type { FieldContext, Fields, Spelling, TextFieldOptions } from "../fields/field.ts";
import { checkTitleOptions } from "../fields/titles.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import type { LineFormat, LineParser } from "../lines/line-format.ts";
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
import { findLayout, type CsvLayout, type LayoutOptions } from "./csv-layout.ts";
import { anyOf, csvParser, singleLinesFinder } from "./csv-parser.ts";
import { checkNullAs } from "./empty-values.ts";
import { SEPARATORS } from "./header-search.ts";
import { checkDialect, quoteOf } from "./row-splitter.ts";
import { sensitiveCells } from "./sensitive-cells.ts";

export interface CsvReaderOptions<Record = never>
  extends FileReaderOptions, RecordOptions<Record>, LayoutOptions, Spelling, TextFieldOptions {
  /** For cells that go straight into a table: `'=1` is that text, and not a formula that a writer has guarded. */
  readonly verbatim?: boolean | undefined;
}

/** What a reader hands over. Strings keyed by the header may be null if an option says how null is written. */
type CsvItem<F, Types, Group, Schema, Null> = [F | Types | Schema, Null] extends [undefined, string]
  ? Record<string, string | null>
  : ReadItem<F, Types, Group, Schema>;

/** Reads CSV or TSV. The items are the output of `schema`, or what `fields` describe, or strings keyed by the header. */
export function csvReader<
  F extends Fields | undefined = undefined,
  Types extends RecordTypes | undefined = undefined,
  Group extends string | undefined = undefined,
  Schema extends StandardSchemaV1 | undefined = undefined,
  Null extends string | undefined = undefined,
>(
  path: InputPath,
  options?: Shape<F, Types, Group, Schema> &
    Omit<CsvReaderOptions<NoInfer<ReadRecord<F, Types>>>, "fields" | "schema"> & {
      readonly nullAs?: Null;
      readonly escape?: Null;
    },
): NoInfer<ItemReader<CsvItem<F, Types, Group, Schema, Null>>>;
export function csvReader(path: InputPath, given: CsvReaderOptions & Shape = {}): ItemReader<unknown> {
  checkOptionNames("csv", given);
  const options = { ...given, nullAs: given.nullAs ?? (given.escape && `${given.escape}N`) };
  refuseColumns("csvReader", options);
  checkDialect(options);
  checkTitleOptions(options);
  checkNullAs(options, options.separator);
  const isBare = options.header === false;
  checkFieldsOrTypes(isBare ? "csvReader with `header: false`" : "csvReader", options, isBare);
  const reader = fileReader(path, options, { ...csvFormat(options), sensitiveSpans: sensitiveCells(options) });
  const isUntyped = [options.fields, options.types, options.schema].every((each) => each === undefined);
  const source = { store: "csv", isVerbatim: options.verbatim } as const;
  return isUntyped ? Object.assign(reader, { describe: () => source }) : reader;
}

export function csvFormat(options: CsvReaderOptions & Shape): LineFormat {
  return recordFormat<CsvLayout>("csv", options, (input, scope) => ({
    syntax: csvSyntax(input, options),
    async open(stored, classifier) {
      // Only a reader with fields notes how the first rows spell dates and numbers, and later rows cannot settle that.
      if (stored && options.fields && !stored.spellings) {
        throw new BatchError(
          "STEP_CHANGED",
          `${input.origin().source} was read without \`fields\` up to the last commit. Restore the reader, or run the ` +
            "job anew with a different identifying parameter.",
        );
      }
      return csvParser(input, stored ?? (await findLayout(input, options, classifier)), options, takesNullOf(scope));
    },
  }));
}

/** Rows that are known by their first value. Each shows its own separator, as the first one in its line. */
function csvSyntax(input: TextInput, options: LayoutOptions & FieldContext): RecordSyntax {
  const separators = options.separator === undefined ? SEPARATORS : [options.separator];
  const separator = new RegExp(separators.map((each) => anyOf(each.split(""))).join("|"));
  const blank = new RegExp(`^[\\s${anyOf(separators.join("").split(""))}]*$`);
  const quote = quoteOf(options);
  return {
    isBlank: (line) => blank.test(line),

    singleLinesEnd: singleLinesFinder(input, options.separator ?? "", options),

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
        let parser = parsers.get(used);
        if (!parser) {
          const layout: CsvLayout = {
            separator: used,
            width,
            ...(Object.values(fields).at(-1)?.isOptional && { endsEmpty: true }),
            ...(used === ";" && { doubtsPoint: true }),
          };
          parsers.set(used, (parser = csvParser(input, layout, { ...options, fields })));
        }
        return parser.next();
      };
    },
  };
}
