import { dayExists } from "../../values/calendar.ts";
import { Decimal } from "../../values/decimal.ts";
import { putText, stopsAt } from "../../values/put-bytes.ts";
import { isDecimal } from "../../values/value-kinds.ts";
import { grewFor, scratch, type Put } from "../row-encoder.ts";
import { toBuffer } from "../values.ts";
import { toPostgres } from "./postgres-encoding.ts";

// Values in PostgreSQL's binary format, each behind its length, as they stand in a row of COPY and in an array.
//
// A kernel takes only the forms of which it is plain what the server would make of their text. It gives up on all
// others, so that the server stays the one judge of odd spellings, BC dates, infinities and what is out of range.

const [PLUS, MINUS, POINT, ZERO, COLON] = [43, 45, 46, 48, 58];
const [SPACE, T, Z] = [32, 84, 90];

export function putInt16(bytes: Uint8Array, at: number, value: number): number {
  bytes[at] = value >> 8;
  bytes[at + 1] = value;
  return at + 2;
}

export function putInt32(bytes: Uint8Array, at: number, value: number): number {
  bytes[at] = value >> 24;
  bytes[at + 1] = value >> 16;
  bytes[at + 2] = value >> 8;
  bytes[at + 3] = value;
  return at + 4;
}

export function putNull(bytes: Uint8Array, at: number): number {
  return putInt32(bytes, at, -1);
}

/** Fills in the length of the value that starts at `at`, and returns its `end`. */
function withLength(bytes: Uint8Array, at: number, end: number): number {
  if (end >= 0) putInt32(bytes, at, end - at - 4);
  return end;
}

/** The number that the digits from `from` up to `to` spell, or NaN if there is anything else. */
function digitsIn(text: string, from: number, to: number): number {
  let number = 0;
  for (let at = from; at < to; at++) {
    const digit = text.charCodeAt(at) - ZERO;
    if (!(digit >= 0 && digit <= 9)) return NaN;
    number = number * 10 + digit;
  }
  return number;
}

/** A safe integer, or NaN. */
function integerOf(value: unknown): number {
  if (typeof value === "string") {
    const first = value.charCodeAt(0) === MINUS ? 1 : 0;
    if (value.length === first || value.length > 15) return NaN;
    return first ? -digitsIn(value, 1, value.length) : digitsIn(value, 0, value.length);
  }
  const number = typeof value === "bigint" ? Number(value) : value;
  return Number.isSafeInteger(number) ? (number as number) : NaN;
}

const putSmallint: Put = (bytes, at, value) => {
  const number = integerOf(value);
  return number >= -0x8000 && number <= 0x7fff ? putInt16(bytes, putInt32(bytes, at, 2), number) : -1;
};

const putInteger: Put = (bytes, at, value) => {
  const number = integerOf(value);
  return number === (number | 0) ? putInt32(bytes, putInt32(bytes, at, 4), number) : -1;
};

function putSafeInteger(bytes: Uint8Array, at: number, number: number): number {
  return putInt32(bytes, putInt32(bytes, putInt32(bytes, at, 8), Math.floor(number / 2 ** 32)), number | 0);
}

const putBigint: Put = (bytes, at, value) => {
  const number = integerOf(value);
  if (!Number.isNaN(number)) return putSafeInteger(bytes, at, number);
  const long = typeof value === "string" && /^-?\d{1,19}$/.test(value) ? BigInt(value) : value;
  if (typeof long !== "bigint" || long !== BigInt.asIntN(64, long)) return -1;
  return at + 12 > bytes.length ? at + 12 : bytes.writeBigInt64BE(long, putInt32(bytes, at, 8));
};

const putDouble: Put = (bytes, at, value) => {
  const isSpelt = typeof value === "string" && /^-?\d{1,20}(\.\d{1,20})?$/.test(value);
  // Adding zero turns -0 into 0, as its text does.
  const number = isSpelt ? Number(value) : typeof value === "number" ? value + 0 : NaN;
  if (!Number.isFinite(number)) return -1;
  return at + 12 > bytes.length ? at + 12 : bytes.writeDoubleBE(number, putInt32(bytes, at, 8));
};

const putBoolean: Put = (bytes, at, value) => {
  if (typeof value !== "boolean" && value !== 0 && value !== 1) return -1;
  bytes[putInt32(bytes, at, 1)] = Number(value);
  return at + 5;
};

/** A numeric is a header and then groups of four digits, which are counted from the point in both directions. */
const [NUMERIC_HEADER, NEGATIVE] = [12, 0x4000];
const TENS = [1, 10, 100, 1000, 10_000];
const MAX_NUMERIC_LENGTH = 200;

