import { JobDefinitionError } from "../errors/errors.ts";
import { wellFormed } from "../values/utf8-builder.ts";
import { cannotEncode, codePageOf, decodeLines, encodeLines } from "./ebcdic.ts";

export const UTF_8 = "utf-8";

export interface Decoding {
  /** The encoding's name in the WHATWG Encoding Standard, or that of an EBCDIC code page. */
  readonly name: string;
  /** Decodes whole characters, and keeps a BOM. It throws on bytes that are not valid. */
  readonly decode: (bytes: Uint8Array) => string;
}

/** A strict decoder for an `encoding` option. */
export async function loadDecoding(label = UTF_8): Promise<Decoding> {
  const page = codePageOf(label);
  if (page) return { name: page.name, decode: (bytes) => decodeLines(page, bytes) };
  // Node's own decoder is right for UTF-8, and three times as fast in its streaming mode. It is wrong for windows-1252.
  const Decoder = label === UTF_8 ? TextDecoder : (await import("@exodus/bytes/encoding.js")).TextDecoder;
  const create = (): InstanceType<typeof Decoder> => new Decoder(label, { fatal: true, ignoreBOM: true });
  try {
    let decoder = create();
    return {
      name: decoder.encoding,
      decode(bytes) {
        try {
          return decoder.decode(bytes, { stream: true }) + decoder.decode();
        } catch (error) {
          // A streaming decoder that has failed may still hold some of the bytes.
          decoder = create();
          throw error;
        }
      },
    };
  } catch (cause) {
    throw unknownEncoding(label, cause);
  }
}

export const UTF_8_MARK = Buffer.from("\uFEFF");

export interface Encoding {
  readonly name: string;
  /** Throws a ValidationError for a character that the encoding lacks. */
  readonly encode: (text: string) => Buffer;
}

/** A strict encoder for an `encoding` option. */
export async function loadEncoding(label = UTF_8): Promise<Encoding> {
  if (/^utf-?8$/i.test(label)) return { name: UTF_8, encode: (text) => Buffer.from(wellFormed(text)) };
  const page = codePageOf(label);
  if (page) return { name: page.name, encode: (text) => encodeLines(page, text) };
  const iconv = await import("iconv-lite");
  if (!iconv.encodingExists(label)) throw unknownEncoding(label);
  const invalidCharHandler = (character: string): never => {
    throw cannotEncode(character, label);
  };
  const encode = (text: string): Buffer => {
    // Encoding with a handler is much slower than encoding and decoding, so it is kept for text that comes back changed.
    const bytes = iconv.encode(wellFormed(text), label, { addBOM: false });
    if (iconv.decode(bytes, label, { stripBOM: false }) !== text) iconv.encode(text, label, { invalidCharHandler });
    return bytes;
  };
  return { name: label, encode };
}

function unknownEncoding(label: string, cause?: unknown): JobDefinitionError {
  const known = '"utf-8", "utf-16le", "windows-1252", "shift_jis" or "ibm037"';
  return new JobDefinitionError(`\`encoding\` must be a name such as ${known}, not "${label}".`, { cause });
}
