import type { Readable } from "node:stream";
import type { Row } from "../../domain/sql.ts";
import { DatabaseError, messageOf } from "../../errors/errors.ts";
import { utf8Of } from "../../values/byte-scan.ts";
import { memorySize } from "../../values/memory-size.ts";
import { rowMaker, type RowMaker, type RowMeter } from "../rows.ts";
import { decodeInteger, decodeJson } from "../values.ts";
import { loadPg } from "./pg.ts";
import { FIRST_USER_TYPE, type ElementTypes } from "./user-types.ts";

export interface ResultField {
  readonly name: string;
  readonly dataTypeID: number;
}

/** The rows of one result, as they arrive. Nothing here throws, since its caller is the socket's listener. */
export class ResultRows {
  readonly rows: Row[] = [];
  readonly meter: RowMeter | undefined;
  /** For each column. */
  decoders: readonly (Decoder | undefined)[] = [];
  makeRow: RowMaker = () => ({});
  /** Why a value could not be decoded, if one could not. */
  failure: DatabaseError | undefined;
  /** The columns whose types are still to be looked up. Until then their values are text. */
  unknown: readonly ResultField[] = [];
  readonly #elements: ElementTypes;

  constructor(meter: RowMeter | undefined, elements: ElementTypes) {
    this.meter = meter;
    this.#elements = elements;
  }

