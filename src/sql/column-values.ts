import { kindOf, type Dialect } from "../database/dialect.ts";
import type { Column, ValueKind } from "../domain/transaction.ts";
import { isFromDatabase, type ItemSource } from "../item/item-source.ts";
import { badValue, BadValue, inColumn } from "../values/bad-value.ts";
import { isGuarded, isHexBytes, isSpacedArray, TRUTHS } from "../values/csv-spellings.ts";
import { Decimal, withoutTrailingZeros } from "../values/decimal.ts";
import { parseJson } from "../values/exact-json.ts";
import { isDecimal } from "../values/value-kinds.ts";
import { checkDouble, checkSingle, mayHaveMoreDigits, refusingRounding } from "./column-digits.ts";
import {
  checkDateOrder,
  checkIntervalSigns,
  hasTimeOfDay,
  refuseZone,
  startsAsIsoDate,
  withoutZone,
  withZone,
  yearFirst,
} from "./column-times.ts";
import { literalRewriter } from "./nested-literals.ts";

/** What decides how a value is written, besides its column. */
export interface Mapping {
  readonly dialect: Dialect;
  /** Where the items come from, if no processor has had them. */
  readonly from: ItemSource["store"] | undefined;
  /** Whether a cell of CSV is just the text that it holds. */
  readonly isVerbatim?: boolean | undefined;
  readonly zeroDates: "null" | undefined;
}

/** From a value that is not null, in any store's form, to the form in which a column takes it. It throws a BadValue. */
type Convert = (value: unknown) => unknown;

/**
 * The one mapping of values to columns. The function converts rows, which stand one after another, in place. Each
 * column's conversion is chosen once, and a column of text has none unless it takes untyped cells.
 */
export function rowConverter(columns: readonly Column[], mapping: Mapping): (values: unknown[]) => void {
  const width = columns.length;
  const plans = columns.flatMap((column, first) => {
    const plan = planFor(column, mapping);
    return plan ? [{ column, first, ...plan }] : [];
  });
  return (values) => {
    for (const { column, first, convert, isNumber, isDate } of plans) {
      try {
        for (let at = first; at < values.length; at += width) {
          const value = values[at];
          if (isNumber ? isPlainNumber(value) : isDate && isPlainDate(value)) continue;
          if (value !== null) values[at] = convert(value);
        }
      } catch (error) {
        throw inColumn(column.name, error);
      }
    }
  };
}

/** The same for one value that is not null. */
export function valueConverter(column: Column, mapping: Mapping): Convert | undefined {
  const { convert, isNumber, isDate } = planFor(column, mapping) ?? {};
  if (!convert) return undefined;
  if (isNumber) return (value) => (isPlainNumber(value) ? value : convert(value));
  return isDate ? (value) => (isPlainDate(value) ? value : convert(value)) : convert;
}

/** A column's conversion, and whether that leaves plain numbers or plain dates as they are. */
function planFor(
  column: Column,
  mapping: Mapping,
): { convert: Convert; isNumber: boolean; isDate: boolean } | undefined {
  const kind = kindOf(mapping.dialect, column.type);
  const convert = converterFor(kind, column, mapping);
  const mayRound =
    kind === "decimal" || kind === "float" || (kind === "integer" && mapping.dialect.roundsToInteger === true);
  const isNumber = (kind === "integer" || kind === "float" || kind === "decimal") && !(mayRound && isCopy(mapping));
  return convert && { convert, isNumber, isDate: kind === "date" };
}

/** Whether the values are as their source gave them. A processor's are rounded as by an INSERT. */
function isCopy({ from }: Mapping): boolean {
  return from !== undefined;
}

/** A finite number, or text that starts with a digit or a point. */
function isPlainNumber(value: unknown): boolean {
  if (typeof value !== "string") return Number.isFinite(value);
  const first = value.charCodeAt(0);
  return first <= 57 && first >= 46;
}

function isPlainDate(value: unknown): boolean {
  return typeof value === "string" && value.length === 10 && startsAsIsoDate(value);
}

function converterFor(kind: ValueKind, column: Column, mapping: Mapping): Convert | undefined {
  const { dialect, from } = mapping;
  const own = kindConverter(kind, column, mapping);
  const mayBeSpelt = from === "csv" && !mapping.isVerbatim && ["text", "json", "time", "other"].includes(kind);
  const convert = mayBeSpelt ? cellConverter(column, own) : own;
  if (!isFromDatabase(from)) {
    if (holdsEmptyText(column, dialect)) return convert;
    return (value) => (value === "" ? null : convert ? convert(value) : value);
  }
  // Text from a database is no spelling of something else: it is what the row held, and such a column can hold it too.
  const keepsText = dialect.isLooselyTyped && kind !== "bits" && !mapping.zeroDates;
  return convert && keepsText ? (value) => (typeof value === "string" ? value : convert(value)) : convert;
}

