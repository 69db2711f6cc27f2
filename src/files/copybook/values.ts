import { ValidationError } from "../../errors/errors.ts";
import { badValue, BadValue, inColumn, show, maskedFor } from "../../values/bad-value.ts";
import { fourOf } from "../../values/byte-scan.ts";
import { decimal, scaledText, type Decimal } from "../../values/decimal.ts";
import { putFew } from "../../values/put-bytes.ts";
import { isNumeric, type Field } from "../fields/field.ts";
import { decimalParser } from "../fields/numbers.ts";
import { valueText } from "../fields/value-text.ts";
import type { Charset } from "./charset.ts";
import type { Condition, Literal } from "./entries.ts";
import { floatCodec } from "./floats.ts";
import type { DataItem } from "./layout.ts";
import { numberCodec, rangeOf, type NumberCodec, type Units } from "./numbers.ts";
import { FILLS, type CopybookOptions } from "./options.ts";
import { ownValue } from "./plan.ts";
import { isNumber, valueTypeOf, type NumberStorage } from "./storage.ts";

/** Bytes, with a character for each, as {@link Charset.toLatin1} gives them. */
export interface Source {
  readonly bytes: Buffer;
  readonly text: string;
  readonly view: DataView;
}

export function sourceOf(bytes: Buffer, charset: Charset): Source {
  return { bytes, text: charset.toLatin1(bytes), view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length) };
}

/** Turns the bytes of one elementary item into its value, and back. */
export interface ValueCodec {
  readonly read: (source: Source, at: number) => unknown;
  /** The same, but its errors do not say which field they are about. */
  readonly readQuickly: ValueCodec["read"];
  /** Refuses a value that does not fit. */
  readonly write: (bytes: Buffer, at: number, value: unknown) => void;
}

/** As {@link ValueCodec}, before `nullIf` and `fields` are applied. `read` throws as a NumberCodec does. */
interface PlainCodec {
  readonly read: (source: Source, at: number) => string | number | bigint;
  readonly write: (bytes: Buffer, at: number, text: string) => void;
}

const MAX_SHOWN = 40;

export function valueCodec(item: DataItem, charset: Charset, options: CopybookOptions): ValueCodec {
  const { size, storage, entry } = item;
  const name = entry.name ?? "FILLER";
  const field = ownValue(options.fields, entry.name);
  const plain = plainCodec(item, charset, options);
  const fills = nullBytes(item, field, charset, options);
  const [firstFill] = fills;
  const context = { nulls: options.nulls, centuryStart: options.centuryStart, decimalMark: "." } as const;
  const [parse, print = valueText] = [field?.parser(context), field?.printer(context)];
  // A date or an account number in PIC 9 has its leading zeros. A packed date often has a digit to spare.
  const isDigits = field && !isNumeric(field) && isNumber(storage) && storage.scale === 0;
  const width = isDigits ? (field.options.format?.length ?? storage.digits) : 0;
  const textOf = (value: unknown): string =>
    width > 0 && Number(value) >= 0 ? valueText(value).padStart(width, "0") : valueText(value);

  /** Text needs no turning into text. */
  const readText = (source: Source, at: number): string => {
    const value = plain.read(source, at);
    return width === 0 && typeof value === "string" ? value : textOf(value);
  };

  const readPlain: PlainCodec["read"] = (source, at) => {
    try {
      return plain.read(source, at);
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      const hex = source.bytes.toString("hex", at, at + Math.min(size, MAX_SHOWN)).toUpperCase();
      const isEmpty = FILLS.some((fill) => isFull(source.bytes, at, size, byteOf(fill, charset)));
      const advice = isEmpty ? " If they mean no value, set `nullIf`." : "";
      throw new BadValue(
        `Column ${show(name)}, at offset ${item.offset}: the bytes "${hex}" ${error.message}.${advice}`,
      );
    }
  };

  const read: ValueCodec["read"] = (source, at) => {
    for (const fill of fills) if (isFull(source.bytes, at, size, fill)) return null;
    const value = readPlain(source, at);
    try {
      return parse ? parse(textOf(value)) : value;
    } catch (error) {
      throw inColumn(name, error);
    }
  };

  function write(bytes: Buffer, at: number, value: unknown): void {
    const text = print(value);
    if (text !== null && value !== null && value !== undefined) {
      plain.write(bytes, at, text);
      for (const each of fills) if (isFull(bytes, at, size, each)) throw badValue(text, "would be read back as null");
    } else if (field?.isOptional && options.nulls?.[0] !== undefined) plain.write(bytes, at, options.nulls[0]);
    else if (firstFill !== undefined) bytes.fill(firstFill, at, at + size);
    else if (field?.isOptional && storage?.kind === "text") plain.write(bytes, at, "");
    else throw new BadValue("The item has no value. If it may have none, set `nullIf`.");
  }

  return {
    read,
    readQuickly: fills.length > 0 ? read : parse ? (source, at) => parse(readText(source, at)) : plain.read,
    write(bytes, at, value) {
      try {
        write(bytes, at, value);
      } catch (error) {
        throw inColumn(name, maskedFor(field, error));
      }
    },
  };
}

