import type { Cursor } from "../domain/transaction.ts";
import { BatchError } from "../errors/errors.ts";
import { Mutex } from "../runtime/mutex.ts";
import type { Driver } from "./driver.ts";

/** How long a cursor waits for its turn while no other is read. */
const STANDSTILL_MS = 300_000;

/**
 * Keeps the cursors on an application's pool from taking all of its connections. A step holds its cursor to its end and needs another
 * connection for each commit, so steps that held them all would wait for each other for ever.
 */
class CursorTurns {
  /** Its holder is the next to open a cursor. */
  readonly #queue = new Mutex();
  #open = 0;
  #usedAt = 0;
  #onClose: (() => void) | undefined;

  /** Calls `open` when the pool has room. */
  async take(driver: Driver, open: () => Promise<Cursor>): Promise<Cursor> {
    while (!(await this.#queue.lock(STANDSTILL_MS)));
    try {
      await this.#waitForRoom(driver);
      this.#open++;
      this.#usedAt = performance.now();
    } finally {
      this.#queue.unlock();
    }
    let isOpen = true;
    const leave = (): void => {
      if (isOpen) this.#open--;
      isOpen = false;
      this.#onClose?.();
    };
    const cursor = await open().catch((error: unknown) => {
      leave();
      throw error;
    });
    return {
      fetch: (limit) => ((this.#usedAt = performance.now()), cursor.fetch(limit)),
      close: () => (async () => cursor.close())().finally(leave),
    };
  }

  async #waitForRoom(driver: Driver): Promise<void> {
    if (this.#open === 0) return;
    // The connection that this count leaves out for heartbeats also serves the commits, in turn.
    const { pool } = await driver.widen(0);
    while (this.#open > 0 && this.#open >= pool) {
      const left = this.#usedAt + STANDSTILL_MS - performance.now();
      if (left <= 0) {
        throw new BatchError(
          "TOO_FEW_CONNECTIONS",
          `Cursors hold ${this.#open} of the ${pool + 1} connections of ${driver.location}, and none has been read for ` +
            "five minutes. Make the pool larger, or run fewer jobs at once.",
        );
      }
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, left).unref();
        this.#onClose = () => resolve(clearTimeout(timer));
      });
    }
  }
}

const shared = new WeakMap<object, CursorTurns>();

/** Several repositories may share the application's pool. */
export function turnsOf(pool: object): CursorTurns {
  const turns = shared.get(pool) ?? new CursorTurns();
  shared.set(pool, turns);
  return turns;
}
