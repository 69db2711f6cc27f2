import { createRequire } from "node:module";
import type Pg from "pg";
import { BatchError } from "../../domain/errors.ts";

/** The pg library, which is an optional peer. */
export function loadPg(): typeof Pg {
  const require = createRequire(import.meta.url);
  try {
    require.resolve("pg");
  } catch (cause) {
    throw new BatchError("MISSING_DEPENDENCY", "PostgreSQL needs its driver. Run: npm install pg", { cause });
  }
  // Where there is no `navigator`, as in Node 20, pg looks for Cloudflare by making a Response, which loads all of fetch.
  const isMissing = !("navigator" in globalThis);
  if (isMissing) Reflect.set(globalThis, "navigator", { userAgent: "Node.js" });
  try {
    return require("pg") as typeof Pg;
  } finally {
    if (isMissing) Reflect.deleteProperty(globalThis, "navigator");
  }
}
