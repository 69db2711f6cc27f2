import { badValue } from "../../values/bad-value.ts";
import { isoDate, isoTime } from "../fields/dates.ts";

// How Parquet stores text, times and maps, which is the same in a column and inside a VARIANT.

export const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** From a count of units since 1970, each with `digits` places of a second, to ISO text. */
export function timestamp(digits: number, zone: string): (units: bigint) => string {
  const day = 86_400n * 10n ** BigInt(digits);
  return (units) => {
    const [days, rest] = [Number(units / day), Number(units % day)];
    const time = timeOfDay(rest < 0 ? rest + Number(day) : rest, digits);
    return `${isoDate(rest < 0 ? days - 1 : days)}T${time}${zone}`;
  };
}

export function timeOfDay(units: number, digits: number): string {
  const second = 10 ** digits;
  return isoTime(Math.floor(units / second), units % second, digits);
}

/** An object in which `__proto__` is a key like any other. It refuses a key that comes twice. */
export function objectOf(entries: readonly (readonly [string, unknown])[]): Record<string, unknown> {
  const seen = new Set<string>();
  for (const [key] of entries) {
    if (seen.has(key)) throw badValue(key, "is the key of two values");
    seen.add(key);
  }
  return Object.fromEntries(entries);
}
