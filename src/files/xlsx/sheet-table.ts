import { BadValue, show } from "../../values/bad-value.ts";
import { field, isNumeric, plainField, type Field, type Fields } from "../fields/field.ts";
import {
  bindByPosition,
  describeMismatch,
  describeRepeatedTitles,
  itemBuilder,
  matchHeader,
  spelledAs,
  spellingsShown,
  type Binding,
  type Item,
} from "../fields/bindings.ts";
import { lettersOf } from "./cell-address.ts";
import type { CellKind, SheetRow } from "./sheet-rows.ts";
import type { Range, XlsxReaderOptions } from "./xlsx.ts";

/** How many rows with a value are looked at, to find the header. */
export const SAMPLE_ROWS = 100;

/** How the rows of a sheet become items. */
export interface Table {
  readonly header: SheetRow | undefined;
  /** It throws a BadValue that names the column, the value and the reason. */
  readonly build: (row: SheetRow) => Item;
}

/** Why a sheet has no such table. */
export interface Mismatch {
  readonly row: number;
  readonly problem: string;
}

const ADVICE = 'If this row is not the header, declare `fields`, or set `range` to where the table starts, as in "A3".';

/** Decides from a sheet's first rows, of which there is at least one. */
export function findTable(sample: readonly SheetRow[], range: Range, options: XlsxReaderOptions): Table | Mismatch {
  const { fields } = options;
  if (options.header !== false) return fields ? byFields(sample, fields, options) : byTitles(sample, options);
  if (!fields) return { header: undefined, build: byLetters };
  const bindings = bindByPosition(fields, range.left);
  return { header: undefined, build: builder(bindings, options, sample) };
}

function byFields(sample: readonly SheetRow[], fields: Fields, options: XlsxReaderOptions): Table | Mismatch {
  let best: (Mismatch & { readonly found: number }) | undefined;
  for (const header of sample) {
    const titles = Array.from(header.cells, (title?: string) => title ?? "");
    const match = matchHeader(fields, titles);
    const problem = describeMismatch(match, titles.filter(Boolean));
    if (!problem) return { header, build: builder(match.bindings, options, sample.slice(sample.indexOf(header) + 1)) };
    const found = match.bindings.length;
    if (found > (best?.found ?? -1)) best = { row: header.number, problem, found };
  }
  return best ?? { row: 1, problem: "the sheet is empty." };
}

function byTitles([header, ...rows]: readonly SheetRow[], options: XlsxReaderOptions): Table | Mismatch {
  const titles = Array.from(header?.cells ?? [], (title?: string) => title?.trim() ?? "");
  const row = header?.number ?? 1;
  const repeated = describeRepeatedTitles(titles.filter(Boolean));
  if (repeated) return { row, problem: `${repeated} ${ADVICE}` };
  const untitled = ({ cells }: SheetRow): number => cells.findIndex((text, cell) => !titles[cell] && text?.trim());
  const strays = rows.map(untitled).filter((cell) => cell >= 0);
  if (strays.length > rows.length / 2) {
    return { row, problem: `column ${lettersOf(strays[0] ?? 0)} has values, and no title in this row. ${ADVICE}` };
  }
  const text = field.text();
  const build = builder(
    titles.flatMap((name, cell) => (name ? [{ name, field: text, cell }] : [])),
    options,
  );
  return {
    header,
    build(row) {
      const cell = untitled(row);
      if (cell < 0) return build(row);
      throw new BadValue(
        `Column ${lettersOf(cell)} has a value and no title. To leave it out, give \`fields\` or \`range\`.`,
      );
    },
  };
}

function byLetters({ cells, kinds }: SheetRow): Item {
  const item: Item = {};
  cells.forEach((text, cell) => {
    if (kinds[cell] === "formula") throw notCalculated(lettersOf(cell));
    item[lettersOf(cell)] = text;
  });
  return item;
}

function builder(
  bindings: readonly Binding[],
  options: XlsxReaderOptions,
  sample: readonly SheetRow[] = [],
): (row: SheetRow) => Item {
  const texts = sample.map((row) => row.cells.map((text, cell) => (row.kinds[cell] === "text" ? text : "")));
  const shown = spellingsShown(bindings, texts);
  let kinds: readonly CellKind[] = [];
  // A field's spelling is for cells that hold text. A true number, date or boolean has none.
  const byKind = ({ name, field, cell }: Binding, at: number): Binding => {
    const [own, spelled, plain] = [
      ownKindOf(field),
      spelledAs(field, shown[at]).parser(options),
      plainField(field).parser({ decimalMark: "." }),
    ];
    const parse = (text: string): unknown => (kinds[cell] === own ? plain(text) : spelled(text));
    return { name, cell, field: own ? { ...field, parser: () => parse } : field };
  };
  const build = itemBuilder(bindings.map(byKind), options);
  return (row) => {
    ({ kinds } = row);
    const formula = kinds.includes("formula") && bindings.find(({ cell }) => kinds[cell] === "formula");
    if (formula) throw notCalculated(formula.name);
    for (const { cell } of bindings) row.cells[cell] ??= "";
    return build(row.cells);
  };
}

function ownKindOf(field: Field<unknown>): CellKind | undefined {
  if (isNumeric(field)) return field.options.implied ? undefined : "number";
  return field.type === "text" ? undefined : field.type === "boolean" ? "boolean" : "date";
}

function notCalculated(column: string): BadValue {
  return new BadValue(`Column ${show(column)} has a formula with no result. Open the workbook and save it again.`);
}
