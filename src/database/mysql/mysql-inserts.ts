import { sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { frequent, statement, type Statement } from "../driver.ts";
import { tabSeparated } from "../tab-separated.ts";
import { objectToText } from "../values.ts";
import { adapterFor, JUDGES_TEXT, literal, toUtc } from "./mysql-encoding.ts";
import type { Server } from "./server.ts";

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
  const names = `(${columns.map(({ name }) => sql.id(name).backticked[0]).join(", ")})`;
  const adapters = columns.map(adapterFor);
  const isLoadable =
    onConflict === "" &&
    table.bulkLoadable &&
    values.length >= MIN_LOADED_ROWS * columns.length &&
    columns.every(({ type, generated }) => LOADABLE.test(type) && !generated) &&
    !values.some((value) => typeof value === "object" && ArrayBuffer.isView(value));
  if (server.loadVerb !== undefined && isLoadable) {
    const fields = adapters.map((adapt, index) => ({
      takesText: !JUDGES_TEXT.test(columns[index]?.type ?? ""),
      toText: (value: unknown) => toText(adapt(value)),
    }));
    const text = `${server.loadVerb} local infile 'rows' into table ${table.name} ${LOAD_FORMAT} ${names}`;
    return [{ ...frequent(text), data: tabSeparated(values, fields) }];
  }

  const head = `${server.insertVerb} into ${table.name} ${names} values `;
  // A UTF-16 unit takes up to three bytes.
  const room = Math.min(STATEMENT_LENGTH, server.maxBytes / 3) - head.length - onConflict.length;
  // A view or a trigger may lead to a table without transactions, so such an insert is checked as users' SQL is.
  const toStatement = table.bulkLoadable ? frequent : statement;
  const statements: Statement[] = [];
  let rows = "";
  for (let index = 0; index < values.length;) {
    let row = "";
    for (const adapt of adapters) row += (row === "" ? "(" : ",") + literal(adapt(values[index++]));
    if (rows !== "" && rows.length + row.length + 2 > room) {
      statements.push(toStatement(head + rows + onConflict));
      rows = "";
    }
    rows += rows === "" ? `${row})` : `,${row})`;
  }
  if (rows !== "") statements.push(toStatement(head + rows + onConflict));
  return statements;
}

function toText(value: unknown): string | null {
  if (typeof value === "string" || value === null) return value;
  if (typeof value === "boolean") return value ? "1" : "0";
  if (value instanceof Date) return toUtc(objectToText(value));
  return typeof value === "object" ? objectToText(value) : literal(value);
}
