import { openDatabase, type Database, type DatabaseOptions } from "../database/database.ts";
import { settled } from "../runtime/awaitable.ts";
import type { Sql } from "../domain/sql.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import { ConnectionBudget } from "./connection-budget.ts";
import { TARGET_SCHEMA } from "./schema/migrations.ts";
import { inspect, installSchema } from "./schema/schema.ts";
import { tablesIn, type Tables } from "./schema/tables.ts";

/** A business database that has the tables in which steps keep their checkpoints. */
export interface Target {
  readonly database: Database;
  readonly tables: Pick<Tables, "targetCheckpoint" | "targetReject" | "inbox" | "outbox" | "tally">;
}

/**
 * The databases that a repository's jobs name, each opened once and closed with the repository. Two names stand for
 * the same one only if they are the very same URL or pool. Nothing is guessed from how URLs look.
 */
export class BusinessDatabases {
  readonly budget = new ConnectionBudget();
  readonly #url: string;
  readonly #repository: Database;
  readonly #prefix: string;
  readonly #options: DatabaseOptions;
  readonly #opened = new Map<DatabaseRef["source"], Promise<Database>>();

  constructor(url: string, repository: Database, prefix: string, options: DatabaseOptions) {
    this.#url = url;
    this.#repository = repository;
    this.#prefix = prefix;
    this.#options = options;
  }

  /** Undefined stands for the repository's own database. */
  async open(ref: DatabaseRef | undefined): Promise<Database> {
    const database = await this.#open(ref);
    await this.budget.check(database);
    return database;
  }

  async #open(ref: DatabaseRef | undefined): Promise<Database> {
    if (ref === undefined || ref.source === this.#url) return this.#repository;
    const { source } = ref;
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
    const wanted = { schema: undefined, prefix: this.#prefix };
    const { namespace } = await installSchema(database, TARGET_SCHEMA, wanted);
    return { database, tables: tablesIn(namespace) };
  }

  /** The table of checkpoints in a business database, if any step has written there. It creates nothing. */
  async checkpointsIn(database: Database): Promise<Sql | undefined> {
    const wanted = { schema: undefined, prefix: this.#prefix };
    const { namespace, version } = await inspect(database, TARGET_SCHEMA, wanted);
    return version > 0 ? tablesIn(namespace).targetCheckpoint : undefined;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#opened.values()].map((opening) => settled(opening.then((each) => each.close()))));
  }
}
