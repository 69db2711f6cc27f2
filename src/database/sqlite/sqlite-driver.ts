import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type BetterSqlite from "better-sqlite3";
import { BatchError, DatabaseError, messageOf, OwnershipLostError } from "../../domain/errors.ts";
import { sql, type Row, type Rows, type Sql } from "../../domain/sql.ts";
import type { Table } from "../../domain/transaction.ts";
import { narrow, statement, withRowCount, type Connection, type Driver, type Statement } from "../driver.ts";
import { insertStatements, toSqlite } from "./sqlite-values.ts";
import { Turnstile } from "./turnstile.ts";

// `require` spares Node the scan of a CommonJS module's source that `import` needs.
const Sqlite = createRequire(import.meta.url)("better-sqlite3") as typeof BetterSqlite;

/** How long one attempt waits for the write lock before it reports a busy database. */
const LOCK_WAIT_MS = 2000;
const MAX_PREPARED = 200;

export function openSqlite(url: string, create = true): Driver {
  const path = url.replace(/^sqlite:(\/\/)?/, "");
  if (path === "" || path === ":memory:") {
    throw new BatchError("INVALID_DATABASE_URL", "A restart needs a SQLite file, as in sqlite:jobs.db, not memory.");
  }
  if (!create && !existsSync(path)) throw new BatchError("NO_REPOSITORY", `There is no file ${resolve(path)}.`);
  return new SqliteDriver(resolve(path));
}

/** One of the library's connections, with its prepared statements. */
class Handle {
  readonly db: BetterSqlite.Database;
  readonly #prepared = new Map<string, BetterSqlite.Statement>();

  constructor(path: string, timeout: number, pragmas: readonly string[]) {
    let db: BetterSqlite.Database | undefined;
    try {
      this.db = db = new Sqlite(path, { timeout });
      for (const pragma of pragmas) db.pragma(pragma);
    } catch (error) {
      db?.close();
      throw classify(error, `Cannot open ${path}: `);
    }
  }

  run({ text, values, fence }: Statement): Rows {
    const prepared = this.#prepare(text);
    if (!prepared.reader) {
      const { changes } = prepared.run(...values);
      if (fence && changes === 0) throw new OwnershipLostError();
      return withRowCount([], changes);
    }
    const rows = prepared.all(...values) as Row[];
    for (const row of rows) {
      for (const name in row) {
        const value = row[name];
        if (typeof value === "bigint") row[name] = narrow(value);
      }
    }
    return withRowCount(rows, rows.length);
  }

  #prepare(text: string): BetterSqlite.Statement {
    let prepared = this.#prepared.get(text);
    if (prepared) return prepared;
    if (this.#prepared.size >= MAX_PREPARED) this.#prepared.clear();
    this.#prepared.set(text, (prepared = this.db.prepare(text).safeIntegers()));
    return prepared;
  }
}

const BEGIN = statement("begin immediate");
const COMMIT = statement("commit");

/**
 * SQLite has one writer, so there is one connection for transactions, which take turns, and another for reading. The
 * writer never waits for a lock inside the library: that would block the event loop on which the holder may depend.
 */
class SqliteDriver implements Driver {
  readonly dialect = "sqlite";
  readonly location: string;
  readonly now = sql`strftime('%Y-%m-%d %H:%M:%f', 'now')`;
  readonly checkDeferred = [];
  readonly insert = insertStatements;
  readonly #path: string;
  readonly #writer: Handle;
  #reader: Handle | undefined;
  readonly #turnstile = new Turnstile();

  constructor(path: string) {
    this.location = `sqlite:${path}`;
    this.#path = path;
    // The library's default under WAL is NORMAL, with which a power cut can undo a commit.
    this.#writer = new Handle(path, 0, ["journal_mode = wal", "synchronous = full"]);
  }

  compile(query: Sql): Statement {
    return { text: query.texts.join("?"), values: query.values.map(toSqlite) };
  }

