import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const WRITE_SIZE = 64 * 1024;

/** Small enough that reading at random is cheap, and large enough that reading in order seldom calls the system. */
const READ_SIZE = 4096;

/** Bytes that are appended and then read at random, in a file that has no name and so goes with the process. */
export class SpillFile {
  size = 0;
  readonly #fd: number;
  readonly #waiting: Buffer[] = [];
  #written = 0;
  #window = Buffer.allocUnsafeSlow(READ_SIZE);
  #start = 0;
  #end = 0;

  constructor() {
    const path = join(tmpdir(), `batchwright-${randomUUID()}`);
    this.#fd = openSync(path, "wx+", 0o600);
    unlinkSync(path);
  }

  append(bytes: Buffer): void {
    this.#waiting.push(bytes);
    this.size += bytes.length;
    if (this.size - this.#written >= WRITE_SIZE) this.#flush();
  }

  /** The bytes are good until the next call. */
  read(start: number, end: number): Buffer {
    if (start < this.#start || end > this.#end) {
      if (this.#written < this.size) this.#flush();
      if (end - start > this.#window.length) this.#window = Buffer.allocUnsafeSlow(end - start);
      this.#start = start;
      this.#end = start + readSync(this.#fd, this.#window, 0, Math.max(end - start, READ_SIZE), start);
    }
    return this.#window.subarray(start - this.#start, end - this.#start);
  }

  close(): void {
    closeSync(this.#fd);
  }

  #flush(): void {
    writeFileSync(this.#fd, Buffer.concat(this.#waiting.splice(0)));
    this.#written = this.size;
  }
}
