import type { Readable } from "node:stream";
import type { Row } from "../../domain/sql.ts";
import { rowMaker } from "../row-maker.ts";
import { decodeInteger } from "../values.ts";
import type { Decoder } from "./postgres-decoding.ts";

export interface ResultColumn {
  readonly name: string;
  readonly decode: Decoder | undefined;
}

/** A message is a byte for its type, and a length that counts itself and all that follows. */
const HEADER = 5;
const DATA_ROW = 0x44;

/** V8 makes a slice of a string without copying, which keeps the whole alive. So no whole is longer than this. */
const MAX_SHARED = 1 << 17;

type Listener = (bytes: Buffer) => void;

/**
 * Takes the rows of a result off the socket before pg sees them, and passes every other message on, in order. pg makes
 * an event and an array for each row and a call into the runtime for each field, which is most of an export's time.
 */
export class RowTap {
  #decoders: readonly (Decoder | undefined)[] = [];
  #makeRow = rowMaker([]);
  readonly #socket: Readable;
  readonly #rows: Row[];
  readonly #listeners: readonly Listener[];
  /** The start of a message, and how many bytes of it are still to come at the least. */
  #held: Buffer[] = [];
  #missing = 0;
  #isRemoved = false;

  /** The connection must be idle, so that the next byte starts a message. */
  constructor(socket: Readable, rows: Row[]) {
    this.#socket = socket;
    this.#rows = rows;
    this.#listeners = socket.listeners("data") as Listener[];
    socket.on("data", this.#take);
    for (const listener of this.#listeners) socket.off("data", listener);
  }

  /** Called when the result is described, which is before its first row. */
  describe(columns: readonly ResultColumn[]): void {
    this.#decoders = columns.map(({ decode }) => decode);
    this.#makeRow = rowMaker(columns.map(({ name }) => name));
  }

  /** Gives the socket back to pg. */
  remove(): void {
    if (this.#isRemoved) return;
    this.#isRemoved = true;
    for (const listener of this.#listeners) this.#socket.on("data", listener);
    this.#socket.off("data", this.#take);
  }

  readonly #take = (arrived: Buffer): void => {
    this.#held.push(arrived);
    this.#missing -= arrived.length;
    if (this.#missing > 0) return;
    const bytes = this.#held.length === 1 ? arrived : Buffer.concat(this.#held);
    const text = bytes.length <= MAX_SHARED ? bytes.toString("latin1") : undefined;
    let at = 0;
    while (!this.#isRemoved) {
      const end = at + HEADER > bytes.length ? at + HEADER : at + 1 + int32(bytes, at + 1);
      this.#missing = end - bytes.length;
      if (this.#missing > 0) break;
      if (bytes[at] === DATA_ROW)
        this.#rows.push(this.#makeRow(readFields(bytes, text, at + HEADER + 2, this.#decoders)));
      else this.#passOn(bytes.subarray(at, end));
      at = end;
    }
    this.#held = at < bytes.length ? [bytes.subarray(at)] : [];
    if (this.#isRemoved) this.#held.forEach((rest) => this.#passOn(rest));
  };

  #passOn(bytes: Buffer): void {
    for (const listener of this.#listeners) listener(bytes);
  }
}

/** `text` is `bytes` read as Latin-1, of which a field that is all ASCII is simply a slice. */
function readFields(
  bytes: Buffer,
  text: string | undefined,
  start: number,
  decoders: readonly (Decoder | undefined)[],
): unknown[] {
  const fields = Array<unknown>(decoders.length);
  for (let at = start, index = 0; index < decoders.length; index++) {
    const length = int32(bytes, at);
    at += 4;
    if (length < 0) {
      fields[index] = null;
      continue;
    }
    const end = at + length;
    const decode = decoders[index];
    const natural = decode === Number || decode === decodeInteger ? smallNatural(bytes, at, end) : -1;
    if (natural >= 0) {
      fields[index] = natural;
    } else {
      const isSlice = text !== undefined && isAscii(bytes, at, end);
      const field = isSlice ? text.slice(at, end) : bytes.toString(undefined, at, end);
      fields[index] = decode ? decode(field) : field;
    }
    at = end;
  }
  return fields;
}

function int32(bytes: Buffer, at: number): number {
  return ((bytes[at] ?? 0) << 24) | ((bytes[at + 1] ?? 0) << 16) | ((bytes[at + 2] ?? 0) << 8) | (bytes[at + 3] ?? 0);
}

/** The value of up to nine digits, and -1 for anything else. */
function smallNatural(bytes: Buffer, start: number, end: number): number {
  if (end - start > 9) return -1;
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = (bytes[at] ?? 0) - 48;
    if (digit < 0 || digit > 9) return -1;
    value = value * 10 + digit;
  }
  return value;
}

function isAscii(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if ((bytes[at] ?? 0) > 0x7f) return false;
  return true;
}
