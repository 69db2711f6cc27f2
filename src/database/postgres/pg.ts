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
  return require("pg") as typeof Pg;
}
