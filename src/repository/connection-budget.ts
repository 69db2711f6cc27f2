import type { Database } from "../database/database.ts";
import { BatchError } from "../errors/errors.ts";

/** A step holds one connection for its transaction, and may hold one for a cursor. */
const HELD_BY_A_STEP = 2;

/**
 * Works out what the steps that run at once need of each database. Steps that hold a whole pool and each want one more
 * connection would wait for ever, so our own pools grow, and another that is too small is refused.
 */
export class ConnectionBudget {
  #steps = 0;
  #threads = 0;
  #checked = new WeakMap<Database, Promise<void>>();

  /** Counts `steps` more in this thread, and `threads` more that have pools of their own, until the result is called. */
  reserve({ steps = 0, threads = 0 }): () => void {
    const change = (sign: number): void => {
      this.#steps += sign * steps;
      this.#threads += sign * threads;
      this.#checked = new WeakMap();
    };
    change(1);
    return () => change(-1);
  }

  check(database: Database): Promise<void> | undefined {
    if (this.#steps + this.#threads <= 1) return undefined;
    const checking = this.#checked.get(database) ?? this.#check(database);
    this.#checked.set(database, checking);
    checking.catch(() => this.#checked.delete(database));
    return checking;
  }

  async #check({ driver }: Database): Promise<void> {
    const atOnce = this.#steps + this.#threads;
    // One more serves the look-ups of all, in turn.
    const inPool = HELD_BY_A_STEP * this.#steps + 1;
    // Without cursors a step needs one. Each thread also keeps one for look-ups and one for its heartbeat.
    const onServer = this.#steps + 3 * this.#threads + 2;
    const { pool, server } = await driver.widen(inPool);
    if (pool >= inPool && server >= onServer) return;
    const shortfall =
      pool < inPool
        ? `a pool of ${inPool + 1} connections, and ${driver.location} has ${pool + 1}. Make the pool larger`
        : `${onServer} connections, and ${driver.location} has ${server} to give. Raise max_connections`;
    throw new BatchError(
      "TOO_FEW_CONNECTIONS",
      `${atOnce} partitions at once need ${shortfall}, or run fewer at once.`,
    );
  }
}
