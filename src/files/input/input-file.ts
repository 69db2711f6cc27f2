import { createHash } from "node:crypto";
import { constants, open, type FileHandle } from "node:fs/promises";
import { pipeline } from "node:stream";
import { constants as zlib, createGunzip } from "node:zlib";
import { BatchError, InputChangedError, messageOf } from "../../errors/errors.ts";
import { closeOnError, settled } from "../../runtime/awaitable.ts";
import { unreadableFile } from "./input-errors.ts";

/** How much of a file has been consumed, and the start of those bytes' SHA-256. Both are of gzip's content. */
export interface BytePosition {
  readonly offset: number;
  readonly hash: string;
}

const BUFFER_SIZE = 512 * 1024;

const GZIP_MAGIC = Buffer.of(0x1f, 0x8b, 0x08);

/**
 * The bytes of one file, as far as it reached when it was opened, and inflated if it is gzip.
 *
 * A format looks at {@link pending}, calls {@link fill} for more, and calls {@link consume} for the bytes of the
 * records that it hands over. Only consumed bytes are in the position, so all the others may be mended.
 */
export class InputFile {
  /** The path as the user gave it. */
  readonly path: string;
  /** The size on disk. */
  readonly size: number;
  /** For formats that read at random. */
  readonly handle: FileHandle;
  readonly isGzip: boolean;
  readonly #blocks: AsyncGenerator<Buffer, void>;
  #ahead: Promise<IteratorResult<Buffer, void>>;
  #window = Buffer.alloc(0);
  #pending = this.#window;
  #ended = false;
  #offset: number;
  #readFromDisk: number;
  #hash = createHash("sha256");

  private constructor(path: string, handle: FileHandle, size: number, head: Buffer, bufferSize: number, start: number) {
    this.#offset = this.#readFromDisk = start;
    this.path = path;
    this.handle = handle;
    this.size = size;
    this.isGzip = head.equals(GZIP_MAGIC) || /\.gz$/i.test(path);
    this.#blocks = this.isGzip ? this.#inflate(bufferSize) : this.#readBlocks(bufferSize);
    this.#ahead = this.#readAhead();
  }

  /** The bytes before `start` are neither read nor hashed. Only a file that is not gzip can have one. */
  static async open(path: string, bufferSize = BUFFER_SIZE, start = 0): Promise<InputFile> {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer before it could be refused.
    const handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK).catch((cause: unknown) => {
      throw unreadableFile(path, `it cannot be opened (${messageOf(cause)}).`, { cause });
    });
    return closeOnError(handle, async () => {
      const stats = await handle.stat();
      if (!stats.isFile())
        throw unreadableFile(path, "it is not a regular file, so a restart could not read it again.");
      const { buffer } = await handle.read(Buffer.alloc(GZIP_MAGIC.length), 0, GZIP_MAGIC.length, 0);
      return new InputFile(path, handle, stats.size, buffer, bufferSize, start);
    });
  }

  /** The bytes that are read and not yet consumed. The next {@link fill} may overwrite this view of them. */
  get pending(): Buffer {
    return this.#pending;
  }

  /** Whether {@link pending} holds all that is left. */
  get ended(): boolean {
    return this.#ended;
  }

  /** Where in the file {@link pending} starts. */
  get offset(): number {
    return this.#offset;
  }

  /** Adds the next block to {@link pending}. Resolves to false at the end of the file. */
  async fill(): Promise<boolean> {
    const { done, value: block } = await this.#ahead;
    if (done) {
      this.#ended = true;
      return false;
    }
    const kept = this.#pending;
    const length = kept.length + block.length;
    let start = kept.byteOffset - this.#window.byteOffset;
    if (start + length > this.#window.length) {
      if (length > this.#window.length) this.#window = Buffer.allocUnsafeSlow(2 * length);
      kept.copy(this.#window, (start = 0));
    }
    block.copy(this.#window, start + kept.length);
    this.#pending = this.#window.subarray(start, start + length);
    this.#ahead = this.#readAhead();
    return true;
  }

  /** Fills until `length` bytes are pending, or the file ends. */
  async fillTo(length: number): Promise<void> {
    while (this.#pending.length < length && (await this.fill()));
  }

  /** Moves the position past the first `length` pending bytes. */
  consume(length: number): void {
    const bytes = this.#pending.subarray(0, length);
    this.#hash.update(bytes);
    this.#offset += bytes.length;
    this.#pending = this.#pending.subarray(bytes.length);
  }

  /** Consumes everything up to `offset`, or to the end of the file if that comes first. */
  async consumeTo(offset: number, signal?: AbortSignal): Promise<void> {
    do {
      signal?.throwIfAborted();
      this.consume(Math.min(offset - this.#offset, this.#pending.length));
    } while (this.#offset < offset && (await this.fill()));
  }

  position(): BytePosition {
    return { offset: this.#offset, hash: this.#hash.copy().digest().toString("base64url", 0, 16) };
  }

  /** The position, after which the hash starts anew. */
  cut(): BytePosition {
    const position = this.position();
    this.#hash = createHash("sha256");
    return position;
  }

  progress(): number {
    if (this.size === 0) return 1;
    if (!this.isGzip) return this.#offset / this.size;
    return (this.#readFromDisk / this.size) * (this.#offset / (this.#offset + this.#pending.length || 1));
  }

  /** Fails if the file has grown or shrunk since it was opened, as one does that is still being delivered. */
  async checkSize(): Promise<void> {
    const { size } = await this.handle.stat();
    if (size !== this.size) throw this.#resized(size);
  }

  async close(): Promise<void> {
    await settled(this.#blocks.return());
    await this.handle.close();
  }

  #readAhead(): Promise<IteratorResult<Buffer, void>> {
    const next = this.#blocks.next();
    // A failure surfaces in the fill that needs the block.
    next.catch(() => undefined);
    return next;
  }

  /** Each block is good until the next is asked for. */
  async *#readBlocks(bufferSize: number): AsyncGenerator<Buffer, void> {
    const buffer = Buffer.allocUnsafeSlow(Math.min(bufferSize, this.size));
    while (this.#readFromDisk < this.size) {
      const wanted = Math.min(buffer.length, this.size - this.#readFromDisk);
      const { bytesRead } = await this.handle.read(buffer, 0, wanted, this.#readFromDisk);
      if (bytesRead === 0) throw this.#resized((await this.handle.stat()).size);
      this.#readFromDisk += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  }

  /** The content of a gzip stream of one or more members. */
  async *#inflate(bufferSize: number): AsyncGenerator<Buffer, void> {
    const blocks = this.#readBlocks(Math.ceil(bufferSize / 8));
    async function* copies(): AsyncGenerator<Buffer> {
      for await (const block of blocks) yield Buffer.from(block);
    }
    try {
      const gunzip = createGunzip({ chunkSize: Math.max(Math.ceil(bufferSize / 2), zlib.Z_MIN_CHUNK) });
      // An error destroys the last stream, and so reaches whoever iterates over it.
      yield* pipeline(copies, gunzip, () => undefined);
    } catch (cause) {
      if (cause instanceof BatchError) throw cause;
      const advice = "If it is cut short or damaged, fetch it again and run the job again.";
      throw unreadableFile(this.path, `it cannot be inflated as gzip (${messageOf(cause)}). ${advice}`, { cause });
    }
  }

  #resized(size: number): InputChangedError {
    return new InputChangedError(
      `${this.path} had ${this.size} bytes when it was opened and has ${size} now, so something is still writing it. ` +
        "Run the job again once the file is complete.",
    );
  }
}
