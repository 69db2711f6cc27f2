import type Mysql from "mysql2";
import type { Pool, PoolConnection } from "mysql2";
import { DatabaseError } from "../../errors/errors.ts";
import { requireDriver } from "../../runtime/own-package.ts";
import { outside } from "../ambient.ts";
import { ACQUIRE_TIMEOUT_MS, noFreeConnection } from "../driver.ts";
import { errnoOf, NEEDS_PRIVILEGE } from "./mysql-errors.ts";
import { Session } from "./session.ts";

const GOODBYE_MS = 1000;

/** A pool of our own. Its URL may carry the library's options, but none that could change a value or a count. */
function createPool(url: URL, connectionLimit: number): Pool {
  const options = { charset: "utf8mb4", timezone: "Z", flags: ["FOUND_ROWS", "-MULTI_STATEMENTS", "LOCAL_FILES"] };
  // Sessions keep our settings between transactions, and a reset would drop them.
  url.searchParams.delete("resetOnRelease");
  return (requireDriver("mysql2", "MySQL and MariaDB need their driver") as typeof Mysql).createPool({
    ...options,
    uri: url.href,
    connectionLimit,
    supportBigNumbers: true,
    keepAliveInitialDelay: 10_000,
    // A stack for each statement costs more than a short statement does.
    trace: false,
  });
}

/** Hands out a pool's connections with our settings. The application's own pool gets each back as it was. */
export class Sessions {
  /** Gives out the connections. Those before it were outgrown. */
  #pool: Pool;
  readonly #pools: Pool[];
  readonly #url: URL | undefined;
  readonly #isOurs: boolean;
  readonly #setUp = new WeakSet<PoolConnection>();
  readonly #leaving = new Set<Promise<void>>();

