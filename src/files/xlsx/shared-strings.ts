import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { TextRuns } from "./cell-values.ts";
import type { ZipParts } from "./zip-parts.ts";

/** About how many bytes of texts stay in memory. They are the first, which are the ones that repeat most. */
const IN_MEMORY = 12 * 1024 * 1024;
const STRING_OVERHEAD = 32;

/** An offset takes this many bytes. */
const OFFSET = 6;

/** The texts that cells refer to by number. Most of a large table goes to temporary files, so memory stays flat. */
export class SharedStrings {
  readonly #resident: string[] = [];
  #residentSize = 0;
  /** The other texts end to end, and the offsets before and after each. */
  #spill: { readonly texts: SpillFile; readonly offsets: SpillFile } | undefined;

  static async read(part: string | undefined, parts: ZipParts, signal: AbortSignal): Promise<SharedStrings> {
    const [strings, runs] = [new SharedStrings(), new TextRuns()];
    const close = (name: string): void => (name === "si" ? strings.#add(runs.take()) : runs.close(name));
    const handler = { record: "si", open: runs.open.bind(runs), text: runs.add.bind(runs), close };
    try {
      if (part) await parts.parse(part, handler, signal);
    } catch (error) {
      strings.close();
      throw error;
    }
    return strings;
  }

  get(index: number): string | undefined {
    if (index < this.#resident.length || !this.#spill) return this.#resident[index];
    const { texts, offsets } = this.#spill;
    const at = (index - this.#resident.length) * OFFSET;
    if (!Number.isInteger(index) || at + 2 * OFFSET > offsets.size) return undefined;
    const pair = offsets.read(at, at + 2 * OFFSET);
    return texts.read(pair.readUIntLE(0, OFFSET), pair.readUIntLE(OFFSET, OFFSET)).toString("utf16le");
  }

  close(): void {
    this.#spill?.texts.close();
    this.#spill?.offsets.close();
    this.#spill = undefined;
  }

  #add(text: string): void {
    const bytes = Buffer.from(text, "utf16le");
    if ((this.#residentSize += bytes.length + STRING_OVERHEAD) <= IN_MEMORY) {
      // This is a copy. The parser's own string would keep all the XML that it was cut from alive.
      this.#resident.push(bytes.toString("utf16le"));
      return;
    }
    const { texts, offsets } = (this.#spill ??= { texts: new SpillFile(), offsets: new SpillFile() });
    if (offsets.size === 0) offsets.append(Buffer.alloc(OFFSET));
    texts.append(bytes);
    const end = Buffer.allocUnsafe(OFFSET);
    end.writeUIntLE(texts.size, 0, OFFSET);
    offsets.append(end);
  }
}

const WRITE_SIZE = 64 * 1024;

/** Small enough that reading at random is cheap, and large enough that reading in order seldom calls the system. */
const READ_SIZE = 4096;

/** Bytes that are appended and then read at random, in a file that has no name and so goes with the process. */
class SpillFile {
  size = 0;
  readonly #fd: number;
  readonly #waiting: Buffer[] = [];
  #written = 0;
  #window = Buffer.allocUnsafeSlow(READ_SIZE);
  #start = 0;
  #end = 0;

  constructor() {
    const path = join(tmpdir(), `batchwright-${randomUUID()}`);
    this.#fd = openSync(path, "wx+", 0o600);
    unlinkSync(path);
  }

  append(bytes: Buffer): void {
    this.#waiting.push(bytes);
    this.size += bytes.length;
    if (this.size - this.#written >= WRITE_SIZE) this.#flush();
  }

  /** The bytes are good until the next call. */
  read(start: number, end: number): Buffer {
    if (start < this.#start || end > this.#end) {
      if (this.#written < this.size) this.#flush();
      if (end - start > this.#window.length) this.#window = Buffer.allocUnsafeSlow(end - start);
      this.#start = start;
      this.#end = start + readSync(this.#fd, this.#window, 0, Math.max(end - start, READ_SIZE), start);
    }
    return this.#window.subarray(start - this.#start, end - this.#start);
  }

  close(): void {
    closeSync(this.#fd);
  }

  #flush(): void {
    writeFileSync(this.#fd, Buffer.concat(this.#waiting.splice(0)));
    this.#written = this.size;
  }
}
