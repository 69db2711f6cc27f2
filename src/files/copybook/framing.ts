import { JobDefinitionError } from "../../errors/errors.ts";
import { BadValue } from "../../values/bad-value.ts";
import { LineEnds } from "../lines/line-ends.ts";
import type { Charset } from "./charset.ts";
import type { CopybookWriterOptions } from "./options.ts";

/** Where a record is in some bytes, without what frames it, and where the next frame starts. */
export interface Frame {
  start: number;
  end: number;
  next: number;
  /** In a blocked file, how many bytes of the block follow `next`. */
  left: number;
  /** Set for a last line that has no line end. */
  isUnended: boolean;
}

/** The frame before the first record of some bytes, of which `left` are the rest of a block. */
export function firstFrame(left = 0): Frame {
  return { start: 0, end: 0, next: 0, left, isUnended: false };
}

/** How the records of a file are told apart. */
export interface Framing {
  /**
   * Moves `frame` to the record at its `next`, or returns false if the bytes end before that does. It throws a BadValue if
   * no record can start there. `isAll` says that the file has no more bytes.
   */
  advance(bytes: Buffer, frame: Frame, isAll: boolean): boolean;
  /** A record with its frame. That of a blocked file is not in a block yet. */
  wrap(record: Buffer): Buffer;
}

/** The size of a record descriptor word, and of a block descriptor word. */
const WORD = 4;

export const MAX_DESCRIBED = 32_760;

/** IBM's best size for a disk: half a track of a 3390. */
const BLOCK_SIZE = 27_998;

/** `measure` gives the length of the record at `start`, or undefined if the bytes end before that is known. */
export function framingOf(
  options: CopybookWriterOptions,
  length: number,
  charset: Charset,
  measure: (bytes: Buffer, start: number) => number | undefined = () => undefined,
): Framing {
  const { recordFormat = "fixed" } = options;
  if (recordFormat === "lines") return lines(charset, options.lineEnd ?? "\n", length);
  if (recordFormat === "variable") return variable(options.rdw);
  if (recordFormat === "blocked") return blocked();
  const isFixed = recordFormat === "fixed";
  return {
    advance: (bytes, frame) =>
      take(bytes, frame, frame.next, isFixed ? length : (measure(bytes, frame.next) ?? Infinity)),
    wrap: (record) => (isFixed ? padded(record, length, charset) : Buffer.from(record)),
  };
}

/** A copy of a record, with spaces up to `length`. */
export function padded(record: Buffer, length: number, { space }: Charset): Buffer {
  const whole = Buffer.allocUnsafe(length);
  whole.set(record);
  return record.length < length ? whole.fill(space, record.length) : whole;
}

function take(bytes: Buffer, frame: Frame, start: number, length: number): boolean {
  if (start + length > bytes.length) return false;
  frame.start = start;
  frame.end = frame.next = start + length;
  return true;
}

function badWord(bytes: Buffer, at: number, what: string, advice: string): BadValue {
  return new BadValue(
    `the bytes ${bytes.toString("hex", at, at + WORD).toUpperCase()} are no ${what} descriptor word. ${advice}`,
  );
}

function variable({ littleEndian = false, countsItself = true }: CopybookWriterOptions["rdw"] = {}): Framing {
  const own = countsItself ? WORD : 0;
  return {
    advance(bytes, frame) {
      const at = frame.next;
      if (at + WORD > bytes.length) return false;
      const word = littleEndian ? bytes.readUInt32LE(at) : bytes.readUInt32BE(at);
      const length = (word >>> 16) - own;
      if (length >= 0 && (word & 0xffff) === 0) return take(bytes, frame, at + WORD, length);
      const advice = "The transfer may have dropped those, or they may need `rdw`. Spanned records are not supported.";
      throw badWord(bytes, at, "record", advice);
    },
    wrap(record) {
      const word = wordOf(record.length + own);
      return Buffer.concat([littleEndian ? word.reverse() : word, record]);
    },
  };
}

/** Refuses a record that is too long for its descriptor word. */
export function checkVariable(record: Buffer): Buffer {
  if (record.length + WORD <= MAX_DESCRIBED) return record;
  throw new BadValue(`The record has ${record.length} bytes, and a variable one can have ${MAX_DESCRIBED - WORD}.`);
}

function wordOf(length: number): Buffer {
  return Buffer.of(length >> 8, length & 255, 0, 0);
}

