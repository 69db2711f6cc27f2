const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

/** The lengths of time, in milliseconds, that look round on an axis. */
export const TICK_SPACINGS: readonly number[] = [
  ...[1, 10, 100].flatMap((unit) => [1, 2, 5].map((each) => each * unit)),
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((each) => each * unit)),
  ...[1, 2, 3, 6, 12].map((each) => each * HOUR),
  ...[1, 2, 7, 30, 365].map((each) => each * DAY),
];

/** At most `most` round times after 0 and before `length`. */
export function ticksUpTo(length: number, most: number): number[] {
  const spacing = TICK_SPACINGS.find((each) => length / each <= most) ?? length;
  return Array.from({ length: Math.ceil(length / spacing) - 1 }, (_, index) => (index + 1) * spacing);
}