  async begin(): Promise<Connection> {
    const giveUpAt = performance.now() + LOCK_WAIT_MS;
    if (!this.#turnstile.enterNow() && !(await this.#turnstile.enter(LOCK_WAIT_MS))) throw this.#busy();
    while (!this.#tryToBegin()) {
      if (performance.now() > giveUpAt) this.#giveUp();
      await sleep(1 + Math.random() * 4);
    }
    return this.#connection();
  }

  beginNow(): Connection {
    if (!this.#turnstile.enterNow()) throw this.#busy();
    if (!this.#tryToBegin()) this.#giveUp();
    return this.#connection();
  }

  read(query: Statement): Rows {
    this.#reader ??= new Handle(this.#path, 100, ["query_only = on"]);
    try {
      return this.#reader.run(query);
    } catch (error) {
      throw classify(error);
    }
  }

  table(name: string): Table | undefined {
    const found = this.read(
      this.compile(sql`select name, type, "notnull", pk, hidden from pragma_table_xinfo(${name})`),
    );
    if (found.length === 0) return undefined;
    const columns = found.map((column) => ({
      name: String(column.name),
      type: String(column.type),
      nullable: column.notnull === 0,
      generated: column.hidden !== 0,
    }));
    return { name: sql.id(name).render(String), columns, bulkLoadable: true, durable: true };
  }

  /** A process that holds SQLite's lock cannot be made to let go. */
  evict(): void {}

  classify(error: unknown): DatabaseError {
    const classified = classify(error);
    // Some constraints roll back the whole transaction, and with it the good rows that a skip would keep.
    if (classified.kind === "conflict" || this.#writer.db.inTransaction) return classified;
    return new DatabaseError("fatal", classified.driverCode, classified.message, { cause: classified.cause });
  }

  close(): void {
    this.#reader?.db.close();
    this.#writer.db.close();
  }

  #tryToBegin(): boolean {
    try {
      this.#writer.run(BEGIN);
      return true;
    } catch (error) {
      if (classify(error).kind === "conflict") return false;
      this.#turnstile.leave();
      throw classify(error);
    }
  }

  #giveUp(): never {
    this.#turnstile.leave();
    throw this.#busy();
  }

  #busy(): DatabaseError {
    return new DatabaseError("conflict", "SQLITE_BUSY", `Another transaction holds the write lock on ${this.#path}.`);
  }

  #connection(): Connection {
    const { db } = this.#writer;
    let held = true;
    const run = (statements: readonly Statement[]): Rows => {
      let rows: Rows | undefined;
      try {
        if (!held || !db.inTransaction) throw new Error("The transaction was rolled back.");
        for (const each of statements) rows = this.#writer.run(each);
      } catch (error) {
        throw error instanceof OwnershipLostError ? error : this.classify(error);
      }
      return rows ?? withRowCount([], 0);
    };
    const release = (): void => {
      if (held) this.#turnstile.leave();
      held = false;
    };
    return {
      native: db,
      get intact() {
        return held && db.inTransaction;
      },
      run,
      commit: (statements) => {
        const rows = run(statements);
        run([COMMIT]);
        release();
        return rows;
      },
      rollback: () => {
        try {
          if (held && db.open && db.inTransaction) db.exec("rollback");
        } catch {
          // The next BEGIN reports a connection that cannot roll back.
        }
        release();
      },
    };
  }
}

function classify(error: unknown, prefix = ""): DatabaseError {
  if (error instanceof DatabaseError) return error;
  const code = error instanceof Sqlite.SqliteError ? error.code : undefined;
  return new DatabaseError(kindOf(code ?? ""), code, prefix + messageOf(error), { cause: error });
}

function kindOf(code: string): DatabaseError["kind"] {
  if (/^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(code)) return "conflict";
  if (code === "SQLITE_CONSTRAINT_TRIGGER") return "raised";
  return /^SQLITE_(CONSTRAINT|MISMATCH|TOOBIG)/.test(code) ? "data" : "fatal";
}
