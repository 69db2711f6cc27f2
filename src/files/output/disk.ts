import { createReadStream, type Stats } from "node:fs";
import { access, constants, mkdir, open, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { crc32 } from "node:zlib";
import { codeOf } from "../../errors/errors.ts";

/** The result of a call on a path, or undefined if nothing is there. */
export function ifThere<T>(call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => (isMissing(error) ? undefined : Promise.reject(error)));
}

export function statOf(path: string): Promise<Stats | undefined> {
  return ifThere(stat(path));
}

function isMissing(error: unknown): boolean {
  return codeOf(error) === "ENOENT";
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

/** The size and CRC-32 of some bytes. Unlike a hash in progress, it can be stored, and extended after a restart. */
export interface Content {
  readonly size: number;
  readonly crc: number;
}

export const NO_CONTENT: Content = { size: 0, crc: 0 };

export function extend({ size, crc }: Content, bytes: Uint8Array): Content {
  return bytes.length === 0 ? { size, crc } : { size: size + bytes.length, crc: crc32(bytes, crc) };
}

export function isSame(a: Content | undefined, b: Content | undefined): boolean {
  return a !== undefined && a.size === b?.size && a.crc === b.crc;
}

/** The blocks of a file from `start` up to `end`. A file that is not there has none. */
export async function* blocksOf(path: string, end = Infinity, start = 0): AsyncGenerator<Buffer> {
  try {
    if (end > start) yield* createReadStream(path, { start, end: end - 1, highWaterMark: 256 * 1024 });
  } catch (error) {
    if (!isMissing(error)) throw error;
  }
}

export async function contentOf(path: string): Promise<Content> {
  let content = NO_CONTENT;
  for await (const block of blocksOf(path)) content = extend(content, block);
  return content;
}
