import { itemToJson, type Skip } from "../../domain/reject.ts";
import { isDataError, isInfrastructureError, matches, type SkipPolicy } from "../../domain/retry.ts";
import { describeOrigin, messageOf, SkipLimitExceededError } from "../../errors/errors.ts";
import { IncompleteGroupError } from "../../item/group-rules.ts";
import { maskMessage } from "../../secrets/record-content.ts";
import { Fault } from "../faults.ts";

export function isSkippable(policy: SkipPolicy | undefined, error: unknown): boolean {
  if (!policy || error instanceof Fault || isInfrastructureError(error)) return false;
  if (error instanceof IncompleteGroupError) return true;
  return policy.on ? matches(policy.on, error) : isDataError(error);
}

/** A share sets no number, since it is judged only at the end of the input. */
export function mostSkips(policy: SkipPolicy | undefined): number {
  return typeof policy?.limit === "string" ? Infinity : (policy?.limit ?? 0);
}

const MAX_LISTED = 5;

/** Fails the step if the skips that are not yet committed take it past its limit. */
export function checkSkipLimit(policy: SkipPolicy | undefined, committed: number, pending: readonly Skip[]): void {
  const allowed = Math.max(mostSkips(policy) - committed, 0);
  const excess = pending[allowed];
  if (!excess) return;
  // The others are rolled back with their chunk and never become rejects, so this is the one place that shows them.
  const others = pending.slice(0, allowed);
  const listed = others.slice(-MAX_LISTED).map((skip) => `\n  ${describeSkip(skip)}`);
  const earlier = others.length > 0 ? `\nBad records before it that were rolled back (${others.length}):` : "";
  const error = new SkipLimitExceededError(
    `The skip limit of ${policy?.limit} is used up: ${maskMessage(messageOf(excess.error), excess.origin)}${earlier}${listed.join("")}`,
    { cause: excess.error, origin: excess.origin },
  );
  const { phase, origin, item } = excess;
  throw new Fault(error, { phase, origin, item: phase === "read" ? undefined : itemToJson(item) });
}

function describeSkip({ origin, error, phase }: Skip): string {
  return `${origin ? describeOrigin(origin) : phase}: ${maskMessage(messageOf(error), origin)}`;
}
