import { createHash } from "node:crypto";
import { closeOnError } from "../../runtime/awaitable.ts";
import { withPeers } from "../../runtime/own-package.ts";
import type { Bytes } from "../input/bytes.ts";
import { unreadableFile } from "../input/input-errors.ts";
import type { InputFile } from "../input/input-file.ts";
import { checkExpansion } from "./expansion.ts";
import type { Decrypt } from "./pgp-decrypt.ts";
import { isZip, refusePackaged } from "./recognition.ts";
import { ScratchFile } from "./scratch-file.ts";
import type { Member } from "./zip-members.ts";

/** One file that a stored file holds, and that has been found sound. */
export interface Content {
  /** What errors and rejects call it. */
  readonly path: string;
  /** Its name in a zip, or else nothing. */
  readonly name: string;
  /** Of a member's bytes. */
  readonly digest: string;
  readonly open: (atRandom: boolean) => Promise<Bytes & { close?(): Promise<unknown> }>;
}

export interface Unpacked {
  readonly contents: readonly Content[];
  /** The size and CRC of each member that is not to be read. */
  readonly others: readonly string[];
  close(): Promise<void>;
}

export interface UnpackOptions {
  readonly member: string | undefined;
  readonly decrypt: Decrypt | undefined;
  readonly maxExpansion: number | undefined;
}

/**
 * Consumes all of `file`, and checks every checksum and signature in what is to be read. The stored bytes are read just
 * once, into a copy that nothing else can change, so what is read afterwards is what was checked.
 */
export async function unpack(file: InputFile, options: UnpackOptions, signal: AbortSignal): Promise<Unpacked> {
  const { member, decrypt, maxExpansion } = options;
  const checkSize = (size: number): void => checkExpansion(file.path, file.size, size, maxExpansion);
  await file.fillTo(4);
  // With both options, the file itself says which is on the outside.
  const isZipOutside = member !== undefined && isZip(file.pending);
  if (!isZipOutside && !decrypt) {
    await refusePackaged(file);
    throw unreadableFile(
      file.path,
      "it is not a zip file. Drop `member`, or join its pieces if it is a split archive.",
    );
  }
  if (member === undefined && isZip(file.pending)) await refusePackaged(file);
  const stored = file.consumeBlocks(signal);
  const outer = decrypt && !isZipOutside ? decrypt(stored, file.path) : stored;
  return closeOnError(await ScratchFile.of(metering(checkSize, signal)(outer), file.path), async (copy) => {
    const close = (): Promise<void> => copy.close();
    if (member === undefined) {
      const bytes: Bytes = { size: copy.size, read: (into, offset) => copy.read(into, offset) };
      return { contents: [{ path: file.path, name: "", digest: "", open: async () => bytes }], others: [], close };
    }
    const { membersOf } = await withPeers("Reading zip", "yauzl", () => import("./zip-members.ts"));
    const { members, others } = await membersOf(copy, file.path, member);
    checkSize(members.reduce((sum, { size }) => sum + size, 0));
    const [contents, metered] = [[] as Content[], metering(checkSize, signal)];
    for (const each of members) {
      const blocks = decrypt && isZipOutside ? () => decrypt(each.blocks(), each.path) : each.blocks;
      contents.push(await checked({ ...each, blocks }, metered));
    }
    return { contents, others, close };
  });
}

type Meter = (blocks: AsyncIterable<Buffer>) => AsyncIterable<Buffer>;

/** Counts all that passes through any of its calls. */
function metering(checkSize: (size: number) => void, signal: AbortSignal): Meter {
  let size = 0;
  return async function* (blocks) {
    for await (const block of blocks) {
      signal.throwIfAborted();
      checkSize((size += block.length));
      yield block;
    }
  };
}

/** Takes a pass over a member, since what is wrong with it shows only at its end. */
async function checked({ name, path, blocks }: Member, metered: Meter): Promise<Content> {
  const hash = createHash("sha256");
  let size = 0;
  for await (const block of metered(blocks())) {
    hash.update(block);
    size += block.length;
  }
  const open: Content["open"] = async (atRandom) =>
    atRandom ? ScratchFile.of(blocks(), path) : new ForwardBytes(blocks, size);
  return { name, path, digest: hash.digest("base64url"), open };
}

/** The bytes of a stream, for one read at a time. To go back further than its last block, it starts again. */
class ForwardBytes implements Bytes {
  readonly size: number;
  readonly #start: () => AsyncIterable<Buffer>;
  #blocks: AsyncIterator<Buffer> | undefined;
  #block: Buffer = Buffer.alloc(0);
  /** Where the block starts. */
  #offset = 0;

  constructor(start: () => AsyncIterable<Buffer>, size: number) {
    this.#start = start;
    this.size = size;
  }

  async read(into: Uint8Array, offset: number): Promise<number> {
    if (offset < this.#offset) await this.close();
    this.#blocks ??= this.#start()[Symbol.asyncIterator]();
    const end = Math.min(offset + into.length, this.size);
    for (let at = offset; at < end;) {
      if (at < this.#offset + this.#block.length) {
        at += this.#block.copy(into, at - offset, at - this.#offset);
        continue;
      }
      const next = await this.#blocks.next();
      if (next.done) return at - offset;
      [this.#offset, this.#block] = [this.#offset + this.#block.length, next.value];
    }
    return Math.max(end - offset, 0);
  }

  async close(): Promise<void> {
    await this.#blocks?.return?.();
    [this.#blocks, this.#block, this.#offset] = [undefined, Buffer.alloc(0), 0];
  }
}
