import { InputChangedError } from "../../errors/errors.ts";
import { closeAfter, settled, type Awaitable } from "../../runtime/awaitable.ts";
import { blocksIn, Digest, digestOf } from "../../stores/digest.ts";
import { stateOfClosed, stateOfOpen, type FileState } from "../../stores/local-files.ts";
import { LocalFile } from "../../stores/local-store.ts";

/** Some bytes of a file: where they start, how many they are, and their hash. */
export interface Extent {
  readonly offset: number;
  readonly size: number;
  readonly hash: string;
}

/** Keeps a step from committing what it has read from a file that has changed. */
export interface Watch {
  /** The last in which the file was found to hold what has been read. */
  readonly version: string;
  /** Is told of each block, before a format sees it. */
  readTo(offset: number): Awaitable<void>;
  readAtRandom?(): void;
  readonly beforeCommit: () => Awaitable<void>;
  /** Rejects if the file has changed. */
  verify(): Awaitable<void>;
  /** The error for a file that has ended early. */
  changed(): Error;
  close(): Promise<void>;
}

/**
 * Notices a write to a local file that is being read, as to one that is still being delivered. A new file that takes its name
 * is none, since the old one is still read whole. Nor is a new time or owner, which only the bytes can tell from a write.
 */
export class ChangeWatch implements Watch {
  version: string;
  /** Called with each later version, whose unread part may differ. It may refuse that. */
  onVersion: ((version: string) => Awaitable<void>) | undefined;
  expected: () => Extent;
  readonly #file: LocalFile;
  #isClosed = false;
  #comparing: Promise<void> | undefined;
  #hasReadMore = false;
  #hasReadAll = false;

  constructor(file: LocalFile, expected: () => Extent) {
    this.#file = file;
    this.version = file.version;
    this.expected = expected;
  }

  readTo(offset: number): void {
    this.#hasReadMore = true;
    this.#hasReadAll = offset >= this.#file.size;
  }

  /** Bytes that were verified after they were read stay good, but for the last, whose line may yet go on. */
  readonly beforeCommit = (): Awaitable<void> => {
    const isDue = this.#hasReadMore || this.#hasReadAll || this.#comparing !== undefined;
    this.#hasReadMore = false;
    return isDue ? this.verify() : undefined;
  };

  /** The usual case is synchronous, since a turn of the event loop costs more than a stat. */
  verify(): Awaitable<void> {
    if (this.#comparing) return this.#comparing.then(() => this.verify());
    const now = this.#isClosed ? stateOfClosed(this.#file) : stateOfOpen(this.#file);
    if (!now || now.version === this.version) return undefined;
    // A failure stays, and so is the answer from now on.
    return (this.#comparing = this.#compare(now).then(() => (this.#comparing = undefined)));
  }

  changed(size = stateOfOpen(this.#file).size): InputChangedError {
    const had = this.#file.size;
    const how =
      size === had ? "has changed since it was opened" : `had ${had} bytes when it was opened and has ${size} now`;
    return new InputChangedError(
      `${this.#file.path} ${how}, so something is still writing it. Run the job again once the file is complete.`,
    );
  }

  /** Lets go of the handle and of the reader's buffers. The file is known by its name from now on. */
  async close(): Promise<void> {
    const extent = this.expected();
    [this.#isClosed, this.onVersion, this.expected] = [true, undefined, () => extent];
    if (this.#comparing) await settled(this.#comparing);
  }

  async #compare(now: FileState): Promise<void> {
    const [{ offset, size, hash }, { onVersion }] = [this.expected(), this];
    const isIntact = async (file: LocalFile): Promise<boolean> =>
      (await digestOf(blocksIn(file, size, offset), new Digest())) === hash;
    const isSame =
      now.size === this.#file.size &&
      (await (this.#isClosed ? closeAfter(await LocalFile.open(this.#file.path), isIntact) : isIntact(this.#file)));
    if (!isSame) throw this.changed(now.size);
    await onVersion?.(now.version);
    this.version = now.version;
  }
}
