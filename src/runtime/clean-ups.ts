import { setTimeout as sleep } from "node:timers/promises";
import { settled } from "./awaitable.ts";

const LONGEST_WAIT_MS = 20_000;

const pending = new Set<Promise<unknown>>();

/** Has the command wait for work that removes something from a server, although its step may have given up on it. */
export function finishBeforeExit<T>(work: Promise<T>): Promise<T> {
  const done: Promise<unknown> = settled(work).then(() => pending.delete(done));
  pending.add(done);
  return work;
}

/** Waits for all that was given to {@link finishBeforeExit}, but not for ever. */
export async function cleanUps(): Promise<void> {
  if (pending.size > 0) await Promise.race([Promise.all(pending), sleep(LONGEST_WAIT_MS)]);
}