function blocked(): Framing {
  const records = variable();
  return {
    wrap: (record) => records.wrap(record),
    advance(bytes, frame, isAll) {
      let { next, left } = frame;
      if (left === 0) {
        if (next + WORD > bytes.length) return false;
        const word = bytes.readUInt32BE(next);
        // With its first bit set, the rest of the word is the length of a large block on tape.
        left = (word >= 2 ** 31 ? word - 2 ** 31 : (word & 0xffff) === 0 ? word >>> 16 : 0) - WORD;
        if (left < WORD) throw badWord(bytes, next, "block", 'If the transfer dropped those, the file is "variable".');
        next += WORD;
      }
      const inner = { ...frame, next };
      if (!records.advance(bytes, inner, isAll)) return false;
      if (inner.next - next > left) throw new BadValue("the record runs past the end of its block.");
      Object.assign(frame, inner, { left: left - (inner.next - next) });
      return true;
    },
  };
}

/** Whether the bytes start with a block that its records fill exactly. */
export function startsWithBlock(bytes: Buffer): boolean {
  const [framing, frame] = [blocked(), firstFrame()];
  try {
    while (framing.advance(bytes, frame, true)) if (frame.left === 0) return true;
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
  }
  return false;
}

/** A block of these records, which have their descriptor words. */
export function blockOf(records: Buffer): Buffer {
  return Buffer.concat([wordOf(records.length + WORD), records]);
}

export function blockSizeOf({ blockSize = BLOCK_SIZE }: CopybookWriterOptions, length: number): number {
  if (Number.isInteger(blockSize) && blockSize >= length + 2 * WORD && blockSize <= MAX_DESCRIBED) return blockSize;
  throw new JobDefinitionError(
    `\`blockSize\` must be from ${length + 2 * WORD}, for the longest record, to ${MAX_DESCRIBED}.`,
  );
}

/** Gathers variable records into blocks that are as full as they can be. */
export async function* inBlocks(pieces: AsyncIterable<Uint8Array>, blockSize: number): AsyncGenerator<Buffer> {
  let waiting = Buffer.alloc(0);
  const nextBlock = (): Buffer => {
    let end = 0;
    while (end < waiting.length && end + waiting.readUInt16BE(end) <= blockSize - WORD)
      end += waiting.readUInt16BE(end);
    const block = blockOf(waiting.subarray(0, end));
    waiting = waiting.subarray(end);
    return block;
  };
  for await (const piece of pieces) {
    waiting = Buffer.concat([waiting, piece]);
    // With a block's worth in hand, the descriptor of the first record that does not fit is there too.
    while (waiting.length >= blockSize) yield nextBlock();
  }
  while (waiting.length > 0) yield nextBlock();
}

const RETURN = 13;

function lines(charset: Charset, lineEnd: string, length: number): Framing {
  const ends = new LineEnds("\n", charset.name);
  const ending = charset.encode(lineEnd);
  /** A line that is somewhat too long is a bad record. One that goes on and on shows a file without line ends. */
  const longest = length + 65_536;
  return {
    advance(bytes, frame, isAll) {
      const start = frame.next;
      const after = ends.after(bytes, start);
      if ((after < 0 ? bytes.length : after) - start > longest)
        throw new BadValue(`there is no line end in ${longest} bytes. Check \`recordFormat\` and \`encoding\`.`);
      if (after < 0 && (!isAll || start === bytes.length)) return false;
      const end = after < 0 ? bytes.length : after - 1;
      frame.start = start;
      frame.end = end > start && bytes[end - 1] === RETURN ? end - 1 : end;
      frame.next = after < 0 ? end : after;
      frame.isUnended = after < 0;
      return true;
    },
    wrap: (record) => Buffer.concat([record, ending]),
  };
}

/** Whether the bytes start with two lines of this length. */
export function startsWithLines(bytes: Buffer, length: number, charset: Charset): boolean {
  const [framing, frame, start] = [lines(charset, "\n", Infinity), firstFrame(), bytes.subarray(0, 2 * (length + 2))];
  const isLine = (): boolean => framing.advance(start, frame, false) && frame.end - frame.start === length;
  return [isLine(), isLine()].every(Boolean);
}

/** Refuses a record that would not come back from a line. */
export function checkOneLine(record: Buffer, { name }: Charset): void {
  if (record.includes(RETURN) || new LineEnds("\n", name).after(record, 0) >= 0)
    throw new BadValue('A value holds a line end, which a record of "lines" cannot.');
}
