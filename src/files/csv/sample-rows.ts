import type { TextInput } from "../lines/text-input.ts";
import type { RowShape, RowSplitter } from "./row-splitter.ts";

export type Cells = readonly string[];

/** One of the first rows of a file, from which its layout is decided. */
export interface Row {
  readonly cells: Cells;
  /** The row as it stands, without its line end. */
  readonly raw: string;
  /** Where it ends in the sample, and how many lines are above it and above the next. */
  readonly end: number;
  readonly linesBefore: number;
  readonly linesAfter: number;
  /** Whether the row right above it is empty. */
  readonly followsEmpty: boolean;
  /** A row that is not whole is taken to be one line, and has no cells. */
  readonly shape: RowShape;
}

/** The first `limit` rows that are not empty. */
export function sampleRows(input: TextInput, sample: string, splitter: RowSplitter, limit: number): Row[] {
  const rows: Row[] = [];
  let followsEmpty = false;
  for (let [start, lines] = [0, 0]; start < sample.length && rows.length < limit;) {
    const shape = splitter.split(sample, start);
    const isRow = shape === "whole";
    const end = isRow ? splitter.end : sample.indexOf(splitter.newline, start) + 1;
    const linesBefore = lines;
    lines += isRow ? splitter.lines : 1;
    const isBlank = isRow && splitter.isEmptyFrom(0);
    if (!isBlank) {
      const cells = isRow ? splitter.row() : [];
      const raw = sample.slice(start, input.contentEnd(start, end - 1, sample));
      rows.push({ cells, raw, end, linesBefore, linesAfter: lines, followsEmpty, shape });
    }
    followsEmpty = isBlank;
    start = end;
  }
  return rows;
}

export function isWhole({ shape }: Row): boolean {
  return shape === "whole";
}

export function isEmpty(cell = ""): boolean {
  return cell.trim() === "";
}

/** The number of cells up to the last that is not empty. */
export function filledWidth(cells: Cells): number {
  return cells.findLastIndex((cell) => !isEmpty(cell)) + 1;
}

/** Whether more than half of `rows` pass the test. */
export function mostOf<Each>(rows: readonly Each[], test: (row: Each) => boolean): boolean {
  return 2 * rows.filter(test).length > rows.length;
}
