import { generate, numbered, returningObject } from "../../runtime/generated-code.ts";
import { AmbiguousValue, inColumn, show } from "../../values/bad-value.ts";
import { blankItem } from "../../values/value-kinds.ts";
import type { ByteCells } from "./byte-cells.ts";
import { dateOrderOf, type DateContext } from "./dates.ts";
import { explainAbsence, inDeclaredOrder, isNumeric, type Field, type FieldContext, type Fields } from "./field.ts";
import { decimalMarkIn, type NumberContext } from "./numbers.ts";
import { usualFormOf } from "./usual-forms.ts";

/** A field of an item, and the cell that it is read from. */
export interface Binding {
  readonly name: string;
  readonly field: Field<unknown>;
  readonly cell: number;
}

export type Item = Record<string, unknown>;

export function bindByPosition(fields: Fields, firstCell = 0): Binding[] {
  return inDeclaredOrder(fields).map(([name, field], index) => ({ name, field, cell: firstCell + index }));
}

type Build = (cells: readonly string[]) => Item;

interface Column extends Binding {
  readonly parse: (text: string) => unknown;
}

/** A function from a record's cells to its item. It throws a BadValue that names the column, the value and the reason. */
export function itemBuilder(bindings: readonly Binding[], context: FieldContext): Build {
  const columns = withParsers(bindings, context);
  const plain = plainBuilder(columns);
  return compiledBuilder(columns, ({ cell }, parse) => `${parse}(cells[${cell}])`, plain) ?? plain;
}

/** As {@link itemBuilder}, for cells that are marked in bytes. Undefined where it cannot be compiled. */
export function byteItemBuilder(
  bindings: readonly Binding[],
  context: FieldContext,
): ((cells: ByteCells) => Item) | undefined {
  const columns = withParsers(bindings, context);
  const plain = plainBuilder(columns);
  return compiledBuilder(columns, valueInBytes, (cells: ByteCells) => {
    const texts: string[] = [];
    for (const { cell } of columns) texts[cell] = cells.text(cell);
    return plain(texts);
  });
}

function valueInBytes({ cell, parse }: Column, parser: string): string {
  const { type, decimals, isNullIfEmpty } = usualFormOf(parse);
  const calls = {
    text: `cells.text(${cell})`,
    integer: `cells.integer(${cell}, ${parser})`,
    decimal: `cells.decimal(${cell}, ${parser}, ${decimals})`,
    date: `cells.date(${cell}, ${parser})`,
  };
  const value = type ? calls[type] : `${parser}(${calls.text})`;
  return isNullIfEmpty ? `cells.isEmpty(${cell}) ? null : ${value}` : value;
}

function withParsers(bindings: readonly Binding[], context: FieldContext): Column[] {
  return bindings.map((binding) => ({ ...binding, parse: binding.field.parser(context) }));
}

function plainBuilder(columns: readonly Column[]): Build {
  const blank = blankItem(columns.map(({ name }) => name));
  return (cells) => {
    const item = { ...blank };
    for (const { name, field, cell, parse } of columns) {
      const text = cells[cell] ?? "";
      try {
        item[name] = parse(text);
      } catch (error) {
        throw inColumn(field.options.column ?? name, explainAbsence(text, error));
      }
    }
    return item;
  };
}

/** Much beyond this many properties, V8 keeps an object as a dictionary however it is made. */
const MAX_COMPILED = 1000;

/**
 * Compiles the builder, so that each property has a line of its own for V8 to specialise. `valueOf` gives the source of a
 * column's value, from the name of its parser. A bad record goes to `plain` for its message.
 */
function compiledBuilder<Cells>(
  columns: readonly Column[],
  valueOf: (column: Column, parser: string) => string,
  plain: (cells: Cells) => Item,
): ((cells: Cells) => Item) | undefined {
  if (columns.length > MAX_COMPILED) return undefined;
  const values = columns.map((column, at) => valueOf(column, `parse${at}`));
  const [names, parsers] = [columns.map(({ name }) => name), columns.map(({ parse }) => parse)];
  const { body, scope } = returningObject(names, values);
  const source = `return (cells) => { try { ${body} } catch { return plain(cells); } };`;
  return generate(source, { plain, ...scope, ...numbered("parse", parsers) });
}

/** How a column is spelled, as far as its own values show. */
export type ShownSpelling = Pick<NumberContext, "shownMark" | "doubtsPoint"> & Pick<DateContext, "shownOrder">;

/** By the index of their column. */
export type Spellings = Readonly<Record<number, ShownSpelling>>;

