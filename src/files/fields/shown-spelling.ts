import { AmbiguousValue, show } from "../../values/bad-value.ts";
import { dateOrderOf, type DateContext } from "./dates.ts";
import { isNumeric, type Field, type FieldContext } from "./field.ts";
import type { Binding } from "./item-builder.ts";
import { decimalMarkIn, type NumberContext } from "./numbers.ts";

/** How a column is spelled, as far as its own values show. */
export type ShownSpelling = Pick<NumberContext, "shownMark" | "doubtsPoint"> & Pick<DateContext, "shownOrder">;

/** By the index of their column. */
export type Spellings = Readonly<Record<number, ShownSpelling>>;

/** What `rows` show of each binding's column. Values that disagree show nothing. */
export function spellingsShown(bindings: readonly Binding[], rows: readonly (readonly string[])[]): ShownSpelling[] {
  const seen = <Sign>(cell: number, signOf: (text: string) => Sign | undefined): Sign[] =>
    [...new Set(rows.map((cells) => signOf(cells[cell] ?? "")))].filter((sign) => sign !== undefined);
  const marks = bindings.map(({ field, cell }) =>
    isNumeric(field) ? seen(cell, field.type === "decimal" ? decimalMarkIn : markInWhole) : [],
  );
  const fileMarks = [...new Set(marks.flat())];
  return bindings.map(({ field, cell }, at) => {
    if (field.type === "date" || field.type === "timestamp") return { shownOrder: only(seen(cell, dateOrderOf)) };
    const own = marks[at] ?? [];
    // Whole numbers seldom show a decimal mark, so they go by the other columns.
    const shownMark = only(own.length > 0 || field.type === "decimal" ? own : fileMarks);
    return { shownMark, ...(fileMarks.includes(",") && { doubtsPoint: true }) };
  });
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
    return `nothing settles the values of column ${show(field.options.column ?? name)}. ${doubts[0]}`;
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

function only<Sign>(signs: readonly Sign[]): Sign | undefined {
  return signs.length === 1 ? signs[0] : undefined;
}
