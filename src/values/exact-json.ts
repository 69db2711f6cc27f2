import Big from "big.js";
import { isInteger, isLosslessNumber, LosslessNumber, parse, stringify } from "lossless-json";
import { messageOf, ValidationError } from "../errors/errors.ts";
import { badValue, BadValue } from "./bad-value.ts";
import { isDecimal, isPlainObject, MAX_DEPTH } from "./value-kinds.ts";

/**
 * A double holds every number that has at most 15 digits and a small exponent. The first pattern also matches in strings,
 * but has no counted repeats, so V8 can skip through text with it six times as fast.
 */
const LONG_DIGITS = new RegExp(`${"[\\d.]".repeat(16)}|\\d[eE][-+\\d]\\d\\d`);
const LONG_NUMBER = /(?:^|[:,[])\s*-?(?:[\d.]{16}|[\d.]{1,15}[eE][-+]?\d{3})/;

/** Of a number's text and of its exponent, so that no value takes long to convert or to write out. */
const MAX_DIGITS = 1000;

/** JSON's value, with no number rounded. With `numbersAsText`, each is the string that it was written as. */
export function parseJson(text: string, numbersAsText = false): unknown {
  try {
    if (!numbersAsText && !(LONG_DIGITS.test(text) && LONG_NUMBER.test(text))) return JSON.parse(text);
    const parseNumber = numbersAsText ? String : exactNumber;
    return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
  } catch (error) {
    if (error instanceof BadValue) throw error;
    const hint = /[:,[]\s*-?(NaN|Infinity)/.test(text) ? " JSON has no NaN or Infinity." : "";
    throw new BadValue(`The record is not valid JSON (${messageOf(error).replace(/\s+/g, " ")}).${hint}`);
  }
}

function exactNumber(text: string): number | bigint | Big {
  const number = Number(text);
  if (text.length < 16 && !/e/i.test(text)) return number;
  const exact = text.length > MAX_DIGITS ? undefined : new Big(text);
  if (!exact || Math.abs(exact.e) > MAX_DIGITS) {
    throw badValue(text, `has more than the ${MAX_DIGITS} digits that a number may have`);
  }
  if (isInteger(text)) return Number.isSafeInteger(number) ? number : BigInt(text);
  return Number.isFinite(number) && exact.eq(String(number)) ? number : exact;
}

/** A value as JSON, with every digit of a bigint or a decimal. What JSON would drop or turn into null is refused. */
export function jsonText(value: unknown): string {
  const text = isNative(value, 0) ? JSON.stringify(value) : stringify(value, replace);
  if (text === undefined) throw new ValidationError("undefined cannot be written as JSON.");
  return text;
}

/** Each item's {@link jsonText}, with `separator` between them. */
export function jsonTexts(items: readonly unknown[], separator: string): string {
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
    if (isDecimal(value) || isLosslessNumber(value) || value instanceof Uint8Array) return false;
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
  if (isDecimal(value)) return new LosslessNumber(value.toFixed());
  return value instanceof Uint8Array ? Buffer.from(value).toString("base64") : value;
}
