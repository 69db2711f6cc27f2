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
  readonly #traits = new Uint8Array(128);
  #bytes = Buffer.allocUnsafeSlow(64 * 1024);
  #length = 0;
  #rowStart = 0;
  #cells = 0;

  constructor(style: RowStyle) {
    this.#style = style;
    this.#separator = style.separator.charCodeAt(0);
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
    let text = typeof value === "string" ? value : valueText(value);
    const first = text.length > 0 ? text.charCodeAt(0) : 128;
    if (first < 128 && (this.#traits[first] ?? 0) & STARTS_FORMULA && !HARMLESS.test(text)) {
      text = `'${text}`;
      this.guarded++;
    }
    this.#reserve(3 * text.length + 8);
    if (this.#cells++ > 0) this.#bytes[this.#length++] = this.#separator;
    if (this.#style.quoteAll ? value !== null && value !== undefined : false) this.#copy(text, true);
    else if (!this.#copy(text, false)) this.#copy(text, true);
  }

  endRow(): void {
    this.#reserve(8);
    // Separators alone would be taken for an empty row, and passed over.
    if (this.#length - this.#rowStart < this.#cells) {
      this.#bytes.copyWithin(this.#rowStart + 2, this.#rowStart, this.#length);
      this.#bytes.fill(QUOTE, this.#rowStart, this.#rowStart + 2);
      this.#length += 2;
    }
    const { lineEnd } = this.#style;
    for (let at = 0; at < lineEnd.length; at++) this.#bytes[this.#length++] = lineEnd.charCodeAt(at);
    this.#rowStart = this.#length;
    this.#cells = 0;
  }

  /** A copy of the rows since {@link begin}. */
  bytes(): Buffer {
    return Buffer.from(this.#bytes.subarray(0, this.#length));
  }

  /** Returns false, having added nothing, if the text needs quotes and is to have none. */
  #copy(text: string, isQuoted: boolean): boolean {
    const bytes = this.#bytes;
    const traits = this.#traits;
    let length = this.#length;
    if (isQuoted) bytes[length++] = QUOTE;
    for (let at = 0; at < text.length; at++) {
      const code = text.charCodeAt(at);
      if (code < 0x80) {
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
