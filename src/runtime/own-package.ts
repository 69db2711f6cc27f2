import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** The copy of Batchwright that is running, and where the build has put its parts. */
export interface OwnPackage {
  readonly version: string;
  readonly command: string;
  readonly dashboard: string;
  /** The bundled modules, among them those at which worker threads start. */
  readonly chunks: string;
}

export function ownPackage(): OwnPackage {
  const require = createRequire(import.meta.url);
  const manifest = require.resolve("batchwright/package.json");
  const { version, bin } = require(manifest) as { version: string; bin: { batchwright: string } };
  const root = dirname(manifest);
  return {
    version,
    command: join(root, bin.batchwright),
    dashboard: join(root, "dist/dashboard"),
    chunks: join(root, "dist/chunks"),
  };
}

/** Where the build has put `NAME-thread.ts`, the module at which a worker thread starts. */
export function threadModule(name: string): string {
  return join(ownPackage().chunks, `${name}-thread.js`);
}
