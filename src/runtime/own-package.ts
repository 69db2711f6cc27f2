import { dirname, join } from "node:path";
import { BatchError, codeOf } from "../errors/errors.ts";
import { OWN_FILE, requireInstalled, resolveFrom } from "./installed.ts";

/** Built in, as is all that `require` names here, because an application's bundle has no files beside it. */
export function ownVersion(): string {
  return (require("../../package.json") as { version: string }).version;
}

/** The folder of the package that is running. Undefined if its code has been copied into an application's bundle. */
function ownFolder(): string | undefined {
  const manifest = resolveFrom(OWN_FILE, "batchwright/package.json");
  const folder = manifest && dirname(manifest);
  return folder && ["dist", "src"].some((part) => OWN_FILE.startsWith(join(folder, part))) ? folder : undefined;
}

export function isBundled(): boolean {
  return ownFolder() === undefined;
}

/** What to do about {@link isBundled}. */
export const UNBUNDLE = "Leave it out of the bundle, as with esbuild's --external:batchwright.";

/** Where the build has put the parts at which other processes and threads start. */
export function ownPackage(): { readonly command: string; readonly chunks: string } {
  const folder = ownFolder();
  if (folder) return { command: join(folder, "dist/cli/main.js"), chunks: join(folder, "dist/chunks") };
  const message = `Batchwright cannot start a process or a thread from inside a bundle. ${UNBUNDLE}`;
  throw new BatchError("INVALID_USAGE", message);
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
  if (!resolveFrom(OWN_FILE, name)) throw new BatchError("MISSING_DEPENDENCY", `${needs}. Run: npm install ${name}`);
  return requireInstalled(entry);
}