function withNumericHeader(
  bytes: Uint8Array,
  at: number,
  end: number,
  wholeGroups: number,
  signAndScale: number,
): number {
  putInt16(bytes, at + 4, (end - at - NUMERIC_HEADER) >> 1);
  putInt16(bytes, at + 6, wholeGroups - 1);
  putInt32(bytes, at + 8, signAndScale);
  return withLength(bytes, at, end);
}

function putNumericText(bytes: Uint8Array, at: number, text: string): number {
  const { length } = text;
  const first = text.charCodeAt(0) === MINUS ? 1 : 0;
  let point = first;
  while (point < length && text.charCodeAt(point) !== POINT) point++;
  if (point === first || length > MAX_NUMERIC_LENGTH) return -1;
  let end = at + NUMERIC_HEADER;
  let group = 0;
  let filled = (first - point) & 3;
  for (let index = first; index < length; index++) {
    if (index === point) continue;
    const digit = text.charCodeAt(index) - ZERO;
    if (digit < 0 || digit > 9) return -1;
    group = group * 10 + digit;
    if (++filled < 4) continue;
    end = putInt16(bytes, end, group);
    group = filled = 0;
  }
  if (filled > 0) end = putInt16(bytes, end, group * (TENS[4 - filled] as number));
  const scale = point < length ? length - point - 1 : 0;
  return withNumericHeader(bytes, at, end, (point - first + 3) >> 2, ((first * NEGATIVE) << 16) | scale);
}

/** For a safe integer of units, with at most four decimals. */
function putNumericUnits(bytes: Uint8Array, at: number, units: number, scale: number): number {
  const power = TENS[scale] as number;
  let whole = Math.floor(Math.abs(units) / power);
  const groups = whole < 1e4 ? 1 : whole < 1e8 ? 2 : whole < 1e12 ? 3 : 4;
  const point = at + NUMERIC_HEADER + 2 * groups;
  const end = putInt16(bytes, point, (Math.abs(units) - whole * power) * (TENS[4 - scale] as number));
  for (let place = point - 2; place >= at + NUMERIC_HEADER; place -= 2) {
    const rest = Math.floor(whole / 1e4);
    putInt16(bytes, place, whole - rest * 1e4);
    whole = rest;
  }
  return withNumericHeader(bytes, at, end, groups, (units < 0 ? NEGATIVE << 16 : 0) | scale);
}

const putNumeric: Put = (bytes, at, value) => {
  if (typeof value === "string") return putNumericText(bytes, at, value);
  if (value instanceof Decimal && typeof value.units === "number" && value.scale <= 4) {
    return putNumericUnits(bytes, at, value.units, value.scale);
  }
  const text = typeof value === "number" || typeof value === "bigint" || isDecimal(value) ? textOf(value) : undefined;
  return text === undefined ? -1 : putNumericText(bytes, at, text);
};

/** What is sent as text for a value, if anything can be. The plain path says why not, and names the column. */
function textOf(value: unknown): string | undefined {
  try {
    return toPostgres(value, true) ?? undefined;
  } catch {
    return undefined;
  }
}

const NUL = stopsAt("\0");
/** From this length on, Node's own encoder makes up for the cost of calling it. */
const LONG_TEXT = 48;

function putCharacters(bytes: Buffer, at: number, value: unknown): number {
  const text = typeof value === "string" ? value : textOf(value);
  if (text === undefined) return -1;
  return text.length < LONG_TEXT ? putText(bytes, at, text, NUL) : putLongText(bytes, at, text);
}

function putLongText(bytes: Buffer, at: number, text: string): number {
  if (at + 3 * text.length > bytes.length) return at + 3 * text.length;
  return text.includes("\0") || !text.isWellFormed() ? -1 : at + bytes.write(text, at);
}

const putString: Put = (bytes, at, value) => withLength(bytes, at, putCharacters(bytes, at + 4, value));

/** Its text follows the number of the format's version. */
const putJsonb: Put = (bytes, at, value) => {
  bytes[at + 4] = 1;
  return withLength(bytes, at, putCharacters(bytes, at + 5, value));
};

const putBytea: Put = (bytes, at, value) => {
  if (!ArrayBuffer.isView(value)) return -1;
  const end = at + 4 + value.byteLength;
  if (end <= bytes.length) toBuffer(value).copy(bytes, at + 4);
  return withLength(bytes, at, end);
};

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

const putUuid: Put = (bytes, at, value) => {
  if (typeof value !== "string" || !UUID.test(value)) return -1;
  let end = putInt32(bytes, at, 16);
  for (let index = 0; index < value.length; index += 2) {
    if (value.charCodeAt(index) === MINUS) index++;
    bytes[end++] = (hexDigit(value.charCodeAt(index)) << 4) | hexDigit(value.charCodeAt(index + 1));
  }
  return end;
};

function hexDigit(code: number): number {
  return (code & 15) + (code >> 6) * 9;
}

/** From 1 March of the year 0 to 1 January 2000, from which the server counts. */
const EPOCH_DAYS = 730_425;

