import { hash } from "node:crypto";
import { createReadStream, type Stats } from "node:fs";
import { access, constants, mkdir, open, readdir, rm, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { crc32 } from "node:zlib";
import { BatchError } from "../../domain/errors.ts";

/** The size and CRC-32 of some bytes. Unlike a hash in progress, it can be stored, and extended after a restart. */
export interface Content {
  readonly size: number;
  readonly crc: number;
}

export const NO_CONTENT: Content = { size: 0, crc: 0 };

/** A staging file: the epoch that wrote it, and what it holds. */
export interface Staged extends Content {
  readonly epoch: number;
}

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

export function statOf(path: string): Promise<Stats | undefined> {
  return stat(path).catch((error: unknown) => (isMissing(error) ? undefined : Promise.reject(error)));
}

export function isMissing(error: unknown): boolean {
  return error instanceof Error && "code" in error && error.code === "ENOENT";
}

/** Makes the creation, renaming and removal of a directory's files durable. Windows has no such call, and no need. */
export async function syncDirectory(path: string): Promise<void> {
  if (process.platform === "win32") return;
  const handle = await open(path, "r");
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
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

/** No run has made a mount point, or a directory in one that is closed to it. Such a parent may refuse a sync. */
function mayBeOurs(device: number, parent: string): Promise<boolean> {
  return access(parent, constants.R_OK | constants.W_OK).then(
    async () => (await stat(parent)).dev === device,
    () => false,
  );
}

/** The hidden files in which one visit to a step builds one output, in the directory where that will appear. */
export class StagingArea {
  readonly directory: string;
  readonly #output: string;
  readonly #prefix: string;

  constructor(output: string, stepKey: string) {
    this.#output = output;
    this.directory = dirname(resolve(output));
    // The output's own name is left out, so that no pattern for it can match.
    const id = hash("sha256", `${stepKey}/${basename(output)}`, "hex").slice(0, 24);
    this.#prefix = `.batchwright-${id}.`;
  }

  /** Where `epoch` writes the output's file of that index, or the spool for it. */
  path(epoch: number, index: number, isSpool = false): string {
    return join(this.directory, `${this.#prefix}${epoch}.${index + 1}.${isSpool ? "spool" : "staged"}`);
  }

  /** Removes the files of epochs before `epoch`, apart from those to `keep`. */
  async sweep(epoch: number, keep: readonly string[]): Promise<void> {
    const kept = new Set(keep);
    for (const name of await readdir(this.directory)) {
      const path = join(this.directory, name);
      const isOlder = name.startsWith(this.#prefix) && parseInt(name.slice(this.#prefix.length)) < epoch;
      if (isOlder && !kept.has(path)) await rm(path, { force: true });
    }
  }

  damaged(path: string): BatchError {
    return new BatchError(
      "STAGING_DAMAGED",
      `The output committed so far for ${this.#output} should be in ${path}, which is missing or has changed. ` +
        "Run the job where that file is, with the same output path, or anew with a different identifying parameter.",
    );
  }
}
