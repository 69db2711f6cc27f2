import { promiseHooks } from "node:v8";

/** How long to wait for promises that may never settle, such as the loser of a race. */
const GRACE_MS = 1000;

/**
 * Watches the promises that a function starts, directly or not. If it returns while some are unsettled, it may have
 * forgotten an `await` and have statements yet to come; waiting for them lets the guard see that before the commit.
 */
export class LooseEnds {
  readonly #unsettled = new Set<Promise<unknown>>();
  #inside = false;
  #onNone: (() => void) | undefined;
  readonly stop = promiseHooks.createHook({
    init: (promise) => {
      if (this.#inside) this.#unsettled.add(promise);
    },
    before: (promise) => (this.#inside = this.#unsettled.has(promise)),
    after: () => (this.#inside = false),
    settled: (promise) => {
      if (this.#unsettled.delete(promise) && this.#unsettled.size === 0) this.#onNone?.();
    },
  }) as () => void;

  watch<T>(work: () => T): T {
    this.#inside = true;
    try {
      return work();
    } finally {
      this.#inside = false;
    }
  }

  /** Resolves when all have settled, the grace is over, or `enough` resolves. */
  async wait(enough: Promise<void>): Promise<void> {
    if (this.#unsettled.size === 0) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      timer = setTimeout(resolve, GRACE_MS);
      this.#onNone = () => void setImmediate(resolve);
      void enough.then(resolve);
    });
    clearTimeout(timer);
  }
}
