import { toUtc } from "../database/times.ts";
import { badValue } from "../values/bad-value.ts";

// A server reads text by its own date order, time zone and abbreviations. Only text that leaves it no choice is sent.

const [PLUS, HYPHEN, POINT, ZERO, NINE, COLON, Z] = [43, 45, 46, 48, 57, 58, 90];

/** Whether text starts as `2026-01-31` does. */
export function startsAsIsoDate(text: string): boolean {
  return text.charCodeAt(4) === HYPHEN && text.charCodeAt(7) === HYPHEN && text.charCodeAt(0) !== ZERO;
}

const WORD = /^([+-]?infinity|epoch|now)$/i;
const YEAR_FIRST = /^\s*(\d{4,7}[-/.]|\d{8})/;
const NAMED_MONTH = /^(?=.*\b\d{4}\b).*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)/i;
const TIME_ALONE = /^\d\d?:\d\d[^ ]*( [^\d]\S*)*$/;

/** Puts the year of `01/31/2026` or `31.01.2026` first. A date that can be read in two ways is left as it is. */
export function yearFirst(text: string): string {
  if (startsAsIsoDate(text)) return text;
  return text.replace(/^(\d\d?)([-/.])(\d\d?)\2(\d{4})\b/, (all, first: string, _, second: string, year: string) => {
    const [low, high] = [first, second].map((part) => part.padStart(2, "0")).sort();
    return Number(high) > 12 || low === high ? `${year}-${low}-${high}` : all;
  });
}

/** Refuses text in which the day, the month and the year could be taken for one another. */
export function checkDateOrder(text: string): void {
  if (YEAR_FIRST.test(text) || NAMED_MONTH.test(text) || WORD.test(text) || TIME_ALONE.test(text)) return;
  throw badValue(
    text,
    "is no date with its year first. Read it with field.date() or field.timestamp(), and a `dateOrder`",
  );
}

/** The first time in a text that is no zone's offset. */
const TIME_OF_DAY = /(?<![-+:\d])\d\d?:\d\d[\d:.]*(?: *[ap]m)?|(?<=\dT|\d{8} )[\d:.]+/i;

/** Whether a date goes on with a time other than midnight. */
export function hasTimeOfDay(text: string): boolean {
  const [time = ""] = TIME_OF_DAY.exec(text) ?? [];
  return /[1-9]/.test(time.replace(/^12(?=.*am)/i, ""));
}

/** All that follows the time of day, but for the year and the era. */
const ZONE = /(?:\d:\d\d(?::\d\d)?|\dT\d{4,6})(?:\.\d+)? *(?:[ap]m\b)? *(?:\d{4}\b)? *(.*?) *(?:BC)?$/i;

function zoneOf(text: string): string {
  // XML Schema lets a day have a zone and no time.
  return (/^\d{4}-\d\d-\d\d([+-]\d\d:\d\d)$/.exec(text) ?? ZONE.exec(text))?.[1] ?? "";
}

/** Where the seconds and their fraction end in ISO text, or -1 for any other. */
function endOfSeconds(text: string): number {
  if (!startsAsIsoDate(text) || text.charCodeAt(16) !== COLON) return -1;
  if (text.charCodeAt(19) !== POINT) return 19;
  let end = 20;
  while (text.charCodeAt(end) >= ZERO && text.charCodeAt(end) <= NINE) end++;
  return end;
}

/** For a column without a zone, which would drop an offset. A time that has one is stored in UTC. */
export function withoutZone(text: string): string {
  const end = endOfSeconds(text);
  if (end === text.length) return text;
  if (end === text.length - 1 && text.charCodeAt(end) === Z) return text.slice(0, end);
  const utc = toUtc(text);
  if (utc !== text) return utc;
  checkDateOrder(text);
  const zone = zoneOf(text);
  if (/^(|Z|UTC|GMT|[+-]00(:?00)?)$/i.test(zone)) return text.replace(zone, "");
  throw badValue(
    text,
    "cannot be turned into UTC for a column without a zone. Write it as in 2026-01-31T09:00:00+09:00",
  );
}

/** For a column of instants. A time that has no zone is taken to be in UTC. */
export function withZone(text: string): string {
  const end = endOfSeconds(text);
  if (end === text.length) return `${text}Z`;
  const next = text.charCodeAt(end);
  if (next === Z || next === PLUS || next === HYPHEN || WORD.test(text)) return text;
  checkDateOrder(text);
  const zone = zoneOf(text);
  if (zone === "") return `${text} +00`;
  if (/^(Z|UTC|GMT|[+-]\d[\d:]*|\w+\/[\w/+-]+)$/i.test(zone)) return text;
  throw badValue(text, `has the zone ${zone}, whose meaning depends on the server. Give an offset, such as +09:00`);
}

/** For a column of times of day. */
export function refuseZone(text: string): string {
  if ((text.length === 8 && text.charCodeAt(5) === COLON) || zoneOf(text) === "") return text;
  throw badValue(text, "has a zone, which the column would drop");
}

/** Under PostgreSQL's IntervalStyle `sql_standard`, and no other, a leading minus counts for all parts if it is the only sign. */
export function checkIntervalSigns(text: string): string {
  const rest = /^[@\s]*-\s*[\d.][\d.:-]*(.*)/s.exec(text)?.[1] ?? "";
  if (!/[1-9]/.test(rest) || /(?<!\d)[-+]/.test(rest)) return text;
  throw badValue(text, "has a minus whose reach depends on the server. Give each part a sign, as in -1 day +02:00");
}
