import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type BetterSqlite from "better-sqlite3";
import { sql, type Rows, type Sql } from "../../domain/sql.ts";
import type { Cursor, Table } from "../../domain/transaction.ts";
import { BatchError, DatabaseError, OwnershipLostError } from "../../errors/errors.ts";
import { after, type Awaitable } from "../../runtime/awaitable.ts";
import { Mutex } from "../../runtime/mutex.ts";
import {
  statement,
  withRowCount,
  type BeginOptions,
  type Connection,
  type Driver,
  type Guard,
  type Statement,
  type UserStatement,
} from "../driver.ts";
import type { SandboxRules } from "../sandbox/sandbox-rules.ts";
import { controlOf, leadingWords, splitScript } from "../script.ts";
import { BulkWriter } from "./bulk-writer.ts";
import { BEGIN, classify, COMMIT, DURABLE, Handle, LOCK_WAIT_MS } from "./sqlite-handle.ts";
import { placeholdersIn } from "./decimal-places.ts";
import { insertStatements, toSqlite } from "./sqlite-values.ts";

/** The path of a database that has no name. SQLite keeps it in a temporary file, which no other connection can open. */
const NAMELESS = "";

export function openScratchSqlite(): Driver {
  return new SqliteDriver(NAMELESS, []);
}

export function openSqlite(url: string, { create = true, leavesNoTrace = false } = {}): Driver {
  const path = url.replace(/^sqlite:(\/\/)?/, "");
  if (path === "" || path === ":memory:") {
    throw new BatchError("INVALID_DATABASE_URL", "A restart needs a SQLite file, as in sqlite:jobs.db, not memory.");
  }
  if (!create && !existsSync(path)) throw new BatchError("NO_REPOSITORY", `There is no file ${resolve(path)}.`);
  if (!leavesNoTrace) return new SqliteDriver(resolve(path), DURABLE);
  // The journal mode is stored in the file, and a file that is missing would be an empty one.
  return new SqliteDriver(existsSync(path) ? resolve(path) : NAMELESS, [], resolve(path));
}

/** The pragmas that would stop the checkpoint's statements, or change what they return. */
const RESET_PRAGMAS = ["pragma query_only = off", "pragma count_changes = off"].map(statement);

