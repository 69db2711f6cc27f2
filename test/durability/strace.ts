import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { describe } from "vitest";
import { startProcess, type ProcessOptions } from "../support/processes.ts";

/** Declares a suite that needs strace, and is skipped without it. */
export const describeTraced = describe.skipIf(spawnSync("strace", ["-V"]).error !== undefined);

/** The system calls that matter to a power cut, by what they do. Some architectures lack some of them. */
const KINDS = {
  create: ["open", "openat", "mkdir", "mkdirat"],
  write: ["write", "writev", "pwrite64", "pwritev"],
  copy: ["copy_file_range", "sendfile"],
  cut: ["ftruncate"],
  sync: ["fsync", "fdatasync"],
  rename: ["rename", "renameat", "renameat2"],
  link: ["link", "linkat"],
  remove: ["unlink", "unlinkat", "rmdir"],
};

/** A call that succeeded. Its times are line numbers of the trace, in which those of all threads are in order. */
export interface Call {
  readonly kind: keyof typeof KINDS;
  readonly began: number;
  readonly returned: number;
  /** The file that it acts on or, for a rename or link, the new name. */
  readonly path: string;
  /** The old name. */
  readonly from: string;
  /** What it wrote. */
  readonly data: Buffer;
  /** Where it wrote or cut, if it said so. */
  readonly offset: number | undefined;
}

/**
 * Runs Node under strace, and resolves to how it ended and to all the calls in `file`, to which it has added its own.
 * `inject` delays or fails calls, in the words of strace's option of that name.
 */
export async function traceNode(
  file: string,
  args: readonly string[],
  inject: string,
  options: ProcessOptions & { cwd: string },
) {
  const names = Object.values(KINDS).flatMap((each) => each.map((name) => `?${name}`));
  const flags = ["-f", "--seccomp-bpf", "-qq", "-y", "-xx", "-s1000000", "-A", `-o${file}`, `--trace=${names.join()}`];
  const ended = await startProcess("strace", [...flags, `--inject=${inject}`, process.execPath, ...args], options)
    .ended;
  return { ...ended, calls: parse(readFileSync(file, "latin1"), options.cwd) };
}

function parse(trace: string, cwd: string): Call[] {
  const unfinished = new Map<string, { began: number; start: string }>();
  return trace.split("\n").flatMap((line, returned) => {
    const [, thread = "", rest = ""] = /^(\d+) +(?:<\.\.\. \w+ resumed>)?(.*)/.exec(line) ?? [];
    if (rest.endsWith(" <unfinished ...>")) {
      unfinished.set(thread, { began: returned, start: rest.slice(0, rest.lastIndexOf(" <")) });
      return [];
    }
    const { began, start } = unfinished.get(thread) ?? { began: returned, start: "" };
    unfinished.delete(thread);
    const [, name = "", args = "", result] = /^(\w+)\((.*)\) += (\d+)/.exec(start + rest) ?? [];
    const kind = (Object.keys(KINDS) as Call["kind"][]).find((each) => KINDS[each].includes(name));
    if (!kind || (name.startsWith("open") && !args.includes("O_CREAT"))) return [];

    const all = (pattern: RegExp) => [...args.matchAll(pattern)].map(([, hex = ""]) => unescape(hex));
    const [strings, descriptors] = [all(/"([^"]*)"/g), all(/\d<([^>]*)>/g).map(String)];
    const isByName = ["create", "rename", "link", "remove"].includes(kind);
    const paths = isByName ? strings.map((path) => resolve(cwd, String(path))) : descriptors;
    if (name === "sendfile") paths.reverse();
    const data = Buffer.concat(kind === "write" ? strings : []).subarray(0, Number(result));
    const offset = /^(pwrite|ftruncate)/.test(name) ? Number(args.slice(args.lastIndexOf(" "))) : undefined;
    return { kind, began, returned, path: paths.at(-1) ?? "", from: paths[0] ?? "", data, offset };
  });
}

function unescape(hex: string) {
  return Buffer.from(hex.replaceAll("\\x", ""), "hex");
}
