import { createRequire } from "node:module";
import type BetterSqlite from "better-sqlite3";
import { BatchError, DatabaseError, messageOf, OwnershipLostError } from "../../errors/errors.ts";
import type { Row, Rows } from "../../domain/sql.ts";
import type { Cursor } from "../../domain/transaction.ts";
import { narrow, statement, withRowCount, type Statement } from "../driver.ts";
import { rowMaker } from "../row-maker.ts";
import { RowMeter } from "../row-meter.ts";
import { HASH_FUNCTION } from "./sqlite-dialect.ts";

export const Sqlite: typeof BetterSqlite = loadLibrary();

function loadLibrary(): typeof BetterSqlite {
  // `require` spares Node the scan of a CommonJS module's source that `import` needs.
  const require = createRequire(import.meta.url);
  const { version } = require("better-sqlite3/package.json") as { version: string };
  // npm picks a version that suits this Node. Other package managers pick the newest, which then crashes the process.
  if (parseInt(process.versions.node) >= 22 || parseInt(version) < 13) return require("better-sqlite3");
  throw new BatchError(
    "MISSING_DEPENDENCY",
    `better-sqlite3 ${version} needs Node 22. On this Node, have your package manager resolve it to version 12.`,
  );
}

/** How long one attempt waits for the write lock before it reports a busy database. */
export const LOCK_WAIT_MS = 2000;
const MAX_PREPARED = 200;

/**
 * The library's default under WAL is NORMAL, with which a power cut can undo a commit. So it can on macOS without
 * `fullfsync`, where a plain sync stops at the drive's cache.
 */
export const DURABLE = ["journal_mode = wal", "synchronous = full", "fullfsync = on"];

/** One of the library's connections, with its prepared statements. */
export class Handle {
  readonly db: BetterSqlite.Database;
  readonly #prepared = new Map<string, BetterSqlite.Statement>();

  constructor(path: string, timeout: number, pragmas: readonly string[]) {
    let db: BetterSqlite.Database | undefined;
    try {
      this.db = db = new Sqlite(path, { timeout });
      for (const pragma of pragmas) db.pragma(pragma);
      addHashFunction(db);
    } catch (error) {
      db?.close();
      throw classify(error, `Cannot open ${path}: `);
    }
  }

  run({ text, values, fence, meter }: Statement): Rows {
    const prepared = this.#prepare(text);
    if (!prepared.reader) {
      const { changes } = prepared.run(...values);
      if (fence && changes === 0) throw new OwnershipLostError();
      return withRowCount([], changes);
    }
    const source = (meter ? prepared.iterate(...values) : prepared.all(...values).values()) as Iterator<unknown[]>;
    try {
      const rows = take(source, prepared, Infinity, meter);
      if (meter) [meter.count, meter.isCut] = [rows.length, !source.next().done];
      return withRowCount(rows, rows.length);
    } finally {
      source.return?.();
    }
  }

  /** Until it is closed, the connection can do nothing else. Closing it closes the connection. */
  cursor({ text, values }: Statement): Cursor {
    const prepared = this.#prepare(text);
    const iterator = prepared.iterate(...values) as Iterator<unknown[]>;
    return {
      fetch: (limit) => {
        try {
          return take(iterator, prepared, limit, new RowMeter());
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

/** The next rows, up to `limit` or until `meter` is full. The library makes arrays much faster than objects. */
function take(source: Iterator<unknown[]>, prepared: BetterSqlite.Statement, limit: number, meter?: RowMeter): Row[] {
  const rows: Row[] = [];
  for (let next, makeRow; rows.length < limit && meter?.admit() !== false && !(next = source.next()).done;) {
    const values = next.value;
    let bytes = 0;
    for (let at = 0; at < values.length; at++) {
      const value = values[at];
      if (typeof value === "bigint") values[at] = narrow(value);
      else if (typeof value === "string") bytes += value.length;
      else if (typeof value === "object" && value !== null) bytes += (value as Buffer).length;
    }
    if (meter) meter.bytes += bytes;
    // Only once it has run does a statement know whether a change of schema has changed its columns.
    makeRow ??= rowMaker(prepared.columns().map(({ name }) => name));
    rows.push(makeRow(values));
  }
  return rows;
}

export const BEGIN = statement("begin immediate");
export const COMMIT = statement("commit");

export function classify(error: unknown, prefix = ""): DatabaseError {
  if (error instanceof DatabaseError) return error;
  const code = error instanceof Sqlite.SqliteError ? error.code : undefined;
  return new DatabaseError(kindOf(code ?? ""), code, prefix + messageOf(error), { cause: error });
}

function kindOf(code: string): DatabaseError["kind"] {
  if (/^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(code)) return "conflict";
  if (code === "SQLITE_CONSTRAINT_TRIGGER") return "raised";
  return /^SQLITE_(CONSTRAINT|MISMATCH|TOOBIG)/.test(code) ? "data" : "fatal";
}