/** The day that text starts with, as in `2026-01-31`, or NaN. */
function daysOf(text: string): number {
  const year = digitsIn(text, 0, 4);
  const month = digitsIn(text, 5, 7);
  const day = digitsIn(text, 8, 10);
  if (text.charCodeAt(4) !== MINUS || text.charCodeAt(7) !== MINUS || !dayExists(year, month, day)) return NaN;
  // In a year that starts with March, the leap day comes last.
  const years = month > 2 ? year : year - 1;
  const dayOfYear = (((153 * (month > 2 ? month - 3 : month + 9) + 2) / 5) | 0) + day - 1;
  return years * 365 + (years >> 2) - ((years / 100) | 0) + ((years / 400) | 0) + dayOfYear - EPOCH_DAYS;
}

const putDate: Put = (bytes, at, value) => {
  const days = typeof value === "string" && value.length === 10 ? daysOf(value) : NaN;
  return Number.isNaN(days) ? -1 : putInt32(bytes, putInt32(bytes, at, 4), days);
};

/** The seconds in `hh:mm` at `at`, or NaN. */
function secondsOfClock(text: string, at: number, maxHours: number): number {
  const hours = digitsIn(text, at, at + 2);
  const minutes = digitsIn(text, at + 3, at + 5);
  return text.charCodeAt(at + 2) === COLON && hours <= maxHours && minutes < 60 ? (hours * 60 + minutes) * 60 : NaN;
}

/** How many seconds the zone at `at`, which ends the text, is ahead of UTC, or NaN. */
function offsetOf(text: string, at: number): number {
  const sign = text.charCodeAt(at);
  if (sign === Z && text.length === at + 1) return 0;
  if (text.length !== at + 6) return NaN;
  return (sign === PLUS ? 1 : sign === MINUS ? -1 : NaN) * secondsOfClock(text, at + 1, 15);
}

/** For ISO text, within the 285 years on either side of 2000 whose microseconds are safe integers. */
function putMoment(bytes: Uint8Array, at: number, value: unknown, hasZone: boolean): number {
  const text = value instanceof Date ? textOf(value) : value;
  if (typeof text !== "string" || text.charCodeAt(16) !== COLON) return -1;
  if (text.charCodeAt(10) !== T && text.charCodeAt(10) !== SPACE) return -1;
  let end = 19;
  let micros = 0;
  if (text.charCodeAt(end) === POINT) {
    for (end++; end < 26 && digitsIn(text, end, end + 1) >= 0;) end++;
    micros = end > 20 ? digitsIn(text, 20, end) * 10 ** (26 - end) : NaN;
  }
  const offset = !hasZone && end === text.length ? 0 : offsetOf(text, end);
  const seconds = digitsIn(text, 17, 19);
  const whole = (daysOf(text) * 86_400 + secondsOfClock(text, 11, 23) + seconds - offset) * 1e6;
  const isUsual = seconds < 60 && (hasZone || offset === 0) && Number.isSafeInteger(Math.abs(whole) + micros);
  return isUsual ? putSafeInteger(bytes, at, whole + micros) : -1;
}

const putTimestamp: Put = (bytes, at, value) => putMoment(bytes, at, value, false);
const putInstant: Put = (bytes, at, value) => putMoment(bytes, at, value, true);

/** The kernel for each type that has one, by the type's id. None takes null. */
export const BINARY_KERNELS: ReadonlyMap<number, Put> = new Map([
  [16, putBoolean],
  [17, putBytea],
  [20, putBigint],
  [21, putSmallint],
  [23, putInteger],
  [25, putString],
  [114, putString], // json
  [701, putDouble],
  [1042, putString], // character
  [1043, putString], // character varying
  [1082, putDate],
  [1114, putTimestamp],
  [1184, putInstant],
  [1700, putNumeric],
  [2950, putUuid],
  [3802, putJsonb],
]);

/** Every `width`th value, from the one at `first`, as an array of `type`, if that has a kernel which takes them all. */
export function binaryArray(
  type: number,
  values: readonly unknown[],
  first: number,
  width: number,
): Buffer | undefined {
  const put = BINARY_KERNELS.get(type);
  if (!put) return undefined;
  // One dimension, a flag for nulls that the server works out for itself, the type, the length and the lower bound.
  const header = [1, 0, type, values.length / width, 1];
  let at = 4 * header.length;
  for (let index = first; index < values.length;) {
    const value = values[index];
    const next = value === null ? putNull(scratch.bytes, at) : put(scratch.bytes, at, value);
    if (next < 0) return undefined;
    if (grewFor(at, next)) continue;
    at = next;
    index += width;
  }
  header.forEach((number, index) => putInt32(scratch.bytes, 4 * index, number));
  return Buffer.from(scratch.bytes.subarray(0, at));
}