const [APOSTROPHE, BRACE] = [39, 123];

/** Refuses a cell of CSV that a writer may have made of another value, if the column could hold either. */
function cellConverter({ type }: Column, next: Convert | undefined): Convert {
  const wayOn = "If it is text as it stands, give the reader `verbatim: true`. Otherwise";
  function meant(text: string): string {
    if (isSpacedArray(text))
      throw badValue(text, `is an array, and the column is none. ${wayOn} copy through JSON Lines or Parquet`);
    if (!isGuarded(text)) return text;
    // A negative one is guarded too, and none has an apostrophe of its own.
    if (type === "interval" || type === "money" || type === "time") return text.slice(1);
    throw badValue(text, `may have its apostrophe only for spreadsheets. ${wayOn} write the file with that option too`);
  }
  return (value) => {
    const first = typeof value === "string" ? value.charCodeAt(0) : 0;
    const cell = first === APOSTROPHE || first === BRACE ? meant(String(value)) : value;
    return next ? next(cell) : cell;
  };
}

/** Where it does not, empty text is an empty cell, and so NULL. */
export function holdsEmptyText(column: Column, dialect: Dialect): boolean {
  const kind = kindOf(dialect, column.type);
  if (kind === "other") return !column.refusesEmpty;
  return kind === "text" || kind === "bytes" || (kind === "bits" && column.size === undefined);
}

function kindConverter(kind: ValueKind, column: Column, mapping: Mapping): Convert | undefined {
  const size = kind === "integer" ? 0 : column.size;
  const isChecked = isCopy(mapping) && size !== undefined;
  const whole = isChecked ? refusingRounding(size, kind !== "integer" && kind !== "decimal") : (text: string) => text;
  switch (kind) {
    case "integer":
      return (value) => {
        if (Number.isInteger(value)) return value;
        if (isChecked && mapping.dialect.roundsToInteger) whole(String(value));
        // PostgreSQL takes no "5.00" for an integer.
        if (value instanceof Decimal) return withoutTrailingZeros(value);
        return typeof value === "string" && isPlainNumber(value) ? value : exactNumber(truthAsNumber(value));
      };
    case "decimal":
      return (value) => {
        if (isChecked && isDecimal(value)) whole(value.toFixed());
        if (isChecked && typeof value === "number" && mayHaveMoreDigits(value, size)) {
          // SQLite keeps a decimal as a double, of which 15 digits count.
          whole(value.toPrecision(15));
        }
        if (typeof value !== "string") return exactNumber(truthAsNumber(value));
        // Only a store's own NaN is copied. A job's is a failed computation, as from `toFixed`.
        return mapping.from === undefined && /^(NaN|-?Infinity)$/.test(value)
          ? exactNumber(Number(value))
          : whole(value);
      };
    case "float":
      return isCopy(mapping) ? copiedFloatConverter(column, mapping) : toFloat;
    case "boolean":
      return truthAsNumber;
    case "bytes":
      return isFromDatabase(mapping.from) ? undefined : (value) => toBytes(value, mapping.from === "json");
    case "bits":
      return (value) => {
        const given = typeof value === "string" && !BITS.test(value) ? toBytes(value, mapping.from === "json") : value;
        return mapping.dialect.isLooselyTyped ? refuseBitString(given) : toBits(given, column.size);
      };
    case "array":
      return arrayConverter(column, mapping);
    case "date":
      return timeConverter(mapping, (text) => toDate(text, mapping));
    case "time":
      return timeConverter(mapping, (text) => whole(refuseZone(text)));
    case "timestamp":
      return timeConverter(mapping, (text) => whole(withoutZone(text)));
    case "instant":
      return timeConverter(mapping, (text) => whole(withZone(text)));
    default:
      if (column.type === "interval" && !mapping.dialect.isLooselyTyped)
        return (value) => (typeof value === "string" ? checkIntervalSigns(value) : value);
      return literalConverter(column, mapping);
  }
}

/** 1 or 0 for a truth in any store's form: a boolean, its text, or a single bit. Any other value is left as it is. */
function truthAsNumber(value: unknown): unknown {
  if (typeof value === "boolean") return value ? 1 : 0;
  if (typeof value === "string") return TRUTHS.get(value) ?? value;
  return value instanceof Uint8Array && value.length === 1 && (value[0] ?? 0) < 2 ? value[0] : value;
}

/** PostgreSQL would store a NaN, which then spreads to every sum. */
function exactNumber(value: unknown): unknown {
  if (typeof value !== "number" || Number.isFinite(value)) return value;
  throw new BadValue(`${value} is no exact number. Give null if there is no value.`);
}

