import type { SchemaElement } from "hyparquet-writer";
import { badValue, BadValue } from "../../values/bad-value.ts";
import { jsonText } from "../../values/exact-json.ts";
import { wellFormed } from "../../values/utf8-builder.ts";
import { isDecimal } from "../../values/value-kinds.ts";
import { epochDays } from "../fields/dates.ts";
import { field, plainField, type FieldType } from "../fields/field.ts";
import { valueText } from "../fields/value-text.ts";
import type { ParquetField } from "./parquet.ts";

export type ColumnType = FieldType | "double" | "binary" | "json";

/** What is known of a column from its field and from the values so far. It is stored with each commit. */
export interface Column {
  readonly key: string;
  /** Undefined while a column without a field has had only null. */
  type?: ColumnType;
  /** The most digits after the point, of a decimal or of a timestamp's seconds. */
  scale: number;
  /** The most digits before the point. */
  whole: number;
  /** Whether the timestamps have an offset. */
  isZoned?: boolean;
  /** Set if a timestamp is outside the years that nanoseconds reach. */
  isFar?: boolean;
}

/** A value as the spool keeps it. */
export type Spooled = string | number | boolean | null;

const PRECISION = 38;

/** The room that the integers so far may need, should their column turn out to be one of decimals. */
const SAFE_DIGITS = 16;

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

export interface ColumnEncoding {
  readonly element: Omit<SchemaElement, "name">;
  /** From a spooled value that is not null to what hyparquet-writer stores as it is. */
  readonly encode: (value: string | number | boolean) => unknown;
}

/** How a column is stored, once all its values are known. */
export function encodingOf({ type = "text", scale, isZoned = true }: Column): ColumnEncoding {
  switch (type) {
    case "text":
      return {
        element: { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } },
        encode: String,
      };
    case "json":
      return {
        element: { type: "BYTE_ARRAY", logical_type: { type: "JSON" } },
        encode: (text) => Buffer.from(String(text)),
      };
    case "binary":
      return { element: { type: "BYTE_ARRAY" }, encode: (text) => Buffer.from(String(text), "base64") };
    case "boolean":
      return { element: { type: "BOOLEAN" }, encode: Boolean };
    case "integer":
    case "bigint":
      return { element: { type: "INT64" }, encode: BigInt };
    case "double":
      return { element: { type: "DOUBLE" }, encode: Number };
    case "date":
      return {
        element: { type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } },
        encode: (date) => epochDays(String(date)),
      };
    case "decimal": {
      const size = { precision: PRECISION, scale };
      const annotations = { converted_type: "DECIMAL", logical_type: { type: "DECIMAL", ...size }, ...size } as const;
      return {
        element: { type: "FIXED_LEN_BYTE_ARRAY", type_length: 16, ...annotations },
        encode(value) {
          const text = String(value);
          const point = text.indexOf(".");
          const digits =
            point < 0 ? text + "0".repeat(scale) : text.slice(0, point) + text.slice(point + 1).padEnd(scale, "0");
          return BigInt(digits);
        },
      };
    }
    case "timestamp": {
      const [unit, digits] = scale > 6 ? (["NANOS", 9] as const) : (["MICROS", 6] as const);
      return {
        element: { type: "INT64", logical_type: { type: "TIMESTAMP", isAdjustedToUTC: isZoned, unit } },
        encode: (text) => unitsOf(String(text), digits),
      };
    }
  }
}

function unitsOf(timestamp: string, digits: number): bigint {
  const [, fraction = "", zone] = /^\.?(\d*)(.*)$/.exec(timestamp.slice(19)) ?? [];
  const seconds = Date.parse(timestamp.slice(0, 19) + (zone || "Z")) / 1000;
  return BigInt(seconds) * BigInt(10 ** digits) + BigInt(fraction.padEnd(digits, "0").slice(0, digits));
}
