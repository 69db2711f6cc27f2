import { extname } from "node:path";
import { JobDefinitionError } from "../../errors/errors.ts";
import { withPeers } from "../../runtime/own-package.ts";
import { nameOf, shown } from "../../stores/paths.ts";
import { checkText } from "../../values/option-checks.ts";
import { refuseOption } from "../option-names.ts";
import { checkEncrypt, type EncryptOptions } from "./pgp-options.ts";

/** Wraps the finished bytes of one file. `name` is the last part of that file's path. */
export type Transform = (bytes: AsyncIterable<Uint8Array>, name: string) => AsyncIterable<Uint8Array>;

/** What is put around each file of an output when its step is sealed. */
export interface Packaging {
  /** Called when the step starts, which is the time to load a library and to refuse a key. */
  load(): Promise<Transform>;
}

/** The options of a writer that say how its files are packaged. */
export interface PackagingOptions {
  /** Makes the file a PGP message: encrypted, signed or both. It needs the package openpgp. */
  readonly encrypt?: EncryptOptions | undefined;
  /** The name of the file inside a path that ends in `.zip`. By default the zip's own, with the format's extension. */
  readonly member?: string | undefined;
}

const PGP_ENDING = /\.(pgp|gpg|asc)$/i;
const ZIP_ENDING = /\.zip$/i;

const EXTENSIONS: Readonly<Record<string, string>> = {
  csv: ".csv",
  json: ".json",
  "json lines": ".jsonl",
  parquet: ".parquet",
  xlsx: ".xlsx",
  xml: ".xml",
};

/** The name of what a writer puts inside the PGP message at `path`, if it makes one. */
function plainName(path: string, { encrypt }: PackagingOptions): string {
  return encrypt ? path.replace(PGP_ENDING, "") : path;
}

/** Whether a path asks for gzip, as `a.csv.gz` does, and `a.csv.gz.pgp`. */
export function isGzipName(path: string, options: PackagingOptions): boolean {
  return /\.gz$/i.test(plainName(path, options).replace(ZIP_ENDING, ""));
}

/** The name of the file in the zip at `path`, or undefined if that is no zip. */
export function memberName(path: string, options: PackagingOptions, kind: string): string | undefined {
  const zip = nameOf(plainName(path, options));
  if (!ZIP_ENDING.test(zip)) return undefined;
  const stem = zip.replace(ZIP_ENDING, "");
  return options.member ?? (/^\.[a-z]/i.test(extname(stem)) ? stem : stem + (EXTENSIONS[kind] ?? ".txt"));
}

/** Undefined for files that are stored as their format wrote them. It is called when a writer is defined. */
export function packagingOf(path: string, options: PackagingOptions, kind: string): Packaging | undefined {
  const { encrypt, member } = options;
  checkEncrypt(encrypt);
  if (!encrypt) {
    refuseOption(options, "decrypt", "A writer takes `encrypt`. With `decrypt` alone it would write plaintext.");
    if (/\.(pgp|gpg)$/i.test(path))
      throw new JobDefinitionError(`${shown(path)} is named as PGP. Give its writer \`encrypt\`.`);
  }
  const isZip = ZIP_ENDING.test(plainName(path, options));
  if (member !== undefined) checkMember(member, isZip, path);
  if (!encrypt && !isZip) return undefined;
  return {
    async load() {
      const zip = isZip ? await withPeers("Writing zip", "yazl", () => import("./zip-writing.ts")) : undefined;
      const pgp = encrypt && (await withPeers("Writing PGP", "openpgp", () => import("./pgp-encrypt.ts")));
      const seal = await pgp?.encrypter({ ...encrypt, armor: encrypt?.armor ?? /\.asc$/i.test(path) });
      return (bytes, name) => {
        const inner = memberName(name, options, kind);
        const plain = zip && inner ? zip.zipped(copied(bytes), inner) : copied(bytes);
        return seal ? seal(plain, plainName(name, options)) : plain;
      };
    },
  };
}

function checkMember(member: string, isZip: boolean, path: string): void {
  checkText(member, "`member`");
  if (!isZip)
    throw new JobDefinitionError(`\`member\` names a file in a zip, and ${shown(path)} does not end in .zip.`);
  if (/[*?:\\]|^\/|\/$|(^|\/)\.\.(\/|$)/.test(member)) {
    throw new JobDefinitionError(`A writer's \`member\` is a relative name such as "orders.csv", not "${member}".`);
  }
}

/** The libraries read ahead, while the source may fill a block again once it has been asked for the next. */
async function* copied(blocks: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  for await (const block of blocks) if (block.length > 0) yield Buffer.from(block);
}
