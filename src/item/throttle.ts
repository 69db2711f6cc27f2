import type { StepScope } from "../domain/scope.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import type { Duration } from "../values/duration.ts";

/**
 * Asked between two chunks for how long to wait, if at all. It may also do the waiting itself: its `scope.signal` aborts
 * when the job is to stop.
 */
export type Throttle = (scope: StepScope) => Awaitable<Duration | null | undefined | void>;

const IS_THROTTLED = Symbol.for("batchwright.isThrottled");

/** The part of a reader's scope that says whether its step has a throttle. */
export function throttledScope(isThrottled: boolean): object {
  return { [IS_THROTTLED]: isThrottled };
}

/** For a reader that holds a transaction open from one chunk to the next, and so would through each wait. */
export function refuseThrottle(scope: StepScope, reader: string, remedy: string): void {
  if (Reflect.get(scope, IS_THROTTLED) !== true) return;
  throw new JobDefinitionError(
    `Step "${scope.step.name}" has a throttle, and ${reader} would hold a transaction open while it waits. ${remedy}`,
  );
}
