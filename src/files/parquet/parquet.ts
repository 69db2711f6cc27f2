import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import { sourceKinds } from "../../item/item-source.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { withPeers } from "../../runtime/own-package.ts";
import { checkChoice, checkCount } from "../../values/option-checks.ts";
import type { Field } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { checkOptionNames } from "../option-names.ts";
import type { DestinationOptions } from "../output/destination.ts";
import { fileWriter } from "../output/file-writer.ts";
import type { FieldsFor } from "../records/record-writer.ts";

export interface ParquetReaderOptions extends FileReaderOptions {
  /** The columns to read. The others are not decoded. */
  readonly columns?: readonly string[] | undefined;
  /** Whether to read binary columns as UTF-8, for files from older tools, which do not mark their text. */
  readonly binaryAsText?: boolean | undefined;
  /** The most bytes that one page may be decompressed to. The default is 256 MiB. */
  readonly maxPageSize?: number | undefined;
}

/** A field, or a type that only Parquet has. Those three may always be null. */
export type ParquetField = Field<unknown> | "double" | "binary" | "json";

type ParquetFields = Readonly<Record<string, ParquetField>>;

export interface ParquetWriterOptions<F = ParquetFields> extends DestinationOptions {
  /** The keys to write, with their types. By default, the keys of the first item, with the types of their table's columns or of their values. */
  readonly fields?: F | undefined;
  /** The default is `"snappy"`. */
  readonly compression?: "snappy" | "gzip" | "none" | undefined;
  /** The most rows in a row group. The default is 10,000, and a larger group takes more memory. */
  readonly rowGroupSize?: number | undefined;
}

/** Reads the rows of a Parquet file. Decimals, dates and times are exact strings. It needs the package hyparquet. */
export function parquetReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: ParquetReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function parquetReader<Item = Record<string, unknown>>(
  path: InputPath,
  options?: ParquetReaderOptions,
): NoInfer<ItemReader<Item>>;
export function parquetReader(path: InputPath, options: ParquetReaderOptions = {}): ItemReader<unknown> {
  checkOptionNames("parquet", options);
  checkCount(options.maxPageSize, "maxPageSize");
  const reader = fileReader<unknown, { readonly row: number }>(path, options, {
    kind: "parquet",
    randomAccess: true,
    async open(file, state, { signal }) {
      const { openRows } = await withPeers("Reading Parquet", "hyparquet", () => import("./parquet-rows.ts"));
      return openRows(file, state?.row ?? 0, options, signal);
    },
  });
  return options.schema ? reader : Object.assign(reader, { describe: () => ({ store: "parquet" as const }) });
}

/** Writes items as the rows of a Parquet file. No value is ever rounded. It needs the package hyparquet-writer. */
export function parquetWriter<Item extends object, F extends ParquetFields = ParquetFields>(
  path: string,
  options?: ParquetWriterOptions<FieldsFor<Item, F>>,
): ItemWriter<Item>;
export function parquetWriter<Item extends object>(path: string, options: ParquetWriterOptions = {}): ItemWriter<Item> {
  checkOptionNames("parquet", options);
  checkChoice(options.compression, "compression", ["snappy", "gzip", "none"]);
  checkCount(options.rowGroupSize, "rowGroupSize");
  for (const [key, field] of Object.entries(options.fields ?? {})) {
    if (typeof field === "string") checkChoice(field, `fields.${key}`, ["double", "binary", "json"]);
  }
  return fileWriter(path, options, "parquet", async (scope) => {
    const { parquetFormat } = await withPeers(
      "Writing Parquet",
      "hyparquet-writer",
      () => import("./parquet-format.ts"),
    );
    return parquetFormat(options, await sourceKinds(scope));
  });
}
