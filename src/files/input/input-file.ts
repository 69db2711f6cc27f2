import { constants as zlib } from "node:zlib";
import { inputsOf, type InputContent, type OpenedInput } from "../../domain/inputs.ts";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { closeOnError, settled } from "../../runtime/awaitable.ts";
import { blocksIn, digestFor, digestOf, lastSegmentOf, type Digest } from "../../stores/digest.ts";
import type { OpenFile } from "../../stores/file-store.ts";
import { versionAt } from "../../stores/inputs.ts";
import { LocalFile } from "../../stores/local-store.ts";
import { isRemote, nameOf, placeOf, shown } from "../../stores/paths.ts";
import { storeOf } from "../../stores/store-of.ts";
import type { Bytes } from "./bytes.ts";
import { ChangeWatch, type Extent, type Watch } from "./change-watch.ts";
import { downloaded } from "./downloaded-file.ts";
import { inflateMembers } from "./gzip-members.ts";
import { unreadableFile } from "./input-errors.ts";
import { RemoteWatch } from "./remote-watch.ts";

/** How much of a file has been consumed, and the digest of those bytes. Both are of gzip's content. */
export interface BytePosition {
  readonly offset: number;
  readonly hash: string;
  /** Of a remote file, if an equal one proves that it has not changed. */
  readonly version?: string;
  /** Unless that file is gzip: the {@link Digest.chain} from which a restart goes on, with no need of the bytes before. */
  readonly chain?: string;
}

export interface OpenOptions {
  readonly bufferSize?: number | undefined;
  /** The bytes before this are neither read nor hashed. Only a file that is not gzip can have one. */
  readonly start?: number;
  /** For a caller that uses {@link InputFile.cut}, and still wants the digest of the whole. */
  readonly cuts?: boolean;
  /** The position, counted from `start`, that the caller will consume up to. The file may open anywhere before that. */
  readonly resume?: BytePosition | undefined;
  /** For a caller that reads {@link InputFile.bytes} once it has consumed the whole. */
  readonly atRandom?: boolean | undefined;
  /** Whether {@link InputFile.digest} will be asked for, unless the version proves the content. */
  readonly isVerified?: boolean | undefined;
}

const BUFFER_SIZE = 512 * 1024;

const GZIP_MAGIC = Buffer.of(0x1f, 0x8b, 0x08);

/** Where reading begins. */
interface Start {
  readonly offset: number;
  readonly chain?: string | undefined;
  /** The first bytes, if they have been read to see whether it is gzip. */
  readonly head?: Buffer;
}

/** Whether the file's version proves that the consumed bytes are as they were, so that they need not be read again. */
function isAsResumed(file: OpenFile, { resume }: OpenOptions): boolean {
  return resume?.chain !== undefined && resume.version === versionAt(file) && !file.isWeak;
}

/**
 * The bytes of one file, as far as it reached when it was opened, and inflated if it is gzip.
 *
 * A format looks at {@link pending}, calls {@link fill} for more, and calls {@link consume} for the bytes of the
 * records that it hands over. Only consumed bytes are in the position, so all the others may be mended.
 */
export class InputFile implements OpenedInput {
  /** The path as the user gave it, or the URL without its credentials. */
  readonly path: string;
  /** The size as it is stored. */
  readonly size: number;
  /** For formats that read at random. */
  readonly bytes: Bytes;
  readonly isGzip: boolean;
  readonly isWeak: boolean;
  readonly #file: OpenFile;
  /** Whether its positions name its version. */
  readonly #isVersioned: boolean;
  readonly #blocks: AsyncGenerator<Buffer, void>;
  #ahead: Promise<IteratorResult<Buffer, void>>;
  #window = Buffer.alloc(0);
  #pending = this.#window;
  #ended = false;
  #offset: number;
  #readFromStore: number;
  #hash: Digest;
  /** Of the stored bytes, where the position's hash is not. */
  readonly #storedHash: Digest | undefined;
  readonly #watch: Watch;
  /** The block that is read and not yet pending. */
  #waiting: Buffer | undefined;
  #place: string | undefined;
  #unwatch: (() => void) | undefined;