  /** Called before the first row. */
  describe(columns: readonly ResultField[]): void {
    this.decoders = columns.map(({ dataTypeID }) => decoderOf(dataTypeID, this.#elements));
    this.unknown = columns.filter(({ dataTypeID }) => dataTypeID >= FIRST_USER_TYPE && !this.#elements.has(dataTypeID));
    this.makeRow = rowMaker(columns.map(({ name }) => name));
  }

  addTexts(texts: readonly (string | null)[]): void {
    if (this.meter?.admit(memorySize(texts)) === false) return;
    try {
      const values = this.decoders.map((decode, index) => {
        const text = texts[index] ?? null;
        return decode && text !== null ? decode(text) : text;
      });
      this.rows.push(this.makeRow(values));
    } catch (error) {
      this.fail(error);
    }
  }

  fail(cause: unknown): void {
    if (cause instanceof DatabaseError) this.failure ??= cause;
    const message = `Row ${this.rows.length + 1} of a result has a value that cannot be read: ${messageOf(cause)}`;
    this.failure ??= new DatabaseError("fatal", undefined, message, { cause });
  }
}

type Decoder = (text: string) => unknown;

let known: ReadonlyMap<number, Decoder> | undefined;

/**
 * How to read a type. Any other type stays the server's text, which is exact for numeric, date and time.
 * pg's own parsers round microseconds and numeric arrays, shift dates by the time zone, and can be replaced globally.
 */
export function decoderOf(oid: number, elements: ElementTypes): Decoder | undefined {
  const element = elements.get(oid);
  return element ? arrayOf(decoderOf(element, elements)) : (known ??= decoders()).get(oid);
}

/** What an array of JavaScript would blur stays text: bounds that do not start at 1, and an element that is a JSON array. */
function arrayOf(decode: Decoder = String): Decoder {
  // The type declarations have `arrayParser` as a function, and pg has it as this object.
  const { create } = loadPg().types.arrayParser as unknown as {
    create: (text: string, each: Decoder) => { parse(): unknown };
  };
  const each: Decoder = decode === decodeJson ? (text) => (/^\s*\[/.test(text) ? text : decode(text)) : decode;
  return (text) => (text.startsWith("[") ? text : create(text, each).parse());
}

function decoders(): ReadonlyMap<number, Decoder> {
  const types: [scalar: number[], array: number[], Decoder | undefined][] = [
    [[16], [1000], (text) => text === "t"],
    [[17], [1001], decodeBytes],
    [[20], [1016], decodeInteger],
    [[21, 23, 26, 700, 701], [1005, 1007, 1028, 1021, 1022], Number],
    [[114, 3802], [199, 3807], decodeJson],
    [[1114], [1115], (text) => text.replace(" ", "T")],
    [[1184], [1185], decodeInstant],
    [[1186, 1187], [], decodeIntervals],
    [[], [1003, 1009, 1014, 1015, 1182, 1183, 1231, 2951], undefined],
  ];
  const byOid = new Map<number, Decoder>();
  for (const [scalars, arrays, decode = String] of types) {
    for (const oid of scalars) byOid.set(oid, decode);
    for (const oid of arrays) byOid.set(oid, arrayOf(decode));
  }
  return byOid;
}

function decodeInstant(text: string): string {
  const iso = text.replace(" ", "T");
  return iso.endsWith("+00") ? `${iso.slice(0, -3)}Z` : iso.replace(/[+-]\d\d$/, "$&:00");
}

/** IntervalStyle `sql_standard` prints one minus for both days and time, where any other style would read it for the days alone. */
function decodeIntervals(text: string): string {
  return text.replace(/(?<=^|")-\d+ (?=\d+:)/g, "$&-");
}

/** In either of the forms that `bytea_output` chooses between. */
function decodeBytes(text: string): Buffer {
  if (text.startsWith("\\x")) return Buffer.from(text.slice(2), "hex");
  const unescape = (_: string, code: string): string => (code === "\\" ? code : String.fromCharCode(parseInt(code, 8)));
  return Buffer.from(text.replace(/\\(\\|\d{3})/g, unescape), "latin1");
}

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

/** A message is a byte for its type, and a length that counts itself and all that follows. */
const HEADER = 5;
const DATA_ROW = 0x44;

/** V8 makes a slice of a string without copying, which keeps the whole alive. So no whole is longer than this. */
const MAX_SHARED = 1 << 17;

/** Reads the DataRow messages among some bytes from the server, which has checked that their fields are valid UTF-8. */
class DataRows {
  readonly #bytes: Buffer;
  readonly #view: DataView;
  /** The bytes read as Latin-1, of which a field that is all ASCII is simply a slice. */
  readonly #text: string | undefined;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#text = bytes.length <= MAX_SHARED ? bytes.toString("latin1") : undefined;
  }

  /** Where the message at `at` ends or, if its header is not whole, where that does. */
  endOf(at: number): number {
    return at + HEADER > this.#bytes.length ? at + HEADER : at + 1 + this.#view.getInt32(at + 1);
  }

  /** Adds the whole rows that stand from `start` on to the result, and returns where they end. */
  addRows(start: number, result: ResultRows): number {
    const bytes = this.#bytes;
    const { rows, decoders, makeRow, meter } = result;
    const fields = Array<unknown>(decoders.length).fill(null);
    let at = start;
    for (let end = this.endOf(at); end <= bytes.length && bytes[at] === DATA_ROW; end = this.endOf((at = end))) {
      if (meter?.admit(end - at) === false) continue;
      try {
        this.#readFields(at + HEADER + 2, decoders, fields);
        rows.push(makeRow(fields));
      } catch (error) {
        result.fail(error);
      }
    }
    return at;
  }

  #readFields(start: number, decoders: readonly (Decoder | undefined)[], fields: unknown[]): void {
    const bytes = this.#bytes;
    const view = this.#view;
    const text = this.#text;
    for (let at = start, index = 0; index < decoders.length; index++) {
      const length = view.getInt32(at);
      at += 4;
      if (length < 0) {
        fields[index] = null;
        continue;
      }
      const end = at + length;
      const decode = decoders[index];
      const natural = decode === Number || decode === decodeInteger ? smallNatural(view, at, end) : -1;
      if (natural >= 0) {
        fields[index] = natural;
      } else {
        const field = text !== undefined && isAscii(view, at, end) ? text.slice(at, end) : utf8Of(bytes, at, end);
        fields[index] = decode ? decode(field) : field;
      }
      at = end;
    }
  }
}

/** The value of up to nine digits, and -1 for anything else. */
function smallNatural(view: DataView, start: number, end: number): number {
  if (end - start > 9) return -1;
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = view.getUint8(at) - 48;
    if (digit < 0 || digit > 9) return -1;
    value = (value * 10 + digit) | 0;
  }
  return value;
}

/** Looks at four bytes at a time, from the end. Before a field stands its length, which at worst gives a false "no". */
function isAscii(view: DataView, start: number, end: number): boolean {
  let bits = 0;
  for (let at = end; at > start; at -= 4) bits |= view.getInt32(at - 4, true);
  return (bits & 0x80808080) === 0;
}
