export { csvReader, type CsvReaderOptions } from "./csv/csv-reader.ts";
export { csvWriter, type CsvWriterOptions } from "./csv/csv-writer.ts";
export { copybookReader, copybookWriter } from "./copybook/copybook.ts";
export type {
  CopybookChoice,
  CopybookControl,
  CopybookItem,
  CopybookOptions,
  CopybookReaderOptions,
  CopybookValue,
  CopybookWriterOptions,
} from "./copybook/options.ts";
export { field, type Field, type Fields, type ItemOf, type Spelling } from "./fields/field.ts";
export type { FileReaderOptions, InputPath } from "./input/file-reader.ts";
export type { FileWriterOptions, TextWriterOptions } from "./output/file-writer.ts";
export {
  fixedWidthReader,
  type FixedWidthReaderOptions,
  fixedWidthWriter,
  type FixedWidthWriterOptions,
} from "./fixed-width/fixed-width.ts";
export { checkFile, type CheckFileOptions } from "./records/check-file.ts";
export type { ControlRecord, RecordLayout, RecordOf, RecordTypes } from "./records/record-layout.ts";
export { total, type Among, type Total } from "./records/totals.ts";
export { regexReader, type RegexReaderOptions } from "./regex/regex-reader.ts";
export {
  type JsonLinesReaderOptions,
  type JsonReaderOptions,
  type JsonWriterOptions,
  jsonLinesReader,
  jsonReader,
  jsonLinesWriter,
  jsonWriter,
} from "./json/json.ts";
export {
  type XmlElement,
  type XmlReaderOptions,
  type XmlValue,
  type XmlWriterOptions,
  xmlReader,
  xmlWriter,
} from "./xml/xml.ts";
export { type XlsxReaderOptions, type XlsxWriterOptions, xlsxReader, xlsxWriter } from "./xlsx/xlsx.ts";
export {
  type ParquetField,
  type ParquetReaderOptions,
  type ParquetWriterOptions,
  parquetReader,
  parquetWriter,
} from "./parquet/parquet.ts";
export type { ArmoredKeys, DecryptOptions, EncryptOptions, LegacyAlgorithm } from "./packaging/pgp-options.ts";
export type { SortKey } from "./steps/sort-key.ts";
export { matchReader, type AppendOptions, type Match, type MatchOptions } from "./steps/match-reader.ts";
export { mergeReader, type MergeOptions } from "./steps/merge-reader.ts";
export { moveStep, type MoveOptions } from "./steps/move/move-step.ts";
export { sortStep, type SortOptions } from "./steps/sort/sort-step.ts";
export { verbatim, type Verbatim } from "./steps/verbatim.ts";
export { splitWriter, type SplitOptions } from "./steps/split-writer.ts";
export { linesWriter, type LinesWriterOptions } from "./lines/lines-writer.ts";
export type { FileShare } from "./input/many-files-reader.ts";
export { eachFile, type EachFileOptions } from "./partitions/each-file.ts";
export { fileParts, type FileParts, type FilePartsOptions, type FilePart } from "./partitions/file-parts.ts";
export { mergedOutput, type MergedOutput } from "./partitions/merged-output.ts";
export {
  httpsStore,
  s3Store,
  sftpStore,
  type HttpsOptions,
  type S3Options,
  type SftpOptions,
} from "../stores/built-in.ts";
export type {
  FileEntry,
  FileSource,
  FileStore,
  HoldingFolder,
  OpenFile,
  Seal,
  StageOptions,
  Stager,
} from "../stores/file-store.ts";
export { globOf, type Glob } from "../stores/globs.ts";
