import { createHash } from "node:crypto";
import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { JobDefinitionError } from "../errors/errors.ts";
import { resolveFrom } from "../runtime/installed.ts";
import { moduleFile } from "./job-module.ts";
import { loadTimeOf, type Job } from "./job.ts";
import { tsconfigOf, type Tsconfig } from "./tsconfig.ts";

const IMPORT = /\b(?:from|import|require)\s*\(?\s*["']([^"'\n]+)["']/g;

/** In the order in which the loader tries them. */
const EXTENSIONS = [".js", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".json"];

/** The files of a module as they were when it was first asked about. */
interface Code {
  readonly hash: string;
  /** When the last of them was written. */
  readonly changedAt: number;
  /** Their words in capitals, among which are the environment variables that they read. */
  readonly capitalized: ReadonlySet<string>;
}

/** By the module's path. It is kept because the loaded code stays the same even if its files change. */
const known = new Map<string, Code>();

/**
 * What tells one definition of a job from another: its `version`, or else a hash of its module and of all that this
 * imports by relative path, `#alias` or tsconfig's `paths`. Where the files are, and their line ends, make no difference.
 */
export function versionOf({ name, version, module }: Job): string {
  if (version !== undefined) return String(version);
  const path = moduleFile(module);
  if (!path) {
    throw new JobDefinitionError(
      `Job "${name}" runs on workers, which must have the same definition. Give it module: import.meta.url, or a version.`,
    );
  }
  return codeAt(path).hash;
}

/** The hash of the files from which a job was loaded. Undefined if they had been written again before anyone asked. */
export function loadedCodeOf(job: Job): string | undefined {
  const path = moduleFile(job.module);
  const code = path && existsSync(path) ? codeAt(path) : undefined;
  return code && code.changedAt <= loadTimeOf(job) ? code.hash : undefined;
}

/** The variables of this process's environment that a job's files name. */
export function variablesNamedBy(job: Job): string[] {
  const path = moduleFile(job.module);
  const words = path && existsSync(path) ? codeAt(path).capitalized : undefined;
  return Object.keys(process.env).filter((name) => words?.has(name));
}

/** The hash of a module's files as they are now. */
export function currentCodeAt(path: string): string | undefined {
  return existsSync(path) ? readCode(path).hash : undefined;
}

function codeAt(path: string): Code {
  const code = known.get(path) ?? readCode(path);
  known.set(path, code);
  return code;
}

function readCode(path: string): Code {
  const hash = createHash("sha256");
  const files = new Set([path]);
  const capitalized = new Set<string>();
  const { mapped } = /\.[cm]?ts$/.test(path) ? tsconfigOf(path) : {};
  for (const file of files) {
    const source = readFileSync(file, "utf8").replaceAll("\r\n", "\n");
    hash.update(`${source}\0`);
    for (const [word] of source.matchAll(/\b[A-Z][A-Z\d_]+\b/g)) capitalized.add(word);
    for (const [, specifier = ""] of source.matchAll(IMPORT)) {
      const imported = ownFile(specifier, file, mapped);
      if (imported) files.add(imported);
    }
  }
  const changedAt = [...files].reduce((last, file) => Math.max(last, Math.floor(statSync(file).ctimeMs)), 0);
  return { hash: hash.digest("hex").slice(0, 12), changedAt, capitalized };
}

/** The file of the project that an import means. What looks like an import may also stand in a comment or a string. */
function ownFile(specifier: string, importer: string, mapped: Tsconfig["mapped"]): string | undefined {
  if (/^\.\.?(\/|$)/.test(specifier)) return sourceOf(resolve(dirname(importer), specifier));
  const aliased = specifier.startsWith("#") && resolveFrom(importer, specifier);
  const paths = (mapped?.(specifier) ?? []).filter((path) => !path.includes("/node_modules/"));
  return [...paths, ...(aliased ? [aliased] : [])].map(sourceOf).find(Boolean);
}

/** TypeScript lets an import leave its extension out, or say .js for .ts. */
function sourceOf(path: string): string | undefined {
  const endings = [path, `${path}/index`].flatMap((stem) => EXTENSIONS.map((extension) => stem + extension));
  return [path, path.replace(/js$/, "ts"), ...endings].find((each) => existsSync(each) && statSync(each).isFile());
}
