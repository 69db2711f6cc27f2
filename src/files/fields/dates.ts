import { JobDefinitionError } from "../../errors/errors.ts";
import { AmbiguousValue, badValue } from "../../values/bad-value.ts";
import { dayExists } from "../../values/calendar.ts";
import { withUsualForm } from "./usual-forms.ts";
import { halfWidth } from "./value-text.ts";

/** How a file spells its dates. */
export interface DateSpelling {
  /** Settles dates such as `01/02/2026`, and allows years of two digits. */
  readonly dateOrder?: "DMY" | "MDY" | "YMD" | undefined;
  /** The first of the hundred years that two digits stand for. The default is 1969, as in POSIX. */
  readonly centuryStart?: number | undefined;
}

export interface DateOptions extends DateSpelling {
  /** The one spelling, from `YYYY`, `YY`, `MM`, `MMM`, `DD`, `HH`, `mm`, `ss`, `SSS` and `Z`, as in `"DDMMYY"`. */
  readonly format?: string | undefined;
}

export interface DateContext extends DateOptions {
  /** The order that the file's first rows show. It stands in for `dateOrder`, but allows no years of two digits. */
  readonly shownOrder?: "DMY" | "MDY" | undefined;
}

/** The pieces of a date and time, as text. The month may be a name. */
type Parts = Partial<
  Record<"year" | "month" | "day" | "hour" | "minute" | "second" | "fraction" | "half" | "zone", string>
>;

const MONTHS = "january february march april may june july august september october november december".split(" ");

const MAX_LENGTH = 100;

const CENTURY_START = 1969;

export function checkCentury(centuryStart = CENTURY_START): void {
  if (Number.isInteger(centuryStart) && centuryStart >= 1000 && centuryStart <= 9900) return;
  throw new JobDefinitionError("`centuryStart` must be a year of four digits, such as 1930.");
}

/** Gives `YYYY-MM-DD`. A time of midnight is dropped, since spreadsheets add one. Any other is refused. */
export function dateParser(options: DateContext): (text: string) => string {
  const split = splitter(options);
  const takesIso = options.format === undefined;
  return withUsualForm(takesIso ? { type: "date" } : {}, (text) => {
    if (takesIso && isIsoDate(text)) return text;
    const parts = split(text);
    if (/[1-9]/.test(timeOf(text, parts))) throw badValue(text, "has a time of day. Use field.timestamp()");
    return dateOf(text, parts, options.centuryStart);
  });
}