/** The bytes that make a field null when it is full of one. None can be a value: spaces are text, and any bytes are binary. */
function nullBytes(
  item: DataItem,
  field: Field<unknown> | undefined,
  charset: Charset,
  options: CopybookOptions,
): number[] {
  const kind = item.storage?.kind ?? "text";
  if (["binary", "native", "float"].includes(kind)) return [];
  const blankIsValue =
    kind === "text" ||
    item.entry.isBlankWhenZero ||
    (kind === "edited" && !/9/.test(item.entry.picture?.replace(/\(\d+\)/g, "") ?? ""));
  const fills = options.nullIf ?? (field?.isOptional && kind !== "text" ? FILLS : []);
  return fills.filter((fill) => fill !== "spaces" || !blankIsValue).map((fill) => byteOf(fill, charset));
}

function byteOf(fill: (typeof FILLS)[number], { space }: Charset): number {
  return fill === "spaces" ? space : fill === "low-values" ? 0 : 0xff;
}

function isFull(bytes: Buffer, at: number, size: number, byte: number): boolean {
  for (let index = at; index < at + size; index++) if (bytes[index] !== byte) return false;
  return true;
}

function plainCodec(item: DataItem, charset: Charset, options: CopybookOptions): PlainCodec {
  const { storage, size } = item;
  if (isNumber(storage)) return exactCodec(item, storage, charset, options);
  if (storage?.kind !== "float") return textCodec(item, charset, options);
  const { read, write } = floatCodec(size, options);
  return {
    read: ({ bytes }, at) => read(bytes, at),
    write: (bytes, at, text) => write(bytes, at, Number(plainNumber(text))),
  };
}

function textCodec({ size, entry: { isJustified } }: DataItem, charset: Charset, options: CopybookOptions): PlainCodec {
  const { space, refine, encode, byteOf: bytesByCode } = charset;
  const fourSpaces = fourOf(space);
  const otherPad = options.nullIf?.includes("low-values") ? 0 : space;
  const cut: PlainCodec["read"] = ({ bytes, text }, at) => {
    let end = at + size;
    if (isJustified) while (at < end && bytes[at] === space) at++;
    else while (end > at && (bytes[end - 1] === space || bytes[end - 1] === otherPad)) end--;
    return refine ? refine(text.slice(at, end)) : text.slice(at, end);
  };
  /** The same for text that only spaces follow. It looks at four bytes at once, the last of them as the highest. */
  const cutQuickly: PlainCodec["read"] = (source, at) => {
    for (let end = at + size; end - at >= 4; end -= 4) {
      const others = source.view.getInt32(end - 4, true) ^ fourSpaces;
      if (others === 0) continue;
      const text = source.text.slice(at, end - (Math.clz32(others) >> 3));
      return refine ? refine(text) : text;
    }
    return source.view.getInt32(at, true) === fourSpaces ? "" : cut(source, at);
  };
  return {
    read: isJustified || otherPad !== space || size < 4 ? cut : cutQuickly,
    write(bytes, at, text) {
      let encoded: Buffer | undefined;
      for (let index = 0; index < text.length && !encoded; index++)
        if (text.charCodeAt(index) >= bytesByCode.length) encoded = encode(text);
      const { length } = encoded ?? text;
      if (length > size) throw badValue(text, `takes ${length} bytes, and the field has ${size}`);
      const start = isJustified ? at + size - length : at;
      for (let index = at; index < start; index++) bytes[index] = space;
      if (encoded) putFew(bytes, start, encoded);
      else
        for (let index = 0; index < length; index++)
          bytes[start + index] = bytesByCode[text.charCodeAt(index)] as number;
      for (let index = start + length; index < at + size; index++) bytes[index] = space;
    },
  };
}

const parseNumber = decimalParser(undefined, { decimalMark: "." });

/** Refuses any other spelling than digits with a sign and a point, so that `1,5` is never taken for 15. */
function plainNumber(text: string): string {
  if (/^[-+]?(\d+(\.\d*)?|\.\d+)$/.test(text)) return parseNumber(text);
  throw badValue(text, "is not a number");
}

