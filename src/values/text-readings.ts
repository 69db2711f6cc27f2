import { dayExists } from "./calendar.ts";

// What a text that a person has typed may mean.

/** A year such as 26 is a slip for 2026, and not every database has the years before this one. */
const FIRST_YEAR = 1000;
/** The usual way to say "since the beginning". */
const FIRST_DAY = "0001-01-01";

/** Whether the text begins with a day, written as in 2024-02-29, that the calendar has. */
export function beginsWithDay(text: string): boolean {
  const [, year = 0, month = 0, day = 0] = /^(\d{4})-(\d\d)-(\d\d)/.exec(text)?.map(Number) ?? [];
  return (year >= FIRST_YEAR || text.startsWith(FIRST_DAY)) && dayExists(year, month, day);
}

/** A day, which is taken in UTC, or a time with its zone: the same text must mean the same instant on any host. */
export function readDate(text: string): Date | undefined {
  const isWellFormed = /^.{10}(T\d\d:\d\d(:\d\d(\.\d{1,3})?)?(Z|[+-]\d\d:\d\d))?$/.test(text);
  // Date alone takes February 30 for a day in March.
  return isWellFormed && beginsWithDay(text) && !Number.isNaN(Date.parse(text)) ? new Date(text) : undefined;
}

/** Whether `new Date` makes the instant that is meant of it, on any host: as of a month, or of any time with its zone. */
export function isUnambiguousDate(text: string): boolean {
  const isMonthOrYear = /^[1-9]\d{3}(-\d\d)?$/.test(text);
  const isZoned = beginsWithDay(text) && /^.{10}([T ][\d:.]+ ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?))?$/i.test(text);
  return (isMonthOrYear || isZoned) && !Number.isNaN(Date.parse(text));
}

/** Gives the value that `text` spells, or undefined if it spells none of this kind. */
export type Reader = (text: string) => unknown;

/** By kind of value, the likeliest first. */
export const READERS: Readonly<Record<string, Reader>> = {
  string: (text) => text,
  number: readNumber,
  boolean: (text) => (/^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : undefined),
  bigint: (text) => (/^[+-]?\d+$/.test(text) ? BigInt(text) : undefined),
  date: readDate,
  null: (text) => (text === "null" ? null : undefined),
  object: (text) => (text.startsWith("{") ? readJson(text) : undefined),
};

/**
 * The lists that `texts` may spell: by repetition, with commas, or as JSON. Each reader gives one, in which an item that
 * it cannot read stays text, so that a refusal names that item and no other.
 */
export function readLists(texts: readonly string[], readers: readonly Reader[]): unknown[] {
  const [only = "", ...more] = texts;
  const json = more.length === 0 && only.startsWith("[") ? readJson(only) : undefined;
  const split = only === "" ? [] : only.startsWith("{") ? [only] : only.split(",").map((part) => part.trim());
  const parts: readonly unknown[] = Array.isArray(json) ? json : more.length > 0 ? texts : split;
  const readAll = (read: Reader): unknown[] => parts.map((part) => (typeof part === "string" ? read(part) : part));
  const lists = readers.map(readAll);
  return [
    ...(json === undefined ? [] : [json]),
    ...lists.filter((list) => !list.includes(undefined)),
    ...lists
      .filter((list) => list.includes(undefined))
      .map((list) => list.map((item, index) => (item === undefined ? parts[index] : item))),
  ];
}

/** A string, a date, a bigint or a bare key, as `util.inspect` writes them. */
const SHOWN = /(['"`])((?:\\.|(?!\1)[^\\])*)\1|(\d{4}-\d\d-\d\dT[\d:.]+Z)|(-?\d+)n\b|([A-Za-z_$][\w$]*)(?=:)/g;

/** A list or an object as JavaScript shows it, as in `[ 'a', 2n ]`. */
export function readShown(text: string): unknown {
  if (!/^[[{]/.test(text)) return undefined;
  // What JSON lacks travels as an index into `values`, under a key that no parameter can hold.
  const values: unknown[] = [];
  const carry = (value: unknown): string => `{"\\u0000":${values.push(value) - 1}}`;
  const json = text.replace(SHOWN, (_, __, quoted?: string, date?: string, whole?: string, key?: string) => {
    if (quoted !== undefined) return `"${quoted.replace(/\\.|"/g, (mark) => AS_JSON[mark] ?? mark)}"`;
    if (date !== undefined) return carry(readDate(date) ?? date);
    return whole === undefined ? `"${key}"` : carry(BigInt(whole));
  });
  return readJson(json, (_, value) => (value instanceof Object && "\0" in value ? values[Number(value["\0"])] : value));
}

const AS_JSON: Readonly<Record<string, string>> = { '"': '\\"', "\\'": "'", "\\x": "\\u00" };

function readNumber(text: string): number | undefined {
  if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text)) return undefined;
  // Rounding a long id would name another instance, and another record.
  return /^[+-]?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? undefined : Number(text);
}

function readJson(text: string, revive?: (key: string, value: unknown) => unknown): unknown {
  try {
    return JSON.parse(text, revive);
  } catch {
    return undefined;
  }
}
