import { JobDefinitionError } from "../../errors/errors.ts";
import type { Fields, Spelling, TextFieldOptions } from "../fields/field.ts";
import type { FileReaderOptions } from "../input/file-reader.ts";
import type { DestinationOptions } from "../output/destination.ts";
import type { Columns } from "../output/table-columns.ts";
import { columnOf, MAX_COLUMNS } from "./cell-address.ts";

export interface XlsxReaderOptions extends FileReaderOptions, Spelling, TextFieldOptions {
  /** The columns to read, with their types. Without it, every column is read as text under its title. */
  readonly fields?: Fields | undefined;
  /** A name, a number from 1, a list of those, or `"*"` for all that are visible. By default, the first with the table. */
  readonly sheet?: string | number | readonly (string | number)[] | undefined;
  /** The table's first cell, such as `"A5"`, or its first and last, such as `"A5:F15"`. */
  readonly range?: string | undefined;
  /** False if there is no row of titles. `fields` are then taken in their order; without them, keys are A, B, C. */
  readonly header?: boolean | undefined;
  /** The most bytes of XML that one row or text may take. The default is 16 MiB. */
  readonly maxRecordSize?: number | undefined;
  /** How many times its size in the zip a part of more than 16 MiB may grow to. The default is 200. */
  readonly maxExpansion?: number | undefined;
}

export interface XlsxWriterOptions<Item> extends DestinationOptions {
  /** The keys to write, with their types, so that decimals and dates become numbers and dates, and not text. */
  readonly fields?: Fields | undefined;
  /** The keys to write, in order, or an object from each key to its title. By default, the keys of the first item. */
  readonly columns?: Columns<Item> | undefined;
  /** False to leave out the row of titles. */
  readonly header?: boolean | undefined;
  /** The sheet's name. The default is `"Sheet1"`. */
  readonly sheet?: string | undefined;
}

/** Rows count from 1 and columns from 0, and both ends are included. */
export interface Range {
  readonly top: number;
  readonly left: number;
  readonly bottom: number;
  readonly right: number;
}

export function rangeOf(range = "A1"): Range {
  const [, left = "", top, right, bottom] =
    /^([A-Z]{1,3})(\d+)(?::([A-Z]{1,3})(\d+)?)?$/.exec(range.toUpperCase()) ?? [];
  const cells = {
    top: Number(top),
    left: columnOf(left),
    bottom: Number(bottom ?? Infinity),
    right: right ? columnOf(right) : MAX_COLUMNS - 1,
  };
  if (cells.top <= cells.bottom && cells.left <= cells.right) return cells;
  throw new JobDefinitionError(`\`range\` must be like "A5", "A5:F" or "A5:F15", not "${range}".`);
}
