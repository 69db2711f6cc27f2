import type { Throttle } from "../../item/throttle.ts";
import { pause, untilAborted } from "../../runtime/awaitable.ts";
import { milliseconds } from "../../values/duration.ts";
import type { StepRun } from "../step-run.ts";
import type { CommitQueue } from "./commit-queue.ts";

/** A shorter wait is a step's ordinary pace, and would fill the log. */
const LOGGED_FROM_MS = 5000;

/** Waits as long as the throttle says. All earlier chunks commit first, so no transaction is open meanwhile. */
export async function waitForThrottle(run: StepRun, throttle: Throttle, commits: CommitQueue): Promise<void> {
  const { scope, windingDown: signal } = run;
  run.clock.enter("write");
  run.site = () => ({});
  await commits.drain();
  signal.throwIfAborted();
  const wait = await untilAborted(throttle({ ...scope, signal }), signal);
  if (wait === undefined || wait === null) return;
  const length = milliseconds(wait, "What a throttle returns");
  scope.log[length < LOGGED_FROM_MS ? "debug" : "info"](`The throttle holds the next chunk back for ${wait}.`);
  await pause(length, signal);
}
