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
