import { AsyncLocalStorage } from "node:async_hooks";
import type { Awaitable } from "../runtime/awaitable.ts";

interface Level {
  hasFailed: boolean;
}

/**
 * Knows which savepoint the calling code runs in. A rollback undoes all that was sent since its savepoint, whoever sent
 * it, so code that merely runs at the same time must be kept out.
 */
export class SavepointNesting {
  readonly #caller = new AsyncLocalStorage<Level>();
  #innermost: Level | undefined;

  /** Whether a savepoint is open that the caller does not run in. */
  get isBeside(): boolean {
    return this.#innermost !== undefined && this.#caller.getStore() !== this.#innermost;
  }

  /** Whether the caller is left over from a savepoint that has failed. */
  get isLeftOver(): boolean {
    return this.#caller.getStore()?.hasFailed === true;
  }

  /** Runs `work` inside the savepoint that `savepoint` makes around it. */
  async enter<T>(savepoint: (work: () => Promise<T>) => Promise<T>, work: () => Awaitable<T>): Promise<T> {
    const outer = this.#innermost;
    const level: Level = { hasFailed: false };
    this.#innermost = level;
    try {
      return await savepoint(async () => {
        try {
          return await this.#caller.run(level, work);
        } catch (error) {
          level.hasFailed = true;
          throw error;
        }
      });
    } finally {
      this.#innermost = outer;
    }
  }

  /** An AsyncLocalStorage in use slows every promise of the process down, so it is disabled after the call. */
  stop(): void {
    this.#caller.disable();
  }
}
