import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BatchError, messageOf } from "../errors/errors.ts";

/** Bytes in a {@link ScratchSpace}, which can be added to and read at random. */
export interface ScratchBytes {
  readonly size: number;
  append(bytes: Uint8Array): void;
  /** Fills `into` from `position`, and returns the number of bytes, which is lower only at the end. */
  read(into: Uint8Array, position: number): number;
}

/** Bytes from `start` of their sequence on, which lie together at `offset` of the file. */
interface Extent {
  readonly start: number;
  readonly offset: number;
  length: number;
}

/** Any number of byte sequences in one file of the temporary directory. It has no name, so a kill leaves nothing behind. */
export class ScratchSpace {
  #fd: number | undefined;
  #end = 0;
  #isClosed = false;

  create(): ScratchBytes {
    const extents: Extent[] = [];
    const sequence = {
      size: 0,
      append: (bytes: Uint8Array): void => {
        const [last, offset] = [extents.at(-1), this.#end];
        this.#write(bytes);
        if (last && last.offset + last.length === offset) last.length += bytes.length;
        else extents.push({ start: sequence.size, offset, length: bytes.length });
        sequence.size += bytes.length;
      },
      read: (into: Uint8Array, position: number): number => {
        let filled = 0;
        for (const { start, offset, length } of extents) {
          const skipped = position + filled - start;
          const wanted = Math.min(length - skipped, into.length - filled);
          if (wanted > 0) filled += readSync(this.#open(), into, filled, wanted, offset + skipped);
        }
        return filled;
      },
    };
    return sequence;
  }

  close(): void {
    if (this.#fd !== undefined && !this.#isClosed) closeSync(this.#fd);
    this.#isClosed = true;
  }

  #write(bytes: Uint8Array): void {
    try {
      for (let done = 0; done < bytes.length;) {
        done += writeSync(this.#open(), bytes, done, bytes.length - done, this.#end + done);
      }
      this.#end += bytes.length;
    } catch (cause) {
      const advice = "Set TMPDIR to a directory that can be written and has room.";
      const message = `Cannot keep scratch data in ${tmpdir()} (${messageOf(cause)}). ${advice}`;
      throw new BatchError("FILE_UNWRITABLE", message, { cause });
    }
  }

  #open(): number {
    // The number of a closed descriptor may be another file's by now.
    if (this.#isClosed) throw new Error("The scratch file is closed.");
    if (this.#fd !== undefined) return this.#fd;
    const path = join(tmpdir(), `batchwright-${randomUUID()}`);
    this.#fd = openSync(path, "wx+", 0o600);
    unlinkSync(path);
    return this.#fd;
  }
}
