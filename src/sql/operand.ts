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
  if (dialect === "postgres") return value;
  if (dialect === "sqlite") return toSqliteColumn(value, column);
  const isExactNumber = /int$|decimal/.test(column.type) && typeof value === "string" && /^-?\d+(\.0+)?$/.test(value);
  const isDecimal = column.type === "decimal" && typeof value === "string" && /^-?\d+\.\d+$/.test(value);
  // One number with an exponent would make doubles of all the values that a CASE chooses among.
  if (/int$|decimal/.test(column.type) && typeof value === "number" && String(value).includes("e")) {
    return sql.raw(literal(String(adapterFor(column)(value))));
  }
  return sql.raw(isExactNumber || isDecimal ? value : literal(adapterFor(column)(value)));
}
