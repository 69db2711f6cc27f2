import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import type { Fields, Spelling, TextFieldOptions } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { InputFile } from "../input/input-file.ts";
import { checkOptionNames } from "../option-names.ts";
import type { ReadItem, ReadRecord, Shape } from "../records/read-item.ts";
import { recordFormat, type RecordOptions } from "../records/record-format.ts";
import { checkFieldsOrTypes, type RecordTypes } from "../records/record-layout.ts";
import { findLayout, firstRows, type CsvLayout, type LayoutOptions } from "./csv-layout.ts";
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
  checkDialect(options.separator, options.quote);
  checkFieldsOrTypes(
    options.header === false ? "csvReader with `header: false`" : "csvReader",
    options,
    options.header === false,
  );
  const format = csvFormat(options);
  return fileReader(path, options, {
    ...format,
    async open(file, state: Parameters<typeof format.open>[1], scope) {
      const ofThisFile = csvFormat(options);
      if (state && options.fields) {
        // A restart opens the file at its start first, to see the rows that showed how it is spelled.
        const start = await InputFile.open(file.path, options.bufferSize);
        try {
          await ofThisFile.open(start, undefined, scope);
        } finally {
          await start.close();
        }
      }
      return ofThisFile.open(file, state, scope);
    },
  });
}

/** The format of one file. It keeps the first rows from the first time that it is opened. */
function csvFormat(options: CsvReaderOptions & Shape): ReturnType<typeof recordFormat<CsvLayout>> {
  let sample: (readonly string[])[] | undefined;
  return recordFormat<CsvLayout>("csv", options, (input) => ({
    syntax: csvSyntax(input, options),
    async open(stored) {
      const layout = stored ?? (await findLayout(input, options));
      if (options.fields) sample ??= await firstRows(input, layout, options);
      return new CsvParser(input, layout, options, sample);
    },
  }));
}
