import { printable } from "../safe-text.ts";

export interface TableColumn<Row> {
  readonly title: string;
  readonly cell: (row: Row) => string;
  readonly alignRight?: boolean;
}

/** The lines of a table, the titles first. */
export function table<Row>(columns: readonly TableColumn<Row>[], rows: readonly Row[]): string[] {
  const padded = columns.map(({ title, cell, alignRight }) => {
    const cells = [title, ...rows.map((row) => printable(cell(row)))];
    const width = cells.reduce((widest, { length }) => Math.max(widest, length), 0);
    return cells.map((text) => (alignRight ? text.padStart(width) : text.padEnd(width)));
  });
  return Array.from({ length: rows.length + 1 }, (_, line) =>
    padded
      .map((cells) => cells[line])
      .join("  ")
      .trimEnd(),
  );
}
