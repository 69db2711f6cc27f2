import type * as Lossless from "lossless-json";
import { messageOf, ValidationError } from "../errors/errors.ts";
import { badValue, BadValue } from "./bad-value.ts";
import { decimal, type Decimal } from "./decimal.ts";
import { isDecimal, isPlainObject, MAX_DEPTH } from "./value-kinds.ts";

let library: typeof Lossless | undefined;

/** Loaded on use, since few jobs meet a number that JSON's own functions would round. */
function lossless(): typeof Lossless {
  return (library ??= require("lossless-json") as typeof Lossless);
}

/**
 * A double holds every number that has at most 15 digits and a small exponent. The first pattern also matches in strings,
 * but has no counted repeats, so V8 can skip through text with it six times as fast.
 */
const LONG_DIGITS = new RegExp(`${"[\\d.]".repeat(16)}|\\d[eE][-+\\d]\\d\\d`);
const LONG_NUMBER = /(?:^|[:,[])\s*-?(?:[\d.]{16}|[\d.]{1,15}[eE][-+]?\d{3})/;

/** Of a number's text and of its exponent, so that no value takes long to convert or to write out. */
const MAX_DIGITS = 1000;

/** How the records of a file or a queue are read. */
export interface JsonRecordOptions {
  /** Whether to give every number as the string that it was written as, such as `"12.50"`. */
  readonly numbersAsText?: boolean | undefined;
  /** Which value counts where an object has a key twice, with different values. By default the record is bad. */
  readonly duplicateKeys?: "first" | "last" | undefined;
}

/** A value of JSON that a store holds, with no number rounded and no value dropped. */
export function parseJson(text: string): unknown {
  return parseJsonRecord(text, STORED);
}

/** No option of a reader chooses between a key's values there, so the error names another way on. */
const STORED: JsonRecordOptions = {};

/** A record with no number rounded and no value dropped. It may have NaN and Infinity, as Python writes them. */
export function parseJsonRecord(text: string, options: JsonRecordOptions = {}): unknown {
  try {
    if (options.numbersAsText || (LONG_DIGITS.test(text) && LONG_NUMBER.test(text))) return parseExactly(text, options);
    const value: unknown = JSON.parse(text);
    const isWhole = options.duplicateKeys === "last" || keysIn(value) === mostKeysIn(text);
    return isWhole ? value : parseExactly(text, options);
  } catch (error) {
    if (error instanceof BadValue) throw error;
    try {
      if (/NaN|Infinity/.test(text)) return parseWithNamedNumbers(text, options);
    } catch (second) {
      if (second instanceof BadValue) throw second;
    }
    throw new BadValue(`The record is not valid JSON (${messageOf(error).replace(/\s+/g, " ")}).`);
  }
}

function parseExactly(text: string, options: JsonRecordOptions, named?: ReadonlyMap<string, string>): unknown {
  const { numbersAsText, duplicateKeys } = options;
  return lossless().parse(text, null, {
    parseNumber(digits) {
      const name = named?.get(digits);
      return numbersAsText ? (name ?? digits) : name ? Number(name) : exactNumber(digits);
    },
    onDuplicateKey({ key, oldValue, newValue }) {
      if (duplicateKeys) return duplicateKeys === "first" ? oldValue : newValue;
      const wayOn =
        options === STORED
          ? "Mend the JSON where it is stored, or select its column as text"
          : 'To take one, set `duplicateKeys` to "first" or "last"';
      throw badValue(key, `is a key twice, with different values. ${wayOn}`);
    },
  });
}

const STRING_OR_NAMED_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|NaN|-?Infinity/g;

/** The parser knows no NaN, so each name is given to it as a number that is spelled as none in the text is. */
function parseWithNamedNumbers(text: string, options: JsonRecordOptions): unknown {
  let stem = "0e00";
  while (text.includes(stem)) stem += "0".repeat(stem.length);
  const names = ["NaN", "Infinity", "-Infinity"];
  const json = text.replace(STRING_OR_NAMED_NUMBER, (token) =>
    token.startsWith('"') ? token : ` ${stem}${names.indexOf(token)} `,
  );
  return parseExactly(json, options, new Map(names.map((name, at) => [stem + at, name])));
}

const [SPACE, QUOTE, BACKSLASH] = [32, 34, 92];

/** Counts the colons that follow a quote. If a value has as many keys, JSON.parse has dropped none. */
function mostKeysIn(text: string): number {
  let count = 0;
  for (let colon = text.indexOf(":"); colon >= 0; colon = text.indexOf(":", colon + 1)) {
    let at = colon - 1;
    while (text.charCodeAt(at) <= SPACE) at--;
    if (text.charCodeAt(at) !== QUOTE) continue;
    if (text.charCodeAt(at - 1) !== BACKSLASH || text.charCodeAt(at - 2) === BACKSLASH) count++;
  }
  return count;
}

function keysIn(value: unknown): number {
  if (typeof value !== "object" || value === null) return 0;
  let count = 0;
  if (Array.isArray(value)) for (const member of value) count += keysIn(member);
  else {
    for (const key in value) {
      const member = (value as Record<string, unknown>)[key];
      count += typeof member === "object" ? 1 + keysIn(member) : 1;
    }
  }
  return count;
}

function exactNumber(text: string): number | bigint | Decimal {
  const number = Number(text);
  if (text.length < 16 && !/e/i.test(text)) return number;
  const [, exponent = 0] = text.split(/e/i);
  if (text.length > MAX_DIGITS || Math.abs(Number(exponent)) > MAX_DIGITS) {
    throw badValue(text, `has more than the ${MAX_DIGITS} digits that a number may have`);
  }
  if (lossless().isInteger(text)) return Number.isSafeInteger(number) ? number : BigInt(text);
  const exact = decimal(text);
  return Number.isFinite(number) && exact.compare(String(number)) === 0 ? number : exact;
}

/** A value as JSON, with every digit of a bigint or a decimal. What JSON would drop or turn into null is refused. */
export function jsonText(value: unknown): string {
  const text = isNative(value, 0) ? JSON.stringify(value) : lossless().stringify(value, replace);
  if (text === undefined) throw new ValidationError("undefined cannot be written as JSON.");
  return text;
}

/** A table's row or array, with NaN and the infinities as strings, which a column of floats reads back. */
export function withNamedNumbers(value: unknown): unknown {
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (Array.isArray(value)) return value.map(withNamedNumbers);
  return isPlainObject(value)
    ? Object.fromEntries(Object.entries(value).map(([key, each]) => [key, withNamedNumbers(each)]))
    : value;
}

/** Each item's {@link jsonText}, with `separator` between them. */
export function jsonTexts(items: readonly unknown[], separator: string): string {
  if (items.length === 1) return jsonText(items[0]);
  // One call for all the objects is a third faster than one each. If "},{" then stands only once for each gap between
  // them, none is inside an item. The first item shows whether that is likely.
  const isFlat = items.every((item) => isPlainObject(item) && isNative(item, 0)) && !jsonText(items[0]).includes("},{");
  const pieces = isFlat ? JSON.stringify(items).slice(1, -1).split("},{") : [];
  return pieces.length === items.length ? pieces.join(`}${separator}{`) : items.map(jsonText).join(separator);
}

/** Whether JSON.stringify writes the value without loss. It throws for a value that has no JSON form at all. */
function isNative(value: unknown, depth: number): boolean {
  if (typeof value === "string" || typeof value === "boolean" || value === null || value === undefined) return true;
  if (typeof value === "number" && Number.isFinite(value)) return true;
  if (typeof value === "bigint") return false;
  if (typeof value !== "object") {
    throw new ValidationError(`${typeof value === "number" ? value : `A ${typeof value}`} cannot be written as JSON.`);
  }
  if (depth >= MAX_DEPTH) throw new ValidationError(`The item holds itself, or is nested deeper than ${MAX_DEPTH}.`);
  if (Object.getPrototypeOf(value) !== Object.prototype && !Array.isArray(value)) {
    if (isDecimal(value) || value instanceof Uint8Array || lossless().isLosslessNumber(value)) return false;
    if (value instanceof Date && Number.isNaN(value.getTime()))
      throw new ValidationError("An invalid Date cannot be written.");
    if (value instanceof Date) return true;
    if ("toJSON" in value && typeof value.toJSON === "function") return isNative(value.toJSON(), depth + 1);
    if (Symbol.iterator in value || value instanceof Promise) {
      throw new ValidationError(
        `A ${value.constructor.name} cannot be written as JSON. Make it an array or a plain object.`,
      );
    }
  }
  let native = true;
  if (Array.isArray(value)) for (const member of value) native = isNative(member, depth + 1) && native;
  else {
    for (const key in value) {
      const member = (value as Record<string, unknown>)[key];
      if (typeof member !== "string" && !Number.isFinite(member)) native = isNative(member, depth + 1) && native;
    }
  }
  return native;
}

function replace(_key: string, value: unknown): unknown {
  if (isDecimal(value)) return new (lossless().LosslessNumber)(value.toFixed());
  return value instanceof Uint8Array ? Buffer.from(value).toString("base64") : value;
}
