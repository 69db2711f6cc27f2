import { createRequire } from "node:module";
import type Mysql from "mysql2";
import type { Pool, PoolConnection } from "mysql2";
import { BatchError, DatabaseError } from "../../domain/errors.ts";
import { literal } from "./mysql-encoding.ts";
import { Session } from "./session.ts";

const ACQUIRE_TIMEOUT_MS = 10_000;
const GOODBYE_MS = 1000;

/** Session variables, with their values as SQL. */
export type Settings = Readonly<Record<string, string>>;

/** What has to be known of a server before anything else is sent to it. */
export interface Server {
  /** The longest statement that it takes, in bytes. A longer one would close the connection. */
  readonly maxBytes: number;
  /** The setting under which it acknowledges a commit that a power cut would undo, if there is one. */
  readonly laxSetting: string | undefined;
  readonly settings: Settings;
}

/** A pool of our own. Its URL may carry the library's options, but none that could change a value or a count. */
export function createPool(url: URL, connectionLimit: number): Pool {
  const options = { charset: "utf8mb4", timezone: "Z", flags: ["FOUND_ROWS", "-MULTI_STATEMENTS", "-LOCAL_FILES"] };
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
  const require = createRequire(import.meta.url);
  try {
    require.resolve("mysql2");
  } catch (cause) {
    throw new BatchError("MISSING_DEPENDENCY", "MySQL and MariaDB need their driver. Run: npm install mysql2", {
      cause,
    });
  }
  return require("mysql2") as typeof Mysql;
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
      const rows = await session.rows(`show variables where variable_name in (${VARIABLES.map(literal).join()})`);
      await session.release();
      return toServer(new Map(rows.map((row) => [String(row.Variable_name), String(row.Value)])));
    } catch (error) {
      session.destroy();
      throw error;
    }
  }

  /** A session that has the `passing` settings and holds the named `locks` until `leave` is called. */
  async enter(
    { settings }: Server,
    passing: Settings,
    locks: readonly string[],
  ): Promise<{ session: Session; leave: () => void }> {
    const connection = await this.#acquire();
    const session = new Session(connection, this.#isOurs);
    const restored = Object.keys(this.#isOurs ? passing : { ...settings, ...passing });
    const opening = [
      ...restored.map((name) => `@batchwright_${name} = @@session.${name}`),
      ...Object.entries(this.#setUp.has(connection) ? passing : { ...settings, ...passing }).map(
        ([name, value]) => `@@session.${name} = ${value}`,
      ),
      ...locks.map((name) => `@batchwright = get_lock(${name}, 0)`),
    ];
    const closing = restored.map((name) => `@@session.${name} = @batchwright_${name}`);
    if (opening.length > 0) closing.push("@batchwright = release_all_locks()");
    try {
      if (opening.length > 0) await session.send(`set ${opening.join(", ")}`);
    } catch (error) {
      session.destroy();
      throw error;
    }
    if (this.#isOurs) this.#setUp.add(connection);
    const leave = (): void => {
      const leaving = session.release(closing.length > 0 ? `set ${closing.join(", ")}` : undefined);
      this.#leaving.add(leaving);
      void leaving.then(() => this.#leaving.delete(leaving));
    };
    return { session, leave };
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
        // The pool listens for one error only, and a second would be an uncaught exception.
        if (!connection.listeners("error").includes(ignore)) connection.on("error", ignore);
        resolve(connection);
      });
    });
  }
}

const VARIABLES = [
  "character_set_client",
  "character_set_results",
  "innodb_flush_log_at_trx_commit",
  "log_bin",
  "max_allowed_packet",
  "sql_mode",
  "sync_binlog",
  "transaction_isolation",
];

function toServer(variables: ReadonlyMap<string, string>): Server {
  const charset = ["client", "results"]
    .map((end) => variables.get(`character_set_${end}`))
    .find((it) => it !== "utf8mb4");
  if (charset !== undefined) {
    throw new DatabaseError(
      "fatal",
      undefined,
      `The connection's charset is ${charset}, which loses text. Use utf8mb4.`,
    );
  }
  const modes = (variables.get("sql_mode") ?? "").split(",").filter((mode) => !LOSSY_MODES.test(mode));
  const flushes = ["1", "3"].includes(variables.get("innodb_flush_log_at_trx_commit") ?? "");
  const syncsLog = variables.get("log_bin") !== "ON" || variables.get("sync_binlog") === "1";
  return {
    maxBytes: Number(variables.get("max_allowed_packet")) - 16,
    laxSetting: flushes ? (syncsLog ? undefined : "sync_binlog") : "innodb_flush_log_at_trx_commit",
    settings: {
      sql_mode: literal([...modes, "STRICT_ALL_TABLES", "NO_ENGINE_SUBSTITUTION"].join()),
      time_zone: "'+00:00'",
      autocommit: "1",
      completion_type: "'NO_CHAIN'",
      // Every warning is read, and one that reports a clipped value may come after many that do not.
      max_error_count: "65535",
      [variables.has("transaction_isolation") ? "transaction_isolation" : "tx_isolation"]: "'READ-COMMITTED'",
    },
  };
}

const LOSSY_MODES = /^(EMPTY_STRING_IS_NULL|ALLOW_INVALID_DATES|)$/;

function ignore(): void {}