/** The time as parsers give it, or as databases export it: after a space, and with an offset that may lack its minutes. */
const ISO_TIME = /^.{10}[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?(?:Z|[-+](?:0\d|1[0-4])(?::[0-5]\d)?)?$/;

/** Gives ISO 8601 with the fraction and the offset that the text has, so the machine's time zone plays no part. */
export function timestampParser(options: DateContext): (text: string) => string {
  const split = splitter(options);
  const takesIso = options.format === undefined;
  return (text) => {
    if (takesIso && ISO_TIME.test(text) && isIsoDate(text.slice(0, 10))) return isoSpelling(text);
    const parts = split(text);
    return `${dateOf(text, parts, options.centuryStart)}T${timeOf(text, parts)}${zoneOf(text, parts)}`;
  };
}

/** A timestamp that {@link ISO_TIME} matches, as parsers give it. */
function isoSpelling(text: string): string {
  const isOffsetAt = (at: number): boolean => at >= 19 && (text[at] === "+" || text[at] === "-");
  const { length } = text;
  const offset = isOffsetAt(length - 3) ? length - 3 : isOffsetAt(length - 6) ? length - 6 : length;
  const written = offset === length - 3 ? `${text.slice(offset)}:00` : text.slice(offset);
  const zone = written.endsWith("00:00") ? "Z" : written;
  if (text[10] === "T" && zone.length === length - offset) return text;
  return `${text.slice(0, 10)}T${text.slice(11, offset)}${zone}`;
}

function isIsoDate(text: string): boolean {
  if (text.length !== 10 || text.charCodeAt(4) !== 45 || text.charCodeAt(7) !== 45) return false;
  return dayExists(twoDigits(text, 0) * 100 + twoDigits(text, 2), twoDigits(text, 5), twoDigits(text, 8));
}

/** The number of two digits at `at`. For other characters it is so negative that no date made from it exists. */
function twoDigits(text: string, at: number): number {
  const tens = text.charCodeAt(at) - 48;
  const ones = text.charCodeAt(at + 1) - 48;
  return tens >= 0 && tens <= 9 && ones >= 0 && ones <= 9 ? tens * 10 + ones : -10_000;
}

function splitter({ format, dateOrder, shownOrder }: DateContext): (text: string) => Parts {
  if (format === undefined) return (text) => anySpelling(text, dateOrder, shownOrder);
  const pattern = patternOf(format);
  return (text) => {
    const parts = pattern.exec(text.trim())?.groups;
    if (!parts) throw badValue(text, `does not have the \`format\` ${format}`);
    return parts;
  };
}

const TOKEN = /YYYY|YY|MMM|MM|DD|HH|mm|ss|S+|(?<=(?:mm|ss|S) ?)Z\b/g;

/** What other libraries' formats have, or what is left of it beside our tokens. It would be taken as plain text. */
const FOREIGN_TOKEN = /(?<!\p{L})(hh|tt|[MDHms]|[Aa]$|Y+|y{2,}|d{2,}|E{2,}|X+|ZZ|z+)(?!\p{L})/u;

const TOKEN_PATTERNS: Readonly<Record<string, string>> = {
  YYYY: "(?<year>\\d{4})",
  YY: "(?<year>\\d{2})",
  MMM: "(?<month>[A-Za-z]{3})",
  MM: "(?<month>\\d{2})",
  DD: "(?<day>\\d{2})",
  HH: "(?<hour>\\d{2})",
  mm: "(?<minute>\\d{2})",
  ss: "(?<second>\\d{2})",
  Z: "(?<zone>Z|[-+]\\d{2}:?\\d{2})",
};

function checkFormat(format: string): void {
  const initials = (format.match(TOKEN) ?? []).map((token) => token[0]);
  if (new Set(initials).size < initials.length || !["Y", "M", "D"].every((initial) => initials.includes(initial))) {
    throw new JobDefinitionError(`The \`format\` "${format}" needs YYYY or YY, MM or MMM, and DD, each once.`);
  }
  const [foreign] = FOREIGN_TOKEN.exec(format.replace(TOKEN, " ")) ?? [];
  const lacks = (larger: string, unit: string): boolean => initials.includes(unit) && !initials.includes(larger);
  const gap = lacks("H", "m") ? "minutes and no HH" : lacks("s", "S") ? "a fraction and no ss" : undefined;
  if (foreign === undefined && gap === undefined) return;
  throw new JobDefinitionError(
    `The \`format\` "${format}" has ${foreign === undefined ? gap : `"${foreign}", which it does not know`}. ` +
      "It is made of YYYY, YY, MM, MMM, DD, HH (0 to 23), mm, ss, SSS and Z.",
  );
}

function patternOf(format: string): RegExp {
  checkFormat(format);
  const source = format
    .replace(/[^\w\s]/g, "\\$&")
    .replace(TOKEN, (token) => TOKEN_PATTERNS[token] ?? `(?<fraction>\\d{${token.length}})`);
  // Where marks stand between the numbers, people leave out leading zeros.
  const hasMarks = !/[YMDHms]{2}/.test(format.replace(TOKEN, (token) => token[0] ?? ""));
  return new RegExp(`^${hasMarks ? source.replace(/(month|day|hour)>\\d\{2\}/g, "$1>\\d{1,2}") : source}$`);
}

/** Where each number stands in an ISO timestamp. */
const ISO_PLACES: Readonly<Record<string, number>> = { YYYY: 0, MM: 5, DD: 8, HH: 11, mm: 14, ss: 17 };

/** A function that writes an ISO date or timestamp in `format`. */
export function dateFormatter(format: string, centuryStart = CENTURY_START): (iso: string) => string {
  const pieces = format
    .split(new RegExp(`(${TOKEN.source})`))
    .map((piece, at) => (at % 2 === 0 ? () => piece : tokenWriter(piece, centuryStart)));
  return (iso) => pieces.reduce((text, piece) => text + piece(iso), "");
}

function tokenWriter(token: string, centuryStart: number): (iso: string) => string {
  const place = ISO_PLACES[token];
  if (place !== undefined) return (iso) => iso.slice(place, place + token.length) || "00";
  if (token === "MMM") {
    const names = MONTHS.map((name) => name.charAt(0).toUpperCase() + name.slice(1, 3));
    return (iso) => names[twoDigits(iso, 5) - 1] ?? "";
  }
  if (token === "Z") return offsetIn;
  if (token !== "YY") return (iso) => (/\.(\d+)/.exec(iso)?.[1] ?? "").padEnd(token.length, "0").slice(0, token.length);
  return (iso) => {
    if (fullYear(iso.slice(2, 4), centuryStart) === Number(iso.slice(0, 4))) return iso.slice(2, 4);
    throw badValue(
      iso,
      `is outside ${centuryStart} to ${centuryStart + 99}, which YY stands for. Set \`centuryStart\``,
    );
  };
}

function offsetIn(iso: string): string {
  const [offset] = /Z$|[-+]\d\d:\d\d$/.exec(iso) ?? [];
  if (offset === undefined) throw badValue(iso, "has no offset for the Z in the `format`");
  return offset;
}

const TIME =
  /(?:T|,?\s+(?:at\s+)?)(?<hour>\d{1,2}):(?<minute>\d{2})(?::(?<second>\d{2})(?:[.,](?<fraction>\d{1,9}))?)?\s*(?:(?<half>[ap])\.?m\.?)?\s*(?<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d{2}(?::?\d{2})?)?$/i;
const COMPACT =
  /^(?<year>(?:19|20)\d\d)(?<month>\d\d)(?<day>\d\d)(?:T?(?<hour>\d\d)(?<minute>\d\d)(?<second>\d\d)(?<zone>Z)?)?$/;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+/i;
const PIECES = /^(\d{1,4}|[a-z]{3,9})[-/.,\s年]+(\d{1,2}|[a-z]{3,9})[-/.,\s月]+(\d{1,4})[.日]?$/i;

function anySpelling(text: string, order: DateSpelling["dateOrder"], shown: DateContext["shownOrder"]): Parts {
  const trimmed = text.length > MAX_LENGTH ? "" : halfWidth(text).trim();
  const compact = COMPACT.exec(trimmed)?.groups;
  if (compact) return compact;
  if (/^\d{5}(?:[.,]\d+)?$/.test(trimmed)) {
    throw badValue(
      text,
      "looks like a spreadsheet's day number. Give the column a date format, and save the file again",
    );
  }
  const time = TIME.exec(trimmed);
  const date = trimmed
    .slice(0, time?.index)
    .replace(WEEKDAY, "")
    .replace(/(?<=\d)(?:st|nd|rd|th)\b(?: of\b)?/i, "")
    .replace(/^(\d\d?)([a-z]{3})(?=\d)/i, "$1 $2 ");
  const [, a = "", b = "", c = ""] = PIECES.exec(date) ?? [];
  const isName = (piece: string): boolean => /\D/.test(piece);
  const parts = (year: string, month: string, day: string): Parts => ({ ...time?.groups, year, month, day });
  if (/^\d{4}$/.test(a) && c.length <= 2) return parts(a, b, c);
  if (c.length !== 4 && c.length !== 2) {
    if (/:\d\d(?: [AP]M)? [A-Z]{3,4}$/.test(date))
      throw badValue(text, "names its time zone, and such names are ambiguous. It needs an offset, such as -05:00");
    throw badValue(text, "is not a date. If it is one, give the field its `format`");
  }
  if (isName(a)) return parts(c, a, b);
  if (c.length === 2 && order === "YMD") return parts(a, b, c);
  if (c.length === 2 && !order) throw ambiguous(text, '"DMY", "MDY" or "YMD"');
  if (isName(b) || order === "DMY") return parts(c, b, a);
  if (order === "MDY") return parts(c, a, b);
  const own = orderOf(Number(a), Number(b));
  if (own && shown && own !== shown) {
    throw badValue(text, `is in the order ${own}, and the column's first rows are in ${shown}. Check \`dateOrder\``);
  }
  if ((own ?? shown) === "MDY") return parts(c, a, b);
  if (own || shown || Number(a) === Number(b) || Number(a) > 12) return parts(c, b, a);
  throw ambiguous(text, '"DMY" or "MDY"');
}

function orderOf(first: number, second: number): DateContext["shownOrder"] {
  if (Math.min(first, second) > 12 || Math.max(first, second) <= 12) return undefined;
  return first > 12 ? "DMY" : "MDY";
}

/** The order that a cell shows. A mistyped date shows none. */
export function dateOrderOf(cell: string): DateContext["shownOrder"] {
  const [, first, second, year] = /^\s*(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4})(?!\d)/.exec(cell) ?? [];
  const [a, b] = [Number(first), Number(second)];
  return dayExists(Number(year), Math.min(a, b), Math.max(a, b)) ? orderOf(a, b) : undefined;
}

