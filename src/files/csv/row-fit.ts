import { AmbiguousValue } from "../../values/bad-value.ts";
import type { Binding } from "../fields/bindings.ts";
import type { FieldContext } from "../fields/field.ts";
import type { NullOptions } from "./empty-values.ts";
import type { DialectOptions } from "./row-splitter.ts";
import { filledWidth, isEmpty, mostOf, type Cells, type Row } from "./sample-rows.ts";

export interface RaggedOptions {
  /** Whether a row may leave out its last values, which are then empty, or have any number of empty ones too many. */
  readonly ragged?: boolean | undefined;
}

/** The columns that the header or `fields` give. */
export interface Columns {
  readonly bindings: readonly Binding[];
  /** The header's rows, of which there may be none. */
  readonly header: readonly Cells[];
  /** How many columns there are up to the last with a title, and with those that follow it. */
  readonly named: number;
  readonly total: number;
}

/** How a file's rows end, as its first rows show. */
export interface RowEnds {
  /** How many values a row has, counting the empty one after a separator that ends most rows. */
  readonly width: number;
  /** Set if the last column is empty in some rows. */
  readonly endsEmpty?: true;
  /** Set if the rows have the columns that follow the header's last title. */
  readonly untitled?: true;
  /** Without `fields`: the columns before the last title that have neither a title nor values. */
  readonly unused?: readonly number[];
}

export function rowEndsOf({ named, total }: Columns, rows: readonly Row[], isTyped: boolean): RowEnds {
  const padded = rows.filter(({ cells }) => cells.length > total && filledWidth(cells) <= total);
  // One row alone may have an unquoted separator, so it is judged by its values.
  const isPadded = padded.length > 1 && 2 * padded.length > rows.length;
  const width = isPadded ? Math.min(...padded.map(({ cells }) => cells.length)) : total;
  const endsEmpty = rows.some(
    ({ cells }) => cells.length >= named && cells.length <= width && isEmpty(cells[named - 1]),
  );
  const untitled = isTyped && total > named && mostOf(rows, ({ cells }) => cells.length >= total);
  return { width, ...(endsEmpty && { endsEmpty }), ...(untitled && { untitled }) };
}

/** A function that says why a row's values cannot be given to the columns, if they cannot. */
export function misfitFinder(
  { bindings, header, named, total }: Columns,
  layout: RowEnds & { readonly separator: string; readonly spaced?: true },
  options: RaggedOptions & NullOptions & FieldContext,
): (cells: Cells, isQuoted?: (cell: number) => boolean) => string | undefined {
  const { ragged, nullAs } = options;
  const { separator, width, endsEmpty, untitled, unused = [] } = layout;
  const fields = new Map(bindings.map(({ cell, field }) => [cell, field]));
  const last = fields.get(named - 1);
  const mayEndEmpty = !last || last.isOptional || last.type === "text";
  const mustQuote = `A value that holds ${JSON.stringify(separator)} must be quoted.`;
  const alone = named === 1 ? " If the file has one column, set `separator` to a character that it does not use." : "";

  /** Whether the value at `at` looks like the rest of the one before it, as in `Smith, Ann`, `1,200.00` or `12,50`. */
  function seemsCut(cells: Cells, at: number): boolean {
    const [before, cell = "", type] = [cells[at - 1], cells[at], fields.get(at - 1)?.type];
    if (before === undefined) return false;
    if (!layout.spaced && /^ \S/.test(cell)) return true;
    if (separator !== "," || !/^\D?\d{1,3}$/.test(before) || type === "integer" || type === "bigint") return false;
    return /^\d{3}\.\d/.test(cell) || (type === "decimal" && /^\d{2,3}$/.test(cell));
  }

  /** Whether the columns from `first` on could each take the value to their right. */
  function fitsMovedBack(cells: Cells, first: number): boolean {
    return bindings.every(({ cell, field }) => {
      const text = cells[cell + 1] ?? "";
      try {
        if (cell >= first && text !== nullAs) field.parser(options)(text);
        return true;
      } catch (error) {
        return error instanceof AmbiguousValue;
      }
    });
  }

  /**
   * An unquoted separator in a row whose last value is empty also leaves an empty value over, and moves the others. That
   * is ruled out between values with quotes, and where the others would not fit the columns that they came from.
   */
  function mayBeShifted(cells: Cells, isQuoted: (cell: number) => boolean): boolean {
    const isSuspect = (cell: string, at: number): boolean =>
      (seemsCut(cells, at) || (endsEmpty === true && couldBeOne(cells[at - 1] ?? "", cell))) &&
      !isQuoted(at - 1) &&
      !isQuoted(at) &&
      (cells.length > width + 1 || fitsMovedBack(cells, at));
    return filledWidth(cells) > named || (mayEndEmpty && cells.some(isSuspect));
  }

  return (cells, isQuoted = () => false) => {
    const count = cells.length;
    const stray = unused.find((cell) => !isEmpty(cells[cell]));
    if (stray !== undefined)
      return `Column ${stray + 1} has a value and no title. To leave it out, declare \`fields\`.`;
    const counts = (): string =>
      `The row has ${count} ${count === 1 ? "value" : "values"} where ${header.length > 0 ? "the header" : "`fields`"} has ${untitled && count > total ? total : named}.`;
    if (count === 1 && named > 1 && header.length === 0 && !ragged) return `${counts()} Check \`separator\`.`;
    if (count < named)
      return ragged ? undefined : `${counts()} If rows may leave out their last values, set \`ragged: true\`.`;
    if (filledWidth(cells) > (untitled ? total : named)) return `${counts()} ${mustQuote}${alone}`;
    if (!ragged && last?.type === "decimal" && /^\d/.test(cells[named] ?? "") && seemsCut(cells, named))
      return `The value under no title may be the rest of the last one. ${mustQuote} If it is not, set \`ragged: true\`.`;
    if (count <= width || ragged || !mayBeShifted(cells, isQuoted)) return undefined;
    return `${counts()} ${mustQuote} If the row just ends in a separator, set \`ragged: true\`.`;
  };
}

/** Whether two neighbours could be the halves of one text or number. A date or an amount with a point is whole. */
function couldBeOne(first: string, second: string): boolean {
  const isDigits = /^\d+\W?$/.test(second);
  return /\p{L}/u.test(first) ? isDigits || /\p{L}/u.test(second) : isDigits && /^\W?[\d.]+$/.test(first);
}

export function describeStrayQuote(raw: string, options: DialectOptions): string {
  const rule = "A quoted value must end at a separator, with each quote inside it doubled.";
  return `A quote is out of place. ${escapeAdvice(raw, options) ?? rule}`;
}

export function escapeAdvice(raw: string, { quote = '"', escape }: DialectOptions): string | undefined {
  const isEscaped = escape === undefined && raw.includes(`\\${quote}`);
  return isEscaped ? 'If a backslash makes a quote plain text in this file, set `escape: "\\\\"`.' : undefined;
}
