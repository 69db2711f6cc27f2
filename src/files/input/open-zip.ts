import { Readable } from "node:stream";
import yauzl from "yauzl";
import type { Bytes } from "./bytes.ts";

const BLOCK_SIZE = 64 * 1024;

/** The directory of the zip in `bytes`. It holds nothing that must be closed. */
export function openZip(bytes: Bytes): Promise<yauzl.ZipFile> {
  return yauzl.fromRandomAccessReaderPromise(new BlockReader(bytes), bytes.size, { autoClose: false });
}

/** yauzl reads each entry's header with two small reads, so the last block is kept: a read may be a round trip. */
class BlockReader extends yauzl.RandomAccessReader {
  readonly #bytes: Bytes;
  #kept = { offset: 0, block: Buffer.alloc(0) };

  constructor(bytes: Bytes) {
    super();
    this.#bytes = bytes;
  }

  override _readStreamForRange(start: number, end: number): Readable {
    return Readable.from(this.#range(start, end), { objectMode: false });
  }

  async *#range(start: number, end: number): AsyncGenerator<Buffer, void> {
    for (let at = start; at < end;) {
      const piece = (await this.#from(at)).subarray(0, end - at);
      if (piece.length === 0) return;
      at += piece.length;
      yield piece;
    }
  }

  async #from(at: number): Promise<Buffer> {
    const { offset, block } = this.#kept;
    if (offset <= at && at < offset + block.length) return block.subarray(at - offset);
    const next = Buffer.allocUnsafe(BLOCK_SIZE);
    this.#kept = { offset: at, block: next.subarray(0, await this.#bytes.read(next, at)) };
    return this.#kept.block;
  }
}
