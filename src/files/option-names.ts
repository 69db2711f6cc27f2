import { JobDefinitionError } from "../errors/errors.ts";
import { checkKeys } from "../values/option-checks.ts";
import type * as Files from "./index.ts";
import type { Shape } from "./records/record-layout.ts";

/** A format's reader and writer know the same names, so that one object can describe a file to both. */
interface OptionsOf {
  csv: Files.CsvReaderOptions & Shape & Files.CsvWriterOptions<never>;
  "fixed width": Files.FixedWidthReaderOptions & Shape & Files.FixedWidthWriterOptions<never>;
  regex: Files.RegexReaderOptions;
  lines: Files.LinesWriterOptions;
  json: Files.JsonReaderOptions & Files.JsonWriterOptions;
  "json lines": Files.JsonLinesReaderOptions & Files.TextWriterOptions;
  xml: Files.XmlReaderOptions & Files.XmlWriterOptions;
  xlsx: Files.XlsxReaderOptions & Files.XlsxWriterOptions<never>;
  parquet: Files.ParquetReaderOptions & Files.ParquetWriterOptions;
  fileParts: Files.FilePartsOptions;
  eachFile: Files.EachFileOptions;
}

const INPUT = ["allowNoFiles", "bufferSize", "schema"] as const;
const OUTPUT = ["itemsPerFile", "overwrite"] as const;
const TEXT_INPUT = [...INPUT, "encoding", "maxRecordSize"] as const;
const TEXT_OUTPUT = [...OUTPUT, "encoding", "bom", "gzip"] as const;
const TEXT = [...TEXT_INPUT, ...TEXT_OUTPUT] as const;
const FIELDS = ["fields", "currency", "dateOrder", "decimalMark", "nulls", "trim"] as const;
const RECORDS = [...FIELDS, "headerRecord", "trailer", "ignore", "skipLines"] as const;
const TYPED = [...TEXT, ...RECORDS, "types", "groupFrom", "lineEnd"] as const;

/** Each format's option names. `satisfies` fails to compile if one is not an option of that format. */
const NAMES = {
  csv: [...TYPED, "header", "separator", "quote", "quoteAll", "columns", "verbatim"],
  "fixed width": [...TYPED, "recordLength", "unit"],
  regex: [...TEXT_INPUT, ...RECORDS, "pattern", "recordStart", "linesPerRecord"],
  lines: [...TEXT_OUTPUT, "header", "footer", "lineEnd"],
  json: [...TEXT, "at", "maxDepth", "numbersAsText"],
  "json lines": [...TEXT, "maxDepth", "numbersAsText"],
  xml: [...TEXT, "element", "root", "namespaces", "arrays", "allowNoRecords", "maxDepth"],
  xlsx: [...INPUT, ...OUTPUT, ...FIELDS, "sheet", "range", "header", "columns", "maxExpansion", "maxRecordSize"],
  parquet: [...INPUT, ...OUTPUT, "fields", "columns", "compression", "rowGroupSize", "binaryAsText", "maxPageSize"],
  fileParts: ["parts"],
  eachFile: ["allowNoFiles"],
} as const satisfies { [Format in keyof OptionsOf]: readonly (keyof OptionsOf[Format])[] };

type Unlisted = { [Format in keyof OptionsOf]: Exclude<keyof OptionsOf[Format], (typeof NAMES)[Format][number]> };

/** It does not compile while an option is missing from {@link NAMES}, and the error names that option. */
type Complete<Missing extends never> = Missing | keyof OptionsOf;

/** Refuses an option of the other side of a format, which on this side would seem to do what it does not. */
export function refuseOption(options: object, name: string, message: string): void {
  if (Reflect.get(options, name) !== undefined) throw new JobDefinitionError(message);
}

export function refuseColumns(reader: string, options: object): void {
  const message = `${reader} takes its columns as \`fields\`, with \`header: false\` if there are no titles.`;
  refuseOption(options, "columns", message);
}

/** Job files run without a type check, and an option that is misspelt would otherwise just have no effect. */
export function checkOptionNames(format: Complete<Unlisted[keyof OptionsOf]>, options: object | undefined): void {
  checkKeys(options ?? {}, [...new Set<string>(NAMES[format])].sort(), format);
}
