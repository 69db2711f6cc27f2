import type Mysql from "mysql2";
import type { Pool, PoolConnection } from "mysql2";
import { DatabaseError } from "../../errors/errors.ts";
import { requireDriver } from "../../runtime/own-package.ts";
import { describeServer, type Server, type Settings } from "./server.ts";
import { Session } from "./session.ts";

const ACQUIRE_TIMEOUT_MS = 10_000;
const GOODBYE_MS = 1000;

/** A pool of our own. Its URL may carry the library's options, but none that could change a value or a count. */
export function createPool(url: URL, connectionLimit: number): Pool {
  const options = { charset: "utf8mb4", timezone: "Z", flags: ["FOUND_ROWS", "-MULTI_STATEMENTS", "LOCAL_FILES"] };
  // Sessions keep our settings between transactions, and a reset would drop them.
  url.searchParams.delete("resetOnRelease");
  return loadMysql().createPool({
    ...options,
    uri: url.href,
    connectionLimit,
    supportBigNumbers: true,
    keepAliveInitialDelay: 10_000,
    // A stack for each statement costs more than a short statement does.
    trace: false,
  });
}

function loadMysql(): typeof Mysql {
  return requireDriver("mysql2", "MySQL and MariaDB need their driver") as typeof Mysql;
}

/** Hands out a pool's connections with our settings. The application's own pool gets each back as it was. */
export class Sessions {
  readonly #pool: Pool;
  readonly #isOurs: boolean;
  readonly #setUp = new WeakSet<PoolConnection>();
  readonly #leaving = new Set<Promise<void>>();

  constructor(pool: Pool, isOurs: boolean) {
    this.#pool = pool;
    this.#isOurs = isOurs;
  }

  async describeServer(): Promise<Server> {
    const session = new Session(await this.#acquire(), this.#isOurs);
    try {
      const server = await describeServer(session, this.#isOurs);
      await session.release();
      return server;
    } catch (error) {
      session.destroy();
      throw error;
    }
  }

  /**
   * A session that, once `opening` has run, has the `temporary` settings and holds the named `locks` until `leave` is
   * called. If `opening` fails, the session must be destroyed.
   */
  async enter(
    { settings }: Server,
    temporary: Settings,
    locks: readonly string[],
  ): Promise<{ session: Session; opening: string | undefined; leave: () => void }> {
    const connection = await this.#acquire();
    const session = new Session(connection, this.#isOurs);
    const restored = Object.keys(this.#isOurs ? temporary : { ...settings, ...temporary });
    const opening = [
      ...restored.map((name) => `@batchwright_${name} = @@session.${name}`),
      ...Object.entries(this.#setUp.has(connection) ? temporary : { ...settings, ...temporary }).map(
        ([name, value]) => `@@session.${name} = ${value}`,
      ),
      ...locks.map((name) => `@batchwright = get_lock(${name}, 0)`),
    ];
    const closing = restored.map((name) => `@@session.${name} = @batchwright_${name}`);
    if (opening.length > 0) closing.push("@batchwright = release_all_locks()");
    if (this.#isOurs) this.#setUp.add(connection);
    const leave = (): void => {
      const leaving = session.release(closing.length > 0 ? `set ${closing.join(", ")}` : undefined);
      this.#leaving.add(leaving);
      void leaving.then(() => this.#leaving.delete(leaving));
    };
    return { session, opening: opening.length > 0 ? `set ${opening.join(", ")}` : undefined, leave };
  }

  /** Lets a pool of our own grow to `wanted` connections, and says how many it has for work other than heartbeats. */
  widen(wanted: number): number {
    const { config } = this.#pool;
    // The library takes 0 for no limit.
    if (!this.#isOurs) return (config.connectionLimit || Infinity) - 1;
    return (config.connectionLimit = Math.max(config.connectionLimit ?? 0, wanted));
  }

  async close(): Promise<void> {
    await Promise.all(this.#leaving);
    if (!this.#isOurs) return;
    // Idle sockets do not keep the process alive for their goodbyes, and a server that is gone never answers.
    await new Promise((ended) => {
      const timer = setTimeout(ended, GOODBYE_MS);
      this.#pool.end(() => ended(clearTimeout(timer)));
    });
  }

  /** The library would wait for a free connection for ever. */
  #acquire(): Promise<PoolConnection> {
    return new Promise((resolve, reject) => {
      let isLate = false;
      const timer = setTimeout(() => {
        isLate = true;
        reject(new DatabaseError("connection", undefined, "No connection of the pool came free within 10 s."));
      }, ACQUIRE_TIMEOUT_MS);
      this.#pool.getConnection((error, connection) => {
        clearTimeout(timer);
        if (error) return reject(error);
        if (isLate) return void new Session(connection, this.#isOurs).release();
        resolve(connection);
      });
    });
  }
}
