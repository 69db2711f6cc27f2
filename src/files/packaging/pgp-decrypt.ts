import { ReadableStream } from "node:stream/web";
import * as openpgp from "openpgp";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { untilAborted } from "../../runtime/awaitable.ts";
import { unreadableFile } from "../input/input-errors.ts";
import { configOf, legacyAdvice, listIds, readKeys, unlockKeys } from "./pgp-keys.ts";
import type { DecryptOptions } from "./pgp-options.ts";
import { readToEnd, SurplusError, watchPackets } from "./pgp-packets.ts";
import { armorOf, HEAD_SIZE, withHead } from "./recognition.ts";

/** The content of one message. Its integrity and signature are known only at its end, so none may be used before. */
export type Decrypt = (blocks: AsyncIterable<Buffer>, path: string) => AsyncIterable<Buffer>;

interface Keys {
  readonly decryptionKeys: openpgp.PrivateKey[];
  readonly verificationKeys: openpgp.Key[];
  readonly config: openpgp.Config;
}

type Signatures = openpgp.VerifyMessageResult["signatures"];

/** The library holds in memory all of a message that has no integrity check, and the rest of one that it cannot parse. */
const MAX_HELD = 64 * 1024 * 1024;

/** How far the sender's clock may be ahead of ours, in milliseconds. */
const CLOCK_SKEW = 5 * 60_000;

export async function decrypter({ key, passphrase, signedBy, legacy }: DecryptOptions): Promise<Decrypt> {
  const keys: Keys = {
    decryptionKeys: await unlockKeys(key, "decrypt.key", passphrase),
    verificationKeys: await readKeys(signedBy, "decrypt.signedBy"),
    config: configOf(legacy),
  };
  return (blocks, path) => decrypted(blocks, path, keys);
}

async function* decrypted(blocks: AsyncIterable<Buffer>, path: string, keys: Keys): AsyncGenerator<Buffer> {
  // The library rewords an error that passes through its streams, or loses it, so each also goes round them.
  const failure = new AbortController();
  const fail = (error: unknown): never => {
    failure.abort(error);
    throw error;
  };
  let held = 0;
  let sourceError: unknown;
  async function* metered(): AsyncGenerator<Buffer> {
    try {
      for await (const block of blocks) {
        failure.signal.throwIfAborted();
        if ((held += block.length) > MAX_HELD) throw unreadableFile(path, TOO_MUCH_HELD);
        yield block;
      }
    } catch (error) {
      fail((sourceError = error));
    }
  }
  const packets = watchPackets(fail);
  const outside = { ...keys.config, additionalAllowedPackets: packets.outside };
  const inside = { ...keys.config, additionalAllowedPackets: packets.inside, allowUnauthenticatedStream: true };
  const wait = <T>(work: Promise<T>): Promise<T> => untilAborted(work, failure.signal);
  async function* content(data: unknown): AsyncGenerator<Buffer> {
    const reader = (data as ReadableStream<Uint8Array>).getReader();
    for (let next; !(next = await wait(reader.read())).done; held = 0) {
      yield Buffer.from(next.value.buffer, next.value.byteOffset, next.value.length);
    }
  }
  try {
    const message = await wait(readMessage(metered(), path, outside, fail));
    const plain = await wait(decryptMessage(message, path, keys.decryptionKeys, inside));
    const signatures = await wait(plain.verify(keys.verificationKeys, new Date(Date.now() + CLOCK_SKEW), inside));
    const data = content(plain.getLiteralData());
    const ended = readToEnd([message, plain, plain.unwrapCompressed()]).catch((error) => failure.abort(error));
    yield* packets.isText ? withLineFeeds(data) : data;
    await wait(ended);
    await wait(checkSignatures(signatures, path, keys.verificationKeys));
    failure.signal.throwIfAborted();
  } catch (error) {
    const cause: unknown = failure.signal.aborted ? failure.signal.reason : error;
    if (cause instanceof BatchError || cause === sourceError) throw cause;
    if (cause instanceof SurplusError || /Unexpected packet [134] /.test(messageOf(cause)))
      throw unreadableFile(path, SURPLUS);
    const advice = legacyAdvice(cause);
    const reason = advice
      ? `its PGP message is refused (${messageOf(cause)}). ${advice}`
      : `it fails PGP's integrity check (${messageOf(cause)}): it is damaged, cut short or tampered with. Fetch it again.`;
    throw unreadableFile(path, reason, { cause });
  } finally {
    // What the library has not yet read, it is not given.
    failure.abort();
  }
}

const SURPLUS =
  "something follows its PGP message, such as a second message, and would not be read. Ask for one message in each file.";

