import type { ValueKind } from "../../domain/transaction.ts";
import { badValue, BadValue } from "../../values/bad-value.ts";
import { jsonText } from "../../values/exact-json.ts";
import { wellFormed } from "../../values/utf8-builder.ts";
import { isDecimal } from "../../values/value-kinds.ts";
import { epochDays, isoDate } from "../fields/dates.ts";
import { field, plainField, type FieldType } from "../fields/field.ts";
import { cellText, valueText } from "../fields/value-text.ts";
import type { ParquetField } from "./parquet.ts";

export type ColumnType = FieldType | "double" | "binary" | "json";

/** What is known of a column from its field and from the values so far. It is stored with each commit. */
export interface Column {
  readonly key: string;
  /** Undefined while a column without a field has had only null. */
  type?: ColumnType | undefined;
  /** The most digits after the point, of a decimal or of a timestamp's seconds. */
  scale: number;
  /** The most digits before the point. */
  whole: number;
  /** Whether the timestamps have an offset. */
  isZoned?: boolean;
  /** Set if a timestamp is outside the years that nanoseconds reach. */
  isFar?: boolean;
  /** Set if its type is that of a table's column. */
  isFromTable?: boolean;
}

/** A value as the spool keeps it. */
export type Spooled = string | number | boolean | null;

export const PRECISION = 38;

/** The room that the integers so far may need, should their column turn out to be one of decimals. */
const [SAFE_DIGITS, INT64_DIGITS] = [16, 19];

export function columnOf(key: string, declared: ParquetField | undefined): Column {
  if (declared === undefined) return { key, scale: 0, whole: 0 };
  if (typeof declared === "string") return { key, type: declared, scale: 0, whole: 0 };
  return { key, type: declared.type, scale: declared.options.scale ?? 0, whole: 0 };
}

/** A function that widens `column` to hold a value, and gives the value to spool. It throws a BadValue if it cannot. */
export function spooler(declared: ParquetField | undefined): (value: unknown, column: Column) => Spooled {
  const check = typeof declared === "object" ? plainField(declared).printer() : undefined;
  return (given, column) => {
    const isPlain =
      column.type === "text"
        ? typeof given === "string" && given !== ""
        : column.type === "integer" && Number.isSafeInteger(given);
    const value = check && !isPlain ? check(given) : given;
    if (value === null || value === undefined) return null;
    if (!declared) {
      const earlier = column.type;
      column.type = widened(earlier, typeOf(value));
      if (earlier === "integer") column.whole = SAFE_DIGITS;
    }
    return spooled(value, column);
  };
}

/** The types that a table's columns start with. Text has none yet, since MariaDB keeps JSON in it. */
const FROM_TABLES: Readonly<Partial<Record<ValueKind, ColumnType | undefined>>> = {
  text: undefined,
  integer: "integer",
  decimal: "decimal",
  float: "double",
  date: "date",
  timestamp: "timestamp",
  instant: "timestamp",
  json: "json",
  array: "json",
};

/** A column without a field. `kind` is that of the table's column that it comes from, if it does. */
export function inferredColumn(key: string, kind: ValueKind | undefined): Column {
  if (!kind || !(kind in FROM_TABLES)) return columnOf(key, undefined);
  return { ...columnOf(key, undefined), type: FROM_TABLES[kind], isFromTable: true };
}

/** The text that a type can hold. A table has more, such as NaN, `infinity`, a year BC or a JSON scalar. */
const FITTING: Readonly<Partial<Record<ColumnType, RegExp>>> = {
  decimal: /^-?\d+(\.\d+)?$/,
  date: /^\d{4}-\d\d-\d\d$/,
  timestamp: /^\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]\d\d:[0-5]\d)?$/,
};

