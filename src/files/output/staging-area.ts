import { hash } from "node:crypto";
import {
  closeSync,
  constants,
  fchmodSync,
  fdatasync,
  fdatasyncSync,
  ftruncateSync,
  openSync,
  write,
  writeSync,
} from "node:fs";
import { readdir, rename, rm, stat, utimes, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { BatchError, codeOf, messageOf } from "../../errors/errors.ts";
import { settled } from "../../runtime/awaitable.ts";
import { ifThere, statOf, syncDirectory } from "../../stores/local-disk.ts";
import { blocksOf } from "./disk.ts";
import { checkedBlocks, sharedPath, stagingDamaged, type Staged } from "./staging.ts";

/** The permissions of a file of the user's data that nobody else is meant to read, in a directory that may be shared. */
export const PRIVATE = 0o600;

/** The hidden files in which one visit to a step builds one output, in the directory where that will appear. */
export class StagingArea {
  readonly directory: string;
  readonly output: string;
  readonly #prefix: string;
  /** The same behind the directory, since each chunk asks for a path. */
  readonly #stem: string;

  constructor(output: string, stepKey: string) {
    this.output = output;
    this.directory = dirname(resolve(output));
    // The output's own name is left out, so that no pattern for it can match.
    const id = hash("sha256", `${stepKey}/${basename(output)}`, "hex").slice(0, 24);
    this.#prefix = `.batchwright-${id}.`;
    this.#stem = join(this.directory, this.#prefix);
  }

  /** Where `epoch` writes the output's file of that index, or the spool for it. */
  path(epoch: number, index: number, isSpool = false): string {
    return `${this.#stem}${epoch}.${index + 1}.${isSpool ? "spool" : "staged"}`;
  }

  /** Removes the files of epochs before `epoch`, apart from those to `keep`. */
  async sweep(epoch: number, keep: readonly string[]): Promise<void> {
    const kept = new Set(keep);
    for (const name of (await ifThere(readdir(this.directory))) ?? []) {
      const path = join(this.directory, name);
      const isOlder = name.startsWith(this.#prefix) && parseInt(name.slice(this.#prefix.length)) < epoch;
      if (isOlder && !kept.has(path)) await rm(path, { force: true });
    }
  }

  /**
   * Renames a staging file into place, and leaves a witness of that until the next {@link sweep}. The witness has the
   * file's time and ending, so a clean-up that takes the file just before the rename takes the witness too.
   */
  async publish(staged: string, final: string): Promise<void> {
    const [witness, { atime, mtime }] = [witnessOf(staged), await stat(staged)];
    try {
      await writeFile(witness, "");
      // Some network shares refuse to set a time.
      await settled(utimes(witness, atime, mtime));
      await rename(staged, final);
    } catch (error) {
      await rm(witness, { force: true });
      throw error;
    }
  }

  /** Whether a staging file that is gone is known to have been renamed into place. */
  async hasWitness(staged: string): Promise<boolean> {
    return (await statOf(witnessOf(staged))) !== undefined;
  }

  /** The bytes of the segments, each from its epoch's file. It throws at the end of one that is not as it was committed. */
  blocksOf(segments: readonly Staged[], pathOf: (epoch: number) => string): AsyncIterable<Buffer> {
    const read = (epoch: number, start: number, end: number): AsyncIterable<Buffer> =>
      blocksOf(pathOf(epoch), end, start);
    return checkedBlocks(segments, read, (epoch) => this.damaged(pathOf(epoch)));
  }

  damaged(path: string): BatchError {
    return stagingDamaged(this.output, path, "where that file is");
  }
}

function witnessOf(staged: string): string {
  return staged.replace(/\.staged$/, ".witness.staged");
}

const syncData = promisify(fdatasync);

/** Resolves to how many of the bytes the system has taken. */
function writeSome(fd: number, bytes: Uint8Array, offset: number): Promise<number> {
  return new Promise((taken, failed) =>
    write(fd, bytes, 0, bytes.length, offset, (error, count) => (error ? failed(error) : taken(count))),
  );
}

/**
 * Writes one epoch's staging files, one at a time and at explicit offsets. After a failed write or sync the kernel may
 * have dropped any unsynced page, and will not say so twice, so every later call fails too.
 */
export class StagingFiles {
  readonly #output: string;
  readonly #directory: string;
  readonly #mode: number | undefined;
  #current: { readonly path: string; readonly fd: number } | undefined;
  /** The descriptor that a sync may still be using. */
  #syncing: number | undefined;
  #isDirty = false;
  #isNew = false;
  /** Resolves when all the syncs begun so far have. */
  #synced: Promise<unknown> = Promise.resolve();
  #failure: BatchError | undefined;

  /** `mode` is that of a file which is to be replaced, so that private output stays private. */
  constructor(output: string, directory: string, mode: number | undefined) {
    this.#output = output;
    this.#directory = directory;
    this.#mode = mode;
  }

  /** Creates a file that must not exist yet. */
  create(path: string): void {
    this.#latching(() => this.#open(path, constants.O_EXCL));
  }

  write(path: string, offset: number, bytes: Uint8Array): void {
    this.#latching(() => {
      const fd = this.#open(path);
      for (let done = 0; done < bytes.length;) done += writeSync(fd, bytes, done, bytes.length - done, offset + done);
    });
  }

  /** As {@link write}, on a thread of Node's pool. Until it has settled, only {@link sync} may be called. */
  async writeInPool(path: string, offset: number, bytes: Uint8Array): Promise<void> {
    const fd = this.#latching(() => this.#open(path));
    try {
      for (let done = 0; done < bytes.length;) done += await writeSome(fd, bytes.subarray(done), offset + done);
    } catch (error) {
      throw this.#fail(error);
    }
    // A sync that began meanwhile may have missed these bytes.
    this.#isDirty = true;
  }

  /** Drops what a chunk that was rolled back has left beyond `size`. */
  cut(path: string, size: number): void {
    this.#latching(() => ftruncateSync(this.#open(path), size));
  }

  /** Resolves when all that was written before the call is durable. */
  async sync(): Promise<void> {
    if (this.#current && this.#isDirty) this.#track(syncData((this.#syncing = this.#current.fd)));
    if (this.#isNew) this.#track(syncDirectory(this.#directory));
    this.#isDirty = this.#isNew = false;
    await this.#synced;
    if (this.#failure) throw this.#failure;
  }

  async close(): Promise<void> {
    const current = this.#current;
    this.#current = undefined;
    this.#failure ??= new BatchError("FILE_UNWRITABLE", `The writer of ${this.#output} is closed.`);
    await this.#synced;
    if (current) closeSync(current.fd);
  }

  #open(path: string, flags = 0): number {
    if (this.#current?.path !== path) {
      const last = this.#current;
      const fd = openSync(path, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW | flags, this.#mode);
      this.#current = { path, fd };
      this.#isNew = true;
      if (last) this.#leave(last.fd);
      if (this.#mode !== undefined) fchmodSync(fd, this.#mode);
    }
    this.#isDirty = true;
    return this.#current.fd;
  }

  /** Syncs at once, so that a chunk which fills a thousand small files does not hold a thousand descriptors. */
  #leave(fd: number): void {
    try {
      fdatasyncSync(fd);
    } finally {
      if (this.#syncing === fd) this.#track(this.#synced.then(() => closeSync(fd)));
      else closeSync(fd);
      this.#syncing = undefined;
    }
  }

  #track(work: Promise<unknown>): void {
    const latched = work.catch((error: unknown) => void this.#fail(error));
    this.#synced = Promise.all([this.#synced, latched]).then(() => undefined);
  }

  #latching<Result>(work: () => Result): Result {
    if (this.#failure) throw this.#failure;
    try {
      return work();
    } catch (error) {
      throw this.#fail(error);
    }
  }

  #fail(cause: unknown): BatchError {
    const message = `Cannot write ${this.#output}: ${messageOf(cause)}. Mend that and run the job again.`;
    return (this.#failure ??=
      codeOf(cause) === "EEXIST"
        ? sharedPath(this.#output, cause)
        : new BatchError("FILE_UNWRITABLE", message, { cause }));
  }
}
