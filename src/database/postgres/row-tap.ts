import type { Readable } from "node:stream";
import { DataRows, HEADER } from "./data-rows.ts";
import type { ResultRows } from "./result-rows.ts";

/** How the answer to a pipeline starts: with the completion of a Parse, a Bind or a Close. */
const FIRST_MESSAGES = ["1", "2", "3"].map((type) => Buffer.from(`${type}\0\0\0\x04`));

type Listener = (bytes: Buffer) => void;

/**
 * Takes the rows of a result off the socket before pg sees them, and passes every other message on, in order. pg makes
 * an event and an array for each row and a call into the runtime for each field, which is most of an export's time.
 */
export class RowTap {
  readonly #socket: Readable;
  readonly #result: ResultRows;
  readonly #listeners: readonly Listener[];
  /** The start of a message, and how many bytes of it are still to come at the least. */
  #held: Buffer[] = [];
  #missing = 0;
  #isInStep = false;
  #isRemoved = false;

  /** No other pipeline may be under way. */
  constructor(socket: Readable, result: ResultRows) {
    this.#socket = socket;
    this.#result = result;
    this.#listeners = socket.listeners("data") as Listener[];
    socket.on("data", this.#take);
    for (const listener of this.#listeners) socket.off("data", listener);
  }

  /** Gives the socket back to pg, with the start of any message that has come only in part. */
  remove(): void {
    if (this.#isRemoved) return;
    this.#isRemoved = true;
    for (const listener of this.#listeners) this.#socket.on("data", listener);
    this.#socket.off("data", this.#take);
    for (const bytes of this.#held.splice(0)) this.#passOn(bytes);
  }

  readonly #take = (arrived: Buffer): void => {
    // The server may speak unasked, and pg may hold half of such a message. Then all of this result is left to pg.
    this.#isInStep ||= FIRST_MESSAGES.some((first) => first.equals(arrived.subarray(0, HEADER)));
    if (!this.#isInStep) this.remove();
    let rest = arrived;
    // Only the message that was cut is copied to be made whole.
    while (this.#held.length > 0 && rest.length > 0) {
      const part = rest.subarray(0, this.#missing);
      rest = rest.subarray(part.length);
      this.#held.push(part);
      this.#missing -= part.length;
      if (this.#missing === 0) this.#read(Buffer.concat(this.#held.splice(0)));
    }
    if (rest.length > 0) this.#read(rest);
    const { meter, rows, failure } = this.#result;
    if (!meter?.drain || !meter.isFull || failure || this.#isRemoved) return;
    meter.bytes = 0;
    this.#socket.pause();
    void meter.drain(rows.splice(0)).then(() => this.#socket.resume());
  };

  /** `bytes` starts with a message. */
  #read(bytes: Buffer): void {
    const messages = new DataRows(bytes);
    for (let at = 0; at < bytes.length;) {
      if (this.#isRemoved) return this.#passOn(bytes.subarray(at));
      at = messages.addRows(at, this.#result);
      if (at === bytes.length) return;
      const end = messages.endOf(at);
      if (end > bytes.length) [this.#held, this.#missing] = [[bytes.subarray(at)], end - bytes.length];
      else this.#passOn(bytes.subarray(at, end));
      at = end;
    }
  }

  #passOn(bytes: Buffer): void {
    for (const listener of this.#listeners) listener(bytes);
  }
}
