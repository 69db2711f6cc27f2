import type { Run } from "../api/types.ts";

/** How many of the newest completed runs are held against those before them. */
const LATEST = 3;

function completedDurations(runs: readonly Run[]): number[] {
  return runs.filter(({ state }) => state === "COMPLETED").map(({ duration }) => duration);
}

function median(values: readonly number[]): number | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  const [low, high] = [sorted[(sorted.length - 1) >> 1], sorted[sorted.length >> 1]];
  return low === undefined || high === undefined ? undefined : (low + high) / 2;
}

export function typicalDuration(runs: readonly Run[]): number | undefined {
  return median(completedDurations(runs));
}

/** How much longer the newest completed runs took than those before, as 0.25 for a quarter. `runs` is newest first. */
export function durationTrend(runs: readonly Run[]): number | undefined {
  const durations = completedDurations(runs);
  if (durations.length < 2 * LATEST) return undefined;
  const [latest, before] = [median(durations.slice(0, LATEST)), median(durations.slice(LATEST))];
  return latest === undefined || !before ? undefined : latest / before - 1;
}
