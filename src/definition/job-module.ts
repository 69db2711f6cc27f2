import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { JobDefinitionError, messageOf } from "../errors/errors.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import { isJob, type Job } from "./job.ts";

export type Exports = Readonly<Record<string, unknown>>;

const imported = new Set<string>();

/** Whether the module at `path` was loaded by {@link importJobModule}, as it is in any other thread. */
export function hasImported(path: string): boolean {
  return imported.has(path);
}

/** The path of a job's `module`, if that is the URL of a file. */
export function moduleFile(module: string | null | undefined): string | undefined {
  return module?.startsWith("file:") ? fileURLToPath(module) : undefined;
}

/** Imports the TypeScript or JavaScript module at `path`. */
export async function importJobModule(path: string): Promise<Exports> {
  imported.add(path);
  try {
    if (/\.[cm]?ts$/.test(path)) return await (await import("./typescript-loader.ts")).importTypeScript<Exports>(path);
    const url = pathToFileURL(path).href;
    const exports = (await import(/* webpackIgnore: true */ /* @vite-ignore */ url)) as Exports;
    // Node gives all that a CommonJS module exports as its default export.
    const isCommonJs = isPlainObject(exports.default) && !isJob(exports.default);
    return isCommonJs && realpathSync(path) in createRequire(path).cache ? (exports.default as Exports) : exports;
  } catch (cause) {
    throw new JobDefinitionError(`Cannot load ${path}: ${messageOf(cause)}`, { cause });
  }
}

/** The jobs that a module exports, by themselves or in arrays. */
export function jobsAmong(exports: Exports): Job[] {
  return [...new Set(Object.values(exports).flat().filter(isJob))];
}

// A worker thread imports the job's module, which may be a script that launches the job at its top level. The functions
// below suspend such a launch for good, so that the job does not run a second time in the thread.

let hold: ((job: Job) => void) | undefined;
let firstHeld: Promise<Job> | undefined;

/** From now on, a launch in this thread neither starts nor returns, so the script goes no further. */
export function holdLaunches(): void {
  firstHeld ??= new Promise((resolve) => (hold = resolve));
}

/** A promise that never settles if launches are held in this thread, and otherwise undefined. */
export function heldLaunch(job: Job): Promise<never> | undefined {
  hold?.(job);
  return hold && new Promise(() => {});
}

/** Resolves to the job of the first launch that is held. Undefined where launches go ahead. */
export function firstHeldJob(): Promise<Job> | undefined {
  return firstHeld;
}

/** The nearest directory, from `start` upwards, that holds `name`. */
export function nearestHolding(name: string, start: string): string | undefined {
  for (let directory = resolve(start); ; directory = dirname(directory)) {
    if (existsSync(join(directory, name))) return directory;
    if (directory === dirname(directory)) return undefined;
  }
}

/** The directory of the package.json nearest to `start`, or `start` itself if there is none. */
export function projectDirectory(start: string): string {
  return nearestHolding("package.json", start) ?? resolve(start);
}