function toFloat(value: unknown): unknown {
  const isSpelt = value === "NaN" || value === "Infinity" || value === "-Infinity";
  return isSpelt || typeof value === "bigint" ? Number(value) : value;
}

function copiedFloatConverter({ type }: Column, { dialect, from }: Mapping): Convert {
  const isSingle = !dialect.isLooselyTyped && (type === "real" || type === "float");
  return (value) => {
    if (isSingle) checkSingle(value);
    else if (typeof value !== "number") checkDouble(value, from === "table");
    return toFloat(value);
  };
}

/** Text is bytes in the spelling of CSV or of JSON. Any other stands for its own UTF-8. */
function toBytes(value: unknown, isJson: boolean): unknown {
  if (typeof value !== "string") return value;
  if (isHexBytes(value)) return Buffer.from(value.slice(2), "hex");
  if (!isJson) return value;
  const bytes = Buffer.from(value, "base64");
  if (bytes.toString("base64") === value) return bytes;
  throw badValue(
    value,
    "is not base64, as bytes are in JSON. To store the text itself, make a Buffer of it in a processor",
  );
}

const BITS = /^[01]*$/;

/** A string of 0 and 1. MySQL gives bits as bytes, filled up with zeros at the left. */
function toBits(given: unknown, size: number | undefined): unknown {
  const value = given instanceof Uint8Array ? given : truthAsNumber(given);
  if (typeof value === "string" && BITS.test(value)) return value;
  if (typeof value === "number" || typeof value === "bigint") return value.toString(2).padStart(size ?? 0, "0");
  if (!(value instanceof Uint8Array)) throw new BadValue("Bits are a string of 0 and 1, a Buffer or a whole number.");
  const bits = Array.from(value, (byte) => byte.toString(2).padStart(8, "0")).join("");
  return size === undefined ? bits : bits.replace(/^0+/, "").padStart(size, "0");
}

function refuseBitString(value: unknown): unknown {
  if (typeof value !== "string" || value.length < 2 || !BITS.test(value)) return value;
  throw badValue(value, "would be taken for a decimal number in a column of this type. Declare it TEXT");
}

function timeConverter({ dialect, zeroDates }: Mapping, fromText: (text: string) => string): Convert {
  return (value) => {
    if (typeof value !== "string") return value;
    if (value.charCodeAt(0) === 48 && value.startsWith("0000-00-00")) {
      if (zeroDates) return null;
      if (!dialect.hasZeroDates && !dialect.isLooselyTyped) {
        throw badValue(value, 'is no date. To write NULL for it, give the writer `zeroDates: "null"`');
      }
    }
    // A loosely typed column keeps the text whole.
    return dialect.isLooselyTyped ? value : fromText(yearFirst(value));
  };
}

function toDate(text: string, mapping: Mapping): string {
  checkDateOrder(text);
  if (!isCopy(mapping) || !hasTimeOfDay(text)) return text;
  throw badValue(text, "has a time of day, which the column would drop");
}

/** Converts the dates and times inside the server's own text of an array, a range or a composite, if it can have any. */
function literalConverter(column: Column, mapping: Mapping): Convert | undefined {
  const rewrite =
    column.parts &&
    literalRewriter(column.parts, (type) => {
      if (type === "interval") return checkIntervalSigns;
      const kind = kindOf(mapping.dialect, type);
      if (kind !== "date" && kind !== "time" && kind !== "timestamp" && kind !== "instant") return undefined;
      const convert = kindConverter(kind, { ...column, type }, { ...mapping, zeroDates: undefined });
      return (text) => String(convert?.(text.trim()));
    });
  return rewrite && ((value) => (typeof value === "string" ? rewrite(value) : value));
}

/** Where a store has no arrays, they are JSON, as a list or as text. Other text is the server's own spelling of an array. */
function arrayConverter(column: Column, mapping: Mapping): Convert {
  const [inner] = column.parts?.of ?? [];
  const element = {
    ...column,
    type: column.type.slice(0, -"[]".length),
    parts: typeof inner === "object" ? inner : undefined,
  };
  const kind = kindOf(mapping.dialect, element.type);
  const isBase64 = kind === "bytes" && mapping.from !== undefined;
  const convert = kindConverter(kind, element, isBase64 ? { ...mapping, from: "json" } : mapping);
  const literal = literalConverter(column, mapping);
  const deep: Convert = (value) => {
    if (Array.isArray(value)) return value.map(deep);
    return convert && value !== null && value !== undefined ? convert(value) : value;
  };
  return (value) => {
    if (typeof value !== "string") return deep(value);
    if (/^\s*\[(?!-?\d+:)/.test(value)) return deep(parseJson(value));
    return literal ? literal(value) : value;
  };
}
