import { pipeline } from "node:stream";
import { crc32, createInflateRaw } from "node:zlib";
import type yauzl from "yauzl";

const DEFLATE = 8;

/** An entry's bytes, inflated. It fails after the last of them unless they have the entry's size and checksum. */
export async function* blocksOfEntry(
  zip: yauzl.ZipFile,
  entry: yauzl.Entry,
  chunkSize: number,
): AsyncGenerator<Buffer> {
  // yauzl inflates in small blocks, whose handling costs more than inflating them does. Nor does it check a CRC.
  const isOurs = entry.compressionMethod === DEFLATE && !entry.isEncrypted();
  const stream = await zip.openReadStreamPromise(entry, isOurs ? { decodeFileData: false } : {});
  const blocks: AsyncIterable<Buffer> = isOurs ? pipeline(stream, createInflateRaw({ chunkSize }), () => {}) : stream;
  let [size, crc] = [0, 0];
  for await (const block of blocks) {
    if ((size += block.length) > entry.uncompressedSize) throw new Error("it has too many bytes for its entry");
    crc = crc32(block, crc);
    yield block;
  }
  if (crc !== entry.crc32) throw new Error("its checksum is wrong, by CRC-32");
  if (size < entry.uncompressedSize) throw new Error("it has too few bytes for its entry");
}