function ambiguous(text: string, choices: string): Error {
  return new AmbiguousValue(text, `it does not show which number is which. Set \`dateOrder\` to ${choices}`);
}

function fullYear(year: string, centuryStart: number): number {
  return year.length > 2 ? Number(year) : centuryStart + ((Number(year) + 100 - (centuryStart % 100)) % 100);
}

function dateOf(text: string, { year = "", month = "", day = "" }: Parts, centuryStart = CENTURY_START): string {
  const number = Number(month) || MONTHS.findIndex((name) => name.startsWith(month.toLowerCase())) + 1;
  const full = fullYear(year, centuryStart);
  if (!dayExists(full, number, Number(day))) throw badValue(text, "is not a day of the calendar");
  return `${String(full).padStart(4, "0")}-${two(number)}-${two(Number(day))}`;
}

function timeOf(text: string, { hour = "0", minute = "00", second = "00", fraction, half }: Parts): string {
  if (Number(hour) > (half ? 12 : 23) || Number(minute) > 59 || Number(second) > 59) {
    throw badValue(text, "has a time that no clock shows");
  }
  const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === "p" ? 12 : 0) : Number(hour);
  return `${two(hours)}:${minute}:${second}${fraction ? `.${fraction}` : ""}`;
}

function zoneOf(text: string, { zone }: Parts): string {
  if (zone === undefined) return "";
  const [, sign, hours = "00", minutes = "00"] = /([-+])(\d\d):?(\d\d)?/.exec(zone) ?? [];
  if (Number(hours) > 14 || Number(minutes) > 59) throw badValue(text, "has an offset that no time zone has");
  return hours + minutes === "0000" ? "Z" : `${sign}${hours}:${minutes}`;
}

