import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import type { Fields, Spelling, TextFieldOptions } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { InputFile } from "../input/input-file.ts";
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
  return fileReader(path, options, csvFormat(options));
}

type CsvFormat = ReturnType<typeof recordFormat<CsvLayout>>;

function csvFormat(options: CsvReaderOptions & Shape): CsvFormat {
  const format: CsvFormat = recordFormat<CsvLayout>("csv", options, (input, scope) => ({
    syntax: csvSyntax(input, options),
    async open(stored) {
      const layout = stored ?? (await findLayout(input, options));
      if (!options.fields || layout.spellings) return new CsvParser(input, layout, options);
      // A position of the first format has no spellings, so they are taken from the start of the file.
      const start = await InputFile.open(input.origin().source, options.bufferSize);
      const first = await format.open(start, undefined, scope).finally(() => start.close());
      return new CsvParser(input, { ...layout, spellings: first.state().parser.layout?.spellings }, options);
    },
  }));
  return format;
}
