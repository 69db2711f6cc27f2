/** How far a step had come, `at` milliseconds after its start. */
export interface ProgressSample {
  readonly at: number;
  readonly read: number;
  /** The share of the input that was done, from 0 to 1. */
  readonly fraction: number | null;
}

export interface Pace {
  /** Items a second. */
  readonly rate: number | null;
  /** In milliseconds. */
  readonly timeLeft: number | null;
}

/** The pace is taken over at least this long, so that it is steady and still follows a step that speeds up or slows down. */
export const PACE_WINDOW_MS = 10_000;

/** The samples, of some that are oldest first, from which the pace is taken. */
export function recentSamples(samples: readonly ProgressSample[]): ProgressSample[] {
  const now = samples.at(-1)?.at ?? 0;
  const first = samples.findLastIndex(({ at }) => now - at >= PACE_WINDOW_MS);
  return samples.slice(Math.max(first, 0));
}

/** The time left needs two samples, since a resumed step does not start from nothing. */
export function paceOf(samples: readonly ProgressSample[]): Pace {
  const [first] = recentSamples(samples);
  const last = samples.at(-1);
  if (!first || !last) return { rate: null, timeLeft: null };
  const span = last.at - first.at;
  if (span === 0) return { rate: last.at > 0 ? (1000 * last.read) / last.at : null, timeLeft: null };
  const gain = (last.fraction ?? 0) - (first.fraction ?? 0);
  const timeLeft = last.fraction !== null && gain > 0 ? Math.round((span * (1 - last.fraction)) / gain) : null;
  return { rate: (1000 * (last.read - first.read)) / span, timeLeft };
}
