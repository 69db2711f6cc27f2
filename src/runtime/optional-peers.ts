import { createRequire } from "node:module";
import { BatchError, codeOf } from "../errors/errors.ts";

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

/** Loads a database's driver, which is CommonJS. `needs` is, for example, "PostgreSQL needs its driver". */
export function requireDriver(name: string, needs: string): unknown {
  const require = createRequire(import.meta.url);
  try {
    require.resolve(name);
  } catch (cause) {
    throw new BatchError("MISSING_DEPENDENCY", `${needs}. Run: npm install ${name}`, { cause });
  }
  return require(name);
}