const TOO_MUCH_HELD =
  `more than the limit of ${MAX_HELD} bytes of it gave no content. It is damaged, or else it has no integrity ` +
  "check (MDC), without which a file can be no larger.";

async function readMessage(
  source: AsyncIterable<Buffer>,
  path: string,
  config: openpgp.Config,
  fail: (error: unknown) => never,
): Promise<openpgp.Message<never>> {
  const { head, blocks } = await withHead(source, HEAD_SIZE);
  const armor = armorOf(head);
  if (armor === "MESSAGE") {
    return openpgp.readMessage({ armoredMessage: ReadableStream.from(oneArmor(blocks, fail)), config });
  }
  if (armor) throw unreadableFile(path, `it is a PGP ${armor}. Ask for what \`gpg --sign\` or \`--encrypt\` makes.`);
  // Every packet starts with this bit.
  if ((head[0] ?? 0) < 0x80) throw unreadableFile(path, "it is not a PGP message. If that is right, drop `decrypt`.");
  return openpgp.readMessage({ binaryMessage: ReadableStream.from(blocks), config });
}

const ARMOR_END = "-----END PGP MESSAGE-----";

/** The library would pass over whatever follows the first message. Blanks and the padding of old systems may. */
async function* oneArmor(blocks: AsyncIterable<Buffer>, fail: (error: unknown) => never): AsyncGenerator<string> {
  let tail = "";
  for await (const block of blocks) {
    const text = block.toString("latin1");
    const seen = tail + text;
    const end = seen.indexOf(ARMOR_END);
    if (end >= 0 && /[^\s\p{Cc}]/u.test(seen.slice(end + ARMOR_END.length))) fail(new SurplusError());
    if (tail !== ARMOR_END) yield end < 0 ? text : `${seen.slice(tail.length, end + ARMOR_END.length)}\n`;
    tail = end < 0 ? seen.slice(-ARMOR_END.length) : ARMOR_END;
  }
}

async function decryptMessage(
  message: openpgp.Message<never>,
  path: string,
  decryptionKeys: openpgp.PrivateKey[],
  config: openpgp.Config,
): Promise<openpgp.Message<never>> {
  const recipients = message.getEncryptionKeyIDs();
  if (message.packets.findPacket(openpgp.enums.packet.symEncryptedSessionKey) && recipients.length === 0) {
    throw unreadableFile(path, "it is encrypted with a password. Ask for it to be encrypted to your public key.");
  }
  if (recipients.length === 0) {
    if (decryptionKeys.length === 0) return message;
    throw unreadableFile(path, "it is not encrypted. If it need only be signed, give `decrypt` no `key`.");
  }
  const own = decryptionKeys.flatMap((key) => key.getKeyIDs());
  if (!recipients.some((id) => own.some((each) => id.equals(each, true)))) {
    const has = own.length > 0 ? `\`decrypt.key\` is ${listIds(own)}` : "`decrypt` has no `key`";
    throw unreadableFile(path, `it is encrypted to the key ${listIds(recipients)}, and ${has}.`);
  }
  return message.decrypt(decryptionKeys, undefined, undefined, undefined, config);
}

/** One good signature by one of `keys` is enough. */
async function checkSignatures(signatures: Signatures, path: string, keys: readonly openpgp.Key[]): Promise<void> {
  if (keys.length === 0) return;
  const refused = (reason: string): BatchError =>
    new BatchError("SIGNATURE_INVALID", `Cannot trust ${path}: ${reason}`);
  if (signatures.length === 0) throw refused("it is not signed, and `signedBy` requires a signature.");
  const theirs = signatures.filter(({ keyID }) => keys.some((key) => key.getKeys(keyID).length > 0));
  if (theirs.length === 0) {
    const [signers, wanted] = [signatures.map(({ keyID }) => keyID), keys.map((key) => key.getKeyID())];
    throw refused(`it is signed by the key ${listIds(signers)}, and \`signedBy\` is ${listIds(wanted)}.`);
  }
  await Promise.any(theirs.map(({ verified }) => verified)).catch(({ errors: [cause] }: AggregateError) => {
    const advice = legacyAdvice(cause) ?? "Ask the sender for the file again.";
    throw refused(`its signature is not valid (${messageOf(cause)}). ${advice}`);
  });
}

/** Text as gpg gives it, with a line feed for each CR LF. */
async function* withLineFeeds(blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let carried = "";
  for await (const block of blocks) {
    const text = (carried + block.toString("latin1")).replaceAll("\r\n", "\n");
    carried = text.endsWith("\r") ? "\r" : "";
    yield Buffer.from(text.slice(0, text.length - carried.length), "latin1");
  }
  yield Buffer.from(carried);
}
