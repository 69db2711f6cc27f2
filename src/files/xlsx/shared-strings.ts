import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { TextRuns } from "./text-runs.ts";
import type { ZipParts } from "./zip-parts.ts";

/** In bytes of the table: a page, and the pages that stay in memory. The first texts are the ones that repeat most. */
const PAGE = 4096;
const IN_MEMORY = 4 * 1024 * 1024;
const CACHED_PAGES = 256;

interface Page {
  /** The index of its first text. */
  readonly first: number;
  readonly offset: number;
  readonly size: number;
}

/** The texts that cells refer to by number. A large table goes to a temporary file, so that memory stays flat. */
export class SharedStrings {
  readonly #resident: string[] = [];
  readonly #pages: Page[] = [];
  readonly #cache = new Map<Page, readonly string[]>();
  #filling: string[] = [];
  #fillingSize = 0;
  #count = 0;
  #size = 0;
  #fd: number | undefined;

  static async read(part: string | undefined, parts: ZipParts, signal: AbortSignal): Promise<SharedStrings> {
    const [strings, runs] = [new SharedStrings(), new TextRuns()];
    const close = (name: string): void => (name === "si" ? strings.#add(runs.take()) : runs.close(name));
    const handler = { record: "si", open: (name: string) => runs.open(name), text: runs.add.bind(runs), close };
    try {
      if (part) await parts.parse(part, handler, signal);
      strings.#endPage();
    } catch (error) {
      strings.close();
      throw error;
    }
    return strings;
  }

  get(index: number): string | undefined {
    if (index < this.#resident.length) return this.#resident[index];
    let [low, high] = [0, this.#pages.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >>> 1;
      if ((this.#pages[middle]?.first ?? 0) <= index) low = middle;
      else high = middle - 1;
    }
    const page = this.#pages[low];
    return page && (this.#cache.get(page) ?? this.#load(page))[index - page.first];
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #add(text: string): void {
    this.#filling.push(text);
    this.#fillingSize += text.length + 3;
    if (this.#fillingSize >= PAGE) this.#endPage();
  }

  #endPage(): void {
    const json = JSON.stringify(this.#filling);
    if (this.#size < IN_MEMORY) {
      // These are copies. The parser's own strings would keep all the XML that they were cut from alive.
      this.#resident.push(...(JSON.parse(json) as string[]));
    } else {
      const [bytes, last] = [Buffer.from(json), this.#pages.at(-1)];
      writeFileSync((this.#fd ??= namelessFile()), bytes);
      this.#pages.push({ first: this.#count, offset: last ? last.offset + last.size : 0, size: bytes.length });
    }
    this.#count += this.#filling.length;
    this.#size += json.length;
    [this.#filling, this.#fillingSize] = [[], 0];
  }

  #load(page: Page): readonly string[] {
    const bytes = Buffer.allocUnsafe(page.size);
    readSync(this.#fd ?? -1, bytes, 0, page.size, page.offset);
    const texts = JSON.parse(bytes.toString()) as string[];
    if (this.#cache.size >= CACHED_PAGES) this.#cache.clear();
    if (page.size <= 16 * PAGE) this.#cache.set(page, texts);
    return texts;
  }
}

/** A file that nobody else can open, and that goes with the process, however that ends. */
function namelessFile(): number {
  const path = join(tmpdir(), `batchwright-${randomUUID()}`);
  const fd = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return fd;
}