  /** `source` is the application's pool, or the URL for one of our own with `size` connections. */
  constructor(source: Pool | URL, size = 10) {
    this.#url = source instanceof URL ? source : undefined;
    this.#pool = source instanceof URL ? createPool(source, size) : source;
    this.#pools = [this.#pool];
    this.#isOurs = this.#url !== undefined;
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
    const all = { ...settings, ...temporary };
    const restored = Object.keys(this.#isOurs ? temporary : all);
    const changed = Object.entries(this.#setUp.has(connection) ? temporary : all);
    const opening = [
      ...restored.map((name) => `@batchwright_${name} = @@session.${name}`),
      ...changed.map(([name, value]) => `@@session.${name} = ${value}`),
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

  /** Replaces a pool of our own that is smaller than `wanted`, and says how many it has for work other than heartbeats. */
  widen(wanted: number): number {
    // The library takes 0 for no limit.
    const size = this.#pool.config.connectionLimit || Infinity;
    if (!this.#url) return size - 1;
    if (wanted > size) this.#pools.push((this.#pool = createPool(this.#url, wanted)));
    return Math.max(size, wanted);
  }

  async close(): Promise<void> {
    await Promise.all(this.#leaving);
    if (!this.#isOurs) return;
    // Idle sockets do not keep the process alive for their goodbyes, and a server that is gone never answers.
    const end = (pool: Pool): Promise<void> =>
      new Promise((ended) => {
        const timer = setTimeout(ended, GOODBYE_MS);
        pool.end(() => ended(clearTimeout(timer)));
      });
    await Promise.all(this.#pools.map(end));
  }

  /** The library would wait for a free connection for ever. */
  #acquire(): Promise<PoolConnection> {
    return new Promise((resolve, reject) => {
      let isLate = false;
      const timer = setTimeout(() => {
        isLate = true;
        reject(noFreeConnection());
      }, ACQUIRE_TIMEOUT_MS);
      const take = (error: Error | null, connection: PoolConnection): void => {
        clearTimeout(timer);
        if (error) return reject(error);
        if (isLate) return void new Session(connection, this.#isOurs).release();
        resolve(connection);
      };
      outside(() => this.#pool.getConnection(take));
    });
  }
}

/** Session variables, with their values as SQL. */
type Settings = Readonly<Record<string, string>>;

/** What has to be known of a server before anything else is sent to it. */
export interface Server {
  /** The longest statement that it takes, in bytes. A longer one would close the connection. */
  readonly maxBytes: number;
  /** The setting under which it acknowledges a commit that a power cut would undo, if there is one. */
  readonly laxSetting: string | undefined;
  /** What each of our sessions is given. */
  readonly settings: Settings;
  /** The one of them that names the isolation level. */
  readonly isolationVariable: string;
  /** Added for a cursor, whose session waits for as long as the rows before are being processed. */
  readonly cursorSettings: Settings;
  /** INSERT, in a form that keeps a zero in an AUTO_INCREMENT column. Users' own SQL may count on the opposite. */
  readonly insertVerb: string;
  /** LOAD DATA in the same form, where the server and the pool allow it. */
  readonly loadVerb: string | undefined;
  /** Whether it runs compound statements outside a procedure, and the pool takes their results. */
  readonly takesBlocks: boolean;
}

const VARIABLES = `show variables where variable_name in ('character_set_client', 'character_set_results',
  'innodb_flush_log_at_trx_commit', 'local_infile', 'log_bin', 'max_allowed_packet', 'sql_mode', 'sync_binlog',
  'transaction_isolation', 'version', 'session_track_state_change', 'idle_transaction_timeout')`;

const A_DAY = "86400";

const LOSSY_MODES = /^(EMPTY_STRING_IS_NULL|ALLOW_INVALID_DATES|)$/;

/** MySQL 8 lets only an account with a global privilege set some of a session's variables. */
async function maySet(session: Session, variable: string): Promise<boolean> {
  try {
    await session.send(`set @@session.${variable} = @@session.${variable}`);
    return true;
  } catch (error) {
    if (errnoOf(error) === NEEDS_PRIVILEGE) return false;
    throw error;
  }
}

export async function describeServer(session: Session, isOurPool: boolean): Promise<Server> {
  const rows = await session.rows(VARIABLES);
  const variables = new Map(rows.map((row) => [String(row.Variable_name), String(row.Value)]));
  const get = (name: string): string => variables.get(name) ?? "";

  const charset = [get("character_set_client"), get("character_set_results")].find((each) => each !== "utf8mb4");
  if (charset !== undefined) {
    const message = `The connection's charset is ${charset}, which loses text. Use utf8mb4.`;
    throw new DatabaseError("fatal", undefined, message);
  }
  const kept = get("sql_mode")
    .split(",")
    .filter((mode) => !LOSSY_MODES.test(mode));
  const modes = [...kept, "STRICT_ALL_TABLES", "NO_ENGINE_SUBSTITUTION"].join();
  const keepingZero = `sql_mode = '${modes},NO_AUTO_VALUE_ON_ZERO'`;
  const isMariadb = get("version").includes("MariaDB");
  const flushes = ["1", "3"].includes(get("innodb_flush_log_at_trx_commit"));
  const syncsLog = get("log_bin") !== "ON" || get("sync_binlog") === "1";
  const isolationVariable = variables.has("transaction_isolation") ? "transaction_isolation" : "tx_isolation";
  return {
    isolationVariable,
    maxBytes: Number(get("max_allowed_packet")) - 16,
    laxSetting: flushes ? (syncsLog ? undefined : "sync_binlog") : "innodb_flush_log_at_trx_commit",
    settings: {
      sql_mode: `'${modes}'`,
      time_zone: "'+00:00'",
      autocommit: "1",
      completion_type: "'NO_CHAIN'",
      // Every warning is read, and one that reports a clipped value may come after many that do not.
      ...((await maySet(session, "max_error_count")) && { max_error_count: "65535" }),
      // Each rounded decimal makes a note, and a chunk's notes could fill that list.
      sql_notes: "0",
      [isolationVariable]: "'READ-COMMITTED'",
      // The server then flags a statement that sets a variable, even inside a procedure or a trigger.
      ...(variables.has("session_track_state_change") && { session_track_state_change: "1" }),
    },
    cursorSettings: {
      net_write_timeout: A_DAY,
      wait_timeout: A_DAY,
      ...(variables.has("idle_transaction_timeout") && {
        idle_transaction_timeout: A_DAY,
        idle_readonly_transaction_timeout: A_DAY,
      }),
    },
    insertVerb: isMariadb ? `set statement ${keepingZero} for insert` : `insert /*+ set_var(${keepingZero}) */`,
    takesBlocks: isMariadb && isOurPool,
    loadVerb:
      isMariadb && isOurPool && get("local_infile") === "ON" ? `set statement ${keepingZero} for load data` : undefined,
  };
}
