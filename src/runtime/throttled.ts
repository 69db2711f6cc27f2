import { settled } from "./awaitable.ts";

export interface Throttled {
  /** Has the work done: at once if it has rested, and otherwise after its rest. */
  request(): void;
  /** Drops a request that waits, and resolves once the work is not under way. */
  stop(): Promise<void>;
}

/** Runs `work` in the background, resting for `interval` milliseconds after each time. Its failures are ignored. */
export function throttled(work: () => Promise<unknown>, interval: number): Throttled {
  let working: Promise<void> | undefined;
  let isWanted = false;

  const next = (): void => {
    working = isWanted ? settled(work()).then(() => void setTimeout(next, interval).unref()) : undefined;
    isWanted = false;
  };
  return {
    request() {
      isWanted = true;
      if (!working) next();
    },
    async stop() {
      isWanted = false;
      await working;
    },
  };
}