/** Pragmas, attached files and temporary objects belong to the connection. No function or trigger can make one. */
function altersSession(text: string): boolean {
  if (!/pragma|attach|temp/i.test(text)) return false;
  const words = leadingWords(text, false);
  return /^(pragma|attach)\b/.test(words) || (words.startsWith("create ") && /\btemp(orary)?\b/i.test(text));
}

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
  readonly guardedConnection = guardedDatabase;
  readonly file: string;
  /** Closed after a transaction that altered its session, and replaced when the next begins. */
  #writer: Handle;
  #isDiscarded = false;
  readonly #bulk: BulkWriter;
  #reader: Handle | undefined;
  readonly #mutex = new Mutex();
  readonly #pragmas: readonly string[];

  constructor(path: string, pragmas: readonly string[], shownAs = path) {
    this.location = `sqlite:${shownAs}`;
    this.#pragmas = pragmas;
    this.file = path;
    this.#writer = new Handle(path, 0, pragmas);
    this.#bulk = new BulkWriter(path);
  }

  compile(query: Sql): Statement {
    return { text: placeholdersIn(query), values: query.values.map(toSqlite) };
  }

  parse(script: string): UserStatement[] {
    return splitScript(script).map((text) => ({
      text,
      control: controlOf(text, false),
      altersSession: altersSession(text),
    }));
  }

  async begin(options: BeginOptions): Promise<Connection> {
    const giveUpAt = performance.now() + LOCK_WAIT_MS;
    if (!this.#mutex.tryLock() && !(await this.#mutex.lock(LOCK_WAIT_MS))) throw this.#busy();
    if (this.#bulk.takes(options)) return this.#bulk.connection(() => this.#mutex.unlock());
    while (!this.#tryToBegin()) {
      if (performance.now() > giveUpAt) this.#giveUp();
      await sleep(1 + Math.random() * 4);
    }
    return this.#connection();
  }

  beginNow(): Connection {
    if (!this.#mutex.tryLock()) throw this.#busy();
    if (!this.#tryToBegin()) this.#giveUp();
    return this.#connection();
  }

  beginEarly(): Connection | undefined {
    return this.#bulk.isReady && this.#mutex.tryLock() ? this.#bulk.connection(() => this.#mutex.unlock()) : undefined;
  }

  read(query: Statement): Rows {
    const isThrowaway = altersSession(query.text);
    const handle = isThrowaway ? this.#openReader() : (this.#reader ??= this.#openReader());
    try {
      return handle.run(query);
    } catch (error) {
      throw classify(error);
    } finally {
      if (isThrowaway) handle.db.close();
    }
  }

  cursor(query: Statement): Cursor {
    const handle = this.#openReader();
    try {
      return handle.cursor(query);
    } catch (error) {
      handle.db.close();
      throw classify(error);
    }
  }

  table(name: string, read: Driver["read"] = (query) => this.read(query)): Awaitable<Table | undefined> {
    const query = sql`select name, type, "notnull", pk, hidden from pragma_table_xinfo(${name})`;
    return after(read(this.compile(query)), (found) => {
      if (found.length === 0) return undefined;
      const columns = found.map((column) => ({
        name: String(column.name),
        type: String(column.type),
        nullable: column.notnull === 0,
        // 1 is a hidden column of a virtual table, which can be written.
        generated: Number(column.hidden) > 1,
      }));
      return { name: sql.id(name).render(String), columns, bulkLoadable: true, durable: true };
    });
  }

  async sandboxRules(): Promise<SandboxRules> {
    return (await import("./sqlite-sandbox.ts")).sqliteSandbox((_connection, query) => this.#writer.cursor(query));
  }

  /** A process that holds SQLite's lock cannot be made to let go. */
  evict(): void {}

  classify(error: unknown): DatabaseError {
    const classified = classify(error);
    // Some constraints roll back the whole transaction, and with it the good rows that a skip would keep.
    if (classified.kind === "conflict" || this.#writer.db.inTransaction) return classified;
    return new DatabaseError("fatal", classified.driverCode, classified.message, { cause: classified.cause });
  }

  /** Transactions take turns on one connection, and nobody who holds it waits for another. */
  widen(): { pool: number; server: number } {
    return { pool: Infinity, server: Infinity };
  }

  async close(): Promise<void> {
    await this.#bulk.close();
    this.#reader?.db.close();
    this.#writer.db.close();
  }

  #openReader(): Handle {
    return new Handle(this.file, 100, ["query_only = on"]);
  }

  #tryToBegin(): boolean {
    try {
      if (this.#isDiscarded) this.#writer = new Handle(this.file, 0, this.#pragmas);
      this.#isDiscarded = false;
      this.#writer.run(BEGIN);
      return true;
    } catch (error) {
      if (classify(error).kind === "conflict") return false;
      this.#mutex.unlock();
      throw classify(error);
    }
  }

  #giveUp(): never {
    this.#mutex.unlock();
    throw this.#busy();
  }

  #busy(): DatabaseError {
    return new DatabaseError("conflict", "SQLITE_BUSY", `Another transaction holds the write lock on ${this.file}.`);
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
      if (!held) return;
      held = false;
      if (this.#isDiscarded) db.close();
      this.#mutex.unlock();
    };
    return {
      native: db,
      get intact() {
        return held && db.inTransaction;
      },
      run,
      discard: () => {
        this.#isDiscarded ||= held;
      },
      resetSession: () => (this.#isDiscarded ? RESET_PRAGMAS : []),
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

type Database = BetterSqlite.Database;

/** A better-sqlite3 database whose statements run in the chunk's transaction, and cannot end it. */
function guardedDatabase(guard: Guard): object {
  const use = <T>(work: (db: Database) => T, recovers = false): T =>
    guard.lendNow((native) => work(native as Database), recovers);

  const exec = (script: string): void => {
    for (const { text, recovers } of guard.vet(script)) use((db) => db.prepare(text).run(), recovers);
  };

  const prepare = (text: string): object => {
    if (controlOf(text, false) !== undefined) {
      const run = (): BetterSqlite.RunResult => (exec(text), { changes: 0, lastInsertRowid: 0 });
      return { source: text, reader: false, run };
    }
    // A pragma takes effect as soon as it is prepared, so the guard must see the text first.
    guard.vet(text);
    const prepared = use((db) => db.prepare(text));
    const guardedStatement: object = new Proxy(prepared, {
      get(target, key) {
        if (key === "database") return facade;
        const member: unknown = Reflect.get(target, key);
        if (typeof member !== "function") return member;
        return (...args: unknown[]): unknown =>
          use(() => {
            // An iterator left open would make the connection refuse the commit.
            if (key === "iterate") return target.all(...args).values();
            const result: unknown = Reflect.apply(member, target, args);
            return result === target ? guardedStatement : result;
          });
      },
    });
    return guardedStatement;
  };

  const transaction = (work: (...args: unknown[]) => unknown): object => {
    const nested = (...args: unknown[]): unknown => {
      exec("begin");
      let outcome = "rollback";
      try {
        const result = work(...args);
        outcome = "commit";
        return result;
      } finally {
        exec(outcome);
      }
    };
    return Object.assign(nested, { default: nested, deferred: nested, immediate: nested, exclusive: nested });
  };

  const facade: object = {
    open: true,
    inTransaction: true,
    prepare,
    transaction,
    exec: (script: string) => (exec(script), facade),
    pragma: (source: string, options?: BetterSqlite.PragmaOptions) => {
      guard.vet(`pragma ${source}`);
      return use((db) => db.pragma(source, options));
    },
    close: () => facade,
  };
  return facade;
}