  private constructor(file: OpenFile, { offset, chain, head = Buffer.alloc(0) }: Start, options: OpenOptions) {
    const { bufferSize = BUFFER_SIZE, start = 0, cuts } = options;
    this.#file = file;
    this.#offset = this.#readFromStore = offset;
    this.path = shown(file.path);
    this.size = file.size;
    this.isGzip = head.equals(GZIP_MAGIC) || /\.gz$/i.test(nameOf(file.path));
    this.isWeak = file.isWeak ?? false;
    this.#isVersioned = isRemote(file.path) && !file.isWeak && file.version !== "";
    this.#hash = digestFor(file.path, chain);
    this.#storedHash = this.isGzip || cuts ? digestFor(file.path) : undefined;
    const watch: Watch = (this.#watch =
      file instanceof LocalFile
        ? new ChangeWatch(file, () => this.#readSince(start))
        : new RemoteWatch(file, () => this.#ended && this.#pending.length === 0));
    this.bytes = { size: file.size, read: (into, at) => file.read(into, at).finally(() => watch.readAtRandom?.()) };
    this.#blocks = this.isGzip ? this.#inflate(bufferSize, head) : this.#readBlocks(bufferSize, head);
    this.#ahead = this.#readAhead();
  }

  static async open(path: string, scope: StepScope, options: OpenOptions = {}): Promise<InputFile> {
    return closeOnError(await storeOf(path, scope).open(path), async (file) => {
      const isReadTwice = (options.atRandom && !isAsResumed(file, options)) || (options.isVerified && file.isWeak);
      if (!isRemote(path) || !isReadTwice) return InputFile.#of(file, options);
      return closeOnError(await downloaded(file, scope.signal), (copy) => InputFile.#of(copy, options));
    });
  }

  /** Bytes that are not stored as they are, such as a member of a zip. Whatever holds them is bound and watched instead. */
  static over(name: string, bytes: Bytes, options: OpenOptions = {}): Promise<InputFile> {
    const file: OpenFile = {
      path: name,
      size: bytes.size,
      version: "",
      modified: 0,
      read: (into, at) => bytes.read(into, at),
      currentVersion: () => "",
      close: async () => {},
    };
    return InputFile.#of(file, options);
  }

  static async #of(file: OpenFile, options: OpenOptions): Promise<InputFile> {
    const { start = 0, resume } = options;
    if (resume && isAsResumed(file, options)) {
      return new InputFile(file, { offset: start + lastSegmentOf(resume.offset), chain: resume.chain }, options);
    }
    if (start > 0) return new InputFile(file, { offset: start }, options);
    const head = Buffer.alloc(Math.min(GZIP_MAGIC.length, file.size));
    return new InputFile(
      file,
      { offset: 0, head: head.subarray(0, head.length && (await file.read(head, 0))) },
      options,
    );
  }

  get version(): string {
    return this.#watch.version;
  }

  get place(): string {
    return (this.#place ??= placeOf(this.path));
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
    this.#waiting = undefined;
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

  /** Consumes the rest, and gives a copy of each block. */
  async *consumeBlocks(signal: AbortSignal): AsyncGenerator<Buffer> {
    do {
      signal.throwIfAborted();
      const block = Buffer.from(this.#pending);
      this.consume(block.length);
      yield block;
    } while (await this.fill());
  }

  position(): BytePosition {
    const position = { offset: this.#offset, hash: this.#hash.value };
    if (!this.#isVersioned) return position;
    return { ...position, version: this.version, ...(!this.isGzip && { chain: this.#hash.chain }) };
  }

  /** The position, after which the hash starts anew. */
  cut(): BytePosition {
    const position = { offset: this.#offset, hash: this.#hash.value };
    this.#hash = digestFor(this.path);
    return position;
  }

  progress(): number {
    if (this.size === 0) return 1;
    if (!this.isGzip) return this.#offset / this.size;
    return (this.#readFromStore / this.size) * (this.#offset / (this.#offset + this.#pending.length || 1));
  }

  digest(): Promise<string> {
    return digestOf(blocksIn(this.#file), digestFor(this.path));
  }

  /** What the file held, once all of it is consumed. Fails if it has changed since it was opened. */
  async content(): Promise<InputContent> {
    const { size } = this;
    const digest = this.#readSince(0).hash;
    await this.#watch.verify();
    return { size, version: this.version, digest };
  }

  /**
   * Keeps the step from committing anything more once the file differs in what has been read, or from what another
   * step had. The reader of a `part` minds only that.
   */
  watchIn(scope: StepScope, part?: Extent): void {
    const [inputs, watch] = [inputsOf(scope), this.#watch];
    const { place, size } = this;
    if (watch instanceof ChangeWatch) {
      if (part) watch.expected = () => part;
      else watch.onVersion = (version) => inputs?.verify({ place, size, version, digest: () => this.digest() });
    }
    this.#unwatch = inputs?.watch(watch.beforeCommit);
  }

  async close(): Promise<void> {
    await this.#watch.close();
    this.#unwatch?.();
    // This first, since it ends a read that may be waiting for a server.
    await this.#file.close();
    await settled(this.#blocks.return());
  }

  /** All that has been read from the store. */
  #readSince(offset: number): Extent {
    const hash =
      this.#storedHash ??
      this.#hash
        .copy()
        .update(this.#pending)
        .update(this.#waiting ?? Buffer.alloc(0));
    return { offset, size: this.#readFromStore - offset, hash: hash.value };
  }

  #readAhead(): Promise<IteratorResult<Buffer, void>> {
    const next = this.#blocks.next();
    // A failure surfaces in the fill that needs the block.
    next.catch(() => undefined);
    return next;
  }

  /** Each block is good until the next is asked for. `head` is not read again, since a step back may cost a request. */
  async *#readBlocks(bufferSize: number, head: Buffer): AsyncGenerator<Buffer, void> {
    const buffer = Buffer.allocUnsafeSlow(Math.min(bufferSize, this.size));
    while (this.#readFromStore < this.size) {
      const at = this.#readFromStore;
      const wanted = buffer.subarray(0, this.size - at);
      let length = head.subarray(at).copy(wanted);
      if (length < wanted.length) length += await this.#file.read(wanted.subarray(length), at + length);
      if (length === 0) throw this.#watch.changed();
      this.#readFromStore += length;
      const block = (this.#waiting = buffer.subarray(0, length));
      this.#storedHash?.update(block);
      await this.#watch.readTo(this.#readFromStore);
      yield block;
    }
  }

  /** The content of a gzip stream of one or more members. */
  async *#inflate(bufferSize: number, head: Buffer): AsyncGenerator<Buffer, void> {
    const blocks = this.#readBlocks(Math.ceil(bufferSize / 8), head);
    try {
      yield* inflateMembers(blocks, Math.max(Math.ceil(bufferSize / 2), zlib.Z_MIN_CHUNK));
    } catch (cause) {
      if (cause instanceof BatchError) throw cause;
      const advice = "If it is cut short or damaged, fetch it again and run the job again.";
      throw unreadableFile(this.path, `it cannot be inflated as gzip (${messageOf(cause)}). ${advice}`, { cause });
    }
  }
}
