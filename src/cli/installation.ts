import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";

// The engine tells errors apart by their classes, so it must be of the same copy of the package as a job's readers.

/** The command of the Batchwright that a job file imports, if that is not this one, as after a global install. */
export function otherInstallation(jobFile: string): string | undefined {
  const manifest = manifestSeenFrom(jobFile);
  if (manifest === undefined || manifest === manifestSeenFrom(import.meta.url)) return undefined;
  const { bin } = createRequire(manifest)(manifest) as { bin: { batchwright: string } };
  return join(dirname(manifest), bin.batchwright);
}

/** Leaves the whole command to the Batchwright that the job file imports, which also ends the process. */
export async function handOverIfNeeded(jobFile: string): Promise<void> {
  const other = existsSync(jobFile) ? otherInstallation(realpathSync(jobFile)) : undefined;
  if (other !== undefined) await import(pathToFileURL(other).href);
}

function manifestSeenFrom(module: string): string | undefined {
  try {
    return createRequire(module).resolve("batchwright/package.json");
  } catch {
    // Loading the job will say what is missing.
    return undefined;
  }
}
