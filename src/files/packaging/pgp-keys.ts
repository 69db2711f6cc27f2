import * as openpgp from "openpgp";
import { BatchError, messageOf } from "../../errors/errors.ts";
import type { ArmoredKeys, LegacyAlgorithm } from "./pgp-options.ts";

/** The library's own limits, less those that a partner is excused from. */
export function configOf(legacy: readonly LegacyAlgorithm[] = []): openpgp.Config {
  const { config, enums } = openpgp;
  const hashes = [...config.rejectMessageHashAlgorithms].filter((hash) => hash !== enums.hash.sha1);
  return {
    ...config,
    ...(legacy.includes("dsa") && { rejectPublicKeyAlgorithms: new Set() }),
    ...(legacy.includes("no-mdc") && { allowUnauthenticatedMessages: true }),
    ...(legacy.includes("rsa-1024") && { minRSABits: 1023 }),
    ...(legacy.includes("sha-1") && { rejectMessageHashAlgorithms: new Set(hashes) }),
  };
}

/** How the library words its refusal of each. */
const REFUSALS: Record<LegacyAlgorithm, RegExp> = {
  dsa: /(dsa|elgamal) keys are considered too weak/i,
  "no-mdc": /Message is not authenticated/,
  "rsa-1024": /RSA keys shorter than 2047/,
  "sha-1": /Insecure message hash algorithm: SHA1/,
};

/** The advice to add to a message, if `cause` is the refusal of something that `legacy` admits. */
export function legacyAdvice(cause: unknown): string | undefined {
  const [name] = Object.entries(REFUSALS).find(([, refusal]) => refusal.test(messageOf(cause))) ?? [];
  return name && `That is no longer safe. If this partner cannot change it, add \`legacy: ["${name}"]\`.`;
}

/** The library reads only the first block of a text. */
const KEY_BLOCK = /-----BEGIN PGP (PUBLIC|PRIVATE) KEY BLOCK-----[^]*?-----END PGP \1 KEY BLOCK-----/g;

/** `option` is what messages call the keys, whose text they never quote. */
export async function readKeys(texts: ArmoredKeys | undefined, option: string): Promise<openpgp.Key[]> {
  const keys: openpgp.Key[] = [];
  for (const text of [texts ?? []].flat()) {
    const blocks = text.match(KEY_BLOCK);
    if (!blocks) throw unusableKey(option, "it is not an armored key. Give the key's text, and not its path or name.");
    for (const armoredKeys of blocks) {
      const read = await openpgp.readKeys({ armoredKeys }).catch(() => {
        // The library's message may quote a line of the key.
        throw unusableKey(option, "it is damaged, or has lost its line ends. Export it again with `gpg --armor`.");
      });
      keys.push(...read);
    }
  }
  return keys;
}

export async function unlockKeys(
  texts: ArmoredKeys | undefined,
  option: string,
  passphrase: string | undefined,
): Promise<openpgp.PrivateKey[]> {
  const unlock = async (key: openpgp.Key): Promise<openpgp.PrivateKey> => {
    if (!key.isPrivate()) throw unusableKey(option, "it is a public key. Give your private key.");
    if (key.isDecrypted()) return key;
    if (!passphrase) throw unusableKey(option, "it is locked. Give its `passphrase`.");
    return openpgp.decryptKey({ privateKey: key, passphrase }).catch((cause: unknown) => {
      throw unusableKey(option, `\`passphrase\` does not unlock it (${messageOf(cause)}).`);
    });
  };
  return Promise.all((await readKeys(texts, option)).map(unlock));
}

export function unusableKey(option: string, reason: string): BatchError {
  return new BatchError("KEY_UNUSABLE", `Cannot use the key in \`${option}\`: ${reason}`);
}

/** Key IDs as gpg prints them. */
export function listIds(ids: readonly openpgp.KeyID[]): string {
  return ids.map((id) => id.toHex().toUpperCase()).join(", ");
}
