import { parseRemote } from "./paths.ts";

/** A URL with a glob, taken apart for a store that must find its files. Names are counted from `root`. */
export interface Glob {
  /** The URL up to its first slash after the host, and with it. */
  readonly root: string;
  /** What every name that matches starts with. */
  readonly prefix: string;
  /** Whether a match may lie in a folder below that of `prefix`. */
  readonly isDeep: boolean;
  matches(name: string): boolean;
  /** Whether a match may lie in this folder, or below it. Its name has no final slash. */
  mayHold(folder: string): boolean;
}

/** Parentheses are part of a name, as in `Report (1)`, unless they hold alternatives or follow a `!`. */
const PLAIN_PARENTHESES = /(?<![!\\])\(([^()|]*)\)/g;

/** A pattern as picomatch must be given it. */
export function escapePlain(pattern: string): string {
  return pattern.replace(PLAIN_PARENTHESES, "\\($1\\)").replace(/^!(?!\()/, "\\!");
}

type Picomatch = (pattern: string, options: { posix: true }) => (name: string) => boolean;

/** Globs mean everywhere what they mean on the local disk, where picomatch matches them too. */
export function matcherOf(glob: string): (name: string) => boolean {
  const picomatch = require("picomatch") as Picomatch;
  return picomatch(escapePlain(glob), { posix: true });
}

/** Takes apart the pattern that a store's `list` is given. */
export function globOf(pattern: string): Glob {
  const whole = parseRemote(pattern).name.slice(1);
  const prefix = whole.replace(/([*?[{\\]|[!@+]?\().*/s, "");
  const start = prefix.lastIndexOf("/") + 1;
  const rest = whole.slice(start);
  const matchesRest = rest === "" ? () => false : matcherOf(rest);
  // A slash between braces or parentheses ends no name of the pattern, so any folder may hold a match.
  const names = /[{(][^})]*\//.test(rest) ? ["**"] : rest.split("/");
  const free = names.findIndex((name) => name.includes("**"));
  const levels = names.slice(0, free).map((name) => matcherOf(name || "/"));
  const wantsHidden = /(^|[/{,])\./.test(rest);
  return {
    root: `${pattern.slice(0, pattern.length - whole.length).replace(/\/$/, "")}/`,
    prefix,
    isDeep: free >= 0 || levels.length > 0,
    matches: (name) => name.startsWith(prefix) && !name.endsWith("/") && matchesRest(name.slice(start)),
    mayHold: (folder) =>
      folder
        .slice(start)
        .split("/")
        .every((name, level) => levels[level]?.(name) ?? (free >= 0 && (wantsHidden || !name.startsWith(".")))),
  };
}
