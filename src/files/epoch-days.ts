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
