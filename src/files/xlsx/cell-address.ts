/** The size of a sheet. */
export const MAX_ROWS = 1_048_576;
export const MAX_COLUMNS = 16_384;

/** The column of an address such as `"B7"`, counted from 0. */
export function columnOf(address: string): number {
  let column = 0;
  for (let at = 0, code; (code = address.charCodeAt(at)) >= 65; at++) column = column * 26 + (code & 31);
  return column - 1;
}

export function lettersOf(column: number): string {
  return (column < 26 ? "" : lettersOf(Math.floor(column / 26) - 1)) + String.fromCharCode(65 + (column % 26));
}

/** Rows count from 1 and columns from 0, and both ends are included. */
export interface Range {
  readonly top: number;
  readonly left: number;
  readonly bottom: number;
  readonly right: number;
}

/** The cells of `"A5:F15"`. Where an end is left out, as in `"A5:F"` or `"A5"`, they go on to the sheet's. */
export function cellsOf(range: string): Range | undefined {
  const [, left = "", top, right, bottom] =
    /^([A-Z]{1,3})(\d+)(?::([A-Z]{1,3})(\d+)?)?$/.exec(range.toUpperCase()) ?? [];
  const cells = {
    top: Number(top),
    left: columnOf(left),
    bottom: Number(bottom ?? Infinity),
    right: right ? columnOf(right) : MAX_COLUMNS - 1,
  };
  return cells.top <= cells.bottom && cells.left <= cells.right ? cells : undefined;
}
