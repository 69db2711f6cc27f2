import { sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import type { Statement } from "../driver.ts";
import type { ItemLayout } from "../row-encoder.ts";
import { tabSeparated } from "../tab-separated.ts";
import { binaryArray } from "./binary-values.ts";
import { isWorthPieces, itemsInPieces, rowsInPieces, type Copy } from "./copy-pieces.ts";
import { isJson, toPostgres, unnested } from "./postgres-encoding.ts";

/** The protocol counts a statement's values in 16 bits, and pg lets the count wrap. */
export const MAX_VALUES = 65_535;

/** What the catalogue said of a table, beyond what a `Table` holds. */
export interface TableFacts {
  /** The id of each column's type, or of the type on which its domain is built. An array has none. */
  readonly types: ReadonlyMap<Column, number>;
  /** The `definitionCheck`, for as long as the table takes its rows in pieces. */
  check: Statement | undefined;
}

/** COPY where it gives what INSERT would, and INSERT elsewhere. */
export function insertStatements(
  table: Table,
  columns: readonly Column[],
  values: readonly unknown[],
  onConflict: string,
  facts: TableFacts | undefined,
): Statement[] {
  // As with COPY, an id that is given counts, also in a column that is GENERATED ALWAYS AS IDENTITY.
  const insert = `insert into ${targetOf(table, columns)} overriding system value`;
  const width = columns.length;
  if (onConflict !== "") {
    // The statement names each array's type, so none can be misread. A row alone goes as text, for that one's errors.
    const arrays =
      values.length > width ? typesOf(columns, facts).map((type, at) => binaryArray(type, values, at, width)) : [];
    const rows = unnested(columns, values, arrays);
    return [{ text: `${insert} ${rows.render((n) => `$${n}`)}${onConflict}`, values: rows.values, columns }];
  }
  const json = columns.map(isJson);
  if (table.bulkLoadable) {
    const fields = columns.map((column, at) => ({
      column,
      takesText: true,
      takesNul: false,
      toText: (value: unknown) => toPostgres(value, json[at]),
    }));
    const copy = piecewiseCopy(table, columns, values.length / width, facts);
    if (copy) return rowsInPieces(copy, values, fields);
    return [{ text: copyText(table, columns), values: [], data: tabSeparated(values, fields) }];
  }
  const size = Math.floor(MAX_VALUES / width) * width;
  const statements: Statement[] = [];
  for (let start = 0; start < values.length; start += size) {
    const texts = values.slice(start, start + size).map((value, index) => toPostgres(value, json[index % width]));
    const slots = texts.map((_, index) => `${index % width > 0 ? "," : index > 0 ? "),(" : "("}$${index + 1}`);
    statements.push({ text: `${insert} values ${slots.join("")})`, values: texts, columns });
  }
  return statements;
}

/** What {@link insertStatements} gives for the items' rows, if that is all in binary. */
export function itemStatements(
  table: Table,
  layout: ItemLayout,
  items: readonly object[],
  facts: TableFacts | undefined,
): Statement[] | undefined {
  const copy = piecewiseCopy(table, layout.columns, items.length, facts);
  return copy && itemsInPieces(copy, layout, items);
}

function piecewiseCopy(
  table: Table,
  columns: readonly Column[],
  rows: number,
  facts: TableFacts | undefined,
): Copy | undefined {
  if (!table.bulkLoadable || !facts?.check || !isWorthPieces(rows)) return undefined;
  return { text: copyText(table, columns), types: typesOf(columns, facts), check: facts.check };
}

function copyText(table: Table, columns: readonly Column[]): string {
  return `copy ${targetOf(table, columns)} from stdin`;
}

function targetOf(table: Table, columns: readonly Column[]): string {
  return `${table.name} (${columns.map(({ name }) => sql.id(name).render(String)).join(", ")})`;
}

function typesOf(columns: readonly Column[], facts: TableFacts | undefined): number[] {
  return columns.map((column) => facts?.types.get(column) ?? 0);
}
