import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { OWN_FILE, resolveFrom } from "../runtime/installed.ts";

const MANIFEST = "batchwright/package.json";

// The engine tells errors apart by their classes, so it must be of the same copy of the package as a job's readers.

/** The command of the Batchwright that a job file imports, if that is not this one, as after a global install. */
export function otherInstallation(jobFile: string): string | undefined {
  const manifest = resolveFrom(jobFile, MANIFEST);
  if (manifest === undefined || manifest === resolveFrom(OWN_FILE, MANIFEST)) return undefined;
  const { bin } = createRequire(manifest)(manifest) as { bin: { batchwright: string } };
  return join(dirname(manifest), bin.batchwright);
}

/** Leaves the whole command to the Batchwright that the job file imports, which also ends the process. */
export async function handOverIfNeeded(jobFile: string): Promise<void> {
  const other = existsSync(jobFile) ? otherInstallation(realpathSync(jobFile)) : undefined;
  if (other !== undefined) await import(pathToFileURL(other).href);
}
