import type Pg from "pg";
import { requireDriver } from "../../runtime/own-package.ts";

/** The pg library, which is an optional peer. */
export function loadPg(): typeof Pg {
  // Where there is no `navigator`, as in Node 20, pg looks for Cloudflare by making a Response, which loads all of fetch.
  const isMissing = !("navigator" in globalThis);
  if (isMissing) Reflect.set(globalThis, "navigator", { userAgent: "Node.js" });
  try {
    return requireDriver("pg", "PostgreSQL needs its driver") as typeof Pg;
  } finally {
    if (isMissing) Reflect.deleteProperty(globalThis, "navigator");
  }
}
