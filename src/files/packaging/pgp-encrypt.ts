import { ReadableStream } from "node:stream/web";
import * as openpgp from "openpgp";
import { messageOf } from "../../errors/errors.ts";
import { configOf, legacyAdvice, listIds, readKeys, unlockKeys, unusableKey } from "./pgp-keys.ts";
import type { EncryptOptions } from "./pgp-options.ts";

export type Encrypt = (blocks: AsyncIterable<Uint8Array>, filename: string) => AsyncIterable<Uint8Array>;

/** Refuses at once a key that has expired, is revoked or is too weak, since it is used only after the step's work. */
export async function encrypter({ to, signWith, passphrase, legacy, armor }: EncryptOptions): Promise<Encrypt> {
  const config = configOf(legacy);
  const encryptionKeys = await readKeys(to, "encrypt.to");
  const signingKeys = await unlockKeys(signWith, "encrypt.signWith", passphrase);
  for (const key of encryptionKeys) await checkUse(key, "getEncryptionKey", "encrypt.to", config);
  for (const key of signingKeys) await checkUse(key, "getSigningKey", "encrypt.signWith", config);
  return async function* (blocks, filename) {
    const message = await openpgp.createMessage({ binary: ReadableStream.from(blocks), filename });
    // The library has an overload for each format, and either gives a stream for a stream.
    const options = { message, signingKeys, config, format: (armor ? "armored" : "binary") as "binary" };
    const output: unknown = await (to ? openpgp.encrypt({ ...options, encryptionKeys }) : openpgp.sign(options));
    for await (const piece of output as AsyncIterable<Uint8Array | string>) {
      yield typeof piece === "string" ? Buffer.from(piece) : piece;
    }
  };
}

async function checkUse(
  key: openpgp.Key,
  use: "getEncryptionKey" | "getSigningKey",
  option: string,
  config: openpgp.Config,
): Promise<void> {
  await key[use](undefined, undefined, undefined, config).catch((cause: unknown) => {
    const advice = legacyAdvice(cause) ?? "Give a key that is valid for this.";
    throw unusableKey(option, `${listIds([key.getKeyID()])} is refused (${messageOf(cause)}). ${advice}`);
  });
}
