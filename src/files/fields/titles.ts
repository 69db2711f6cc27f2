import { checkCount } from "../../values/option-checks.ts";
import { matchHeader } from "./bindings.ts";
import type { Fields } from "./field.ts";

/** How the rows of a table's header become one title for each column. */
export interface TitleOptions {
  readonly fields?: Fields | undefined;
  /** How many rows the header has. A column's title is its titles from top to bottom, joined by a space. */
  readonly headerRows?: number | undefined;
  /** Whether a title that stands again gets a number, as in `Label` and `Label 2`. By default the header is refused. */
  readonly numberTitles?: boolean | undefined;
}

type Cells = readonly string[];

export function checkTitleOptions({ headerRows }: TitleOptions): void {
  checkCount(headerRows, "headerRows");
}

/** Each column's title, trimmed, or empty if it has none. */
export function columnTitles(rows: readonly Cells[], { fields, numberTitles }: TitleOptions): string[] {
  const width = Math.max(0, ...rows.map((cells) => cells.length));
  const grid = rows.map((cells) => Array.from({ length: width }, (_, at) => cells[at]?.trim() ?? ""));
  const titles = joined(grid);
  if (fields && grid.length > 1) useShortTitles(titles, grid, fields);
  return numberTitles ? numbered(titles) : titles;
}

/** A title that spans columns stands in the first of them. It reaches as far as the row below has titles for it. */
function joined(grid: readonly Cells[]): string[] {
  let left: Cells = [];
  return (grid[0] ?? []).map((_, at) => {
    const own = grid.map((cells) => cells[at] ?? "");
    const top = own.findIndex((title) => title !== "");
    const isSpanned = top > 0 && left[top] !== "";
    left = isSpanned ? [...left.slice(0, top), ...own.slice(top)] : own;
    // A cell that is merged down has its title in each of its rows.
    return left.filter((title, row, all) => title !== "" && title !== all[row - 1]).join(" ");
  });
}

/** A field may name its column by the title in one of the rows, if no other column has that. */
function useShortTitles(titles: string[], grid: readonly Cells[], fields: Fields): void {
  const taken = matchHeader(fields, titles).bindings;
  for (const [name, field] of Object.entries(fields)) {
    if (taken.some((binding) => binding.name === name)) continue;
    const matches = grid.map((cells) => matchHeader({ [name]: field }, cells));
    const [cell, another] = new Set(matches.flatMap(({ bindings }) => bindings.map((binding) => binding.cell)));
    if (cell === undefined || another !== undefined || matches.some(({ repeated }) => repeated.length > 0)) continue;
    const spansNext = grid.some((cells) => cells[cell] && !cells[cell + 1] && titles[cell + 1]?.includes(cells[cell]));
    const isOwn = !spansNext || matches.at(-1)?.bindings.length === 1;
    if (isOwn && !taken.some((binding) => binding.cell === cell)) titles[cell] = field.options.column ?? name;
  }
}

/** A number is passed over where it would give a title that the header has already. */
function numbered(titles: Cells): string[] {
  const used = new Set(titles);
  const last = new Map<string, number>();
  return titles.map((title) => {
    let number = (last.get(title) ?? 0) + 1;
    while (number > 1 && used.has(`${title} ${number}`)) number++;
    last.set(title, number);
    return number === 1 || title === "" ? title : `${title} ${number}`;
  });
}
