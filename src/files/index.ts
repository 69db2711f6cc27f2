export { csvReader, type CsvReaderOptions } from "./csv/csv-reader.ts";
export { csvWriter, type CsvWriterOptions } from "./csv/csv-writer.ts";
export { field, type Field, type Fields, type ItemOf, type Spelling } from "./fields/field.ts";
export type { FileReaderOptions, InputPath } from "./input/file-reader.ts";
export type { FileWriterOptions, TextWriterOptions } from "./output/file-writer.ts";
