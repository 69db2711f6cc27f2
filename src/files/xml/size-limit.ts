import { BatchError, describeOrigin, type Origin } from "../../errors/errors.ts";
import { MAX_RECORD_SIZE, recordTooLarge } from "../input/input-errors.ts";

/** Every character at which saxes may make an object or join strings, which takes many times that character's size. */
const MARKUP = /[<&=?\]\-\t\r\n]/g;
const BYTES_PER_SIGN = 16;

/** Bounds what is gathered from XML since a mark, such as the end of the last record. Positions count characters. */
export class SizeLimit {
  readonly #size: number;
  readonly #signs: number;
  readonly #origin: () => Origin;
  #mark = 0;
  #signsSeen = 0;

  constructor(maxRecordSize: number | undefined, origin: () => Origin) {
    this.#size = maxRecordSize ?? MAX_RECORD_SIZE;
    this.#signs = Math.floor(Math.max(this.#size, MAX_RECORD_SIZE) / BYTES_PER_SIGN);
    this.#origin = origin;
  }

  get mark(): number {
    return this.#mark;
  }

  /** Checks what ends at `position`, and starts anew from there. */
  moveTo(position: number): void {
    this.#check(position);
    this.#mark = position;
    this.#signsSeen = 0;
  }

  /** Checks what is still open after `piece`, which ends at `end`. */
  afterPiece(piece: string, end: number): void {
    this.#check(end);
    if (end - piece.length < this.#mark) return;
    this.#signsSeen += piece.length - piece.replace(MARKUP, "").length;
    if (this.#signsSeen <= this.#signs) return;
    const origin = this.#origin();
    throw new BatchError(
      "RECORD_TOO_LARGE",
      `${describeOrigin(origin)}: the record has more than the limit of ${this.#signs} tags, attributes, entities ` +
        `and line breaks, one for each ${BYTES_PER_SIGN} bytes of \`maxRecordSize\`. If it is meant to, raise that.`,
      { origin },
    );
  }

  #check(end: number): void {
    if (end - this.#mark <= this.#size) return;
    throw recordTooLarge(
      this.#origin(),
      this.#size,
      'It may lack an end tag, or have an "&" that is not written "&amp;". ',
    );
  }
}
