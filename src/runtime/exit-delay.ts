import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

let delays = 0;
const pending = new Set<Promise<void>>();
let uncaught: { readonly error: unknown } | undefined;

/** Postpones the end of the process by an uncaught error, where no handler of the program's own would prevent it. */
function postpone(error: unknown): void {
  if (process.listenerCount("uncaughtException") === 1) uncaught ??= { error };
}

/** Keeps the process alive until `write` has ended, even if an error goes uncaught meanwhile. `write` must not reject. */
export function delayExit(write: Promise<void>): void {
  delays++;
  if (pending.size === 0) process.on("uncaughtException", postpone);
  const writing = write.then(() => {
    pending.delete(writing);
    if (pending.size > 0) return;
    process.off("uncaughtException", postpone);
    const due = uncaught;
    uncaught = undefined;
    if (due) {
      process.nextTick(() => {
        throw due.error;
      });
    }
  });
  pending.add(writing);
}

/**
 * Waits for all that was given to {@link delayExit}, and resolves to whether there was any. With `grace`, it first gives
 * whatever else still runs that many milliseconds to end.
 */
export async function exitDelays(grace = 0): Promise<boolean> {
  const before = delays - pending.size;
  if (grace > 0) await Promise.race([once(process, "beforeExit"), sleep(grace, undefined, { ref: false })]);
  while (pending.size > 0) await Promise.all(pending);
  return delays > before;
}
