import { createReadStream } from "node:fs";
import { crc32 } from "node:zlib";
import { codeOf } from "../../errors/errors.ts";

/** The size and CRC-32 of some bytes. Unlike a hash in progress, it can be stored, and extended after a restart. */
export interface Content {
  readonly size: number;
  readonly crc: number;
}

export const NO_CONTENT: Content = { size: 0, crc: 0 };

export function extend({ size, crc }: Content, bytes: Uint8Array): Content {
  return bytes.length === 0 ? { size, crc } : { size: size + bytes.length, crc: crc32(bytes, crc) };
}

export function isSame(a: Content | undefined, b: Content | undefined): boolean {
  return a !== undefined && a.size === b?.size && a.crc === b.crc;
}

/** The blocks of a file from `start` up to `end`. A file that is not there has none. */
export async function* blocksOf(path: string, end = Infinity, start = 0): AsyncGenerator<Buffer> {
  try {
    if (end > start) yield* createReadStream(path, { start, end: end - 1, highWaterMark: 256 * 1024 });
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
}

export async function contentOf(path: string, end = Infinity): Promise<Content> {
  let content = NO_CONTENT;
  for await (const block of blocksOf(path, end)) content = extend(content, block);
  return content;
}
