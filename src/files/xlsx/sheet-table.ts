import type { SourceSpelling } from "../../errors/errors.ts";
import { BadValue, show } from "../../values/bad-value.ts";
import { columnSpellings } from "../csv/spelling-line.ts";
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
import { field, isNumeric, plainField, type Field, type Fields } from "../fields/field.ts";
import { columnTitles } from "../fields/titles.ts";
import { lettersOf, type Range } from "./cell-address.ts";
import type { CellKind, SheetRow } from "./sheet-rows.ts";
import type { XlsxReaderOptions } from "./xlsx.ts";

/** How many rows with a value are looked at, to find the header. */
export const SAMPLE_ROWS = 100;

/** How the rows of a sheet become items. */
export interface Table {
  readonly header: readonly SheetRow[];
  /** Whether a title or a field gives the column a meaning. */
  readonly isNamed: (column: number) => boolean;
  /** It throws a BadValue that names the column, the value and the reason. */
  readonly build: (row: SheetRow) => Item;
  readonly spelling?: SourceSpelling;
  /** The columns whose text has a decimal comma. */
  readonly commaCells?: readonly number[];
}

/** Why a sheet has no such table. */
interface Mismatch {
  readonly row: number;
  readonly problem: string;
}

const ADVICE =
  'If this row is not the header, declare `fields`, or set `range` to where the table starts, as in "A3". ' +
  "If the header goes on below it, set `headerRows`.";
const FOR_REPEATED = "To read each, set `numberTitles: true`.";

/** Decides from a sheet's first rows, of which there is at least one. */
export function findTable(sample: readonly SheetRow[], range: Range, options: XlsxReaderOptions): Table | Mismatch {
  const { fields } = options;
  if (options.header !== false) return fields ? byFields(sample, fields, options) : byTitles(sample, options);
  if (!fields) return { header: [], build: byLetters, isNamed: () => false };
  return { header: [], ...builder(bindByPosition(fields, range.left), options, sample) };
}

function byFields(sample: readonly SheetRow[], fields: Fields, options: XlsxReaderOptions): Table | Mismatch {
  const { headerRows = 1 } = options;
  let best: (Mismatch & { readonly found: number }) | undefined;
  for (const [at, { number }] of sample.entries()) {
    const header = sample.slice(at, at + headerRows);
    const titles = titlesOf(header, options);
    const match = matchHeader(fields, titles);
    const problem = describeMismatch(match, titles.filter(Boolean), FOR_REPEATED);
    if (!problem) return { header, ...builder(match.bindings, options, sample.slice(at + headerRows)) };
    const found = match.bindings.length;
    if (found > (best?.found ?? -1)) best = { row: number, problem, found };
  }
  const { row = 1, problem = "the sheet is empty." } = best ?? {};
  const fitsTwoRows = !options.headerRows && "header" in byFields(sample, fields, { ...options, headerRows: 2 });
  return {
    row,
    problem: fitsTwoRows ? `${problem} The titles are spread over two rows: set \`headerRows: 2\`.` : problem,
  };
}

function titlesOf(header: readonly SheetRow[], options: XlsxReaderOptions): string[] {
  return columnTitles(
    header.map(({ cells }) => cells),
    options,
  );
}

function byTitles(sample: readonly SheetRow[], options: XlsxReaderOptions): Table | Mismatch {
  const { headerRows = 1 } = options;
  const [header, rows] = [sample.slice(0, headerRows), sample.slice(headerRows)];
  const titles = titlesOf(header, options);
  const row = header[0]?.number ?? 1;
  const formula = header.flatMap(({ kinds }) => kinds.indexOf("formula")).find((cell) => cell >= 0);
  if (formula !== undefined) return { row, problem: notCalculated(lettersOf(formula)).message };
  const repeated = describeRepeatedTitles(titles.filter(Boolean));
  if (repeated) return { row, problem: `${repeated} ${FOR_REPEATED} ${ADVICE}` };
  const untitled = ({ cells }: SheetRow): number => cells.findIndex((text, cell) => !titles[cell] && text?.trim());
  const strays = rows.map(untitled).filter((cell) => cell >= 0);
  if (strays.length > rows.length / 2) {
    return { row, problem: `column ${lettersOf(strays[0] ?? 0)} has values, and no title in this row. ${ADVICE}` };
  }
  const text = field.text();
  const bindings = titles.flatMap((name, cell) => (name ? [{ name, field: text, cell }] : []));
  const { build, isNamed } = builder(bindings, options);
  return {
    header,
    isNamed,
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
): Omit<Table, "header"> {
  const texts = sample.map((row) => row.cells.map((text, cell) => (row.kinds[cell] === "text" ? text : "")));
  const shown = spellingsShown(bindings, texts);
  let kinds: readonly CellKind[] = [];
  // A field's spelling is for cells that hold text. A true number, date or boolean has none.
  const byKind = ({ name, field, cell }: Binding, at: number): Binding => {
    const own = ownKindOf(field);
    const spelled = spelledAs(field, shown[at]).parser(options);
    const plain = plainField(field).parser({ decimalMark: "." });
    const parse = (text: string): unknown => (kinds[cell] === own ? plain(text) : spelled(text));
    return { name, cell, field: own ? { ...field, parser: () => parse } : field };
  };
  const build = itemBuilder(bindings.map(byKind), options);
  const buildRow = (row: SheetRow): Item => {
    ({ kinds } = row);
    const formula = kinds.includes("formula") && bindings.find(({ cell }) => kinds[cell] === "formula");
    if (formula) throw notCalculated(formula.name);
    for (const { cell } of bindings) row.cells[cell] ??= "";
    return build(row.cells);
  };
  const columns = columnSpellings(Object.fromEntries(bindings.map(({ cell }, at) => [cell, shown[at] ?? {}])), options);
  const commaCells = bindings
    .filter(
      ({ field, cell }) =>
        isNumeric(field) &&
        (field.options.decimalMark ?? options.decimalMark ?? columns[cell + 1]?.decimalMark) === ",",
    )
    .map(({ cell }) => cell);
  const read = new Set(bindings.map(({ cell }) => cell));
  return { build: buildRow, isNamed: (column) => read.has(column), spelling: { separator: ",", columns }, commaCells };
}

function ownKindOf(field: Field<unknown>): CellKind | undefined {
  if (isNumeric(field)) return field.options.implied ? undefined : "number";
  return field.type === "text" ? undefined : field.type === "boolean" ? "boolean" : "date";
}

function notCalculated(column: string): BadValue {
  return new BadValue(
    `Column ${show(column)} has a formula with no result. Open the workbook in a spreadsheet, recalculate it and save it again.`,
  );
}
