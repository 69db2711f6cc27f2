import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

/** The file that holds this code: one of the package's, or an application's bundle. One in CommonJS has no `import.meta`. */
export const OWN_FILE = import.meta.url ? fileURLToPath(import.meta.url) : __filename;

/** The path at which `place`, which is a file, finds a package's file. */
export function resolveFrom(place: string, id: string): string | undefined {
  try {
    return createRequire(place).resolve(id);
  } catch {
    return undefined;
  }
}

/** Where packages are looked for. With pnpm, a bundle finds our dependencies only from the Batchwright beside it. */
export function* searchPlaces(): Generator<string> {
  yield OWN_FILE;
  const manifest = resolveFrom(OWN_FILE, "batchwright/package.json");
  if (manifest !== undefined) yield manifest;
}

/**
 * Loads a package from node_modules in a way that no bundler follows, so an optional peer need not be there when an
 * application is built. The build turns each import of one into a call of this.
 */
export function requireInstalled(id: string): unknown {
  for (const place of searchPlaces()) if (resolveFrom(place, id)) return requireFrom(place, id);
  return requireFrom(OWN_FILE, id);
}

function requireFrom(place: string, id: string): unknown {
  const require = createRequire(place);
  try {
    return require(id);
  } catch (error) {
    // Jest's `require`, which has no extensions, cannot load an ES module. Node's own is outside the sandbox.
    if (".js" in require.extensions || !resolveFrom(place, id)) throw error;
    const outside = process.getBuiltinModule("node:vm").runInThisContext("process") as NodeJS.Process;
    return outside.getBuiltinModule("node:module").createRequire(place)(id);
  }
}
