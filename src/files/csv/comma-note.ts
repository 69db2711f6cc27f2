import type { Spellings } from "../fields/bindings.ts";

// Other rows of a file can show that `1.234` means 1234. Exported rejects lack those rows, so a note above their header
// names the columns that have a decimal comma.

/** A spreadsheet may quote the line, and fills it with separators. */
const NOTE = /^"?Decimal comma in columns((?: \d+)+)[",;\t|]*\r?$/;

/** The line for the columns that show a decimal comma, if there are any. */
export function commaNote(spellings: Spellings = {}): string | undefined {
  const cells = Object.entries(spellings).filter(([, { shownMark }]) => shownMark === ",");
  return cells.length > 0 ? `Decimal comma in columns ${cells.map(([cell]) => Number(cell) + 1).join(" ")}` : undefined;
}

/** What a line says, if it is such a note. */
export function notedSpellings(line: string): Spellings | undefined {
  const columns = NOTE.exec(line)?.[1]?.trim().split(" ");
  return columns && Object.fromEntries(columns.map((column) => [Number(column) - 1, { shownMark: "," }]));
}

/** An origin's header as it stood in the file. */
export function withoutCommaNote(header: string | null | undefined): string | undefined {
  const lines = header?.split("\n").filter((line) => !NOTE.test(line));
  return lines?.length ? lines.join("\n") : undefined;
}
