import type { SkipPolicy } from "../domain/retry.ts";
import { totalSkips, type StepCounts } from "../domain/step-execution.ts";
import { BatchError, SkipLimitExceededError } from "../errors/errors.ts";
import { decimal } from "../values/decimal.ts";

// These can be judged only when all of a step's input has been read. They come before the seal, so a restart judges again.

/** How many records were read, the unreadable ones too. */
function recordsIn({ read, skipped }: StepCounts): number {
  return read + skipped.read;
}

export function checkNotEmpty(step: string, totals: StepCounts): void {
  if (recordsIn(totals) > 0) return;
  throw new BatchError(
    "NOTHING_READ",
    `Step "${step}" has read no record, and has failIfEmpty. Supply its input and run the job again, or abandon the instance.`,
  );
}

export function checkSkipShare(policy: SkipPolicy | undefined, totals: StepCounts): void {
  if (typeof policy?.limit !== "string") return;
  const [skips, records] = [totalSkips(totals), recordsIn(totals)];
  const allowed = decimal(policy.limit.slice(0, -1)).times(records).times("0.01");
  if (allowed.compare(skips) >= 0) return;
  throw new SkipLimitExceededError(
    `${skips} of the ${records} records were skipped, and the skip limit is ${policy.limit}. ` +
      "To accept that, raise the limit and run the job again.",
  );
}
