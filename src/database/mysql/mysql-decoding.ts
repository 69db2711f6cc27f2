import type { FieldPacket, TypeCast } from "mysql2";
import type { Row } from "../../domain/sql.ts";
import { memorySize } from "../../values/memory-size.ts";
import type { RowMeter } from "../row-meter.ts";
import { decodeInteger, decodeJson, shortestFloat } from "../values.ts";

/**
 * Reads each value from the server's text, into the form that it has on the other databases. The library's own parsers
 * round big integers, microseconds and the last digit of a double, and shift dates by the process's time zone.
 */
export const typeCast: Exclude<TypeCast, boolean> = (field, next) => {
  const decode = field.extendedFormat === "json" ? decodeJson : DECODERS.get(field.type);
  if (!decode) return field.type === "GEOMETRY" || field.type === "VECTOR" ? field.buffer() : next();
  const text = field.string("utf8");
  return text === null ? null : decode(text);
};

/** The same, but the values of rows that `meter` does not admit are not even decoded. */
export function meteredTypeCast(meter: RowMeter): TypeCast {
  let firstColumn: string | undefined;
  return (field, next) => {
    if (field.name === (firstColumn ??= field.name)) meter.admit();
    if (meter.isCut) return null;
    const value: unknown = typeCast(field, next);
    meter.bytes += memorySize(value);
    return value;
  };
}

/** The same for the rows of a prepared statement, whose numbers are not text. It needs {@link BINARY_NUMBERS}. */
export const binaryTypeCast: TypeCast = (field, next) => {
  if (field.type !== "FLOAT" && field.type !== "DOUBLE" && field.type !== "LONGLONG") return typeCast(field, next);
  const value = next() as number | string | null;
  if (typeof value === "string") return decodeInteger(value);
  return value !== null && field.type === "FLOAT" ? shortestFloat(value) : value;
};

export const BINARY_NUMBERS = { supportBigNumbers: true, bigNumberStrings: true };

/** The protocol's number for that type, and the count of decimals from which on it means "as many as it takes". */
const DOUBLE = 5;
const FREE_DECIMALS = 31;

/** Rounds a prepared statement's doubles as their text would be: a sum of DOUBLE(10, 2) is 3.3, not 3.3000000000000003. */
export function withFixedDecimals(fields: readonly FieldPacket[]): (row: Row) => Row {
  const fixed = fields.filter(({ columnType, decimals }) => columnType === DOUBLE && decimals < FREE_DECIMALS);
  return (row) => {
    for (const { name, decimals } of fixed) {
      if (typeof row[name] === "number") row[name] = Number(row[name].toFixed(decimals));
    }
    return row;
  };
}

/** The server pads a fraction of a second to the column's precision. */
function trimFraction(text: string): string {
  return text.endsWith("0") && text.includes(".") ? text.replace(/\.?0+$/, "") : text;
}

function decodeDateTime(text: string): string {
  return trimFraction(text).replace(" ", "T");
}

type Decoder = (text: string) => unknown;

const DECODERS = new Map<string, Decoder>([
  ["LONGLONG", decodeInteger],
  ["FLOAT", Number],
  ["DOUBLE", Number],
  ["DECIMAL", String],
  ["NEWDECIMAL", String],
  ["DATE", String],
  ["TIME", trimFraction],
  ["DATETIME", decodeDateTime],
  // An instant, which the session shows in UTC.
  ["TIMESTAMP", (text) => `${decodeDateTime(text)}Z`],
  ["JSON", decodeJson],
]);
