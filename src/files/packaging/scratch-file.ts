import { createCipheriv, randomBytes, randomUUID } from "node:crypto";
import { open, unlink, type FileHandle } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
import type { Bytes } from "../input/bytes.ts";

const AES_BLOCK = 16;
const WRITE_SIZE = 256 * 1024;

/**
 * A private copy of some bytes in the temporary directory, which can be read at random. It has no name, so nothing can
 * change it and a kill leaves nothing behind. It is encrypted with a key that only this object has.
 */
export class ScratchFile implements Bytes {
  size = 0;
  readonly #handle: FileHandle;
  readonly #key = randomBytes(32);

  private constructor(handle: FileHandle) {
    this.#handle = handle;
  }

  /** `source` is what a message calls the bytes. */
  static async of(blocks: AsyncIterable<Buffer>, source: string): Promise<ScratchFile> {
    const path = join(tmpdir(), `batchwright-${randomUUID()}`);
    const failed = (cause: unknown): never => {
      const advice = "Set TMPDIR to a directory that can be written and has room for it.";
      const message = `Cannot unpack ${source} in ${tmpdir()} (${messageOf(cause)}). ${advice}`;
      throw new BatchError("FILE_UNWRITABLE", message, { cause });
    };
    return closeOnError(new ScratchFile(await open(path, "wx+", 0o600).catch(failed)), async (file) => {
      await unlink(path).catch(failed);
      const cipher = file.#cipherAt(0);
      const waiting: Buffer[] = [];
      let written = 0;
      const write = (): Promise<void> => file.#handle.writeFile(Buffer.concat(waiting.splice(0))).catch(failed);
      for await (const block of blocks) {
        waiting.push(cipher.update(block));
        if ((file.size += block.length) - written < WRITE_SIZE) continue;
        written = file.size;
        await write();
      }
      await write();
      return file;
    });
  }

  async read(into: Uint8Array, offset: number): Promise<number> {
    const { bytesRead } = await this.#handle.read(into, 0, into.length, offset);
    into.set(this.#cipherAt(offset).update(into.subarray(0, bytesRead)));
    return bytesRead;
  }

  close(): Promise<void> {
    return this.#handle.close();
  }

  /** In counter mode, the same cipher encrypts and decrypts, and can start anywhere. */
  #cipherAt(offset: number): ReturnType<typeof createCipheriv> {
    const counter = Buffer.alloc(AES_BLOCK);
    counter.writeBigUInt64BE(BigInt(Math.floor(offset / AES_BLOCK)), 8);
    const cipher = createCipheriv("aes-256-ctr", this.#key, counter);
    cipher.update(Buffer.alloc(offset % AES_BLOCK));
    return cipher;
  }
}
