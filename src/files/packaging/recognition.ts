import { constants, inflateRawSync } from "node:zlib";
import { unreadableFile } from "../input/input-errors.ts";
import type { InputFile } from "../input/input-file.ts";

// Tells a zip or a PGP message by its first bytes, with no library loaded.

/** Enough for the session keys of a few dozen recipients. */
export const HEAD_SIZE = 16 * 1024;

/** The first `size` bytes of `source`, or more, and all its blocks. */
export async function withHead(
  source: AsyncIterable<Buffer>,
  size: number,
): Promise<{ head: Buffer; blocks: AsyncIterable<Buffer> }> {
  const iterator = source[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  for (let next; head.length < size && !(next = await iterator.next()).done;) head = Buffer.concat([head, next.value]);
  const blocks = async function* (): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  };
  return { head, blocks: blocks() };
}

/** What starts a member, an empty zip, and the first piece of a split one. */
const ZIP_STARTS = [0x504b0304, 0x504b0506, 0x504b0708];

export function isZip(head: Buffer): boolean {
  return head.length >= 4 && ZIP_STARTS.includes(head.readUInt32BE());
}

/** What an armor says that it holds, such as "MESSAGE". */
export function armorOf(head: Buffer): string | undefined {
  return /^(?:ï»¿)?\s*-----BEGIN PGP ([A-Z ]+)-----/.exec(head.toString("latin1", 0, 128))?.[1];
}

/** Refuses a file, of which nothing is consumed yet, if its reader lacks the option that would unpack it. */
export async function refusePackaged(file: InputFile, kind?: string): Promise<void> {
  await file.fillTo(1);
  // Any other first byte starts neither, and so nothing more is read ahead for it.
  if (!/^[P\-\x84-\xc5]/.test(file.pending.toString("latin1", 0, 1))) return;
  await file.fillTo(HEAD_SIZE);
  const head = file.pending.subarray(0, HEAD_SIZE);
  if (isZip(head) && kind !== "xlsx") {
    const advice = 'If it is a workbook, use xlsxReader. If not, name what to read in it, as in `member: "*.csv"`.';
    throw unreadableFile(file.path, `it is a zip archive. ${advice}`);
  }
  if (armorOf(head)?.endsWith("MESSAGE") || isBinaryMessage(head)) {
    const advice = "Give the reader `decrypt: { key }`, with `signedBy` to check its signature.";
    throw unreadableFile(file.path, `it is a PGP message. ${advice}`);
  }
}

const TAGS = { sessionKeys: [1, 3], encrypted: [9, 18, 20], onePassSignature: 4, compressed: 8, literal: 11 };

/**
 * PGP has no magic number, and its first bytes are letters in EBCDIC. So this follows the packets' lengths, through
 * session keys or signatures' headers, to the packet of the content.
 */
function isBinaryMessage(head: Buffer): boolean {
  let packet = packetAt(head);
  if (packet?.tag === TAGS.compressed) return isCompressedMessage(packet.body);
  const isSigned = packet?.tag === TAGS.onePassSignature;
  const [leading, content] = isSigned ? [[TAGS.onePassSignature], [TAGS.literal]] : [TAGS.sessionKeys, TAGS.encrypted];
  let count = 0;
  // The first byte of each of these is its version, from 3 to 6.
  for (; packet && leading.includes(packet.tag) && [3, 4, 5, 6].includes(packet.body[0] ?? 0); count++) {
    packet = packet.length >= 13 ? packetAt(packet.body.subarray(packet.length)) : undefined;
  }
  return count > 0 && packet !== undefined && content.includes(packet.tag);
}

function isCompressedMessage(body: Buffer): boolean {
  const [algorithm, data] = [body[0], body.subarray(1)];
  if (algorithm === 3) return data.toString("latin1", 0, 3) === "BZh";
  if (algorithm !== 1 && algorithm !== 2) return false;
  try {
    const deflated = data.subarray(algorithm === 2 ? 2 : 0, 1024);
    const inner = inflateRawSync(deflated, { finishFlush: constants.Z_SYNC_FLUSH });
    return packetAt(inner)?.tag === TAGS.onePassSignature && isBinaryMessage(inner);
  } catch {
    return false;
  }
}

interface Packet {
  readonly tag: number;
  readonly length: number;
  /** All that follows the header. */
  readonly body: Buffer;
}

/** Reads a header as RFC 9580, section 4.2, has it. */
function packetAt(bytes: Buffer): Packet | undefined {
  const [first = 0, second = 0, third = 0] = bytes;
  if (first < 0x80 || bytes.length < 6) return undefined;
  const packet = (tag: number, size: number, length: number): Packet => ({
    tag,
    length,
    body: bytes.subarray(1 + size),
  });
  if (first < 0xc0) {
    const size = [1, 2, 4][first & 3] ?? 0;
    return packet((first >> 2) & 15, size, size === 0 ? Infinity : bytes.readUIntBE(1, size));
  }
  const tag = first & 63;
  if (second < 192) return packet(tag, 1, second);
  if (second < 224) return packet(tag, 2, ((second - 192) << 8) + third + 192);
  return second === 255 ? packet(tag, 5, bytes.readUInt32BE(2)) : packet(tag, 1, Infinity);
}
