import type BetterSqlite from "better-sqlite3";

/** The name of a function that hashes any number of values, since SQLite has none of its own. */
export const HASH_FUNCTION = "batchwright_hash";

/** Stored plans and hash columns depend on its results, so these must never change. */
export function addHashFunction(db: BetterSqlite.Database): void {
  let crc32: typeof import("node:zlib").crc32 | undefined;
  db.function(HASH_FUNCTION, { deterministic: true, varargs: true, safeIntegers: true }, (...values: unknown[]) => {
    // Every run opens SQLite, and few need zlib.
    crc32 ??= process.getBuiltinModule("node:zlib").crc32;
    let hash = 0;
    for (const value of values) hash = crc32(value instanceof Uint8Array ? value : `${String(value)},`, hash);
    return BigInt(hash);
  });
}
