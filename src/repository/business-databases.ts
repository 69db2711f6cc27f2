import { openDatabase, type Database, type DatabaseOptions } from "../database/database.ts";
import type { Sql } from "../domain/sql.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import { BatchError } from "../errors/errors.ts";
import { settled } from "../runtime/awaitable.ts";
import { inspect, installSchema, latestVersion, TARGET_SCHEMA } from "./schema/schema.ts";
import { tablesIn, type Namespace, type Tables } from "./schema/tables.ts";

/** A business database that has the tables in which steps keep their checkpoints. */
export interface Target {
  readonly database: Database;
  readonly tables: Pick<
    Tables,
    | "targetCheckpoint"
    | "targetReject"
    | "inbox"
    | "outbox"
    | "tally"
    | "mark"
    | "keySnapshot"
    | "undoEntry"
    | "undoBlock"
    | "undoAlias"
  >;
  /** Set in a dry run, where those tables are the repository's. */
  readonly isSandbox?: true;
}

/**
 * The databases that a repository's jobs name, each opened once and closed with the repository. Two names stand for
 * the same one only if they are the very same URL or pool. Nothing is guessed from how URLs look.
 */
export class BusinessDatabases {
  readonly budget = new ConnectionBudget();
  /** The repository's URL or pool. */
  readonly source: DatabaseRef["source"];
  readonly #repository: Database;
  readonly #namespace: Namespace;
  readonly #options: DatabaseOptions;
  readonly #opened = new Map<DatabaseRef["source"], Promise<Database>>();

  constructor(source: DatabaseRef["source"], repository: Database, prefix: string, options: DatabaseOptions) {
    this.source = source;
    this.#repository = repository;
    this.#namespace = { schema: undefined, prefix };
    this.#options = options;
  }

  /** Undefined stands for the repository's own database. */
  async open(ref: DatabaseRef | undefined): Promise<Database> {
    const database = ref === undefined || ref.source === this.source ? this.#repository : await this.#open(ref);
    await this.budget.check(database);
    return database;
  }

  #open({ source }: DatabaseRef): Promise<Database> {
    let opening = this.#opened.get(source);
    if (!opening) {
      this.#opened.set(source, (opening = openDatabase(source, this.#options)));
      opening.catch(() => this.#opened.delete(source));
    }
    return opening;
  }

  /** Opens a database for writing. Resolves to nothing for the repository's own, which needs no more tables. */
  async target(ref: DatabaseRef | undefined): Promise<Target | undefined> {
    const database = await this.open(ref);
    if (database === this.#repository) return undefined;
    const { namespace } = await installSchema(database, TARGET_SCHEMA, this.#namespace);
    return { database, tables: tablesIn(namespace) };
  }

  /** The table of checkpoints in a business database, if any step has written there. It creates nothing. */
  async checkpointsIn(database: Database): Promise<Sql | undefined> {
    const { namespace, version } = await inspect(database, TARGET_SCHEMA, this.#namespace);
    return version > 0 ? tablesIn(namespace).targetCheckpoint : undefined;
  }

  /** The table of handshakes' marks in a business database, if its tables are up to date. It creates nothing. */
  async marksIn(database: Database): Promise<Sql | undefined> {
    const { namespace, version } = await inspect(database, TARGET_SCHEMA, this.#namespace);
    return version === latestVersion(TARGET_SCHEMA) ? tablesIn(namespace).mark : undefined;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#opened.values()].map((opening) => settled(opening.then((each) => each.close()))));
  }
}

/** A step holds one connection for its transaction, and may hold one for a cursor. */
const HELD_BY_A_STEP = 2;

/** Refuses a pool in which one step could leave a repository no connection for its look-ups and its heartbeat. */
export async function requireRoom({ driver }: Database): Promise<void> {
  const wanted = HELD_BY_A_STEP + 1;
  const { pool } = await driver.widen(wanted);
  if (pool >= wanted) return;
  throw new BatchError(
    "TOO_FEW_CONNECTIONS",
    `A repository needs a pool of ${wanted + 1} connections, and ${driver.location} has ${pool + 1}. Make the pool larger.`,
  );
}

/** How many of `wanted` steps can run at once without waiting for each other's connections for ever. Our own pools grow. */
export async function roomForSteps({ driver }: Database, wanted: number): Promise<number> {
  const { pool } = await driver.widen(HELD_BY_A_STEP * wanted + 1);
  return Math.min(wanted, Math.floor((pool - 1) / HELD_BY_A_STEP));
}

/**
 * Works out what the steps that run at once need of each database. Steps that hold a whole pool and each want one more
 * connection would wait for ever, so our own pools grow, and another that is too small is refused.
 */
class ConnectionBudget {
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