const DAY = 86_400_000;

/** The calendar repeats after 400 years, which reaches the days that a Date cannot. */
const CYCLE = 146_097;

/** Files hold the same few days again and again, and a Date is slow to print. */
const known = new Map<number, string>();

/** The ISO date that is so many days after 1970-01-01. A year past 9999 or before 0 has a sign and six digits or more. */
export function isoDate(days: number): string {
  let text = known.get(days);
  if (text !== undefined) return text;
  const cycles = Math.floor(days / CYCLE);
  const date = new Date((days - cycles * CYCLE) * DAY);
  const year = date.getUTCFullYear() + 400 * cycles;
  const sign = year < 0 ? "-" : year > 9999 ? "+" : "";
  text = sign + String(Math.abs(year)).padStart(sign ? 6 : 4, "0") + date.toISOString().slice(4, 10);
  if (known.size >= 10_000) known.clear();
  known.set(days, text);
  return text;
}

/** `HH:mm:ss`, with the fraction's digits if any is not zero. */
export function isoTime(seconds: number, fraction: number, digits: number): string {
  const clock = `${two(Math.floor(seconds / 3600))}:${two(Math.floor(seconds / 60) % 60)}:${two(seconds % 60)}`;
  return fraction === 0 ? clock : `${clock}.${String(fraction).padStart(digits, "0").replace(/0+$/, "")}`;
}

/** The days from 1970-01-01 to an ISO date. */
export function epochDays(date: string): number {
  return Date.parse(date) / DAY;
}

function two(value: number): string {
  return value < 10 ? `0${value}` : String(value);
}
