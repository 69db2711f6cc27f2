import { JobDefinitionError } from "../../errors/errors.ts";
import { withPeers } from "../../runtime/own-package.ts";
import { checkCount, checkText } from "../../values/option-checks.ts";
import type { FileReaderOptions, InputFormat } from "../input/file-reader.ts";
import type { Decrypt } from "./pgp-decrypt.ts";
import { checkDecrypt, type DecryptOptions } from "./pgp-options.ts";

/** The options of a reader that say how its files are packaged. */
export interface UnpackingOptions {
  /** What to read in a zip: a name, or a glob such as `"*.csv"`. It needs the package yauzl. */
  readonly member?: string | undefined;
  /** Reads a PGP message: encrypted, signed or both. It needs the package openpgp. */
  readonly decrypt?: DecryptOptions | undefined;
  /** How many times its stored size a zip, a PGP message or a part of a workbook may grow to, past 16 MiB. The default is 200. */
  readonly maxExpansion?: number | undefined;
}

export function isPackaged({ member, decrypt }: UnpackingOptions): boolean {
  return member !== undefined || decrypt !== undefined;
}

/** A format that reads, with `format`, the files inside a stored one. It is `format` itself if no option asks for that. */
export function unpacking<Item>(
  format: InputFormat<Item, unknown>,
  options: FileReaderOptions,
): InputFormat<Item, unknown> {
  const { member, decrypt, maxExpansion } = options;
  if (member !== undefined) checkText(member, "`member`");
  checkDecrypt(decrypt);
  checkCount(maxExpansion, "maxExpansion");
  if (maxExpansion !== undefined && !isPackaged(options) && format.kind !== "xlsx") {
    throw new JobDefinitionError("`maxExpansion` goes with `member` or `decrypt`.");
  }
  if (!isPackaged(options)) return format;
  // Unlocking a key is slow by design, so the files of a glob share it.
  let unlocked: Promise<Decrypt> | undefined;
  const unlock = async (keys: DecryptOptions): Promise<Decrypt> =>
    (await withPeers("Reading PGP", "openpgp", () => import("./pgp-decrypt.ts"))).decrypter(keys);
  return {
    kind: format.kind,
    unpacks: true,
    async open(file, state, scope) {
      const { openContents } = await import("./open-contents.ts");
      const how = { member, maxExpansion, decrypt: decrypt && (await (unlocked ??= unlock(decrypt))) };
      return openContents(file, state, { ...how, format, bufferSize: options.bufferSize }, scope);
    },
  };
}
