import type { StandardSchemaV1 } from "@standard-schema/spec";
import { JobDefinitionError } from "../../domain/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import type { Fields, ItemOf, Spelling, TextFieldOptions } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { lineFormat, NO_RECORD, type LineParser } from "../lines/line-format.ts";
import type { TextInput, TextOptions } from "../lines/text-input.ts";
import { checkCount } from "../option-checks.ts";
import { findLayout, type CsvLayout, type LayoutOptions } from "./csv-layout.ts";
import { CsvParser } from "./csv-parser.ts";
import { checkDialect } from "./row-splitter.ts";

export interface CsvReaderOptions extends FileReaderOptions, TextOptions, LayoutOptions, Spelling, TextFieldOptions {
  /** How many lines to pass over first. With `fields`, the header is found below a title without this. */
  readonly skipLines?: number | undefined;
}

/** Reads CSV or TSV. The items are the output of `schema`, or what `fields` describe, or strings keyed by the header. */
export function csvReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: CsvReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function csvReader<F extends Fields>(
  path: InputPath,
  options: CsvReaderOptions & { readonly fields: F },
): ItemReader<ItemOf<F>>;
export function csvReader(path: InputPath, options?: CsvReaderOptions): ItemReader<Record<string, string>>;
export function csvReader(path: InputPath, options: CsvReaderOptions = {}): ItemReader<unknown> {
  checkDialect(options.separator, options.quote);
  checkCount(options.skipLines, "skipLines", 0);
  if (options.header === false && !options.fields) {
    throw new JobDefinitionError("csvReader with `header: false` needs `fields`, to name the columns in their order.");
  }
  const open = async (
    input: TextInput,
    stored: CsvLayout | undefined,
  ): Promise<LineParser<unknown, CsvLayout | undefined>> => {
    if (!stored) await input.skipTo((options.skipLines ?? 0) + 1);
    const layout = stored ?? (await findLayout(input, options));
    return layout
      ? new CsvParser(input, layout, options)
      : { next: () => (input.takeLine(), NO_RECORD), state: () => undefined };
  };
  return fileReader(path, options, lineFormat<unknown, CsvLayout | undefined>("csv", options, open));
}
