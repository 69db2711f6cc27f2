import { sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { inColumn } from "../../values/bad-value.ts";
import { frequent, statement, type Statement } from "../driver.ts";
import type { ItemLayout } from "../row-encoder.ts";
import { tabSeparated, tabSeparatedItems, type TextField } from "../tab-separated.ts";
import { toUtc } from "../times.ts";
import { objectToText } from "../values.ts";
import { adapterFor, JUDGES_TEXT, literal } from "./mysql-encoding.ts";
import type { Server } from "./sessions.ts";

/** Fewer rows go by INSERT, so that an item is only ever skipped for the error that INSERT gives. */
const MIN_LOADED_ROWS = 32;
/** The types for which a value's text means what its literal does. */
const LOADABLE = /^(\w*int|decimal|float|double|(var)?char|\w*text|date|time|datetime|timestamp)$/;
/** In hexadecimal, which no sql_mode reads differently. */
const LOAD_FORMAT = "character set utf8mb4 fields terminated by x'09' escaped by x'5c' lines terminated by x'0a'";
/** Longer statements gain nothing more. */
const STATEMENT_LENGTH = 1 << 20;

/** LOAD DATA where it gives what INSERT would, and elsewhere INSERTs that fit the server's packets. */
export function insertStatements(
  table: Table,
  columns: readonly Column[],
  values: readonly unknown[],
  server: Server,
  onConflict: string,
): Statement[] {
  const load = onConflict === "" ? loadText(table, columns, values.length / columns.length, server) : undefined;
  if (load !== undefined && !values.some((value) => typeof value === "object" && ArrayBuffer.isView(value))) {
    return [{ ...frequent(load), data: tabSeparated(values, columns.map(fieldFor)) }];
  }

  const adapters = columns.map((column) => ({ column, adapt: adapterFor(column) }));
  const head = `${server.insertVerb} into ${table.name} ${namesOf(columns)} values `;
  // A UTF-16 unit takes up to three bytes.
  const room = Math.min(STATEMENT_LENGTH, server.maxBytes / 3) - head.length - onConflict.length;
  // A view or a trigger may lead to a table without transactions, so such an insert is checked as users' SQL is.
  const toStatement = table.bulkLoadable ? frequent : statement;
  const statements: Statement[] = [];
  let rows = "";
  for (let index = 0; index < values.length;) {
    let row = "";
    for (const { column, adapt } of adapters) {
      try {
        row += (row === "" ? "(" : ",") + literal(adapt(values[index++]));
      } catch (error) {
        throw inColumn(column.name, error);
      }
    }
    if (rows !== "" && rows.length + row.length + 2 > room) {
      statements.push(toStatement(head + rows + onConflict));
      rows = "";
    }
    rows += rows === "" ? `${row})` : `,${row})`;
  }
  if (rows !== "") statements.push(toStatement(head + rows + onConflict));
  return statements;
}

/** What {@link insertStatements} gives for the items' rows, if that is a LOAD DATA. */
export function itemStatements(
  table: Table,
  layout: ItemLayout,
  items: readonly object[],
  server: Server,
): Statement[] | undefined {
  const load = loadText(table, layout.columns, items.length, server);
  if (load === undefined) return undefined;
  const data = tabSeparatedItems(layout, items, layout.columns.map(fieldFor));
  return data && [{ ...frequent(load), data }];
}

function loadText(table: Table, columns: readonly Column[], rows: number, { loadVerb }: Server): string | undefined {
  if (loadVerb === undefined || !table.bulkLoadable || rows < MIN_LOADED_ROWS) return undefined;
  if (!columns.every(({ type, generated }) => LOADABLE.test(type) && !generated)) return undefined;
  return `${loadVerb} local infile 'rows' into table ${table.name} ${LOAD_FORMAT} ${namesOf(columns)}`;
}

function namesOf(columns: readonly Column[]): string {
  return `(${columns.map(({ name }) => sql.id(name).backticked[0]).join(", ")})`;
}

function fieldFor(column: Column): TextField {
  const adapt = adapterFor(column);
  const isJudged = JUDGES_TEXT.test(column.type);
  return {
    column,
    takesText: !isJudged,
    takesDecimal: !isJudged,
    takesNul: true,
    toText: (value) => toText(adapt(value)),
  };
}

function toText(value: unknown): string | null {
  if (typeof value === "string" || value === null) return value;
  if (typeof value === "boolean") return value ? "1" : "0";
  if (value instanceof Date) return toUtc(objectToText(value));
  return typeof value === "object" ? objectToText(value) : literal(value);
}
