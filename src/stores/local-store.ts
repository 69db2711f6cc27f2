import { fstatSync, type BigIntStats } from "node:fs";
import { chmod, constants, open, readdir, rename, rm, stat, writeFile, type FileHandle } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { BatchError, codeOf, messageOf } from "../errors/errors.ts";
import { closeOnError } from "../runtime/awaitable.ts";
import type { FileEntry, FileStore, OpenFile } from "./file-store.ts";
import { ifThere, makeDirectory, statOf, syncDirectory, syncFile, versionOf } from "./local-disk.ts";
import { stagedBefore, stagedName, WITNESS_TEXT, witnessOf } from "./staged-names.ts";
import { notFound, replaced, stagedFileLost, taken } from "./store-errors.ts";

/** A file on the local disk. It stays the same file when another takes its name. */
export class LocalFile implements OpenFile {
  readonly path: string;
  readonly size: number;
  readonly version: string;
  readonly modified: number;
  readonly handle: FileHandle;
  /** As they were when it was opened. */
  readonly stats: BigIntStats;

  private constructor(path: string, handle: FileHandle, stats: BigIntStats) {
    ({ path: this.path, size: this.size, version: this.version, modified: this.modified } = entryOf(path, stats));
    this.handle = handle;
    this.stats = stats;
  }

  static async open(path: string): Promise<LocalFile> {
    const unreadable = (reason: string, options?: { cause: unknown }): BatchError =>
      new BatchError("FILE_UNREADABLE", `Cannot read ${path}: ${reason}`, options);
    // Without O_NONBLOCK, opening a named pipe would wait for a writer before it could be refused.
    const handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK).catch((cause: unknown) => {
      throw unreadable(`it cannot be opened (${messageOf(cause)}).`, { cause });
    });
    return closeOnError(handle, async () => {
      const stats = await handle.stat({ bigint: true });
      if (!stats.isFile()) throw unreadable("it is not a regular file, so a restart could not read it again.");
      return new LocalFile(path, handle, stats);
    });
  }

  async read(buffer: Uint8Array, position: number): Promise<number> {
    const wanted = Math.min(buffer.length, this.size - position);
    let filled = 0;
    while (filled < wanted) {
      const { bytesRead } = await this.handle.read(buffer, filled, wanted - filled, position + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return filled;
  }

  /** Synchronous, since a turn of the event loop costs more than the call. */
  currentVersion(): string {
    return versionOf(fstatSync(this.handle.fd, { bigint: true }));
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}

/** The store of every path that is no URL. */
export const localStore: FileStore = {
  async stat(path) {
    const stats = await stat(path, { bigint: true }).catch((error: unknown) => {
      if (codeOf(error) !== "ENOENT" && codeOf(error) !== "ENOTDIR") throw error;
    });
    return stats?.isFile() ? entryOf(path, stats) : undefined;
  },

  async list(pattern) {
    const { matchFiles } = await import("./local-globs.ts");
    const entries = await Promise.all((await matchFiles(pattern)).map((path) => localStore.stat(path)));
    return entries.filter((entry) => entry !== undefined);
  },

  open: (path) => LocalFile.open(path),

  async remove(paths) {
    for (const path of paths) await rm(path, { force: true });
    for (const folder of new Set(paths.map(folderOf))) await ifThere(syncDirectory(folder));
  },

  async stage(path, blocks, options) {
    const name = stagedName(options);
    const staged = join(folderOf(path), name);
    await makeDirectory(folderOf(path));
    try {
      await writeFile(witnessOf(staged), WITNESS_TEXT);
      await writeFile(staged, blocks, { signal: options.signal, mode: options.mode ?? 0o666 });
      if (options.mode !== undefined) await chmod(staged, options.mode);
      await syncFile(staged);
    } catch (error) {
      for (const each of [witnessOf(staged), staged]) await rm(each, { force: true });
      throw error;
    }
    await syncDirectory(folderOf(path));
    const { size, ino } = await stat(staged, { bigint: true });
    return { size: Number(size), ticket: `${name} ${ino}` };
  },

  async publish(path, { size, ticket }, { overwrite } = {}) {
    const [name = "", file] = ticket.split(" ");
    const staged = join(folderOf(path), name);
    // In this order, a file that another process publishes meanwhile is not taken for a stranger's.
    const [isTaken, found] = [await statOf(path), await statOf(staged)];
    if (found && found.size !== size) throw stagedFileLost(path, "has changed");
    if (found && isTaken && !overwrite) throw taken(path);
    const isRenamed = await ifThere(rename(staged, path).then(() => true));
    if (!isRenamed && !(await statOf(witnessOf(staged)))) return "lost";
    await syncDirectory(folderOf(path));
    return isRenamed || (await inodeOf(path)) === file ? "published" : "collected";
  },

  async discard(path, stager) {
    const names = (await ifThere(readdir(folderOf(path)))) ?? [];
    await localStore.remove(stagedBefore(names, stager).map((name) => join(folderOf(path), name)));
  },

  async move({ path, version }, to) {
    const [isTaken, found] = [await statOf(to), await localStore.stat(path)];
    if (!found && !isTaken) throw notFound(path);
    if (found && found.version !== version) throw replaced(path);
    if (found && isTaken) throw taken(to);
    await makeDirectory(folderOf(to));
    if (found) await rename(path, to);
    for (const each of [to, path]) await ifThere(syncDirectory(folderOf(each)));
  },
};

function entryOf(path: string, stats: BigIntStats): FileEntry {
  const [modified, changed] = [Number(stats.mtimeMs), Number(stats.ctimeMs)];
  return { path, size: Number(stats.size), version: versionOf(stats), modified, changed };
}

function folderOf(path: string): string {
  return dirname(resolve(path));
}

async function inodeOf(path: string): Promise<string> {
  return String((await ifThere(stat(path, { bigint: true })))?.ino);
}
