import { JobDefinitionError } from "../../errors/errors.ts";
import { checkChoice, checkKeys, checkObject, checkText } from "../../values/option-checks.ts";

/** The text of an armored key, or several, as while a key is being replaced. */
export type ArmoredKeys = string | readonly string[];

const LEGACY = ["dsa", "no-mdc", "rsa-1024", "sha-1"] as const;

/** What is no longer safe, and is refused unless it is named. `"dsa"` includes ElGamal. */
export type LegacyAlgorithm = (typeof LEGACY)[number];

interface KeyOptions {
  /** Unlocks the private key. */
  readonly passphrase?: string | undefined;
  /** What to admit for this partner. */
  readonly legacy?: readonly LegacyAlgorithm[] | undefined;
}

/** How to read a PGP message. */
export interface DecryptOptions extends KeyOptions {
  /** Your private key. Leave it out for a file that is signed and not encrypted. */
  readonly key?: ArmoredKeys;
  /** The sender's public key. A file that it has not signed is refused. */
  readonly signedBy?: ArmoredKeys;
}

/** How to write a PGP message. */
export interface EncryptOptions extends KeyOptions {
  /** The public key of each recipient. Leave it out to sign and not encrypt. */
  readonly to?: ArmoredKeys;
  /** Your private key. */
  readonly signWith?: ArmoredKeys;
  /** Whether to write the message as ASCII text. By default, if the path ends in `.asc`. */
  readonly armor?: boolean | undefined;
}

export function checkDecrypt(options: DecryptOptions | undefined): void {
  if (options !== undefined) checkPgpOptions("decrypt", options, ["key", "signedBy"], []);
}

export function checkEncrypt(options: EncryptOptions | undefined): void {
  if (options !== undefined) checkPgpOptions("encrypt", options, ["to", "signWith"], ["armor"]);
}

function checkPgpOptions(what: string, options: KeyOptions, keys: [string, string], others: string[]): void {
  checkObject(options, `\`${what}\``);
  checkKeys(options, [...keys, "passphrase", "legacy", ...others], `\`${what}\``);
  // A key that is named counts even if it is undefined: an unset variable must not turn encryption or a check off.
  const named = keys.filter((name) => name in options);
  if (named.length === 0) throw new JobDefinitionError(`\`${what}\` needs \`${keys.join("`, `")}\` or both.`);
  for (const name of named) {
    const texts: unknown[] = [Reflect.get(options, name)].flat();
    if (texts.length > 0 && texts.every((text) => typeof text === "string" && text !== "")) continue;
    throw new JobDefinitionError(
      `\`${what}.${name}\` must be the text of an armored key, or a list of those. To do without it, leave it out.`,
    );
  }
  if (options.passphrase) checkText(options.passphrase, `\`${what}.passphrase\``);
  for (const each of [options.legacy ?? []].flat()) checkChoice(each, `${what}.legacy`, LEGACY);
}
