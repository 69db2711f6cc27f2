import { JobDefinitionError } from "../../errors/errors.ts";
import { BadValue } from "../../values/bad-value.ts";
import { codePageOf } from "../ebcdic.ts";
import { loadDecoding, loadEncoding } from "../text-encoding.ts";

/** The characters of a file of records. Fields are cut from one string that has a character for each byte. */
export interface Charset {
  readonly name: string;
  readonly isEbcdic: boolean;
  /** The bytes of a space and of the digit 0. */
  readonly space: number;
  readonly zero: number;
  readonly toLatin1: (bytes: Buffer) => string;
  readonly fromLatin1: (text: string) => Buffer;
  /** Makes a field's text of its part of that string. Undefined where the two are the same. */
  readonly refine: ((latin1: string) => string) | undefined;
  readonly encode: (text: string) => Buffer;
  /** The byte of each of the first characters of Unicode, as far as each has one byte. */
  readonly byteOf: Uint8Array;
}

export async function loadCharset(label: string): Promise<Charset> {
  const page = codePageOf(label);
  if (page) {
    return {
      name: page.name,
      isEbcdic: true,
      space: 0x40,
      zero: 0xf0,
      toLatin1: (bytes) => page.toLatin1(bytes),
      fromLatin1: (text) => page.fromLatin1(text),
      refine: page.hasEuro ? (latin1) => page.withEuro(latin1) : undefined,
      encode: (text) => page.encode(text),
      byteOf: page.fromLatin1(FIRST_CHARACTERS.toString("latin1", 0, page.hasEuro ? "¤".charCodeAt(0) : 256)),
    };
  }
  const [{ name, decode }, { encode }] = [await loadDecoding(label), await loadEncoding(label)];
  if (/^(utf-16|iso-2022)/.test(name)) throw new JobDefinitionError(`A copybook's records cannot be in ${label}.`);
  // The standard takes "ascii" for windows-1252, in which an EBCDIC file would pass for text.
  const isAscii = /^(us-)?ascii$/i.test(label);
  const refine = (latin1: string): string => {
    if (!NOT_ASCII.test(latin1)) return latin1;
    try {
      if (!isAscii) return decode(Buffer.from(latin1, "latin1"));
    } catch {
      // The caller adds the field's name and its bytes.
    }
    throw new BadValue(
      `are not ${label} text. If the file is EBCDIC, set \`encoding\` to its code page, such as ibm037`,
    );
  };
  return {
    name,
    isEbcdic: false,
    space: 0x20,
    zero: 0x30,
    toLatin1: (bytes) => bytes.toString("latin1"),
    fromLatin1: (text) => Buffer.from(text, "latin1"),
    refine,
    encode: (text) => (NOT_ASCII.test(text) ? encode(text) : Buffer.from(text, "latin1")),
    byteOf: FIRST_CHARACTERS.subarray(0, 128),
  };
}

const FIRST_CHARACTERS = Buffer.from(Array.from({ length: 256 }, (_, code) => code));

const NOT_ASCII = /[\x80-\uffff]/;
