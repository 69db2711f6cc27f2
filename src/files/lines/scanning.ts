import { ByteLines } from "./byte-lines.ts";
import type { LineBatch } from "./line-batch.ts";
import type { TextInput } from "./text-input.ts";

/** The scanner leaves this record to the parser, and has not moved. */
export const UNUSUAL = Symbol("unusual");

/** The record goes on past the lines in hand. The scanner has not moved. */
export const RUNS_ON = Symbol("runs on");

/** A parser's fast path. It takes the record at which its {@link ByteLines} stand, and gives or throws just what the parser would. */
export type Scan<Item> = () => Item | typeof UNUSUAL | typeof RUNS_ON;

/** A turn that takes fewer lines than this has cost more than it saved. */
const PAYING_TURN = 3;

/** The most records that are left to the parser untried. */
const LONGEST_REST = 256;

/** Gives a scanner its turns between those of the parser. */
export class Scanning<Item> {
  readonly #input: TextInput;
  readonly #lines: ByteLines;
  readonly #scan: Scan<Item>;
  /** A file of mostly unusual records would be read twice. So it rests the longer, the more turns in a row have not paid. */
  #poorTurns = 0;
  #resting = 0;

  static of<Item>(input: TextInput, scanner: (lines: ByteLines) => Scan<Item> | undefined): Scanning<Item> | undefined {
    const lines = new ByteLines();
    const scan = scanner(lines);
    return scan && new Scanning(input, lines, scan);
  }

  private constructor(input: TextInput, lines: ByteLines, scan: Scan<Item>) {
    this.#input = input;
    this.#lines = lines;
    this.#scan = scan;
  }

  /** It is `done` at the end of the batch, the part or the piece. Undefined means that the next record is the parser's. */
  addTo(batch: LineBatch<Item>): "done" | "lacks bytes" | undefined {
    if (this.#resting > 0) {
      this.#resting--;
      return undefined;
    }
    const input = this.#input;
    const lines = this.#lines;
    if (input.lend(lines)) {
      const stop = this.#scanPiece(batch);
      const taken = lines.line - input.line;
      input.follow(lines);
      if (taken >= PAYING_TURN) this.#poorTurns = 0;
      if (stop === undefined) return "done";
      if (stop === UNUSUAL) {
        this.#resting = Math.min(this.#poorTurns++ >> 2, LONGEST_REST);
        return undefined;
      }
      // The next piece starts with this record, and may have all of it, unless this one did so too.
      lines.end = lines.at;
      if (lines.at > 0) return "done";
    }
    return input.isShortOfBytes && !lines.hasInvalid ? "lacks bytes" : undefined;
  }

  #scanPiece(batch: LineBatch<Item>): typeof UNUSUAL | typeof RUNS_ON | undefined {
    const lines = this.#lines;
    const scan = this.#scan;
    const { piece, end } = lines;
    const { endLine } = this.#input;
    while (!batch.isFull && lines.at < end && lines.line < endLine) {
      const { at, line } = lines;
      try {
        const record = scan();
        if (typeof record === "symbol") return record === UNUSUAL ? UNUSUAL : RUNS_ON;
        batch.add(record, piece, at, lines.at, line);
      } catch (error) {
        batch.addUnreadable(error, piece, at, lines.at, line);
      }
    }
    return undefined;
  }
}
