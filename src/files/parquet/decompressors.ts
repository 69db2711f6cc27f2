import { brotliDecompressSync, gunzipSync } from "node:zlib";
import { snappyUncompress, type CompressionCodec, type Compressors } from "hyparquet";
import { BatchError } from "../../errors/errors.ts";
import { withPeers } from "../../runtime/optional-peers.ts";

const MAX_PAGE_SIZE = 256 * 1024 * 1024;

const BUILT_IN: Compressors = {
  SNAPPY(input, size) {
    const output = new Uint8Array(size);
    snappyUncompress(input, output);
    return output;
  },
  GZIP: (input, size) => gunzipSync(input, { maxOutputLength: size || 1 }),
  BROTLI: (input, size) => brotliDecompressSync(input, { maxOutputLength: size || 1 }),
};

/** What decompresses a file with these codecs. Each refuses a page that would grow past `limit`, before it does. */
export async function decompressors(
  path: string,
  codecs: ReadonlySet<CompressionCodec>,
  limit = MAX_PAGE_SIZE,
): Promise<Compressors> {
  const limited: Compressors = {};
  for (const codec of codecs) {
    if (codec === "UNCOMPRESSED") continue;
    const load = async (): Promise<Compressors> => (await import("hyparquet-compressors")).compressors;
    const decompress = BUILT_IN[codec] ?? (await withPeers(`Reading ${codec}`, "hyparquet-compressors", load))[codec];
    if (!decompress) continue;
    limited[codec] = (input, size) => {
      if (size <= limit) return decompress(input, size);
      const message = `${path}: a page would grow to ${size} bytes, more than the limit of ${limit}.`;
      throw new BatchError("EXPANSION_TOO_LARGE", `${message} If it is meant to, raise \`maxPageSize\`.`);
    };
  }
  return limited;
}
