import { settled, type Awaitable } from "../../runtime/awaitable.ts";
import type { FileEntry, OpenFile } from "../file-store.ts";
import { Interruption, type Attempt, type Transfers } from "./transfers.ts";

/** How a store gets at one version of a file. */
export interface Ranges {
  /** The bytes from `start` up to `end`, each block good until the next is asked for. It throws in place of giving another version's. */
  range(start: number, end: number, attempt: Attempt): AsyncIterable<Buffer>;
  /** Only where a file can be written in place. */
  currentVersion?(): Promise<string>;
  close?(): Promise<void>;
}

const [SHORTEST_RANGE, PAGE_SIZE] = [64 * 1024, 64 * 1024];
const MOST_AHEAD = 2 * 1024 * 1024;
/** A format that reads at random, as Parquet does, may be going forward in several places. */
const MOST_DOWNLOADS = 8;

/** A file on a server. Each run of reads that follow one another is served by one {@link Download}. */
export class RemoteFile implements OpenFile {
  readonly path: string;
  readonly size: number;
  readonly version: string;
  readonly isWeak: boolean | undefined;
  readonly modified: number;
  readonly #ranges: Ranges;
  readonly #transfers: Transfers;
  /** The one that was used last comes last. */
  readonly #downloads = new Set<Download>();
  #hasReachedEnd: boolean;
  #isClosed = false;

  constructor(entry: FileEntry, ranges: Ranges, transfers: Transfers) {
    ({ path: this.path, size: this.size, version: this.version, isWeak: this.isWeak, modified: this.modified } = entry);
    this.#ranges = ranges;
    this.#transfers = transfers;
    this.#hasReachedEnd = entry.size === 0;
  }

  async read(buffer: Uint8Array, position: number): Promise<number> {
    if (this.#isClosed) throw closed();
    const length = Math.min(buffer.length, this.size - position);
    if (length <= 0) return 0;
    const download =
      [...this.#downloads].findLast((each) => each.leadsTo(position)) ??
      new Download(this, position, this.#ranges, this.#transfers);
    this.#downloads.delete(download);
    for (const each of this.#downloads) if (each.isIdle && this.#downloads.size >= MOST_DOWNLOADS) this.#drop(each);
    this.#downloads.add(download);
    await download.read(buffer.subarray(0, length), position);
    this.#hasReachedEnd ||= position + length === this.size;
    return length;
  }

  /** Every range is checked as it comes, so all that is left to ask is whether the end is still the end. */
  currentVersion(): Awaitable<string> {
    return (this.#hasReachedEnd && this.#ranges.currentVersion?.()) || this.version;
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    for (const each of this.#downloads) this.#drop(each);
    await this.#ranges.close?.();
  }

  #drop(download: Download): void {
    this.#downloads.delete(download);
    download.close();
  }
}

function closed(): Error {
  return new Error("The file has been closed.");
}

/**
 * Fetches a file from some position on, a little ahead of its reader. Each range is seven times all before it, so a
 * long read makes few requests and a short one wastes little. The rest of a range waits in the server.
 */
class Download {
  readonly #start: number;
  readonly #pages: Buffer[] = [];
  readonly #spare: Buffer[] = [];
  readonly #closing = new AbortController();
  /** Where in the file the bytes in the pages start and end. */
  #head: number;
  #tail: number;
  /** How far they should reach. */
  #goal: number;
  /** Where the last read that was asked for ends. */
  #next: number;
  #reads: Promise<void> = Promise.resolve();
  #failure: { readonly error: unknown } | undefined;
  #wakeReader: (() => void) | undefined;
  #wakeFetcher: (() => void) | undefined;

  constructor(file: FileEntry, start: number, ranges: Ranges, transfers: Transfers) {
    this.#start = this.#head = this.#tail = this.#goal = this.#next = start;
    this.#fetch(file, ranges, transfers).catch((error: unknown) => {
      this.#failure = { error };
      this.#wakeReader?.();
    });
  }

  get isIdle(): boolean {
    return this.#head === this.#next || this.#failure !== undefined;
  }

  leadsTo(position: number): boolean {
    return !this.#failure && position >= this.#next && position <= Math.max(this.#next, this.#tail);
  }

  read(buffer: Uint8Array, position: number): Promise<void> {
    this.#next = position + buffer.length;
    const ahead = Math.min(position - this.#start, 4 * buffer.length, MOST_AHEAD);
    this.#goal = Math.max(this.#goal, this.#next + ahead);
    this.#wakeFetcher?.();
    const read = this.#reads.then(() => this.#copy(buffer, position));
    this.#reads = settled(read);
    return read;
  }

  close(): void {
    this.#closing.abort(closed());
    this.#wakeFetcher?.();
  }

  async #copy(buffer: Uint8Array, position: number): Promise<void> {
    const end = position + buffer.length;
    while (this.#head < end) {
      const [page] = this.#pages;
      if (!page || this.#head === this.#tail) {
        if (this.#failure) throw this.#failure.error;
        await new Promise<void>((wake) => (this.#wakeReader = wake));
        continue;
      }
      const offset = (this.#head - this.#start) % PAGE_SIZE;
      const until = Math.min(this.#tail, this.#head < position ? position : end);
      const length = Math.min(PAGE_SIZE - offset, until - this.#head);
      if (this.#head >= position) page.copy(buffer, this.#head - position, offset, offset + length);
      if (offset + length === PAGE_SIZE) this.#spare.push(...this.#pages.splice(0, 1));
      this.#head += length;
    }
  }

  /** A socket's blocks are copied and let go at once. If they waited here, only a full garbage collection would free them. */
  #keep(block: Buffer): void {
    for (let at = 0; at < block.length;) {
      const offset = (this.#tail - this.#start) % PAGE_SIZE;
      if (offset === 0) this.#pages.push(this.#spare.pop() ?? Buffer.allocUnsafeSlow(PAGE_SIZE));
      const length = block.copy(this.#pages.at(-1) as Buffer, offset, at);
      at += length;
      this.#tail += length;
    }
  }

  async #fetch({ path, size }: FileEntry, ranges: Ranges, transfers: Transfers): Promise<void> {
    while (this.#tail < size) {
      await this.#demand();
      const length = Math.max(SHORTEST_RANGE, 7 * (this.#tail - this.#start));
      const end = Math.min(size, Math.max(this.#goal, this.#tail + length));
      await transfers.run("read", path, (attempt) => this.#fetchTo(end, ranges, attempt), this.#closing.signal);
    }
  }

  async #fetchTo(end: number, ranges: Ranges, attempt: Attempt): Promise<void> {
    if (this.#tail === end) return;
    for await (const block of ranges.range(this.#tail, end, attempt)) {
      attempt.signal.throwIfAborted();
      if (this.#tail + block.length > end) throw new Error("the server sent more than was asked for");
      attempt.heard();
      attempt.hasAdvanced = true;
      this.#keep(block);
      this.#wakeReader?.();
      // A range that has come whole is read to its end, which frees its connection for the next request.
      if (this.#tail >= this.#goal && this.#tail < end) await attempt.aside(this.#demand());
    }
    if (this.#tail < end) throw new Interruption("the transfer ended early");
  }

  async #demand(): Promise<void> {
    while (this.#tail >= this.#goal && !this.#closing.signal.aborted)
      await new Promise<void>((wake) => (this.#wakeFetcher = wake));
  }
}
