const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
] as const;

const FULL = new Intl.DateTimeFormat("en", { dateStyle: "full", timeStyle: "long", hourCycle: "h23" });
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const DAY_AND_YEAR = new Intl.DateTimeFormat("en", { dateStyle: "medium" });

/** For example `340ms`, `4.2s` or `3m 12s`. */
export function duration(milliseconds: number): string {
  const ms = Math.max(0, Math.round(milliseconds));
  if (ms < 1000) return `${ms}ms`;
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10}s`;
  const first = UNITS.findIndex(([, size]) => ms >= size);
  return UNITS.slice(first, first + 2)
    .map(([unit, size], index) => `${Math.floor((ms % (UNITS[first + index - 1]?.[1] ?? Infinity)) / size)}${unit}`)
    .filter((part) => !part.startsWith("0"))
    .join(" ");
}

/** For example `3m ago` or `in 2h`. */
export function relative(time: number, now: number): string {
  const distance = Math.abs(now - time);
  const [unit, size] = UNITS.find(([, each]) => distance >= each) ?? [];
  if (size === undefined || (time <= now && distance < 5000)) return "just now";
  const amount = `${Math.floor(distance / size)}${unit}`;
  return time > now ? `in ${amount}` : `${amount} ago`;
}

/** For example `Mar 4, 03:12:09`, in the browser's zone, with the year if that is not this one. */
export function dayAndTime(time: number): string {
  const isThisYear = new Date(time).getFullYear() === new Date().getFullYear();
  return `${(isThisYear ? DAY : DAY_AND_YEAR).format(time)}, ${CLOCK.format(time)}`;
}

export function fullTime(time: number): string {
  return FULL.format(time);
}
