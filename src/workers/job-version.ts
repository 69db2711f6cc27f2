import { createHash } from "node:crypto";
import { existsSync, readFileSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, resolve } from "node:path";
import { moduleFile } from "../definition/job-module.ts";
import type { Job } from "../definition/job.ts";
import { JobDefinitionError } from "../errors/errors.ts";

const OWN_IMPORT = /\b(?:from|import|require)\s*\(?\s*["'](\.\.?|(?:\.\.?\/|#)[^"'\n]*)["']/g;

/** In the order in which the loader tries them. */
const EXTENSIONS = [".js", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".json"];

/** The hash of each module, by path. It is kept because the loaded code stays the same even if its files change. */
const hashes = new Map<string, string>();

/**
 * What tells one definition of a job from another: its `version`, or else a hash of its module and of all that this
 * imports by relative path or `#alias`. Where the files are, and their line ends, make no difference.
 */
export function versionOf({ name, version, module }: Job): string {
  if (version !== undefined) return String(version);
  const path = moduleFile(module);
  if (!path) {
    throw new JobDefinitionError(
      `Job "${name}" runs on workers, which must have the same definition. Give it module: import.meta.url, or a version.`,
    );
  }
  const hash = hashes.get(path) ?? hashOf(path);
  hashes.set(path, hash);
  return hash;
}

function hashOf(path: string): string {
  const hash = createHash("sha256");
  const files = new Set([path]);
  for (const file of files) {
    const source = readFileSync(file, "utf8").replaceAll("\r\n", "\n");
    hash.update(`${source}\0`);
    for (const [, specifier = ""] of source.matchAll(OWN_IMPORT)) {
      const imported = specifier.startsWith("#")
        ? aliased(specifier, file)
        : sourceOf(resolve(dirname(file), specifier));
      if (imported) files.add(imported);
    }
  }
  return hash.digest("hex").slice(0, 12);
}

function aliased(specifier: string, file: string): string | undefined {
  try {
    return sourceOf(createRequire(file).resolve(specifier));
  } catch {
    // What looks like an import may stand in a comment or a string.
    return undefined;
  }
}

/** TypeScript lets an import leave its extension out, or say .js for .ts. */
function sourceOf(path: string): string | undefined {
  const endings = [path, `${path}/index`].flatMap((stem) => EXTENSIONS.map((extension) => stem + extension));
  return [path, path.replace(/js$/, "ts"), ...endings].find((each) => existsSync(each) && statSync(each).isFile());
}
