import { literal } from "../database/mysql/mysql-encoding.ts";
import { adapterFor } from "../database/mysql/mysql-inserts.ts";
import { toSqliteColumn } from "../database/sqlite/sqlite-values.ts";
import { sql } from "../domain/sql.ts";
import type { Column, DialectName } from "../domain/transaction.ts";

/**
 * A value as an insert would send it for `column`, so that it compares exactly with what is there. MySQL compares text
 * with a number as doubles: 1 would match '01', and decimals that differ in their eighteenth digit would be equal.
 */
export function operand(dialect: DialectName, column: Column, value: unknown): unknown {
  return operandsFor(dialect, column)(value);
}

/** The same, for many values of one column. */
export function operandsFor(dialect: DialectName, column: Column): (value: unknown) => unknown {
  if (dialect === "postgres") return (value) => value;
  if (dialect === "sqlite") return (value) => toSqliteColumn(value, column);
  const adapt = adapterFor(column);
  if (!/int$|decimal/.test(column.type)) return (value) => sql.raw(literal(adapt(value)));
  const exact = column.type === "decimal" ? /^-?\d+(\.\d+)?$/ : /^-?\d+(\.0+)?$/;
  return (value) => {
    if (typeof value === "string" && exact.test(value)) return sql.raw(value);
    // One number with an exponent would make doubles of all the values that a CASE chooses among.
    const hasExponent = typeof value === "number" && String(value).includes("e");
    return sql.raw(literal(hasExponent ? String(adapt(value)) : adapt(value)));
  };
}
