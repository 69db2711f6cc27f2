import { randomUUID } from "node:crypto";
import { appendFileSync, closeSync, openSync, readSync, unlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Message } from "../domain/message.ts";
import { MAX_BATCH_BYTES } from "../item/item-reader.ts";

/** Above what a prefetch that fits its messages brings. */
const MAX_HELD_BYTES = 4 * MAX_BATCH_BYTES;

const SPILLED = Buffer.alloc(0);

/**
 * Messages that have arrived and wait for their batch, in order. A broker that limits them only by count may send large
 * ones where small ones were expected, so bodies past a size wait in a scratch file.
 */
export class Backlog<Delivery extends Message> {
  /** The size of all bodies, wherever they are. */
  bytes = 0;
  readonly #waiting: { readonly message: Delivery; readonly size: number; readonly offset?: number }[] = [];
  #file: number | undefined;
  #fileSize = 0;
  #spilledBytes = 0;

  get length(): number {
    return this.#waiting.length;
  }

  some(test: (message: Omit<Delivery, "body">) => boolean): boolean {
    return this.#waiting.some(({ message }) => test(message));
  }

  add(message: Delivery): void {
    const size = message.body.length;
    this.bytes += size;
    if (this.bytes - this.#spilledBytes <= MAX_HELD_BYTES) return void this.#waiting.push({ message, size });
    appendFileSync((this.#file ??= openScratchFile()), message.body);
    this.#waiting.push({ message: { ...message, body: SPILLED }, size, offset: this.#fileSize });
    this.#fileSize += size;
    this.#spilledBytes += size;
  }

  /** Removes the first messages, up to `limit` of them or the size of a batch. */
  take(limit: number): Delivery[] {
    let [count, bytes] = [0, 0];
    for (let next; count < limit && bytes < MAX_BATCH_BYTES && (next = this.#waiting[count]); count++)
      bytes += next.size;
    this.bytes -= bytes;
    const taken = this.#waiting.splice(0, count).map(({ message, size, offset }) => {
      if (offset === undefined || this.#file === undefined) return message;
      const body = Buffer.alloc(size);
      readSync(this.#file, body, 0, size, offset);
      this.#spilledBytes -= size;
      return { ...message, body };
    });
    if (this.#spilledBytes === 0) this.#closeFile();
    return taken;
  }

  clear(): void {
    this.#waiting.length = this.bytes = this.#spilledBytes = 0;
    this.#closeFile();
  }

  #closeFile(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
    this.#fileSize = 0;
  }
}

/** The file has no name, so not even a kill leaves it behind. */
function openScratchFile(): number {
  const path = join(tmpdir(), `batchwright-${randomUUID()}`);
  const file = openSync(path, "ax+", 0o600);
  unlinkSync(path);
  return file;
}
