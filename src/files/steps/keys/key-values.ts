import { BadValue, badValue } from "../../../values/bad-value.ts";
import { isDecimal } from "../../../values/value-kinds.ts";
import type { ByteList } from "../byte-list.ts";

// Each function here adds bytes whose order is that of the values. No value's bytes are the start of another's, so keys
// can follow each other, and none begins with 0x00 or 0xff, which are left for null. Sorted runs store these bytes.

/** UTF-8, which has the order of the code points. Each byte is raised by two, to make room for an end mark. */
export function addText(value: unknown, out: ByteList): void {
  if (typeof value !== "string") throw wrongType(value, "text");
  out.reserve(3 * value.length + 1);
  const { bytes } = out;
  let { length } = out;
  for (let at = 0; at < value.length; at++) {
    const code = value.charCodeAt(at);
    if (code < 0x80) {
      bytes[length++] = code + 2;
      continue;
    }
    const point = value.codePointAt(at) ?? code;
    let more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    if (more === 3) at++;
    bytes[length++] = (((0xff80 >> more) & 0xff) | (point >> (6 * more))) + 2;
    while (more-- > 0) bytes[length++] = (0x80 | ((point >> (6 * more)) & 0x3f)) + 2;
  }
  bytes[length++] = 1;
  out.length = length;
}

const DECIMAL = /^[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,9})?$/i;

const [MINUS, POINT, ZERO, NINE] = [45, 46, 48, 57];

/** The power of ten, and then the significant digits in pairs. So 5, 5n, "5.00" and Big(5) have the same bytes. */
export function addNumber(value: unknown, out: ByteList): void {
  const text = numberText(value);
  let [first, last, point, end] = [-1, -1, -1, 0];
  for (; end < text.length; end++) {
    const code = text.charCodeAt(end);
    if (code > NINE) break;
    if (code === POINT) point = end;
    if (code <= ZERO) continue;
    if (first < 0) first = end;
    last = end;
  }
  if (first < 0) return out.push(0x80);
  if (point < 0) point = end;

  const start = out.length;
  addPower(point - first + (first > point ? 1 : 0) + (end < text.length ? Number(text.slice(end + 1)) : 0), out);
  for (let at = first; at <= last; at++) {
    if (at === point) at++;
    const tens = text.charCodeAt(at++) - ZERO;
    if (at === point) at++;
    out.push(1 + 10 * tens + (at <= last ? text.charCodeAt(at) - ZERO : 0));
  }
  out.push(0);
  if (text.charCodeAt(0) === MINUS) invert(out, start);
}

function numberText(value: unknown): string {
  if (typeof value === "bigint" || Number.isFinite(value)) return String(value);
  if (typeof value === "boolean") return value ? "1" : "0";
  const text = isDecimal(value) ? value.toFixed() : typeof value === "number" ? String(value) : value;
  if (typeof text !== "string") throw wrongType(value, "a number");
  if (DECIMAL.test(text)) return text;
  throw badValue(text, "is not a plain number. To read other spellings, give the reader `fields`");
}

function addPower(power: number, out: ByteList): void {
  if (Math.abs(power) < 60) return out.push(0xc0 + power);
  out.push(power < 0 ? 0x81 : 0xfe);
  out.reserve(4);
  out.length = out.bytes.writeUInt32BE(2 ** 31 + power, out.length);
}

const TIME = /^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?(?:Z|([-+])(\d\d)(?::?(\d\d))?)?)?$/;

/** Added to the seconds since 1970, so that the five bytes of any year from 0 to 9999 begin with 0x40 to 0xbf. */
const SECONDS_BIAS = 2 ** 39;

/** The instant's whole seconds, and then every digit of its fraction. A time with no offset counts as UTC. */
export function addTime(value: unknown, out: ByteList): void {
  const text = value instanceof Date ? (value.toJSON() ?? String(value)) : value;
  if (typeof text !== "string") throw wrongType(value, "a date or time");
  const [, year, month, day, hour = 0, minute = 0, second = 0, fraction, sign, hours = 0, minutes = 0] =
    TIME.exec(text) ?? [];
  // The calendar repeats every 400 years, and Date.UTC takes the years below 100 for the 1900s.
  const midnight = Date.UTC(Number(year) + 400, Number(month) - 1, Number(day)) / 1000;
  if (Number.isNaN(midnight) || Number(month) > 12 || Number(day) > 31) {
    throw badValue(text, "is not an ISO date or time. To read other spellings, give the reader `fields`");
  }
  const offset = (sign === "-" ? -1 : 1) * (60 * Number(hours) + Number(minutes));
  const seconds = midnight + 60 * (60 * Number(hour) + Number(minute) - offset) + Number(second);
  out.reserve(5);
  out.length = out.bytes.writeUIntBE(SECONDS_BIAS + seconds, out.length, 5);
  addNumber(fraction === undefined ? 0 : `.${fraction}`, out);
}

/** Reverses the order of the value that begins at `start`. */
export function invert({ bytes, length }: ByteList, start: number): void {
  for (let at = start; at < length; at++) bytes[at] = ~(bytes[at] as number);
}

function wrongType(value: unknown, wanted: string): BadValue {
  const found = value instanceof Date ? "a Date" : typeof value === "object" ? "an object" : `a ${typeof value}`;
  return new BadValue(`The value is ${found}, and the key is declared as ${wanted}.`);
}
