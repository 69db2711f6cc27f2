import Big from "big.js";
import { isInteger, parse } from "lossless-json";
import { badValue, BadValue } from "./bad-value.ts";
import { messageOf } from "../errors/errors.ts";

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
