import { valueText } from "../fields/value-text.ts";
import { wellFormed } from "../text-encoding.ts";

export interface RowStyle {
  readonly separator: string;
  readonly lineEnd: string;
  readonly quoteAll: boolean;
  /** Whether to leave text that a spreadsheet would run as a formula. */
  readonly verbatim: boolean;
}

const QUOTE = 34;

/** Signed numbers and phone numbers: without a letter or an operator that takes text, they can call nothing. */
const HARMLESS = /^[-+][\d\s.,()/'’-]*(?:(?<=\d)e[-+]?\d+|%)?$/i;

/** What each ASCII character calls for. */
const [NEEDS_QUOTES, STARTS_FORMULA] = [1, 2];

/** Builds rows of CSV as UTF-8. Copying a value and looking for what needs quotes are one pass over its characters. */
export class RowEncoder {
  /** How many values have been guarded since {@link begin}. */
  guarded = 0;
  readonly #style: RowStyle;
  readonly #separator: number;
  readonly #hasPlainDigits: boolean;
  readonly #traits = new Uint8Array(128);
  #bytes = Buffer.allocUnsafeSlow(64 * 1024);
  #length = 0;
  #rowStart = 0;
  #cells = 0;

  constructor(style: RowStyle) {
    this.#style = style;
    this.#separator = style.separator.charCodeAt(0);
    this.#hasPlainDigits = !style.quoteAll && !/\d/.test(style.separator);
    const mark = (characters: string, trait: number): void => {
      for (const code of Buffer.from(characters)) this.#traits[code] = (this.#traits[code] ?? 0) | trait;
    };
    mark(`"\r\n${style.separator}`, NEEDS_QUOTES);
    if (!style.verbatim) mark("=+-@\t\r", STARTS_FORMULA);
  }

  begin(): void {
    this.guarded = this.#length = this.#rowStart = this.#cells = 0;
  }

  cell(value: unknown): void {
    if (typeof value === "number" && value === (value & 0x7fffffff) && this.#hasPlainDigits) this.#digits(value);
    else this.#text(value);
  }

  #digits(value: number): void {
    this.#startCell(10);
    const bytes = this.#bytes;
    let end = this.#length + 1;
    for (let power = 10; power <= value; power *= 10) end++;
    for (let at = end, rest = value; at > this.#length; rest = (rest / 10) | 0) bytes[--at] = 48 + (rest % 10);
    this.#length = end;
  }

  #startCell(room: number): void {
    this.#reserve(room + 8);
    if (this.#cells++ > 0) this.#bytes[this.#length++] = this.#separator;
  }

  #text(value: unknown): void {
    let text = typeof value === "string" ? value : valueText(value);
    const first = text.length > 0 ? text.charCodeAt(0) : 128;
    if (first < 128 && (this.#traits[first] ?? 0) & STARTS_FORMULA && !HARMLESS.test(text)) {
      text = `'${text}`;
      this.guarded++;
    }
    this.#startCell(3 * text.length);
    const isQuoted = this.#style.quoteAll && value !== null && value !== undefined;
    if (isQuoted || !this.#copy(text, false)) this.#copy(text, true);
  }

  endRow(): void {
    this.#reserve(8);
    this.#keepFromLookingEmpty();
    const { lineEnd } = this.#style;
    for (let at = 0; at < lineEnd.length; at++) this.#bytes[this.#length++] = lineEnd.charCodeAt(at);
    this.#rowStart = this.#length;
    this.#cells = 0;
  }

  /** A copy of the rows since {@link begin}. */
  bytes(): Buffer {
    return Buffer.from(this.#bytes.subarray(0, this.#length));
  }

  /** A row of separators and white space alone would be passed over by a reader, so its first value gets quotes. */
  #keepFromLookingEmpty(): void {
    const bytes = this.#bytes;
    for (let at = this.#rowStart; at < this.#length; at++) {
      const code = bytes[at] ?? 0;
      if (code > 32 && code < 0x80 && code !== this.#separator) return;
    }
    const { separator } = this.#style;
    const cells = bytes.toString("utf8", this.#rowStart, this.#length).split(separator);
    if (cells.some((cell) => cell.trim() !== "")) return;
    this.#length = this.#rowStart + bytes.write(cells.with(0, `"${cells[0]}"`).join(separator), this.#rowStart);
  }

  /** Returns false, having added nothing, if the text needs quotes and is to have none. */
  #copy(text: string, isQuoted: boolean): boolean {
    const bytes = this.#bytes;
    const traits = this.#traits;
    const separator = this.#separator;
    const end = text.length;
    let length = this.#length;
    if (isQuoted) bytes[length++] = QUOTE;
    for (let at = 0; at < end; at++) {
      const code = text.charCodeAt(at);
      if (code > QUOTE && code < 0x80 && code !== separator) {
        bytes[length++] = code;
      } else if (code < 0x80) {
        if ((traits[code] ?? 0) & NEEDS_QUOTES) {
          if (!isQuoted) return false;
          if (code === QUOTE) bytes[length++] = QUOTE;
        }
        bytes[length++] = code;
      } else if (code < 0x800) {
        bytes[length++] = 0xc0 | (code >> 6);
        bytes[length++] = 0x80 | (code & 0x3f);
      } else if (code < 0xd800 || code > 0xdfff) {
        bytes[length++] = 0xe0 | (code >> 12);
        bytes[length++] = 0x80 | ((code >> 6) & 0x3f);
        bytes[length++] = 0x80 | (code & 0x3f);
      } else {
        length += bytes.write(wellFormed(text.slice(at, ++at + 1)), length);
      }
    }
    if (isQuoted) bytes[length++] = QUOTE;
    this.#length = length;
    return true;
  }

  #reserve(room: number): void {
    if (this.#length + room <= this.#bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(this.#length * 2 + room);
    this.#bytes.copy(larger, 0, 0, this.#length);
    this.#bytes = larger;
  }
}
