import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { BatchError, codeOf } from "../errors/errors.ts";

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

/** Loads a module that imports `packages`, which are optional peers. `purpose` is, for example, "Reading XML". */
export async function withPeers<Module>(
  purpose: string,
  packages: string,
  load: () => Promise<Module>,
): Promise<Module> {
  try {
    return await load();
  } catch (cause) {
    if (!codeOf(cause)?.endsWith("MODULE_NOT_FOUND")) throw cause;
    const message = `${purpose} needs a library that is not installed. Run: npm install ${packages}`;
    throw new BatchError("MISSING_DEPENDENCY", message, { cause });
  }
}

/** Loads an optional peer synchronously, such as a database's driver. `needs` is, for example, "PostgreSQL needs its driver". */
export function requireDriver(name: string, needs: string, entry = name): unknown {
  const require = createRequire(import.meta.url);
  try {
    require.resolve(name);
  } catch (cause) {
    throw new BatchError("MISSING_DEPENDENCY", `${needs}. Run: npm install ${name}`, { cause });
  }
  return require(entry);
}
