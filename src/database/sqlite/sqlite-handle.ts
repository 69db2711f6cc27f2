import { createRequire } from "node:module";
import type BetterSqlite from "better-sqlite3";
import { BatchError, DatabaseError, messageOf, OwnershipLostError } from "../../errors/errors.ts";
import type { Row, Rows } from "../../domain/sql.ts";
import type { Cursor } from "../../domain/transaction.ts";
import { OWN_FILE, searchPlaces } from "../../runtime/installed.ts";
import { MAX_BATCH_BYTES } from "../../values/memory-size.ts";
import { narrow, statement, withRowCount, type Statement } from "../driver.ts";
import { rowMaker, type RowMeter } from "../rows.ts";
import { HASH_FUNCTION } from "./sqlite-dialect.ts";

export const Sqlite: typeof BetterSqlite = loadLibrary();

/**
 * Takes the application's own copy of the library if it has one that we can use, since two copies of SQLite in a process
 * drop each other's locks on a file. Ours is version 12, because 13 crashes a Node that lacks Node-API 10.
 */
function loadLibrary(): typeof BetterSqlite {
  const inApplication = OWN_FILE.replace(/([\\/])node_modules[\\/].*/, "$1package.json");
  const require = [inApplication, ...searchPlaces()].map((place) => createRequire(place)).find(hasUsableCopy);
  if (require) return require("better-sqlite3");
  throw new BatchError(
    "MISSING_DEPENDENCY",
    "SQLite needs better-sqlite3 12.8 or, from Node 22.14, version 13. Run: npm install better-sqlite3@12",
  );
}

function hasUsableCopy(require: NodeJS.Require): boolean {
  try {
    const { version } = require("better-sqlite3/package.json") as { version: string };
    const [major, minor = 0] = version.split(".").map(Number);
    return major === 12 ? minor >= 8 : major === 13 && Number(process.versions.napi) >= 10;
  } catch {
    return false;
  }
}

/** How long one attempt waits for the write lock before it reports a busy database. */
export const LOCK_WAIT_MS = 2000;
const MAX_PREPARED = 200;
/** The function to which a page's query hands each row, and the most arguments that SQLite lets it have. */
const [ROW_FUNCTION, MAX_ARGUMENTS] = ["batchwright_row", 1000];

/**
 * The library's default under WAL is NORMAL, with which a power cut can undo a commit. So it can on macOS without
 * `fullfsync`, where a plain sync stops at the drive's cache.
 */
export const DURABLE = ["journal_mode = wal", "synchronous = full", "fullfsync = on"];

/** One of the library's connections, with its prepared statements. */
export class Handle {
  readonly db: BetterSqlite.Database;
  readonly #prepared = new Map<string, BetterSqlite.Statement>();
  #keepRow: ((values: unknown[]) => boolean) | undefined;

