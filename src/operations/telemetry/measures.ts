import { totalSkips, type StepCounts } from "../../domain/step-execution.ts";

/** The bounds of the buckets for durations, in seconds: from a poller's run to one that takes a day. */
export const DURATION_BUCKETS = [0.1, 1, 5, 15, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400];

/** A step's counts by the names that metrics and logs give them. */
export function itemOutcomes(counts: StepCounts): Record<"read" | "written" | "filtered" | "skipped", number> {
  return { read: counts.read, written: counts.written, filtered: counts.filtered, skipped: totalSkips(counts) };
}
