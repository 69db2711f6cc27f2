import { show } from "../../values/bad-value.ts";
import type { Fields } from "./field.ts";
import type { Binding } from "./item-builder.ts";

export interface HeaderMatch {
  readonly bindings: readonly Binding[];
  /** The titles of the fields that no column has, and of those that several have. */
  readonly missing: readonly string[];
  readonly repeated: readonly string[];
}

/** Finds each field's column: the one with exactly its title or else, case, spacing and punctuation aside, the same. */
export function matchHeader(fields: Fields, header: readonly string[]): HeaderMatch {
  const wanted = Object.entries(fields).map(([name, field]) => ({ name, field, title: field.options.column ?? name }));
  const titles = new Set(wanted.map(({ title }) => title));
  const exact = cellsBy(header, (title) => title);
  const loose = cellsBy(header, (title) => (titles.has(title) ? undefined : looseTitle(title)));
  const match = { bindings: [] as Binding[], missing: [] as string[], repeated: [] as string[] };
  for (const { name, field, title } of wanted) {
    const [cell, another] = exact.get(title) ?? loose.get(looseTitle(title)) ?? [];
    if (cell === undefined) match.missing.push(title);
    else match.bindings.push({ name, field, cell });
    if (another !== undefined) match.repeated.push(title);
  }
  return match;
}

/** Why `header` will not do, or undefined if it will. */
export function describeMismatch({ missing, repeated }: HeaderMatch, header: readonly string[]): string | undefined {
  if (missing.length > 0) {
    return (
      `the header has no column ${listTitles(missing)}. It has ${listTitles(header)}. ` +
      "Give a field its `column` if the title differs, or set `header: false` if the file has no header."
    );
  }
  return repeated.length > 0 ? `the header has more than one column ${listTitles(repeated)}. Rename one.` : undefined;
}

/** Why `titles` cannot be an item's keys, if one of them stands twice. */
export function describeRepeatedTitles(titles: readonly string[]): string | undefined {
  const seen = new Set<string>();
  const repeated = new Set(titles.filter((title) => seen.size === seen.add(title).size));
  return repeated.size > 0 ? `the header has more than one column ${listTitles([...repeated])}.` : undefined;
}

export function listTitles(titles: readonly string[]): string {
  return titles.slice(0, 30).map(show).join(", ") + (titles.length > 30 ? ", …" : "");
}

function looseTitle(title: string): string {
  return title
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_\-.:*'"/()\p{Cf}]/gu, "");
}

function cellsBy(header: readonly string[], keyOf: (title: string) => string | undefined): Map<unknown, number[]> {
  const cells = new Map<unknown, number[]>();
  header.forEach((title, cell) => {
    const key = keyOf(title.trim());
    if (!cells.get(key)?.push(cell)) cells.set(key, [cell]);
  });
  return cells;
}