  constructor(path: string, timeout: number, pragmas: readonly string[]) {
    let db: BetterSqlite.Database | undefined;
    try {
      this.db = db = new Sqlite(path, { timeout });
      for (const pragma of pragmas) db.pragma(pragma);
      addHashFunction(db);
      db.function(ROW_FUNCTION, { varargs: true, safeIntegers: true }, (...row) => (this.#keepRow?.(row) ? null : 1));
    } catch (error) {
      db?.close();
      throw classify(error, `Cannot open ${path}: `);
    }
  }

  run({ text, values, fence, meter }: Statement): Rows {
    if (meter) return this.#page(text, values, meter);
    const prepared = this.#prepare(text);
    if (prepared.reader) return named(prepared.all(...values) as unknown[][], prepared);
    const { changes } = prepared.run(...values);
    if (fence && changes === 0) throw new OwnershipLostError();
    return withRowCount([], changes);
  }

  /** Until it is closed, the connection can do nothing else. Closing it closes the connection. */
  cursor({ text, values }: Statement): Cursor {
    const prepared = this.#prepare(text);
    const iterator = prepared.iterate(...values) as Iterator<unknown[]>;
    return {
      fetch: (limit) => {
        try {
          const rows: unknown[][] = [];
          for (let next, bytes = 0; rows.length < limit && bytes < MAX_BATCH_BYTES && !(next = iterator.next()).done;) {
            bytes += bytesIn(next.value);
            rows.push(next.value);
          }
          return named(rows, prepared);
        } catch (error) {
          throw classify(error);
        }
      },
      close: () => {
        iterator.return?.();
        this.db.close();
      },
    };
  }

  /**
   * The rows that `meter` admits, of a query that has an ORDER BY and a LIMIT. The library's `all` cannot be stopped and
   * its `iterate` is slow, so SQLite passes each row to a function of ours, which is faster than either.
   */
  #page(text: string, values: readonly unknown[], meter: RowMeter): Rows {
    // A connection notices a change of the schema, and so of the query's columns, only when it runs a statement.
    this.#prepare("select 1 from sqlite_schema limit 0").get();
    const names = columnNames(this.db.prepare(text));
    const [rows, makeRow] = [[] as Row[], rowMaker(names)];
    this.#keepRow = (row) => meter.admit(bytesIn(row)) && rows.push(makeRow(narrowed(row))) > 0;
    if (names.length > MAX_ARGUMENTS) {
      for (const row of this.#prepare(text).iterate(...values)) if (!this.#keepRow(row as unknown[])) break;
    } else {
      const list = names.map((_, at) => `c${at}`).join();
      const untilRefused = `select 1 from batchwright_page where ${ROW_FUNCTION}(${list}) limit 1`;
      this.#prepare(`with batchwright_page (${list}) as (${text}) ${untilRefused}`).get(...values);
    }
    this.#keepRow = undefined;
    return withRowCount(rows, rows.length);
  }

  #prepare(text: string): BetterSqlite.Statement {
    let prepared = this.#prepared.get(text);
    if (prepared) return prepared;
    if (this.#prepared.size >= MAX_PREPARED) this.#prepared.clear();
    prepared = this.db.prepare(text).safeIntegers();
    this.#prepared.set(text, prepared.reader ? prepared.raw() : prepared);
    return prepared;
  }
}

/** Stored plans and hash columns depend on its results, so these must never change. */
function addHashFunction(db: BetterSqlite.Database): void {
  let crc32: typeof import("node:zlib").crc32 | undefined;
  db.function(HASH_FUNCTION, { deterministic: true, varargs: true, safeIntegers: true }, (...values: unknown[]) => {
    // Every run opens SQLite, and few need zlib.
    crc32 ??= process.getBuiltinModule("node:zlib").crc32;
    let hash = 0;
    for (const value of values) hash = crc32(value instanceof Uint8Array ? value : `${String(value)},`, hash);
    return BigInt(hash);
  });
}

/** The library makes arrays much faster than objects. A change of schema can change a statement's columns. */
function named(rows: unknown[][], prepared: BetterSqlite.Statement): Rows {
  const makeRow = rows.length > 0 && rowMaker(columnNames(prepared));
  return withRowCount(makeRow ? rows.map((row) => makeRow(narrowed(row))) : [], rows.length);
}

function columnNames(prepared: BetterSqlite.Statement): string[] {
  return prepared.columns().map(({ name }) => name);
}

function narrowed(row: unknown[]): unknown[] {
  for (let at = 0; at < row.length; at++) if (typeof row[at] === "bigint") row[at] = narrow(row[at] as bigint);
  return row;
}

function bytesIn(row: readonly unknown[]): number {
  let bytes = 0;
  for (const value of row) if (typeof value === "string" || value instanceof Buffer) bytes += value.length;
  return bytes;
}

export const BEGIN = statement("begin immediate");
export const COMMIT = statement("commit");

export function classify(error: unknown, prefix = ""): DatabaseError {
  if (error instanceof DatabaseError) return error;
  const code = isSqliteError(error) ? error.code : undefined;
  return new DatabaseError(kindOf(code ?? ""), code, prefix + messageOf(error), { cause: error });
}

/** By its name, because under Jest the binding keeps the class of the first test file that loaded it. */
function isSqliteError(error: unknown): error is InstanceType<typeof Sqlite.SqliteError> {
  return (error as Error | undefined)?.name === "SqliteError";
}

function kindOf(code: string): DatabaseError["kind"] {
  if (/^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(code)) return "conflict";
  if (code === "SQLITE_CONSTRAINT_TRIGGER") return "raised";
  return /^SQLITE_(CONSTRAINT|MISMATCH|TOOBIG)/.test(code) ? "data" : "fatal";
}
