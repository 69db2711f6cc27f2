import { DataError, JobDefinitionError, ValidationError, type Origin } from "../../errors/errors.ts";
import { Unreadable } from "../../item/item-reader.ts";
import { badValue, BadValue, show } from "../../values/bad-value.ts";
import { Decimal } from "../../values/decimal.ts";
import { checkChoice } from "../../values/option-checks.ts";
import { isDecimal, type DecimalLike } from "../../values/value-kinds.ts";
import { ByteList } from "../../values/byte-list.ts";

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
 * - `number`: exactly. Numbers, bigints, Decimals, their texts and big.js numbers may be mixed, and false is less than true.
 * - `time`: as instants. ISO dates and times with any offset, and Dates.
 */
export type SortKey<Item> = KeyOptions &
  (
    | { readonly text: Selector<Item, string> }
    | { readonly number: Selector<Item, number | bigint | string | boolean | DecimalLike> }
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

/**
 * An item's place in an order: the key's bytes, one to each character. Where the order is by one ascending number, and
 * a double holds that exactly, it is that number, which is far cheaper to make and to compare.
 */
export type Key = string | number;

export function compareKeys(a: Key, b: Key): number {
  if (typeof a === "number" && typeof b === "number") return a < b ? -1 : a > b ? 1 : 0;
  const [first, second] = [keyText(a), keyText(b)];
  return first === second ? 0 : first < second ? -1 : 1;
}

/** The key's bytes, one to each character. Positions and idempotency keys hold these. */
export function keyText(key: Key): string {
  if (typeof key === "string") return key;
  numberBytes.length = 0;
  addNumber(key, numberBytes);
  return numberBytes.bytes.toString("latin1", 0, numberBytes.length);
}

const numberBytes = new ByteList(32);

/** An order of items, as bytes that compare as the items do. */
export class Order<Item> {
  /** Whether any part of the last key that was made is null. */
  hasNull = false;
  readonly #parts: readonly Part<Item>[];
  /** The only part, if that is an ascending number. */
  readonly #number: Part<Item> | undefined;
  readonly #bytes = new ByteList(64);

  constructor(by: readonly SortKey<Item>[]) {
    if (!Array.isArray(by) || by.length === 0) throw notAKey();
    this.#parts = by.map(partOf<Item>);
    this.#number = this.#parts.find(({ type, descending }) => by.length === 1 && type === "number" && !descending);
  }

  /** For example `text "city", number "amount" descending`. Orders without `names` compare if they read the same. */
  describe(names = true): string {
    const describePart = ({ name, type, descending, nullByte }: Part<Item>): string =>
      [type, names && name, descending && "descending", nullByte === 0 && "nulls first"].filter(Boolean).join(" ");
    return this.#parts.map(describePart).join(", ");
  }

  /** Adds the item's key. Throws a ValidationError for a value unfit. */
  addKey(item: Item, out: ByteList): void {
    this.hasNull = false;
    for (const part of this.#parts) this.#addPart(part, part.valueOf(item), out);
  }

  /** As {@link addKey}, for keys that are compared one by one. */
  keyOf(item: Item): Key {
    const out = this.#bytes;
    const part = this.#number;
    out.length = 0;
    if (part) {
      const value = part.valueOf(item);
      const exact = exactNumber(value);
      this.hasNull = false;
      if (exact !== undefined) return exact;
      this.#addPart(part, value, out);
    } else this.addKey(item, out);
    return out.bytes.toString("latin1", 0, out.length);
  }

  #addPart({ name, type, add, descending, nullByte }: Part<Item>, value: unknown, out: ByteList): void {
    if (value === null || (value === "" && type !== "text")) {
      this.hasNull = true;
      return out.push(nullByte);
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

/** Negative numbers begin with a lesser byte, and positive ones with a greater. */
const ZERO_KEY = 0x80;

/** No two decimals of this many digits have the same nearest double. */
const EXACT_DIGITS = 15;

/** The double that stands for just this value, if it is a number, or a short decimal with no exponent. */
function exactNumber(value: unknown): number | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? value : undefined;
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : undefined;
  const text = value instanceof Decimal ? value.toFixed() : value;
  if (typeof text !== "string" || text.length === 0 || text.length > EXACT_DIGITS) return undefined;
  const first = text.length > 1 && text.charCodeAt(0) === MINUS ? 1 : 0;
  let [units, point] = [0, 0];
  for (let at = first; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code >= ZERO && code <= NINE) units = 10 * units + code - ZERO;
    else if (code === POINT && at > first && point === 0) point = at;
    else return undefined;
  }
  return point === 0 && first === 0 ? units : Number(text);
}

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
  if (first < 0) return out.push(ZERO_KEY);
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

const TIME = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?$/;

/** Added to the seconds since 1970, so that the five bytes of any year from 0 to 9999 begin with 0x40 to 0xbf. */
const SECONDS_BIAS = 2 ** 39;

/** The instant's whole seconds, and then every digit of its fraction. A time with no offset counts as UTC. */
function addTime(value: unknown, out: ByteList): void {
  const text = value instanceof Date ? (value.toJSON() ?? String(value)) : value;
  if (typeof text !== "string") throw wrongType(value, "a date or time");
  const [month, day] = [pairAt(text, 5), pairAt(text, 8)];
  if (!TIME.test(text) || month > 12 || day > 31) {
    throw badValue(text, "is not an ISO date or time. To read other spellings, give the reader `fields`");
  }
  // The calendar repeats every 400 years, and Date.UTC takes the years below 100 for the 1900s.
  let seconds = Date.UTC(100 * pairAt(text, 0) + pairAt(text, 2) + 400, month - 1, day) / 1000;
  // Where the time of day ends, and an offset may begin.
  let end = 16;
  if (text.length > 10) seconds += 3600 * pairAt(text, 11) + 60 * pairAt(text, 14);
  if (text.length > end && text[end] === ":") {
    seconds += pairAt(text, 17);
    for (end = 19; end < text.length && text.charCodeAt(end) >= POINT && text.charCodeAt(end) <= NINE;) end++;
  }
  if (text.length > end + 1) {
    const minutes = 60 * pairAt(text, end + 1) + (text.length > end + 3 ? pairAt(text, text.length - 2) : 0);
    seconds += text[end] === "-" ? 60 * minutes : -60 * minutes;
  }
  out.reserve(5);
  out.view.setUint8(out.length, Math.floor((SECONDS_BIAS + seconds) / 2 ** 32));
  out.view.setUint32(out.length + 1, seconds);
  out.length += 5;
  if (end > 19) addNumber(text.slice(19, end), out);
  else out.push(ZERO_KEY);
}

/** The number that the two digits at `at` make. */
function pairAt(text: string, at: number): number {
  return 10 * (text.charCodeAt(at) - ZERO) + text.charCodeAt(at + 1) - ZERO;
}

/** Reverses the order of the value that begins at `start`. */
function invert({ bytes, length }: ByteList, start: number): void {
  for (let at = start; at < length; at++) bytes[at] = ~(bytes[at] as number);
}

function wrongType(value: unknown, wanted: string): BadValue {
  const found = value instanceof Date ? "a Date" : typeof value === "object" ? "an object" : `a ${typeof value}`;
  return new BadValue(`The value is ${found}, and the key is declared as ${wanted}.`);
}
