import type { Field } from "../fields/field.ts";
import type { FileReaderOptions } from "../input/file-reader.ts";
import type { DestinationOptions } from "../output/destination.ts";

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

export interface ParquetWriterOptions extends DestinationOptions {
  /** The keys to write, with their types. By default, the keys of the first item, with the types of their values. */
  readonly fields?: Readonly<Record<string, ParquetField>> | undefined;
  /** The default is `"snappy"`. */
  readonly compression?: "snappy" | "gzip" | "none" | undefined;
  /** The most rows in a row group. The default is 50,000. */
  readonly rowGroupSize?: number | undefined;
}
