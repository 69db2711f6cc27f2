import { ValidationError } from "../../errors/errors.ts";
import { sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { inColumn } from "../../values/bad-value.ts";
import { Decimal } from "../../values/decimal.ts";
import { wellFormed } from "../../values/utf8-builder.ts";
import type { Statement } from "../driver.ts";
import { objectToText, toBuffer, unbindable } from "../values.ts";

/** A value as better-sqlite3 must be given it. It binds every number as a double, which TEXT would keep as "42.0". */
export function toSqlite(value: unknown): unknown {
  switch (typeof value) {
    case "string":
      // The library would store half of a surrogate pair as bytes that are no UTF-8.
      return wellFormed(value);
    case "number":
      if (Number.isNaN(value)) throw new ValidationError("SQLite cannot store NaN.");
      return Number.isSafeInteger(value) ? BigInt(value) : value;
    case "bigint":
      if (BigInt.asIntN(64, value) !== value) throw new ValidationError(`${value} does not fit SQLite's 64 bits.`);
      return value;
    case "boolean":
      return value ? 1n : 0n;
    case "object":
      if (value === null) return null;
      return ArrayBuffer.isView(value) ? toBuffer(value) : objectToText(value);
    default:
      throw unbindable(value);
  }
}

/** Longer statements gain nothing more. */
const VALUES_PER_STATEMENT = 500;

/**
 * Arrays of values start as slices of this, because V8 copies an array without holes to another thread in half the
 * time. A table has at most 2,000 columns.
 */
const BLANK = Array.from({ length: 2000 }, (): unknown => null);

/** INSERTs of many rows each. Their sizes are powers of two, so that few different ones are ever prepared. */
export function insertStatements(
  table: Table,
  columns: readonly Column[],
  values: readonly unknown[],
  onConflict = "",
): Statement[] {
  const width = columns.length;
  const numeric = columns.map((column) => (hasNumericAffinity(column.type) ? column : undefined));
  const head = `insert into ${table.name} (${columns.map(({ name }) => sql.id(name).texts[0]).join(", ")}) values `;
  const row = `(${"?,".repeat(width - 1)}?)`;
  const statements: Statement[] = [];
  let rows = 2 ** Math.floor(Math.log2(Math.max(VALUES_PER_STATEMENT / width, 1)));
  for (let next = 0; next < values.length; rows /= 2) {
    const size = rows * width;
    const text = next + size <= values.length ? head + `${row},`.repeat(rows - 1) + row + onConflict : "";
    for (; next + size <= values.length; next += size) {
      const bound = BLANK.slice(0, size);
      for (let index = 0, at = 0; index < size; index++, at = at + 1 === width ? 0 : at + 1) {
        const value = values[next + index];
        const column = numeric[at];
        try {
          bound[index] = column ? toNumeric(value, column) : toSqlite(value);
        } catch (error) {
          throw inColumn(columns[at]?.name ?? "", error);
        }
      }
      statements.push({ text, values: bound });
    }
  }
  return statements;
}

/** A value as {@link insertStatements} sends it for a column. */
export function toSqliteColumn(value: unknown, column: Column): unknown {
  return hasNumericAffinity(column.type) ? toNumeric(value, column) : toSqlite(value);
}

/** Whether SQLite turns text that looks like a number into one in such a column, by its rules of affinity. */
function hasNumericAffinity(type: string): boolean {
  return /int/i.test(type) || !/^$|^any$|char|clob|text|blob/i.test(type);
}

const MAX_DIGITS = 15;
const MAX_UNITS = 10 ** MAX_DIGITS;
const POINT = ".".charCodeAt(0) - 48;
const POWERS_OF_TEN = Array.from({ length: MAX_DIGITS }, (_, power) => Number(`1e${power}`));

/** A value for a column that keeps numbers. A short decimal is converted here, as SQLite would, which is much faster. */
function toNumeric(value: unknown, column: Column): unknown {
  if (typeof value === "number" && !Number.isNaN(value)) return value;
  if (value instanceof Decimal) {
    const { units, scale } = value;
    const isShort = typeof units === "number" && Math.abs(units) < MAX_UNITS && scale < MAX_DIGITS;
    if (isShort) return units / (POWERS_OF_TEN[scale] as number);
  }
  const bound = typeof value === "string" ? value : toSqlite(value);
  if (typeof bound !== "string") return bound;
  if (bound.length > MAX_DIGITS) return refuseRounding(wellFormed(bound), column);
  let digits = 0;
  let point = -1;
  for (let at = 0; at < bound.length; at++) {
    const digit = bound.charCodeAt(at) - 48;
    if (digit >= 0 && digit <= 9) digits = digits * 10 + digit;
    else if (digit === POINT && point < 0) point = at;
    else return wellFormed(bound);
  }
  // Both are exact in a double, so their quotient is the double nearest to the decimal.
  return point > 0 ? digits / (POWERS_OF_TEN[bound.length - 1 - point] as number) : bound;
}

/** SQLite would keep 15 digits of a longer decimal, and drop the rest without a word. */
function refuseRounding(text: string, { name, type }: Column): string | number {
  if (!/^[+-]?\d*\.?\d*$/.test(text)) return text;
  // Such a column is meant to round, but SQLite does not always find the nearest double.
  if (/real|floa|doub/i.test(type)) return Number(text);
  if (isExactInSqlite(text)) return text;
  throw new ValidationError(`Column "${name}" is ${type}, in which SQLite would round ${text}. Declare it TEXT.`);
}

/** Whether the digits of a decimal survive as one of SQLite's numbers. */
export function isExactInSqlite(text: string): boolean {
  if (text.replace(/\D/g, "").replace(/^0+|0+$/g, "").length <= MAX_DIGITS) return true;
  return !text.includes(".") && BigInt.asIntN(64, BigInt(text)) === BigInt(text);
}
