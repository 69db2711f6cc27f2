import type { BigIntStats, Stats } from "node:fs";
import { access, constants, mkdir, open, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { codeOf } from "../errors/errors.ts";

/** The result of a call on a path, or undefined if nothing is there. */
export function ifThere<T>(call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => (codeOf(error) === "ENOENT" ? undefined : Promise.reject(error)));
}

export function statOf(path: string): Promise<Stats | undefined> {
  return ifThere(stat(path));
}

export async function syncFile(path: string): Promise<void> {
  // Windows syncs only what is open for writing, and elsewhere the file may well be read-only.
  const handle = await open(path, process.platform === "win32" ? "r+" : "r");
  await handle.sync().finally(() => handle.close());
}

/** Makes the creation, renaming and removal of a directory's files durable. Windows has no such call, and no need. */
export async function syncDirectory(path: string): Promise<void> {
  if (process.platform === "win32") return;
  await syncFile(path);
}

/**
 * Makes a directory, and those above it, durably. `directory` is an absolute path. Each is synced before the next is
 * made, so a process that was killed here can have left only one unsynced: the deepest that is there.
 */
export async function makeDirectory(directory: string): Promise<void> {
  const parent = dirname(directory);
  if (parent === directory) return;
  const found = await stat(directory).catch(() => undefined);
  if (!found) await makeDirectory(parent);
  await mkdir(directory, { recursive: true });
  if (!found || (await mayBeOurs(found.dev, parent))) await syncDirectory(parent);
}

/** Whether a run may have made the directory: no mount point, in a writable parent. Others may refuse a sync. */
function mayBeOurs(device: number, parent: string): Promise<boolean> {
  return access(parent, constants.R_OK | constants.W_OK).then(
    async () => (await stat(parent)).dev === device,
    () => false,
  );
}

/** Differs after any write, and on a copy. Unlike the time of modification, the time of change cannot be set back. */
export function versionOf({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return `${ino}/${size}/${mtimeNs}/${ctimeNs}`;
}