function exactCodec(
  { entry }: DataItem,
  storage: NumberStorage,
  charset: Charset,
  options: CopybookOptions,
): PlainCodec {
  const { size, scale } = storage;
  const codec = numberCodec(storage, charset, options);
  const range = rangeOf(storage);
  // It is exact for every safe integer, which compares much faster with a number than with a bigint.
  const roughRange = [Number(range[0]), Number(range[1])] as const;
  const factor = 10n ** BigInt(Math.max(-scale, 0));
  const type = valueTypeOf(storage);
  const { isBlankWhenZero } = entry;

  const unitsAt: NumberCodec["read"] = isBlankWhenZero
    ? (bytes, at) => (isFull(bytes, at, size, charset.space) ? 0 : codec.read(bytes, at))
    : codec.read;
  // One function for each type, so that V8 sees only one kind of value in each.
  const readers: Record<typeof type, PlainCodec["read"]> = {
    string: ({ bytes }, at) => (scale === 2 ? amountText(unitsAt(bytes, at)) : scaledText(unitsAt(bytes, at), scale)),
    bigint: ({ bytes }, at) => BigInt(unitsAt(bytes, at)) * factor,
    number: ({ bytes }, at) => numberOf(unitsAt(bytes, at)),
  };

  function numberOf(units: Units): number {
    if (scale === 0 && typeof units === "number") return units;
    const value = Number(BigInt(units) * factor);
    if (Number.isSafeInteger(value)) return value;
    throw new BadValue("have more digits than the picture");
  }

  return {
    read: readers[type],
    write(bytes, at, text) {
      const units = shortUnits(text, scale) ?? unitsOf(decimal(plainNumber(text)), scale);
      const [least, most] = typeof units === "number" ? roughRange : range;
      if (units === undefined || units < least || units > most)
        throw badValue(text, `does not fit PIC ${entry.picture}`);
      if (isBlankWhenZero && Number(units) === 0) bytes.fill(charset.space, at, at + size);
      else codec.write(bytes, at, units);
    },
  };
}

const NUMERALS = Array.from({ length: 10_000 }, (_, number) => String(number));
const CENTS = NUMERALS.slice(0, 100).map((text) => `.${text.padStart(2, "0")}`);

/** The fast path of `scaledText` for two decimals. V8's own conversion of a number to text is much slower. */
function amountText(units: Units): string {
  if (typeof units === "bigint" || Math.abs(units) >= 2 ** 31) return scaledText(units, 2);
  const cents = Math.abs(units) | 0;
  let text = CENTS[cents % 100] as string;
  let whole = (cents / 100) | 0;
  for (; whole >= 10_000; whole = (whole / 10_000) | 0)
    text = (NUMERALS[whole % 10_000] as string).padStart(4, "0") + text;
  text = (NUMERALS[whole] as string) + text;
  return units < 0 ? `-${text}` : text;
}

/** The fast path of {@link unitsOf}, for the text of a number that a double holds and that has no more decimals than `scale`. */
function shortUnits(text: string, scale: number): number | undefined {
  const first = text.startsWith("-") ? 1 : 0;
  let units = 0;
  let point = text.length - 1;
  for (let at = first; at < text.length; at++) {
    const digit = text.charCodeAt(at) - 48;
    if (digit >= 0 && digit <= 9) units = units * 10 + digit;
    else if (text[at] === "." && at < point && point === text.length - 1) point = at;
    else return undefined;
  }
  const decimals = text.length - 1 - point;
  if (text.length === first || decimals > scale) return undefined;
  for (let zeros = scale - decimals; zeros > 0; zeros--) units *= 10;
  return units > Number.MAX_SAFE_INTEGER ? undefined : first === 1 ? 0 - units : units;
}

/** Undefined for a number that would have to be rounded. */
function unitsOf(number: Decimal, scale: number): Units | undefined {
  if (number.scale === scale) return number.units;
  const [given, shift] = [BigInt(number.units), 10n ** BigInt(Math.abs(scale - number.scale))];
  if (scale > number.scale) return given * shift;
  return given % shift === 0n ? given / shift : undefined;
}

/** The bytes of an item that holds a constant. */
export function literalBytes(literal: Literal, item: DataItem, charset: Charset, options: CopybookOptions): Buffer {
  const { kind, value, repeats } = literal;
  const bytes = Buffer.alloc(item.size, charset.space);
  if (kind === "number" && item.storage && item.storage.kind !== "text") {
    plainCodec(item, charset, options).write(bytes, 0, value);
    return bytes;
  }
  const own = kind === "hex" ? Buffer.from(value, "hex") : charset.encode(value);
  if (own.length > item.size)
    throw badValue(value, `is too long for the VALUE on line ${item.entry.line} of the copybook`);
  if (repeats && own.length > 0) return bytes.fill(own);
  own.copy(bytes);
  return bytes;
}

/** Whether an item's bytes meet a level 88. As in COBOL, numbers compare by value, and all else in the code page's order. */
export function conditionTest(
  { ranges }: Condition,
  item: DataItem,
  charset: Charset,
  options: CopybookOptions,
): (source: Source, at: number) => boolean {
  const { read } = plainCodec(item, charset, options);
  const comparerOf = (literal: Literal): ((source: Source, at: number) => number) => {
    if (literal.kind === "number" && item.storage && item.storage.kind !== "text") {
      const constant = plainNumber(literal.value);
      return (source, at) => decimal(valueText(read(source, at))).compare(constant);
    }
    const constant = literalBytes(literal, item, charset, options);
    return ({ bytes }, at) => bytes.compare(constant, 0, item.size, at, at + item.size);
  };
  const bounds = ranges.map(([from, to]) => [comparerOf(from), comparerOf(to)] as const);
  return (source, at) =>
    bounds.some(([from, to]) => {
      try {
        return from(source, at) >= 0 && to(source, at) <= 0;
      } catch (error) {
        // Bytes that are no number equal none.
        if (error instanceof ValidationError) return false;
        throw error;
      }
    });
}
