import { fourOf, markEnd, plainEnd, utf8Of } from "../../values/byte-scan.ts";
import type { JsonRecordOptions } from "../../values/exact-json.ts";
import type { ByteLines } from "../lines/byte-lines.ts";
import { UNUSUAL } from "../lines/scanning.ts";
import { ObjectShapes, type Shape } from "./object-shapes.ts";

const [LINE_FEED, RETURN, SPACE, QUOTE, COMMA, MINUS, POINT, ZERO, COLON] = [10, 13, 32, 34, 44, 45, 46, 48, 58];
const [OPEN_ARRAY, BACKSLASH, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [91, 92, 93, 123, 125];

const [QUOTES, BACKSLASHES, SPACES] = [fourOf(QUOTE), fourOf(BACKSLASH), fourOf(SPACE)];

/** The first four bytes of each word, as a little-endian number. */
const [TRUE, FALSE, NULL] = ["true", "false", "null"].map((word) => Buffer.from(word).readInt32LE());

/** A number of this many characters is one exact double divided by another, and so is rounded as JSON.parse does it. */
const EXACT_LENGTH = 15;
const POWERS = Array.from({ length: EXACT_LENGTH }, (_, power) => Number(`1e${power}`));

/** V8 copies a slice that is shorter than this. A longer one would keep its whole piece in memory. */
const SHARING_LENGTH = 13;

/** A record that is nested deeper is left to the parser. */
const MAX_LEVELS = 20;

/** Shapes are taken from so many of the records that the parser reads. After those, looking would only cost time. */
const LESSONS = 1000;

/**
 * Reads lines of JSON in bytes, where each object has the keys of an earlier one, in the same order. Those keys all differ,
 * so such a line cannot have one twice. Each method that reads a value gives undefined for what it leaves to the parser.
 */
export class JsonScanner {
  readonly #input: ByteLines;
  readonly #bytes: Buffer;
  readonly #view: DataView;
  readonly #numbersAsText: boolean;
  readonly #levels: number;
  readonly #shapes = new ObjectShapes();
  /** Of the objects that are open, the outermost first. */
  readonly #values: unknown[] = [null];
  #lessons = 0;
  #at = 0;

  constructor(input: ByteLines, { numbersAsText = false }: JsonRecordOptions, maxDepth: number) {
    this.#input = input;
    this.#bytes = input.bytes;
    this.#view = input.view;
    this.#numbersAsText = numbersAsText;
    this.#levels = Math.min(maxDepth, MAX_LEVELS);
  }

  /** Takes the shapes of a record that the parser had to read. */
  learn(record: unknown): void {
    if (this.#lessons++ < LESSONS) this.#shapes.add(record, this.#levels);
  }

  /** Reads the object on the line that the input stands at, and moves past it. */
  next(): unknown {
    const input = this.#input;
    this.#at = input.at;
    const record = this.#peek() === OPEN_OBJECT ? this.#object(0, this.#levels - 1) : undefined;
    if (record === undefined) return UNUSUAL;
    if (this.#peek() === RETURN) this.#at++;
    if (this.#bytes[this.#at] !== LINE_FEED) return UNUSUAL;
    input.at = this.#at + 1;
    input.line++;
    return record;
  }

  /** `free` is the first index of {@link #values} that no object uses, and `levels` how many more may open. */
  #value(free: number, levels: number): unknown {
    const byte = this.#peek();
    if (byte === QUOTE) return this.#string();
    if (byte <= ZERO + 9) return this.#number();
    if (byte !== OPEN_OBJECT && byte !== OPEN_ARRAY) return this.#word();
    if (levels === 0) return undefined;
    return byte === OPEN_OBJECT ? this.#object(free, levels - 1) : this.#array(free, levels - 1);
  }

  #object(first: number, levels: number): unknown {
    const values = this.#values;
    let shape: Shape | undefined = this.#shapes.root;
    let free = first;
    this.#at++;
    if (this.#peek() !== CLOSE_OBJECT) {
      do {
        shape = this.#key(shape);
        if (!shape || !this.#take(COLON)) return undefined;
        const value = this.#value(free, levels);
        if (value === undefined) return undefined;
        values[free++] = value;
      } while (this.#take(COMMA));
    }
    return this.#take(CLOSE_OBJECT) ? shape.build?.(values, first) : undefined;
  }

  /** Moves past the next key, if it is one that has followed those of `shape` before. */
  #key({ next }: Shape): Shape | undefined {
    const view = this.#view;
    this.#peek();
    const start = this.#at;
    for (let branch = 0; branch < next.length; branch++) {
      const shape = next[branch] as Shape;
      const { words, size } = shape;
      const last = (size - 1) >> 2;
      let word = 0;
      while (word < last && view.getInt32(start + 4 * word, true) === words[word]) word++;
      // The shift drops the bytes of the last word that lie past the key.
      if (word < last || (view.getInt32(start + 4 * last, true) ^ (words[last] as number)) << (-8 * size) !== 0)
        continue;
      this.#at = start + size;
      return shape;
    }
    return undefined;
  }

  /** Moves past `byte`, if it comes next. */
  #take(byte: number): boolean {
    if (this.#peek() !== byte) return false;
    this.#at++;
    return true;
  }

  /** Moves past spaces, and gives the byte after them. */
  #peek(): number {
    let byte = this.#bytes[this.#at] as number;
    while (byte === SPACE) byte = this.#bytes[++this.#at] as number;
    return byte;
  }

  #array(free: number, levels: number): unknown[] | undefined {
    const values: unknown[] = [];
    this.#at++;
    if (this.#take(CLOSE_ARRAY)) return values;
    do {
      const value = this.#value(free, levels);
      if (value === undefined) return undefined;
      values.push(value);
    } while (this.#take(COMMA));
    return this.#take(CLOSE_ARRAY) ? values : undefined;
  }

  #word(): boolean | null | undefined {
    const word = this.#view.getInt32(this.#at, true);
    this.#at += 4;
    if (word === FALSE) return this.#bytes[this.#at++] === "e".charCodeAt(0) ? false : undefined;
    return word === TRUE ? true : word === NULL ? null : undefined;
  }

  #string(): string | undefined {
    const bytes = this.#bytes;
    const start = this.#at + 1;
    let end = plainEnd(this.#view, start, QUOTES, BACKSLASHES, SPACES);
    const isAscii = (bytes[end] as number) < 0x80;
    if (!isAscii) end = markEnd(this.#view, end, QUOTES, BACKSLASHES, SPACES);
    if (bytes[end] !== QUOTE) return this.#escapedString(end);
    this.#at = end + 1;
    return isAscii && end - start < SHARING_LENGTH
      ? this.#input.piece.latin1.slice(start, end)
      : utf8Of(bytes, start, end);
  }

  #escapedString(end: number): string | undefined {
    const bytes = this.#bytes;
    while (bytes[end] === BACKSLASH && bytes[end + 1] !== LINE_FEED)
      end = markEnd(this.#view, end + 2, QUOTES, BACKSLASHES, SPACES);
    if (bytes[end] !== QUOTE) return undefined;
    const start = this.#at;
    this.#at = end + 1;
    try {
      return JSON.parse(utf8Of(bytes, start, end + 1)) as string;
    } catch {
      return undefined;
    }
  }

  /** It stops before an exponent, where its caller then finds no comma or bracket. */
  #number(): number | string | undefined {
    const bytes = this.#bytes;
    const start = this.#at;
    const first = bytes[start] === MINUS ? start + 1 : start;
    let units = 0;
    let point = -1;
    let end = first;
    for (; ; end++) {
      const digit = (bytes[end] as number) - ZERO;
      if (digit >= 0 && digit <= 9) units = units * 10 + digit;
      else if (digit === POINT - ZERO && point < 0) point = end;
      else break;
    }
    const whole = (point < 0 ? end : point) - first;
    if (whole === 0 || point === end - 1 || (whole > 1 && bytes[first] === ZERO)) return undefined;
    this.#at = end;
    if (this.#numbersAsText) return utf8Of(bytes, start, end);
    if (end - first > EXACT_LENGTH) return undefined;
    const value = point < 0 ? units : units / (POWERS[end - point - 1] as number);
    return first === start ? value : -value;
  }
}
