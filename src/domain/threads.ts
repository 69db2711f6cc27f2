import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** Where the build has put `NAME-thread.ts`, the module at which a worker thread starts. */
export function threadModule(name: string): string {
  const manifest = createRequire(import.meta.url).resolve("batchwright/package.json");
  return join(dirname(manifest), "dist", "chunks", `${name}-thread.js`);
}
