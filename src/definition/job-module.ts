import { pathToFileURL } from "node:url";
import { JobDefinitionError, messageOf } from "../errors/errors.ts";
import { isJob, type Job } from "./job.ts";

export type Exports = Readonly<Record<string, unknown>>;

const imported = new Set<string>();

/** Whether the module at `path` was loaded by {@link importJobModule}, as it is in any other thread. */
export function hasImported(path: string): boolean {
  return imported.has(path);
}

/** Imports the TypeScript or JavaScript module at `path`. */
export async function importJobModule(path: string): Promise<Exports> {
  imported.add(path);
  try {
    if (/\.[cm]?ts$/.test(path)) return await (await import("./typescript-loader.ts")).importTypeScript<Exports>(path);
    return (await import(pathToFileURL(path).href)) as Exports;
  } catch (cause) {
    throw new JobDefinitionError(`Cannot load ${path}: ${messageOf(cause)}`, { cause });
  }
}

/** The jobs that a module exports, by themselves or in arrays. */
export function jobsAmong(exports: Exports): Job[] {
  return [...new Set(Object.values(exports).flat().filter(isJob))];
}
