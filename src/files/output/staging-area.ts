import { hash } from "node:crypto";
import {
  closeSync,
  constants,
  fchmodSync,
  fdatasync,
  fdatasyncSync,
  ftruncateSync,
  openSync,
  writeSync,
} from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { BatchError, codeOf, messageOf } from "../../errors/errors.ts";
import { blocksOf, extend, isSame, NO_CONTENT, syncDirectory, type Content } from "./disk.ts";

/** A staging file: the epoch that wrote it, and what it holds. */
export interface Staged extends Content {
  readonly epoch: number;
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

/**
 * A file that several epochs may have written. Each has its segment in a staging file of its own, at the offset that it
 * will have in the whole, so a restart copies nothing before it goes on. Sizes and CRCs count from the start of the whole.
 */
export interface Segmented extends Staged {
  /** The segments before the last, in order. */
  readonly earlier?: readonly Staged[];
}

/** The segments that hold any bytes. */
export function segmentsOf({ earlier = [], epoch, size, crc }: Segmented): readonly Staged[] {
  return size > (earlier.at(-1)?.size ?? 0) ? [...earlier, { epoch, size, crc }] : earlier;
}

/** The bytes of the segments, in order. It throws at the end of one that is not as it was committed. */
export async function* checkedBlocks(
  segments: readonly Staged[],
  area: StagingArea,
  pathOf: (epoch: number) => string,
): AsyncGenerator<Buffer> {
  let content = NO_CONTENT;
  for (const segment of segments) {
    const path = pathOf(segment.epoch);
    for await (const block of blocksOf(path, segment.size, content.size)) {
      content = extend(content, block);
      yield block;
    }
    if (!isSame(content, segment)) throw area.damaged(path);
  }
}

const syncData = promisify(fdatasync);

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

  #latching(work: () => unknown): void {
    if (this.#failure) throw this.#failure;
    try {
      work();
    } catch (error) {
      throw this.#fail(error);
    }
  }

  #fail(cause: unknown): BatchError {
    const isTaken = codeOf(cause) === "EEXIST";
    const reason = isTaken
      ? "another writer of this step has the same path."
      : `${messageOf(cause)}. Mend that and run the job again.`;
    return (this.#failure ??= new BatchError("FILE_UNWRITABLE", `Cannot write ${this.#output}: ${reason}`, { cause }));
  }
}
