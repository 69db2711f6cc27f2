import { execFileSync, spawn } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished, vi } from "vitest";
import { scratchDirectory } from "./databases.ts";

export const PACKAGE_ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** The built command. */
export const CLI = join(PACKAGE_ROOT, "dist/cli/main.js");

export interface ProcessOptions {
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
}

export interface Ended {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Starts a program. It is killed after the test if it is still there. */
export function startProcess(program: string, args: readonly string[], { cwd, env }: ProcessOptions = {}) {
  const { BATCHWRIGHT_DB: _db, npm_command: _npm, ...inherited } = process.env;
  const child = spawn(program, args, { cwd, env: { ...inherited, ...env } });
  const exited = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
  onTestFinished(async () => {
    if (child.kill("SIGKILL")) await exited;
  });

  const output = { stdout: "", stderr: "" };
  const watchers = new Set<() => void>();
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text: string) => {
      output[name] += text;
      for (const watcher of watchers) watcher();
    });
  }
  const ended = new Promise<Ended>((resolve, reject) => {
    child.on("error", reject).on("close", (code, signal) => resolve({ code, signal, ...output }));
  });

  /** Resolves as soon as either stream has shown `pattern`, and rejects if the process ends first. */
  const printed = (pattern: RegExp) =>
    new Promise<RegExpExecArray>((resolve, reject) => {
      const look = () => {
        const match = pattern.exec(output.stdout) ?? pattern.exec(output.stderr);
        if (!match) return;
        watchers.delete(look);
        resolve(match);
      };
      watchers.add(look);
      look();
      ended.then(({ stderr }) => reject(new Error(`It ended without printing ${pattern}:\n${stderr}`)), reject);
    });

  /** Sends a signal, and waits for the process to end. */
  const end = (signal: NodeJS.Signals) => (child.kill(signal), ended);
  return { child, ended, printed, end };
}

export function startCli(args: readonly string[], options?: ProcessOptions) {
  return startProcess(process.execPath, [CLI, ...args], options);
}

/**
 * Ends the jobs of a project that run in the background. They outlive the server or the command that started them, and
 * would write into the directory while it is removed. Each has its job file, and so the directory, among its arguments.
 */
async function endBackgroundJobs(directory: string) {
  await vi.waitUntil(
    () => {
      const processes = execFileSync("ps", ["-Aww", "-o", "pid=,args="], { encoding: "utf8" }).split("\n");
      const jobs = processes.filter((line) => line.includes(basename(directory)));
      for (const line of jobs) killIfThere(Number.parseInt(line));
      return jobs.length === 0;
    },
    { timeout: 30_000, interval: 10 },
  );
}

function killIfThere(pid: number) {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has ended by itself.
  }
}

/** A user's project with the built package installed, and the command as it runs there. */
export function testProject(files: Readonly<Record<string, string | Uint8Array>> = {}, env?: ProcessOptions["env"]) {
  const directory = scratchDirectory();
  onTestFinished(() => endBackgroundJobs(directory));
  const path = (name: string) => join(directory, name);
  const write = (name: string, content: string | Uint8Array) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
  };
  for (const [name, content] of Object.entries({ "package.json": '{ "type": "module" }', ...files })) {
    write(name, content);
  }
  mkdirSync(path("node_modules"));
  symlinkSync(PACKAGE_ROOT, path("node_modules/batchwright"), "junction");
  for (const name of [
    "zod",
    "big.js",
    "better-sqlite3",
    "kysely",
    "drizzle-orm",
    "knex",
    "typeorm",
    "sequelize",
    "@prisma",
    "openpgp",
    "hono",
    "@hono",
    "@nestjs",
  ]) {
    symlinkSync(join(PACKAGE_ROOT, "node_modules", name), path(`node_modules/${name}`), "junction");
  }

  /** `command` is a list, or words that are split at spaces. */
  const start = (command: string | readonly string[], options: ProcessOptions = {}) =>
    startCli(typeof command === "string" ? command.split(" ") : command, {
      cwd: options.cwd ?? directory,
      env: { ...env, ...options.env },
    });
  const cli = (...args: Parameters<typeof start>) => start(...args).ended;
  /** Runs a command with `--json`, and parses what it prints. */
  const json = async (command: string, options?: ProcessOptions) =>
    JSON.parse((await cli(`${command} --json`, options)).stdout);
  return { directory, path, write, start, cli, json };
}
