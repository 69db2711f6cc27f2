import { createHash } from "node:crypto";
import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Job } from "../definition/job.ts";
import { JobDefinitionError } from "../domain/errors.ts";

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*["'](\.\.?\/[^"'\n]*)["']/g;

/**
 * What tells one definition of a job from another: its `version`, or else a hash of its module and of all that this
 * imports by relative path. Where the files are, and their line ends, make no difference.
 */
export function versionOf({ name, version, module }: Job): string {
  if (version !== undefined) return String(version);
  if (!module?.startsWith("file:")) {
    throw new JobDefinitionError(
      `Job "${name}" runs on workers, which must have the same definition. Give it module: import.meta.url, or a version.`,
    );
  }
  const hash = createHash("sha256");
  const files = new Set([fileURLToPath(module)]);
  for (const file of files) {
    const source = readFileSync(file, "utf8").replaceAll("\r\n", "\n");
    hash.update(`${source}\0`);
    for (const [, specifier = ""] of source.matchAll(RELATIVE_IMPORT)) {
      const imported = sourceOf(resolve(dirname(file), specifier));
      if (imported) files.add(imported);
    }
  }
  return hash.digest("hex").slice(0, 12);
}

/** TypeScript lets an import leave its extension out, or say .js for .ts. */
function sourceOf(path: string): string | undefined {
  const endings = [".ts", ".js", "/index.ts", "/index.js"].map((ending) => path + ending);
  return [path, path.replace(/js$/, "ts"), ...endings].find((each) => existsSync(each) && statSync(each).isFile());
}
