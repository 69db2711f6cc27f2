import { DatabaseError } from "../../errors/errors.ts";
import { sql, type Row } from "../../domain/sql.ts";
import type { Cursor } from "../../domain/transaction.ts";
import { statement, type Connection, type Statement } from "../driver.ts";
import { RowMeter } from "../row-meter.ts";

const NAME = "batchwright_rows";

const SETTINGS = [
  // The server would otherwise plan for the first tenth of the rows, and all of them are read.
  "set local cursor_tuple_fraction = 1",
  // The transaction is idle for as long as the rows before are being processed.
  "set local idle_in_transaction_session_timeout = 0",
].map(statement);

/** Declares a cursor for a query, or calls a procedure that opens one. It takes over `connection`, a new transaction. */
export async function openCursor(connection: Connection, query: Statement): Promise<Cursor> {
  try {
    const name = sql.id(await declare(connection, query)).render(String);
    return new PostgresCursor(connection, name);
  } catch (error) {
    await connection.rollback(false);
    throw error;
  }
}

/** A FETCH is limited only in rows. If they turn out large, its answer is taken in parts, with the socket paused between. */
class PostgresCursor implements Cursor {
  readonly #connection: Connection;
  readonly #name: string;
  #rows: Row[] = [];
  #waiting: { resolve(rows: Row[]): void; reject(error: unknown): void } | undefined;
  /** Set from the first part of an answer until its last. */
  #resume: (() => void) | undefined;
  /** The connection may fail between two parts, while nobody is waiting. */
  #failure: { readonly error: unknown } | undefined;

  constructor(connection: Connection, name: string) {
    this.#connection = connection;
    this.#name = name;
  }

  async fetch(limit: number): Promise<Row[]> {
    if (this.#failure) throw this.#failure.error;
    // The last part of an answer may be empty although the cursor has more.
    if (this.#rows.length === 0 && this.#resume) this.#rows = await this.#nextPart();
    if (this.#rows.length === 0) {
      const part = this.#nextPart();
      void this.#run(limit);
      this.#rows = await part;
    }
    return this.#rows.splice(0, limit);
  }

  /** A fetch that is under way may never end. */
  async close(): Promise<void> {
    await this.#connection.rollback(true);
  }

  async #run(limit: number): Promise<void> {
    const meter = new RowMeter((rows) => {
      this.#waiting?.resolve(rows);
      return new Promise((resume) => (this.#resume = resume));
    });
    try {
      const rows = await this.#connection.run([
        { ...statement(`fetch ${limit} from ${this.#name}`), long: true, meter },
      ]);
      this.#resume = undefined;
      this.#waiting?.resolve(rows);
    } catch (error) {
      this.#failure = { error };
      this.#waiting?.reject(error);
    }
  }

  #nextPart(): Promise<Row[]> {
    return new Promise((resolve, reject) => {
      this.#waiting = { resolve, reject };
      this.#resume?.();
    });
  }
}

async function declare(connection: Connection, query: Statement): Promise<string> {
  if (!/^\s*call\b/i.test(query.text)) {
    await connection.run([...SETTINGS, { ...query, text: `declare ${NAME} no scroll cursor for ${query.text}` }]);
    return NAME;
  }
  const [results = {}] = await connection.run([...SETTINGS, query]);
  const open = await connection.run([statement("select name from pg_cursors where name <> ''")]);
  const name = Object.values(results).find((value) => open.some((cursor) => cursor.name === value));
  if (typeof name === "string") return name;
  throw new DatabaseError(
    "fatal",
    undefined,
    "The procedure gave no rows: it needs a refcursor that it opens, as an OUT parameter.",
  );
}
