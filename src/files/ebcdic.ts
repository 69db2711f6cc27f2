import { ValidationError } from "../errors/errors.ts";

/** The Latin-1 character for each byte of code page 037. Neither Node nor iconv-lite knows EBCDIC. */
const IBM037 =
  "\x00\x01\x02\x03\x9c\t\x86\x7f\x97\x8d\x8e\v\f\r\x0e\x0f\x10\x11\x12\x13\x9d\x85\b\x87\x18\x19\x92\x8f\x1c\x1d\x1e\x1f" +
  "\x80\x81\x82\x83\x84\n\x17\x1b\x88\x89\x8a\x8b\x8c\x05\x06\x07\x90\x91\x16\x93\x94\x95\x96\x04\x98\x99\x9a\x9b\x14\x15\x9e\x1a" +
  " \xa0âäàáãåçñ¢.<(+|&éêëèíîïìß!$*);¬-/ÂÄÀÁÃÅÇÑ¦,%_>?øÉÊËÈÍÎÏÌ`:#@'=\"" +
  "Øabcdefghi«»ðýþ±°jklmnopqrªºæ¸Æ¤µ~stuvwxyz¡¿ÐÝÞ®^£¥·©§¶¼½¾[]¯¨´×" +
  "{ABCDEFGHI\xadôöòóõ}JKLMNOPQR¹ûüùúÿ\\÷STUVWXYZ²ÔÖÒÓÕ0123456789³ÛÜÙÚ\x9f";

/** Each page as the characters of 037 that it lacks in their places, and those that it has there instead. */
const PAGES: Readonly<Record<string, readonly [string, string]>> = {
  ibm037: ["", ""],
  ibm273: ["ä¢|ß!¬Ä¦@~^§[]{ö}ü\\ÖÜ", "{Ä!~Ü^[ö§ß¢@¬|ä¦ü}Ö\\]"],
  ibm500: ["¢|!¬^[]", "[!]^¢¬|"],
  ibm1047: ["¬Ý^[]¨", "^[¬Ý¨]"],
  ibm1140: ["", ""],
};

export const CODE_PAGE_NAMES = '"ibm037", "ibm273", "ibm500", "ibm1047" or "ibm1140"';

/** An EBCDIC code page. Each has the 256 characters of Latin-1 in another order, but for 1140's euro sign. */
export class CodePage {
  readonly name: string;
  /** Whether `€` stands in the place of `¤`. */
  readonly hasEuro: boolean;
  /** One character for each byte, with `¤` for a euro sign. */
  readonly toLatin1: (bytes: Uint8Array) => string;
  readonly #bytes = new Uint8Array(256);

  constructor(name: string, [usual, own]: readonly [string, string]) {
    this.name = name;
    this.hasEuro = name === "ibm1140";
    const characters = Uint8Array.from(IBM037, (each) => (own[usual.indexOf(each)] ?? each).charCodeAt(0));
    for (const [byte, code] of characters.entries()) this.#bytes[code] = byte;
    this.toLatin1 = translator(characters);
  }

  fromLatin1(text: string): Buffer {
    const bytes = Buffer.from(text, "latin1");
    for (let at = 0; at < bytes.length; at++) bytes[at] = this.#bytes[bytes[at] as number] as number;
    return bytes;
  }

  /** The true text of what {@link toLatin1} gave. */
  withEuro(latin1: string): string {
    return this.hasEuro ? latin1.replaceAll("¤", "€") : latin1;
  }

  /** Throws a ValidationError for a character that the page lacks. */
  encode(text: string): Buffer {
    const [lacking] = (this.hasEuro ? /[¤\u0100-\u20ab\u20ad-\u{10ffff}]/u : /[\u0100-\u{10ffff}]/u).exec(text) ?? [];
    if (lacking !== undefined) throw cannotEncode(lacking, this.name);
    return this.fromLatin1(this.hasEuro ? text.replaceAll("€", "¤") : text);
  }
}

/** Looks up two bytes at a time, in an aligned copy. Its arrays are never replaced, so that V8 takes them as constants. */
function translator(characters: Uint8Array): (bytes: Uint8Array) => string {
  const pairs = new Uint16Array(65_536);
  for (let pair = 0; pair < 65_536; pair++)
    pairs[pair] = ((characters[pair >> 8] as number) << 8) | (characters[pair & 255] as number);
  const words = new Int32Array(65_536);
  const copy = Buffer.from(words.buffer);
  const translate = (count: number): void => {
    for (let at = 0; at < count; at++) {
      const word = words[at] as number;
      words[at] = ((pairs[word >>> 16] as number) << 16) | (pairs[word & 0xffff] as number);
    }
  };
  return (bytes) => {
    let text = "";
    for (let start = 0; start < bytes.length; start += copy.length) {
      const piece = bytes.subarray(start, start + copy.length);
      copy.set(piece);
      translate((piece.length + 3) >> 2);
      text += copy.toString("latin1", 0, piece.length);
    }
    return text;
  };
}

export function cannotEncode(character: string, encoding: string): ValidationError {
  return new ValidationError(`${JSON.stringify(character)} cannot be written in the \`encoding\` ${encoding}.`);
}

const made = new Map<string, CodePage>();

/** The page that a label such as `"ibm037"`, `"IBM-1047"` or `"cp500"` names, if any. */
export function codePageOf(label = ""): CodePage | undefined {
  const name = `ibm${/^(?:ibm|cp)-?0*(\d+)$/i.exec(label)?.[1]?.padStart(3, "0")}`;
  const differences = PAGES[name];
  if (differences && !made.has(name)) made.set(name, new CodePage(name, differences));
  return made.get(name);
}

/** EBCDIC's line feed, and its new line, with which z/OS ends lines. A text file may have either. */
export const [LINE_FEED, NEW_LINE] = [0x25, 0x15];

/** The text of a file of lines. */
export function decodeLines(page: CodePage, bytes: Uint8Array): string {
  return page.withEuro(page.toLatin1(bytes)).replaceAll("\x85", "\n");
}

/** The reverse. A new line in a value is refused, since it would come back as a line feed. */
export function encodeLines(page: CodePage, text: string): Buffer {
  if (text.includes("\x85")) throw cannotEncode("\x85", page.name);
  return page.encode(text);
}

/** A sample of a file, with its line ends and ASCII characters as the bytes that they are in most encodings. */
export function asciiSample(sample: Buffer, encoding: string | undefined): Buffer {
  const page = codePageOf(encoding);
  return page ? Buffer.from(decodeLines(page, sample), "latin1") : sample;
}
