import type { StandardSchemaV1 } from "@standard-schema/spec";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { withPeers } from "../../runtime/own-package.ts";
import { checkCount, checkText } from "../../values/option-checks.ts";
import type { Fields, ItemOf, Spelling, TextFieldOptions } from "../fields/field.ts";
import { sensitiveCells } from "../csv/sensitive-cells.ts";
import { checkTitleOptions, type TitleOptions } from "../fields/titles.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { checkOptionNames, refuseColumns } from "../option-names.ts";
import type { DestinationOptions } from "../output/destination.ts";
import { fileWriter } from "../output/file-writer.ts";
import type { Columns } from "../output/output-format.ts";
import type { FieldsFor, Row } from "../records/record-writer.ts";
import { cellsOf, type Range } from "./cell-address.ts";
import type { XlsxState } from "./open-sheets.ts";

export interface XlsxReaderOptions extends FileReaderOptions, Spelling, TextFieldOptions, TitleOptions {
  /** The columns to read, with their types. Without it, every column is read as text under its title. */
  readonly fields?: Fields | undefined;
  /** A name, a number from 1, a list of those, or `"*"` for all that are visible. By default, the first with the titles of `fields`, or else the only one with rows. */
  readonly sheet?: string | number | readonly (string | number)[] | undefined;
  /** The table's first cell, such as `"A5"`, or its first and last, such as `"A5:F15"`. */
  readonly range?: string | undefined;
  /** False if there is no row of titles. `fields` are then taken in their order; without them, keys are A, B, C. */
  readonly header?: boolean | undefined;
  /** False to read a merged value in its first cell alone. By default it stands in each of its cells. */
  readonly fillMerged?: boolean | undefined;
  /** The most bytes of XML that one row or text may take. The default is 16 MiB. */
  readonly maxRecordSize?: number | undefined;
}

export interface XlsxWriterOptions<Item, F = Fields> extends DestinationOptions {
  /** The keys to write, with their types, so that decimals and dates become numbers and dates, and not text. */
  readonly fields?: F | undefined;
  /** The keys to write, in order, or an object from each key to its title. By default, the keys of the first item. */
  readonly columns?: Columns<Item> | undefined;
  /** False to leave out the row of titles. */
  readonly header?: boolean | undefined;
  /** The sheet's name. The default is `"Sheet1"`. */
  readonly sheet?: string | undefined;
}

export function rangeOf(range = "A1"): Range {
  const cells = cellsOf(range);
  if (cells) return cells;
  throw new JobDefinitionError(`\`range\` must be like "A5", "A5:F" or "A5:F15", not "${range}".`);
}

/**
 * Reads the rows of an Excel workbook. The items are the output of `schema`, or what `fields` describe, or strings
 * keyed by the header. It needs the packages yauzl and saxes.
 */
export function xlsxReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: XlsxReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function xlsxReader<F extends Fields>(
  path: InputPath,
  options: XlsxReaderOptions & { readonly fields: F },
): ItemReader<ItemOf<F>>;
export function xlsxReader(path: InputPath, options?: XlsxReaderOptions): ItemReader<Record<string, string>>;
export function xlsxReader(path: InputPath, options: XlsxReaderOptions = {}): ItemReader<unknown> {
  checkOptionNames("xlsx", options);
  refuseColumns("xlsxReader", options);
  rangeOf(options.range);
  checkTitleOptions(options);
  checkCount(options.maxRecordSize, "maxRecordSize");
  for (const sheet of [options.sheet].flat()) {
    if (typeof sheet === "number") checkCount(sheet, "sheet");
    else if (sheet !== undefined) checkText(sheet, "A `sheet` that is no number");
  }
  return fileReader<unknown, XlsxState>(path, options, {
    kind: "xlsx",
    randomAccess: true,
    verifiesRecords: true,
    async alone() {
      // A row is kept as CSV. Its empty cells at the end are not.
      const { csvFormat } = await import("../csv/csv-reader.ts");
      return { format: csvFormat({ ...options, separator: ",", ragged: true }) };
    },
    sensitiveSpans: options.range === undefined ? sensitiveCells(options) : undefined,
    async open(file, state, scope) {
      const { openSheets } = await withPeers("Reading xlsx", "yauzl saxes", () => import("./open-sheets.ts"));
      return openSheets(file, state, options, scope);
    },
  });
}

/** Writes items as the rows of an Excel workbook. Text stays text, whatever it looks like. It needs the package yazl. */
export function xlsxWriter<Item extends object, F extends Fields = Fields>(
  path: string,
  options?: XlsxWriterOptions<NoInfer<Item>, FieldsFor<Item, F>>,
): ItemWriter<Item>;
export function xlsxWriter<Item extends object>(path: string, options: XlsxWriterOptions<Item> = {}): ItemWriter<Item> {
  checkOptionNames("xlsx", options);
  if (options.fields && options.columns)
    throw new JobDefinitionError("Give xlsxWriter `fields` or `columns`, not both.");
  checkText(options.sheet ?? "Sheet1", "`sheet`");
  if (!/^(?!')[^\\/?*:[\]\p{Cc}]{1,31}(?<!')$/u.test(options.sheet ?? "Sheet1")) {
    throw new JobDefinitionError(
      `A \`sheet\` name has 1 to 31 characters, none of \\ / ? * : [ ], and no apostrophe at an end. "${options.sheet}" will not do.`,
    );
  }
  return fileWriter(path, options, "xlsx", async () => {
    const { sheetFormat } = await withPeers("Writing xlsx", "yazl", () => import("./sheet-format.ts"));
    return sheetFormat(path, options as XlsxWriterOptions<Row>);
  });
}
