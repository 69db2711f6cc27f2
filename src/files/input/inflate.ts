import { pipeline } from "node:stream";
import { constants, createGunzip } from "node:zlib";

/** The content of a gzip stream of one or more members. A source may reuse a block once the next is asked for. */
export function inflate(blocks: AsyncIterable<Buffer>, blockSize: number): AsyncIterable<Buffer> {
  async function* copies(): AsyncGenerator<Buffer> {
    for await (const block of blocks) yield Buffer.from(block);
  }
  const gunzip = createGunzip({ chunkSize: Math.max(Math.ceil(blockSize / 2), constants.Z_MIN_CHUNK) });
  // An error destroys the last stream, and so reaches whoever iterates over it.
  return pipeline(copies, gunzip, () => undefined);
}
