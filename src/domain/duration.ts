import { JobDefinitionError } from "./errors.ts";

/** A length of time with its unit, such as `"250ms"`, `"30s"`, `"5m"`, `"2h"` or `"7d"`. */
export type Duration = `${number}${"ms" | "s" | "m" | "h" | "d"}`;

const UNITS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Node's timers fire at once when asked to wait longer than this, which is 24 days and a bit. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** A duration as the milliseconds to give a timer. `what` names the option in the error. */
export function milliseconds(duration: string, what: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)(ms|s|m|h|d)$/.exec(duration) ?? [];
  const length = Number(amount) * (UNITS[unit] ?? NaN);
  if (length <= LONGEST_TIMER) return length;
  throw new JobDefinitionError(
    `${what} must be a duration of at most 24 days with its unit, such as "30s" or "5m", not ${JSON.stringify(duration)}.`,
  );
}