/** Spools a table's value. One that the column's type cannot hold makes it a column of text, which loses nothing. */
export function fromTable(value: unknown, column: Column): Spooled {
  if (value === null || value === undefined) return null;
  column.type ??= typeOf(value);
  if (value instanceof Uint8Array !== (column.type === "binary")) {
    throw new BadValue("The column has both bytes and other values. Give them one type in a processor.");
  }
  if (column.type === "binary" || (column.type === "double" && typeof value === "number"))
    return spooled(value, column);
  if (column.type === "integer") {
    if (Number.isSafeInteger(value)) return value as number;
    if (typeof value === "bigint" && BigInt.asIntN(64, value) === value) return String(value);
    [column.type, column.whole] = ["decimal", INT64_DIGITS];
  }
  const text = cellText(value, true);
  if (column.type === "json" && typeof value === "object") return text;
  const hasDay = column.type === "date" || column.type === "timestamp";
  try {
    if (FITTING[column.type]?.test(text) && (!hasDay || isDay(text.slice(0, 10)))) return spooled(text, column);
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
  }
  column.type = "text";
  return wellFormed(text);
}

function isDay(text: string): boolean {
  const days = epochDays(text);
  return !Number.isNaN(days) && isoDate(days) === text;
}

function typeOf(value: unknown): ColumnType {
  if (typeof value === "string") return "text";
  if (typeof value === "number") return Number.isSafeInteger(value) && !Object.is(value, -0) ? "integer" : "double";
  if (typeof value === "bigint") return "bigint";
  if (typeof value === "boolean") return "boolean";
  if (value instanceof Date) return "timestamp";
  return value instanceof Uint8Array ? "binary" : isDecimal(value) ? "decimal" : "json";
}

function widened(earlier: ColumnType | undefined, next: ColumnType): ColumnType {
  if (earlier === next || earlier === undefined) return next;
  const holdsIntegers = (type: ColumnType): boolean => type === "double" || type === "bigint" || type === "decimal";
  if (earlier === "integer" && holdsIntegers(next)) return next;
  if (next === "integer" && holdsIntegers(earlier)) return earlier;
  throw new BadValue(`The value is of type ${next}, and those before it of type ${earlier}. Declare it in \`fields\`.`);
}

const printTimestamp = field.timestamp().printer();

function spooled(value: unknown, column: Column): Spooled {
  switch (column.type) {
    case "integer":
      return Number(value);
    case "boolean":
      return value === true || value === "true";
    case "bigint":
      return int64(valueText(value));
    case "double":
      if (typeof value !== "number") throw new BadValue(`A double is made from a number, not from a ${typeof value}.`);
      return Object.is(value, -0) ? "-0" : Number.isFinite(value) ? value : String(value);
    case "decimal":
      return decimal(valueText(value), column);
    case "timestamp":
      return timestamp(valueText(value instanceof Date ? printTimestamp(value) : value), column);
    case "binary":
      if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
      throw new BadValue(`Binary is made from a Buffer or Uint8Array, not from a ${typeof value}.`);
    case "json":
      return jsonText(value);
    default:
      return wellFormed(valueText(value));
  }
}

function int64(text: string): string {
  if (text.length < 19 || BigInt.asIntN(64, BigInt(text)) === BigInt(text)) return text;
  throw badValue(text, "does not fit in 64 bits. Declare it as field.decimal({ scale: 0 })");
}

function decimal(text: string, column: Column): string {
  const point = text.indexOf(".");
  const sign = text.startsWith("-") ? 1 : 0;
  column.scale = Math.max(column.scale, point < 0 ? 0 : text.length - point - 1);
  column.whole = Math.max(column.whole, (point < 0 ? text.length : point) - sign - (text[sign] === "0" ? 1 : 0));
  if (column.whole + column.scale <= PRECISION) return text;
  throw badValue(text, `would take the column past the ${PRECISION} digits of a decimal. Give the field a \`scale\``);
}

function timestamp(text: string, column: Column): string {
  const isZoned = /[Z+-]/.test(text.slice(19));
  if (isZoned !== (column.isZoned ??= isZoned)) {
    throw badValue(text, `has ${isZoned ? "an" : "no"} offset, unlike the timestamps before it. A column has one kind`);
  }
  column.scale = Math.max(column.scale, /\.(\d*[1-9])/.exec(text)?.[1]?.length ?? 0);
  column.isFar ||= text < "1678" || text >= "2262";
  if (column.scale <= 6 || !column.isFar) return text;
  throw badValue(text, "cannot join the column: one that has nanoseconds reaches only from 1678 to 2261");
}
