import { crc32 } from "node:zlib";
import type BetterSqlite from "better-sqlite3";

/** The name of a function that hashes any number of values, since SQLite has none of its own. */
export const HASH_FUNCTION = "batchwright_hash";

/** Stored plans and hash columns depend on its results, so these must never change. */
export function addHashFunction(db: BetterSqlite.Database): void {
  db.function(HASH_FUNCTION, { deterministic: true, varargs: true, safeIntegers: true }, (...values: unknown[]) =>
    BigInt(
      values.reduce<number>((hash, value) => crc32(value instanceof Uint8Array ? value : `${String(value)},`, hash), 0),
    ),
  );
}
