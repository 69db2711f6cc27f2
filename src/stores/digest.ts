import { createHash, type Hash } from "node:crypto";
import type { OpenFile } from "./file-store.ts";
import { isRemote } from "./paths.ts";

/** What a restart reads again of a remote file that has not changed. It is part of every stored digest of one. */
const SEGMENT_SIZE = 1024 * 1024;

/**
 * The start of a SHA-256 that may go on. Node cannot save a hash in progress, so the digest of a remote file is a chain:
 * each segment is hashed behind the digest of those before it, and a restart goes on from that {@link chain}. The
 * segments depend only on the content, never on where a run was interrupted. A local file is one segment.
 */
export class Digest {
  readonly #segmentSize: number;
  #hash: Hash = createHash("sha256");
  #chain: string;
  #room: number;

  constructor(segmentSize = Infinity, chain = "") {
    this.#segmentSize = this.#room = segmentSize;
    this.#hash.update((this.#chain = chain));
  }

  /** The digest of the bytes before {@link lastSegmentOf} all that it was given. */
  get chain(): string {
    return this.#chain;
  }

  get value(): string {
    return this.#hash.copy().digest().toString("base64url", 0, 16);
  }

  update(bytes: Uint8Array): this {
    while (bytes.length > this.#room) {
      this.#hash.update(bytes.subarray(0, this.#room));
      bytes = bytes.subarray(this.#room);
      this.#chain = this.value;
      this.#hash = createHash("sha256").update(this.#chain);
      this.#room = this.#segmentSize;
    }
    this.#hash.update(bytes);
    this.#room -= bytes.length;
    return this;
  }

  copy(): Digest {
    const copy = new Digest(this.#segmentSize);
    [copy.#hash, copy.#chain, copy.#room] = [this.#hash.copy(), this.#chain, this.#room];
    return copy;
  }
}

/** Where the last segment of `size` bytes starts. */
export function lastSegmentOf(size: number): number {
  return Math.max(Math.ceil(size / SEGMENT_SIZE) - 1, 0) * SEGMENT_SIZE;
}

/** How the files at `path` are hashed. So digests can be compared only among local files, or among remote ones. */
export function digestFor(path: string, chain?: string): Digest {
  return new Digest(isRemote(path) ? SEGMENT_SIZE : Infinity, chain);
}

const BLOCK_SIZE = 512 * 1024;

/** Up to `size` bytes of a file. Each block is good until the next is asked for. */
export async function* blocksIn(file: OpenFile, size = file.size, offset = 0): AsyncGenerator<Buffer, void> {
  const block = Buffer.allocUnsafe(Math.min(size, BLOCK_SIZE));
  for (let at = 0; at < size;) {
    const length = await file.read(block.subarray(0, size - at), offset + at);
    if (length === 0) return;
    at += length;
    yield block.subarray(0, length);
  }
}

export async function digestOf(blocks: AsyncIterable<Uint8Array>, digest: Digest): Promise<string> {
  for await (const block of blocks) digest.update(block);
  return digest.value;
}
