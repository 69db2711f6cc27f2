import { JobDefinitionError } from "../errors/errors.ts";

/** A length of time with its unit, such as `"250ms"`, `"30s"`, `"5m"`, `"2h"` or `"7d"`. */
export type Duration = `${number}${"ms" | "s" | "m" | "h" | "d"}`;

const UNITS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Node's timers fire at once when asked to wait longer than this, which is 24 days and a bit. */
const LONGEST_TIMER = 2 ** 31 - 1;

function lengthOf(duration: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)(ms|s|m|h|d)$/.exec(duration) ?? [];
  return Number(amount) * (UNITS[unit] ?? NaN);
}

/** A duration as the milliseconds to give a timer. `what` names the option in the error. */
export function milliseconds(duration: string, what: string): number {
  const length = lengthOf(duration);
  if (length <= LONGEST_TIMER) return length;
  throw new JobDefinitionError(
    `${what} must be a duration of at most 24 days with its unit, such as "30s" or "5m", not ${JSON.stringify(duration)}.`,
  );
}

/** The milliseconds of an age, which no timer waits for and so may be of any length. */
export function ageMilliseconds(age: string, what: string): number {
  const length = lengthOf(age);
  if (Number.isFinite(length)) return length;
  const advice = /^[\d.]+ ?(M|mo|y|w)/.test(age)
    ? ' Write weeks, months and years in days: six months are "180d", and "6m" is six minutes.'
    : "";
  throw new JobDefinitionError(
    `${what} must be an age with its unit, such as "90d" or "12h", not ${JSON.stringify(age)}.${advice}`,
  );
}
