import * as fs from "node:fs";
import { normalize, posix, relative, resolve, sep } from "node:path";
import { glob, type FileSystemAdapter } from "tinyglobby";
import { BatchError, codeOf, messageOf } from "../errors/errors.ts";
import { escapePlain } from "./globs.ts";

/** The files that match, in no order. It fails if any place where one might be cannot be listed. */
export async function matchFiles(pattern: string): Promise<string[]> {
  const { folder, rest } = splitAtFolder(normalize(pattern).replaceAll(sep, "/"));
  const cwd = resolve(folder);
  if (sep === "/" && cwd.includes("\\")) throw unlistable(pattern, cwd, "its name has a backslash");
  const failures = new Map<string, unknown>();
  const files = await glob(escapePlain(rest), { cwd, expandDirectories: false, fs: noting(failures) });
  const depth = rest.includes("**") ? Infinity : rest.split("/").length;
  for (const [path, cause] of failures) {
    const names = relative(cwd, path).split(sep).filter(Boolean);
    const isLink = isDanglingLink(path);
    const isGone = !isLink && ["ENOENT", "ENOTDIR"].includes(codeOf(cause) ?? "");
    const isHidden = names.some((name) => name.startsWith(".")) && !/(^|[/{,])\./.test(rest);
    if (isGone || isHidden || (!isLink && names.length >= depth)) continue;
    throw unlistable(pattern, path, isLink ? "it is a link that leads nowhere" : messageOf(cause), cause);
  }
  return files.map((file) => posix.join(folder, file));
}

/** A folder that exists is never taken for a pattern, so that `Exports [2026]` needs no escaping. */
export function splitAtFolder(pattern: string): { folder: string; rest: string } {
  let end = 0;
  for (let slash; (slash = pattern.indexOf("/", end)) >= 0 && slash < pattern.length - 1; end = slash + 1) {
    const folder = pattern.slice(0, slash) || "/";
    if (isDanglingLink(folder)) throw unlistable(pattern, folder, "it is a link that leads nowhere");
    if (/[*?[{\\|]|!\(/.test(pattern.slice(end, slash)) && !fs.existsSync(folder)) break;
  }
  return { folder: pattern.slice(0, end), rest: pattern.slice(end) };
}

function isDanglingLink(path: string): boolean {
  try {
    return fs.lstatSync(path).isSymbolicLink() && !fs.existsSync(path);
  } catch {
    return false;
  }
}

type Done<Result> = (error: Error | null, result?: Result) => void;

/**
 * The crawler passes over whatever it cannot read, so this notes that. A link that cannot be followed is shown to it
 * as a folder, which it then tries to list only if the pattern leads there.
 */
function noting(failures: Map<string, unknown>): FileSystemAdapter {
  const adapter = {
    readdir(path: string, options: { withFileTypes: true }, done: Done<fs.Dirent[]>) {
      fs.readdir(path, options, (error, entries) => {
        if (error) failures.set(resolve(path), error);
        done(error, entries);
      });
    },
    realpath: (path: string, done: Done<string>) => fs.realpath(path, (error, real) => done(null, error ? path : real)),
    stat: (path: string, done: Done<fs.Stats>) =>
      fs.stat(path, (error, stats) => (error ? fs.stat(sep, done) : done(null, stats))),
  };
  // Its type asks for every overload of Node's functions, and it calls only these.
  return adapter as unknown as FileSystemAdapter;
}

function unlistable(pattern: string, path: string, reason: string, cause?: unknown): BatchError {
  return new BatchError(
    "FILE_UNREADABLE",
    `Cannot list the files of ${pattern}: ${path} cannot be read (${reason}). Mend that, or narrow the pattern.`,
    { cause },
  );
}
