import { codePageOf, LINE_FEED, NEW_LINE } from "../ebcdic.ts";

export type Newline = "\n" | "\r";

/** The index just after the record at `start`, or -1 if the bytes end before it does. */
export type RecordEnd = (bytes: Buffer, start: number) => number;

/** Stands in for line ends in a file that has none, and whose records are told apart by their length. */
export class RecordEnds {
  readonly longest = 0;
  readonly after: RecordEnd;

  constructor(after: RecordEnd) {
    this.after = after;
  }

  /** Whether a file that starts with `sample` has more than one record on its only line. */
  areUsedIn(sample: Buffer): boolean {
    const line = sample.subarray(0, sample.findLastIndex((byte) => !FINAL_BYTES.includes(byte)) + 1);
    const first = this.after(line, 0);
    return first > 0 && first < line.length && !line.includes("\n") && !line.includes("\r");
  }

  afterLast(bytes: Buffer): number {
    let last = -1;
    for (let end = this.after(bytes, 0); end > 0; end = this.after(bytes, end)) last = end;
    return last;
  }
}

/** What may follow the last record: a line end, and the end-of-file mark of DOS. */
const FINAL_BYTES = [0x0a, 0x0d, 0x1a];

function endsEbcdicLine(byte: number | undefined): boolean {
  return byte === LINE_FEED || byte === NEW_LINE;
}

/** Finds line ends in bytes. Apart from UTF-16, no supported encoding uses their bytes inside other characters. */
export class LineEnds {
  /** The bytes that a carriage return and a line feed take. */
  readonly longest: number;
  readonly #code: number;
  /** Where in a UTF-16 unit the code stands, beside a zero. */
  readonly #side: number | undefined;
  /** Set if either of EBCDIC's two line ends stands for the code. */
  readonly #isEbcdic: boolean;

  constructor(newline: Newline, encoding: string) {
    this.#code = newline.charCodeAt(0);
    this.#side = { "utf-16le": 0, "utf-16be": 1 }[encoding];
    this.#isEbcdic = newline === "\n" && codePageOf(encoding) !== undefined;
    this.longest = this.#side === undefined ? 2 : 4;
  }

  /** A line feed, unless most lines end in a carriage return alone, as those of Excel's Macintosh formats do. */
  static usedIn(sample: Buffer, encoding: string): Newline {
    const [feeds, returns] = [new LineEnds("\n", encoding), new LineEnds("\r", encoding)];
    const unit = feeds.longest / 2;
    const afterFeeds = new Set(feeds.#all(sample));
    const isAlone = (end: number): boolean => !afterFeeds.has(end + unit) && !afterFeeds.has(end + 2 * unit);
    return returns.#all(sample).filter(isAlone).length > afterFeeds.size ? "\r" : "\n";
  }

  /** The index just after the first line end from `start`, or -1. `bytes` begins with a whole character. */
  after(bytes: Buffer, start: number): number {
    if (this.#isEbcdic) {
      for (let at = start; at < bytes.length; at++) if (endsEbcdicLine(bytes[at])) return at + 1;
      return -1;
    }
    for (let at = bytes.indexOf(this.#code, start); at >= 0; at = bytes.indexOf(this.#code, at + 1)) {
      const end = this.#endAt(bytes, at);
      if (end > 0) return end;
    }
    return -1;
  }

  /** The index just after the last line end, or -1. */
  afterLast(bytes: Buffer): number {
    if (this.#isEbcdic) return bytes.findLastIndex(endsEbcdicLine) + 1 || -1;
    for (let at = bytes.length; at > 0 && (at = bytes.lastIndexOf(this.#code, at - 1)) >= 0;) {
      const end = this.#endAt(bytes, at);
      if (end > 0) return end;
    }
    return -1;
  }

  #endAt(bytes: Buffer, at: number): number {
    if (this.#side === undefined) return at + 1;
    return at % 2 === this.#side && bytes[at ^ 1] === 0 ? at - this.#side + 2 : -1;
  }

  #all(bytes: Buffer): number[] {
    const ends = [];
    for (let end = this.after(bytes, 0); end > 0; end = this.after(bytes, end)) ends.push(end);
    return ends;
  }
}
