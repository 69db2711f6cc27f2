import { settled } from "../../runtime/awaitable.ts";
import type { Piece } from "./staging.ts";

/** What an early upload needs of its output. */
export interface EarlySetup<Result> {
  /** The size of what earlier epochs have written, and those bytes. */
  readonly start: number;
  readonly earlier: AsyncIterable<Buffer>;
  /** This epoch's bytes, from the repository. */
  read(start: number, end: number): AsyncIterable<Buffer>;
  upload(blocks: AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<Result>;
}

/** An upload that falls further behind than this reads the rest from the repository. */
const MAX_WAITING_BYTES = 4 * 2 ** 20;

const CLOSE_GRACE_MS = 10_000;

/**
 * Uploads a file while its chunks are still being written, so that the seal need not read it all back. The step never
 * waits for it and never fails with it: if it has not sent exactly the finished file, that is uploaded anew.
 */
export class EarlyUpload<Result> {
  readonly #abort = new AbortController();
  readonly #result: Promise<Result>;
  readonly #waiting: Piece[] = [];
  #waitingBytes = 0;
  /** How far the file can be read from the repository. */
  #readable = 0;
  #hasEnded = false;
  #isClosed = false;
  #wake = (): void => {};

  constructor(setup: EarlySetup<Result>) {
    this.#result = setup.upload(this.#blocks(setup), this.#abort.signal);
    void settled(this.#result);
  }

  /** Takes a chunk's pieces. All chunks before that one must be readable. */
  add(pieces: readonly Piece[]): void {
    this.#readable = pieces[0]?.offset ?? this.#readable;
    for (const piece of pieces) if (this.#waitingBytes < MAX_WAITING_BYTES) this.#enqueue(piece);
    this.#wake();
  }

  /** Ends the file, of `size` bytes, with `tail`. All chunks must be readable. */
  end(size: number, tail: Uint8Array): Promise<Result> {
    this.#readable = size - tail.length;
    this.#enqueue({ index: 0, offset: this.#readable, bytes: tail, ends: true });
    this.#hasEnded = true;
    this.#wake();
    return this.#result;
  }

  /** Gives the upload up, unless it is done. A store removes what it has of one that fails. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#wake();
    // A request that is cut short may leave something whose name only its reply would have told.
    const timer = setTimeout(() => this.#abort.abort(), CLOSE_GRACE_MS);
    await settled(this.#result);
    clearTimeout(timer);
  }

  #enqueue(piece: Piece): void {
    this.#waiting.push(piece);
    this.#waitingBytes += piece.bytes.length;
  }

  async *#blocks(setup: EarlySetup<Result>): AsyncGenerator<Uint8Array> {
    yield* setup.earlier;
    for (let at = setup.start; !this.#hasEnded || this.#waiting.length > 0;) {
      if (this.#isClosed) throw new Error("Its writer was closed.");
      const [next] = this.#waiting;
      const gapEnd = Math.min(next?.offset ?? Infinity, this.#readable);
      if (at < gapEnd) {
        yield* setup.read(at, gapEnd);
        at = gapEnd;
      } else if (next && next.offset <= at) {
        this.#waiting.shift();
        this.#waitingBytes -= next.bytes.length;
        at += next.bytes.length;
        yield next.bytes;
      } else {
        await new Promise<void>((wake) => (this.#wake = wake));
      }
    }
  }
}
