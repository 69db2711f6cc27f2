import type { ParquetParsers, SchemaElement, SchemaTree } from "hyparquet";
import { narrow } from "../../database/driver.ts";
import { parseJson } from "../../values/exact-json.ts";
import { isoDate, isoTime } from "../fields/dates.ts";
import { scaledText } from "../fields/value-text.ts";

// hyparquet would turn decimals into doubles and timestamps into Dates, and so round both. Their annotations are taken
// off the schema that it is given, and the stored integers are converted here.

/** From a value that is not null, as hyparquet gives it, to the item's. Each leaf's schema says what it is given. */
export type Convert = (value: never) => unknown;

const DIGITS = { MILLIS: 3, MICROS: 6, NANOS: 9 };

/** The type that INT96 is read as, which is stored the same way. */
export const INT96_AS = "FIXED_LEN_BYTE_ARRAY";

const JULIAN_1970 = 2_440_588n;

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export const PARSERS: Partial<ParquetParsers> = {
  stringFromBytes: (bytes) => bytes && utf8.decode(bytes),
};

/** How to convert a column's values, or undefined if they are right as they are. It changes the schema's leaves. */
export function converterOf(node: SchemaTree, binaryAsText: boolean, isWrapper = false): Convert | undefined {
  const each = node.children.length > 0 ? group(node, binaryAsText, isWrapper) : leaf(node.element, binaryAsText);
  if (!each || node.element.repetition_type !== "REPEATED") return each;
  return (list: unknown[]) => list.map((value) => converted(value, each));
}

export function converted(value: unknown, convert: Convert | undefined): unknown {
  return value === null || value === undefined ? null : convert ? convert(value as never) : value;
}

/** Follows the shape that hyparquet gives to lists, maps and structs. */
function group({ element, children }: SchemaTree, binaryAsText: boolean, isWrapper: boolean): Convert | undefined {
  if (element.logical_type?.type === "VARIANT") return undefined;
  const [first] = children;
  if (first && children.length === 1) {
    if (isWrapper) return converterOf(first, binaryAsText);
    const repeats = first.element.repetition_type === "REPEATED";
    const type = element.converted_type;
    if (repeats && type === "LIST" && first.children.length <= 1) return converterOf(first, binaryAsText, true);
    const [key, value] = first.children;
    if (repeats && type === "MAP" && key && value) return map(key.element, converterOf(value, binaryAsText));
  }
  const members = children.flatMap((child) => {
    const convert = converterOf(child, binaryAsText);
    return convert ? [{ name: child.element.name, convert }] : [];
  });
  if (members.length === 0) return undefined;
  return (struct: Record<string, unknown>) => {
    for (const { name, convert } of members) struct[name] = converted(struct[name], convert);
    return struct;
  };
}

/** hyparquet has made each key a string by now, from which a stored number or stored bytes can be had again. */
function map(key: SchemaElement, convertValue: Convert | undefined): Convert | undefined {
  const convertKey = leaf(key, true);
  if (!convertKey && !convertValue) return undefined;
  const stored = (name: string): unknown => {
    if (key.type === "INT64") return BigInt(name);
    return key.type === "INT32" ? Number(name) : Uint8Array.from(name.split(","), Number);
  };
  return (entries: Record<string, unknown>) =>
    Object.fromEntries(
      Object.entries(entries).map(([name, value]) => [
        convertKey ? converted(stored(name), convertKey) : name,
        converted(value, convertValue),
      ]),
    );
}

function leaf(element: SchemaElement, binaryAsText: boolean): Convert | undefined {
  const { type, converted_type: older, logical_type: logical } = element;
  const [, olderTime, olderUnit] = /^(TIME|TIMESTAMP)_(MILLIS|MICROS)$/.exec(older ?? "") ?? [];
  const annotation = logical?.type ?? olderTime ?? older;
  const asStored = (convert: Convert | undefined, instead?: "UTF8"): Convert | undefined => {
    [element.converted_type, element.logical_type] = [instead, undefined];
    return convert;
  };
  if (type === "INT96") {
    [element.type, element.type_length] = [INT96_AS, 12];
    return asStored(int96);
  }
  const clock = logical?.type === "TIME" || logical?.type === "TIMESTAMP" ? logical : undefined;
  const digits = clock ? DIGITS[clock.unit] : olderUnit === "MILLIS" ? 3 : 6;
  switch (annotation) {
    case "DECIMAL":
      return asStored(decimal(logical?.type === "DECIMAL" ? logical.scale : (element.scale ?? 0)));
    case "DATE":
      return asStored(isoDate);
    case "TIMESTAMP":
      return asStored(timestamp(digits, clock?.isAdjustedToUTC === false ? "" : "Z"));
    case "TIME":
      return asStored((units: number | bigint) => timeOfDay(Number(units), digits));
    case "INTERVAL":
      return asStored(interval);
    case "JSON":
      return asStored((text: string) => parseJson(text), "UTF8");
    case "ENUM":
      return asStored(undefined, "UTF8");
    case "BSON":
    case undefined:
      if (type === "BYTE_ARRAY" && binaryAsText) return asStored(undefined, "UTF8");
      if (type?.endsWith("BYTE_ARRAY")) return asStored((bytes: Uint8Array) => Buffer.from(bytes));
  }
  return type === "INT64" ? narrow : undefined;
}

function decimal(scale: number): (stored: number | bigint | Uint8Array) => string {
  return (stored) => scaledText(stored instanceof Uint8Array ? twosComplement(stored) : stored, scale);
}

function twosComplement(bytes: Uint8Array): number | bigint {
  let small = (bytes[0] ?? 0) < 128 ? 0 : -1;
  for (const byte of bytes) small = small * 256 + byte;
  if (Number.isSafeInteger(small)) return small;
  return BigInt.asIntN(8 * bytes.length, BigInt(`0x${Buffer.from(bytes).toString("hex")}`));
}

function timestamp(digits: number, zone: string): (units: bigint) => string {
  const day = 86_400n * 10n ** BigInt(digits);
  return (units) => {
    const [days, rest] = [Number(units / day), Number(units % day)];
    const time = timeOfDay(rest < 0 ? rest + Number(day) : rest, digits);
    return `${isoDate(rest < 0 ? days - 1 : days)}T${time}${zone}`;
  };
}

const fromNanoseconds = timestamp(9, "");

/** The older timestamp: nanoseconds and a Julian day. Spark lets its count of microseconds wrap around in far years. */
function int96(bytes: Uint8Array): string {
  const view = new DataView(bytes.buffer, bytes.byteOffset, 12);
  const nanoseconds = view.getBigInt64(0, true);
  const microseconds = (BigInt(view.getInt32(8, true)) - JULIAN_1970) * 86_400_000_000n + nanoseconds / 1000n;
  return fromNanoseconds(BigInt.asIntN(64, microseconds) * 1000n + (nanoseconds % 1000n));
}

function timeOfDay(units: number, digits: number): string {
  const second = 10 ** digits;
  return isoTime(Math.floor(units / second), units % second, digits);
}

function interval(bytes: Uint8Array): Record<string, number> {
  const view = Buffer.from(bytes);
  return { months: view.readUInt32LE(0), days: view.readUInt32LE(4), milliseconds: view.readUInt32LE(8) };
}
