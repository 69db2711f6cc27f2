import type { ParquetParsers, SchemaElement, SchemaTree } from "hyparquet";
import { narrow } from "../../database/driver.ts";
import { BadValue } from "../../values/bad-value.ts";
import { scaledText } from "../../values/decimal.ts";
import { jsonText, parseJson } from "../../values/exact-json.ts";
import { isoDate } from "../fields/dates.ts";
import { valueText } from "../fields/value-text.ts";
import { objectOf, timeOfDay, timestamp, utf8 } from "./stored-values.ts";
import { variantDecoder } from "./variant.ts";

// hyparquet would turn decimals into doubles and timestamps into Dates, and so round both. Their annotations are taken
// off the schema that it is given, and the stored integers are converted here.

/** From a value that is not null, as hyparquet gives it, to the item's. Each leaf's schema says what it is given. */
export type Convert = (value: never) => unknown;

const DIGITS = { MILLIS: 3, MICROS: 6, NANOS: 9 };

/** The type that INT96 is read as, which is stored the same way. */
export const INT96_AS = "FIXED_LEN_BYTE_ARRAY";

const JULIAN_1970 = 2_440_588n;

export const PARSERS: Partial<ParquetParsers> = {
  stringFromBytes: (bytes) => bytes && utf8.decode(bytes),
};

/** How to convert a column's values, or undefined if they are right as they are. It changes the schema. */
export function converterOf(node: SchemaTree, binaryAsText: boolean, isWrapper = false): Convert | undefined {
  const each = node.children.length > 0 ? group(node, binaryAsText, isWrapper) : leaf(node.element, binaryAsText);
  if (!each || node.element.repetition_type !== "REPEATED") return each;
  return (list: unknown[]) => list.map((value) => converted(value, each));
}

export function converted(value: unknown, convert: Convert | undefined): unknown {
  return value === null || value === undefined ? null : convert ? convert(value as never) : value;
}

/** Follows the shape that hyparquet gives to lists, maps and structs. */
function group(node: SchemaTree, binaryAsText: boolean, isWrapper: boolean): Convert | undefined {
  const { element, children } = node;
  if (element.logical_type?.type === "VARIANT") return variant(node);
  const [first] = children;
  if (first && children.length === 1) {
    if (isWrapper) return converterOf(first, binaryAsText);
    const repeats = first.element.repetition_type === "REPEATED";
    const type = element.converted_type;
    if (repeats && type === "LIST" && first.children.length <= 1) return converterOf(first, binaryAsText, true);
    const [key, value] = first.children;
    if (repeats && type === "MAP" && key && value) return map(element, first.element.name, key, value, binaryAsText);
  }
  if (children.some((child) => child.element.name === "__proto__")) {
    return () => {
      throw new BadValue("A struct's field named __proto__ cannot be read. Leave the column out of `columns`.");
    };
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

type Struct = Record<string, unknown>;

/** Without its annotation a map comes as a list of pairs. hyparquet's own object would drop some keys and merge others. */
function map(
  element: SchemaElement,
  pairs: string,
  key: SchemaTree,
  value: SchemaTree,
  binaryAsText: boolean,
): Convert {
  [element.converted_type, element.logical_type] = [undefined, undefined];
  const [convertKey, convertValue] = [converterOf(key, true), converterOf(value, binaryAsText)];
  return (stored: Record<string, Struct[]>) =>
    objectOf(
      (stored[pairs] ?? []).map((pair) => {
        const name = converted(pair[key.element.name], convertKey);
        return [
          typeof name === "object" ? jsonText(name) : valueText(name),
          converted(pair[value.element.name], convertValue),
        ];
      }),
    );
}

function variant(node: SchemaTree): Convert {
  node.element.logical_type = undefined;
  const read = shredded(node);
  return (stored: Struct) => read(stored, variantDecoder(Buffer.from(stored.metadata as Uint8Array))) ?? null;
}

/** Gives undefined for a field that an object lacks. */
type ReadVariant<Stored> = (stored: Stored, decode: (value: Buffer) => unknown) => unknown;

/** A variant, or a part of one. It is encoded in `value`, or has columns of its own in `typed_value`; an object may have both. */
function shredded({ children }: SchemaTree): ReadVariant<Struct | null> {
  const node = children.find(({ element }) => element.name === "typed_value");
  const readTyped = node && typedValue(node);
  return (stored, decode) => {
    const encoded = stored?.value instanceof Uint8Array ? decode(Buffer.from(stored.value)) : undefined;
    if (!readTyped || (stored?.typed_value ?? null) === null) return encoded;
    const typed = readTyped(stored?.typed_value as never, decode);
    return encoded ? { ...(encoded as Struct), ...(typed as Struct) } : typed;
  };
}

function typedValue({ element, children }: SchemaTree): ReadVariant<never> {
  if (children.length === 0) {
    const isDecimal = (element.logical_type?.type ?? element.converted_type) === "DECIMAL";
    const convert = leaf(element, false);
    return (stored) => (isDecimal ? parseJson(converted(stored, convert) as string) : converted(stored, convert));
  }
  const member = element.converted_type === "LIST" ? children[0]?.children[0] : undefined;
  if (member) {
    const read = shredded(member);
    return (list: Struct[], decode) => list.map((each) => read(each, decode) ?? null);
  }
  const fields = children.map((child) => [child.element.name, shredded(child)] as const);
  return (struct: Record<string, Struct | null>, decode) =>
    objectOf(
      fields
        .map(([name, read]) => [name, read(struct[name] ?? null, decode)] as const)
        .filter(([, value]) => value !== undefined),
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

const fromNanoseconds = timestamp(9, "");

/** The older timestamp: nanoseconds and a Julian day. Spark lets its count of microseconds wrap around in far years. */
function int96(bytes: Uint8Array): string {
  const view = new DataView(bytes.buffer, bytes.byteOffset, 12);
  const nanoseconds = view.getBigInt64(0, true);
  const microseconds = (BigInt(view.getInt32(8, true)) - JULIAN_1970) * 86_400_000_000n + nanoseconds / 1000n;
  return fromNanoseconds(BigInt.asIntN(64, microseconds) * 1000n + (nanoseconds % 1000n));
}

function interval(bytes: Uint8Array): Record<string, number> {
  const view = Buffer.from(bytes);
  return { months: view.readUInt32LE(0), days: view.readUInt32LE(4), milliseconds: view.readUInt32LE(8) };
}