/** What `rows` show of each binding's column. It takes several values, and none that disagrees. */
export function spellingsShown(bindings: readonly Binding[], rows: readonly (readonly string[])[]): ShownSpelling[] {
  const seen = <Sign>(cell: number, signOf: (text: string) => Sign | undefined): Sign[] =>
    rows.map((cells) => signOf(cells[cell] ?? "")).filter((sign) => sign !== undefined);
  const marks = bindings.map(({ field, cell }) =>
    isNumeric(field) ? seen(cell, field.type === "decimal" ? decimalMarkIn : markInWhole) : [],
  );
  const fileMarks = marks.flat();
  return bindings.map(({ field, cell }, at) => {
    if (field.type === "date" || field.type === "timestamp") return { shownOrder: agreed(seen(cell, dateOrderOf)) };
    const own = marks[at] ?? [];
    // Whole numbers seldom show a decimal mark, so they go by the other columns.
    const shownMark = agreed(own) ?? (field.type === "decimal" ? undefined : agreed(fileMarks));
    return { shownMark, ...(fileMarks.includes(",") && { doubtsPoint: true }) };
  });
}

/** As {@link spellingsShown}, in the form that a position keeps. */
export function spellingsByCell(bindings: readonly Binding[], rows: readonly (readonly string[])[]): Spellings {
  const shown = spellingsShown(bindings, rows);
  const spellings: Record<number, ShownSpelling> = {};
  for (const [at, { cell }] of bindings.entries()) {
    const signs = Object.entries(shown[at] ?? {}).filter(([, sign]) => sign !== undefined);
    if (signs.length > 0) spellings[cell] = { ...spellings[cell], ...Object.fromEntries(signs) };
  }
  return spellings;
}

/** The field, reading by what its column shows wherever no option says otherwise. */
export function spelledAs(field: Field<unknown>, shown: ShownSpelling | undefined): Field<unknown> {
  return { ...field, parser: (context) => field.parser({ ...context, ...shown }) };
}

export function spelledBindings(bindings: readonly Binding[], spellings: Spellings | undefined): Binding[] {
  return bindings.map((each) => ({ ...each, field: spelledAs(each.field, spellings?.[each.cell]) }));
}

/** How many of a column's values are tried. */
const FIRST_VALUES = 20;

/** Refuses a column that is mostly ambiguous. The job lacks an option, and skipping would drop good records. */
export function describeUnsettled(
  bindings: readonly Binding[],
  rows: readonly (readonly string[])[],
  context: FieldContext,
): string | undefined {
  for (const { name, field, cell } of bindings) {
    const parse = field.parser(context);
    const values = rows.map((cells) => cells[cell] ?? "").filter((text) => text.trim() !== "");
    const tried = values.slice(0, FIRST_VALUES);
    const doubts = tried.flatMap((text) => ambiguityOf(() => parse(text)) ?? []);
    if (doubts.length < 2 || 2 * doubts.length <= tried.length) continue;
    const doubt = field.options.sensitive ? doubts[0]?.replace(/^".*?"(?= is ambiguous)/, "A value") : doubts[0];
    return `nothing settles the values of column ${show(field.options.column ?? name)}. ${doubt}`;
  }
  return undefined;
}

function ambiguityOf(parse: () => unknown): string | undefined {
  try {
    parse();
    return undefined;
  } catch (error) {
    return error instanceof AmbiguousValue ? error.message : undefined;
  }
}

/** The decimal mark that an integer's cell shows. A typo such as `1,23` shows none, or `1,000` would be read as 1. */
function markInWhole(cell: string): "." | "," | undefined {
  return /^[^.,]*[.,]0*[1-9][^.,]*$/.test(cell) ? undefined : decimalMarkIn(cell);
}

/** One value may be mistyped, so it settles nothing. */
export function agreed<Sign>(signs: readonly Sign[]): Sign | undefined {
  return signs.length > 1 && signs.every((sign) => sign === signs[0]) ? signs[0] : undefined;
}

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
  const loose = cellsBy(header, (title) => (titles.has(title) || title === "" ? undefined : looseTitle(title)));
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
export function describeMismatch(
  { missing, repeated }: HeaderMatch,
  header: readonly string[],
  forRepeated = "Rename one.",
): string | undefined {
  if (missing.length > 0) {
    return (
      `the header has no column ${listTitles(missing)}. It has ${listTitles(header)}. ` +
      "Give a field its `column` if the title differs, or set `header: false` if the file has no header."
    );
  }
  return repeated.length > 0
    ? `the header has more than one column ${listTitles(repeated)}. ${forRepeated}`
    : undefined;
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
