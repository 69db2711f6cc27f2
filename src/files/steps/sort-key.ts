import { DataError, JobDefinitionError, ValidationError, type Origin } from "../../errors/errors.ts";
import { Unreadable } from "../../item/item-reader.ts";
import { badValue, BadValue, show } from "../../values/bad-value.ts";
import { checkChoice } from "../../values/option-checks.ts";
import { isDecimal, type Decimal } from "../../values/value-kinds.ts";
import type { ByteList } from "./byte-list.ts";

/** The name of an item's field that holds a `Value`, or a function that gives one. */
export type Selector<Item, Value> = NameOf<Item, Value> | ((item: Item) => Value | null);

type NameOf<Item, Value> = {
  [Name in keyof Item & string]-?: MayBe<Item[Name], Value> extends true ? Name : never;
}[keyof Item & string];

type MayBe<Type, Value> = unknown extends Type ? true : [Extract<Type, Value>] extends [never] ? false : true;

/**
 * One key of an order. It says how its values compare, since a decimal and a date are strings too.
 *
 * - `text`: by Unicode code point, whatever the locale.
 * - `number`: exactly. Numbers, bigints, decimal strings and big.js numbers may be mixed, and false is less than true.
 * - `time`: as instants. ISO dates and times with any offset, and Dates.
 */
export type SortKey<Item> = KeyOptions &
  (
    | { readonly text: Selector<Item, string> }
    | { readonly number: Selector<Item, number | bigint | string | boolean | Decimal> }
    | { readonly time: Selector<Item, string | Date> }
  );

interface KeyOptions {
  readonly descending?: boolean | undefined;
  /** Where null goes, in either direction. The default is last. */
  readonly nulls?: "first" | "last" | undefined;
}

const ADDERS = { text: addText, number: addNumber, time: addTime };

interface Part<Item> {
  readonly name: string;
  readonly type: keyof typeof ADDERS;
  readonly valueOf: (item: Item) => unknown;
  readonly add: (value: unknown, out: ByteList) => void;
  readonly descending: boolean;
  readonly nullByte: number;
}

/** An order of items, as bytes that compare as the items do. */
export class Order<Item> {
  readonly #parts: readonly Part<Item>[];

  constructor(by: readonly SortKey<Item>[]) {
    if (!Array.isArray(by) || by.length === 0) throw notAKey();
    this.#parts = by.map(partOf<Item>);
  }

  /** For example `text "city", number "amount" descending`. Orders without `names` compare if they read the same. */
  describe(names = true): string {
    const describePart = ({ name, type, descending, nullByte }: Part<Item>): string =>
      [type, names && name, descending && "descending", nullByte === 0 && "nulls first"].filter(Boolean).join(" ");
    return this.#parts.map(describePart).join(", ");
  }

  /** Adds the item's key, and returns whether any part of it is null. Throws a ValidationError for a value unfit. */
  addKey(item: Item, out: ByteList): boolean {
    let hasNull = false;
    for (const { name, type, valueOf, add, descending, nullByte } of this.#parts) {
      const value = valueOf(item);
      if (value === null || (value === "" && type !== "text")) {
        out.push(nullByte);
        hasNull = true;
        continue;
      }
      const start = out.length;
      try {
        if (value === undefined) throw new BadValue("There is no such value. If there need not be, give null for it.");
        add(value, out);
      } catch (error) {
        throw error instanceof BadValue ? new ValidationError(`Key ${name}: ${error.message}`) : error;
      }
      if (descending) invert(out, start);
    }
    return hasNull;
  }
}

function partOf<Item>(key: SortKey<Item>, index: number): Part<Item> {
  const { descending = false, nulls, ...rest } = { ...key };
  const [[type, selector] = [], ...others] = Object.entries<unknown>(rest);
  const isType = type === "text" || type === "number" || type === "time";
  if (!isType || others.length > 0 || !["string", "function"].includes(typeof selector)) throw notAKey();
  checkChoice(descending, "descending", [true, false]);
  checkChoice(nulls, "nulls", ["first", "last"]);
  const name = typeof selector === "string" ? show(selector) : `#${index + 1}`;
  const valueOf = select(selector as Parameters<typeof select<Item>>[0]);
  return { name, type, valueOf, add: ADDERS[type], descending, nullByte: nulls === "first" ? 0x00 : 0xff };
}

/** The function that a selector stands for. */
export function select<Item>(selector: (keyof Item & string) | ((item: Item) => unknown)): (item: Item) => unknown {
  return typeof selector === "function" ? selector : (item) => item?.[selector];
}

function notAKey(): JobDefinitionError {
  return new JobDefinitionError(
    "`by` must list keys that say how they compare, as in " +
      '[{ text: "city" }, { time: "day", nulls: "first" }, { number: "amount", descending: true }].',
  );
}

/** The Unreadable for a record whose key is invalid. An error that is not about the record is thrown again. */
export function unfit(error: unknown, origin: Origin | undefined): Unreadable {
  if (!(error instanceof DataError)) throw error;
  return new Unreadable(new ValidationError(error.message, { origin }));
}

// Each function here adds bytes whose order is that of the values. No value's bytes are the start of another's, so keys
// can follow each other, and none begins with 0x00 or 0xff, which are left for null. Sorted runs store these bytes.

/** UTF-8, which has the order of the code points. Each byte is raised by two, to make room for an end mark. */
function addText(value: unknown, out: ByteList): void {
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
function addNumber(value: unknown, out: ByteList): void {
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
function addTime(value: unknown, out: ByteList): void {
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
function invert({ bytes, length }: ByteList, start: number): void {
  for (let at = start; at < length; at++) bytes[at] = ~(bytes[at] as number);
}

function wrongType(value: unknown, wanted: string): BadValue {
  const found = value instanceof Date ? "a Date" : typeof value === "object" ? "an object" : `a ${typeof value}`;
  return new BadValue(`The value is ${found}, and the key is declared as ${wanted}.`);
}
