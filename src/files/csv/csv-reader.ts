import type { StandardSchemaV1 } from "@standard-schema/spec";
import { BatchError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import type { Fields, Spelling, TextFieldOptions } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { checkOptionNames, refuseOption } from "../option-names.ts";
import { recordFormat, type RecordOptions } from "../records/record-format.ts";
import {
  checkFieldsOrTypes,
  type ReadItem,
  type ReadRecord,
  type RecordTypes,
  type Shape,
} from "../records/record-layout.ts";
import { findLayout, type CsvLayout, type LayoutOptions } from "./csv-layout.ts";
import { CsvParser } from "./csv-parser.ts";
import { csvSyntax } from "./csv-syntax.ts";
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
