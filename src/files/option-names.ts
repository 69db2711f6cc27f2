import { JobDefinitionError } from "../errors/errors.ts";
import { checkKeys, checkObject, checkText } from "../values/option-checks.ts";
import type * as Files from "./index.ts";
import type { Shape } from "./records/record-layout.ts";

/** A format's reader and writer know the same names, so that one object can describe a file to both. */
interface OptionsOf {
  csv: Files.CsvReaderOptions & Shape & Files.CsvWriterOptions<never>;
  "fixed width": Files.FixedWidthReaderOptions & Shape & Files.FixedWidthWriterOptions<never>;
  copybook: Files.CopybookReaderOptions & Files.CopybookWriterOptions;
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

const INPUT = ["allowNoFiles", "bufferSize", "schema", "member", "decrypt", "maxExpansion"] as const;
const OUTPUT = ["itemsPerFile", "overwrite", "writeEmpty", "member", "encrypt"] as const;
const TEXT_INPUT = [...INPUT, "encoding", "maxRecordSize"] as const;
const TEXT_OUTPUT = [...OUTPUT, "encoding", "bom", "gzip"] as const;
const TEXT = [...TEXT_INPUT, ...TEXT_OUTPUT] as const;
const FIELDS = ["fields", "centuryStart", "currency", "dateOrder", "decimalMark", "nulls", "trim"] as const;
const RECORDS = [...FIELDS, "headerRecord", "trailer", "ignore", "skipLines"] as const;
const ENVELOPE = ["header", "footer", "totals", "indent"] as const;
const TYPED = [...TEXT, ...RECORDS, "types", "groupFrom", "lineEnd"] as const;

/** Each format's option names. `satisfies` fails to compile if one is not an option of that format. */
const NAMES = {
  csv: [
    ...TYPED,
    "header",
    "headerRows",
    "headerRepeats",
    "numberTitles",
    "ragged",
    "separator",
    "quote",
    "escape",
    "quoteAll",
    "nullAs",
    "columns",
    "verbatim",
  ],
  "fixed width": [...TYPED, "recordLength", "unit"],
  copybook: [
    ...INPUT,
    ...OUTPUT,
    "gzip",
    "copybook",
    "encoding",
    "recordFormat",
    "recordLength",
    "rdw",
    "blockSize",
    "lineEnd",
    "redefines",
    "occurs",
    "fields",
    "nulls",
    "nullIf",
    "centuryStart",
    "conditions",
    "floats",
    "littleEndian",
    "overpunch",
    "headerRecord",
    "trailer",
  ],
  regex: [...TEXT_INPUT, ...RECORDS, "pattern", "recordStart", "linesPerRecord"],
  lines: [...TEXT_OUTPUT, "header", "footer", "lineEnd"],
  json: [...TEXT, ...ENVELOPE, "at", "maxDepth", "duplicateKeys", "numbersAsText"],
  "json lines": [...TEXT, "maxDepth", "duplicateKeys", "numbersAsText"],
  xml: [
    ...TEXT,
    ...ENVELOPE,
    "element",
    "root",
    "namespaces",
    "arrays",
    "texts",
    "inherit",
    "allowNoRecords",
    "maxDepth",
  ],
  xlsx: [
    ...INPUT,
    ...OUTPUT,
    ...FIELDS,
    "sheet",
    "range",
    "header",
    "headerRows",
    "numberTitles",
    "fillMerged",
    "columns",
    "maxRecordSize",
  ],
  parquet: [...INPUT, ...OUTPUT, "fields", "columns", "compression", "rowGroupSize", "binaryAsText", "maxPageSize"],
  fileParts: ["parts"],
  eachFile: ["allowNoFiles"],
} as const satisfies { [Format in keyof OptionsOf]: readonly (keyof OptionsOf[Format])[] };

/** The options that are of one type in every format that has them. */
const OBJECTS = ["fields", "types", "headerRecord", "trailer", "namespaces", "inherit", "totals"];
const TEXTS = ["encoding", "separator", "root", "range"];
const LISTS = ["arrays", "texts"];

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
export function checkOptionNames(format: Complete<Unlisted[keyof OptionsOf]>, options: object = {}): void {
  checkKeys(options, [...new Set<string>(NAMES[format])].sort(), format);
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    if (OBJECTS.includes(name)) checkObject(value, `\`${name}\``);
    else if (TEXTS.includes(name)) checkText(value, `\`${name}\``);
    else if (LISTS.includes(name) && !Array.isArray(value)) throw new JobDefinitionError(`\`${name}\` must be a list.`);
  }
}
