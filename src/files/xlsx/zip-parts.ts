import { SaxesParser } from "saxes";
import type yauzl from "yauzl";
import { BatchError, messageOf, type Origin } from "../../errors/errors.ts";
import { unreadableFile } from "../input/input-errors.ts";
import type { InputFile } from "../input/input-file.ts";
import { openZip } from "../input/open-zip.ts";
import { checkExpansion } from "../packaging/expansion.ts";
import { blocksOfEntry } from "../packaging/zip-entries.ts";
import { localName, type Attributes } from "../xml/namespace-scope.ts";
import { SizeLimit } from "../xml/size-limit.ts";
import type { XlsxReaderOptions } from "./xlsx.ts";

/** No part of a workbook comes near this. */
const MAX_DEPTH = 100;

/** How an .xls file starts, and also a workbook that has a password. */
const COMPOUND_FILE = 0xd0cf11e0;

/** Is told of a part's elements, by their names without a prefix. */
export interface PartHandler {
  open(name: string, attributes: Attributes): void;
  close?(name: string): void;
  text?(text: string): void;
  /** The element whose content the handler gathers, to which the limit on size applies. By default, each tag. */
  readonly record?: string;
  origin?(): Origin;
  /** A fast path, offered the text just after a record. It returns the index after the whole records that it took. */
  takePlain?(text: string, start: number): number;
}

/** The XML parts of a workbook, found by the zip's directory, so that their order in the file does not matter. */
export class ZipParts {
  readonly path: string;
  readonly #zip: yauzl.ZipFile;
  readonly #entries: ReadonlyMap<string, yauzl.Entry>;
  readonly #options: XlsxReaderOptions;

  private constructor(path: string, zip: yauzl.ZipFile, entries: Map<string, yauzl.Entry>, options: XlsxReaderOptions) {
    this.path = path;
    this.#zip = zip;
    this.#entries = entries;
    this.#options = options;
  }

  /** The bytes stay the file's own, so there is nothing to close. */
  static async open(file: InputFile, options: XlsxReaderOptions): Promise<ZipParts> {
    try {
      const zip = await openZip(file.bytes);
      const entries = new Map<string, yauzl.Entry>();
      for await (const entry of zip.eachEntry()) {
        const name = entry.fileName.toLowerCase();
        if ((entries.get(name) ?? entry).crc32 !== entry.crc32)
          throw new Error(`it has two parts named ${entry.fileName}`);
        entries.set(name, entry);
      }
      return new ZipParts(file.path, zip, entries, options);
    } catch (cause) {
      const buffer = Buffer.alloc(4);
      await file.bytes.read(buffer, 0);
      const reason =
        buffer.readUInt32BE() === COMPOUND_FILE
          ? "it has a password, or is in the older .xls format. Save it as .xlsx with no password."
          : buffer.toString("latin1", 0, 2) === "PK"
            ? `it is cut short or damaged (${messageOf(cause)}). Fetch it again.`
            : "it is not an xlsx workbook. If it is text under another name, use csvReader.";
      throw unreadableFile(file.path, reason, { cause });
    }
  }

  has(name: string): boolean {
    return this.#entries.has(name.toLowerCase());
  }

  async parse(name: string, handler: PartHandler, signal: AbortSignal): Promise<void> {
    for await (const _ of this.parseInSteps(name, handler)) signal.throwIfAborted();
  }

  /** Parses one block of the part at each step, and yields the share that is done. */
  async *parseInSteps(name: string, handler: PartHandler): AsyncGenerator<number, void> {
    const { uncompressedSize } = this.#entry(name);
    const write = this.#parser(name, handler);
    const decoder = new TextDecoder("utf-8", { fatal: true });
    let size = 0;
    try {
      for await (const block of this.blocks(name)) {
        size += block.length;
        write(decoder.decode(block, { stream: true }));
        yield size / uncompressedSize;
      }
      write(null);
    } catch (cause) {
      throw this.#damaged(name, cause);
    }
  }

  /** The part's bytes, inflated. Their checksum is checked after the last. */
  async *blocks(name: string, chunkSize = 64 * 1024): AsyncGenerator<Buffer, void> {
    const entry = this.#entry(name);
    try {
      yield* blocksOfEntry(this.#zip, entry, chunkSize);
    } catch (cause) {
      throw this.#damaged(name, cause);
    }
  }

  #damaged(name: string, cause: unknown): BatchError {
    if (cause instanceof BatchError) return cause;
    const reason = `its part ${name} is damaged (${messageOf(cause)}). Fetch or save the workbook again.`;
    return unreadableFile(this.path, reason, { cause });
  }

  #entry(name: string): yauzl.Entry {
    const entry = this.#entries.get(name.toLowerCase());
    if (!entry)
      throw unreadableFile(
        this.path,
        `it is a zip file with no ${name}. Save it as an xlsx workbook, or name the workbook in it with \`member\`.`,
      );
    const { compressedSize, uncompressedSize } = entry;
    checkExpansion(`${this.path}: its part ${name}`, compressedSize, uncompressedSize, this.#options.maxExpansion);
    return entry;
  }

  #parser(part: string, handler: PartHandler): (text: string | null) => void {
    const limit = new SizeLimit(this.#options.maxRecordSize, () => handler.origin?.() ?? { source: this.path });
    const sax = new SaxesParser();
    let [depth, recordDepth, recordEnd, written] = [0, 0, -1, 0];
    sax.on("opentag", (tag) => {
      const name = localName(tag.name);
      if (++depth > MAX_DEPTH) {
        throw new BatchError(
          "NESTED_TOO_DEEP",
          `${this.path}: ${part} is nested deeper than the limit of ${MAX_DEPTH}.`,
        );
      }
      if (recordDepth === 0 && name === handler.record) recordDepth = depth;
      handler.open(name, tag.attributes);
    });
    sax.on("closetag", (tag) => {
      if (recordDepth === depth--) [recordDepth, recordEnd] = [0, sax.position];
      if (recordDepth === 0) limit.moveTo(sax.position);
      handler.close?.(localName(tag.name));
    });
    sax.on("text", (text) => handler.text?.(text));
    sax.on("cdata", (text) => handler.text?.(text));
    const feed = (text: string): void => {
      sax.write(text);
      limit.afterPiece(text, (written += text.length));
    };
    const endTag = `</${handler.record}>`;
    return (text) => {
      if (text === null) return void sax.close();
      if (!handler.takePlain) return feed(text);
      for (let at = 0; at < text.length;) {
        if (recordEnd === written) at = handler.takePlain(text, at);
        const end = text.indexOf(endTag, at);
        feed(text.slice(at, (at = end < 0 ? text.length : end + endTag.length)));
      }
    };
  }
}
