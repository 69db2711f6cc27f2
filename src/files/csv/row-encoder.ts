import { isSmallNatural, Utf8Builder } from "../../values/utf8-builder.ts";
import { valueText } from "../fields/value-text.ts";

export interface RowStyle {
  readonly separator: string;
  readonly lineEnd: string;
  readonly quoteAll: boolean;
  /** Whether to leave text that a spreadsheet would run as a formula. */
  readonly verbatim: boolean;
}

/** Signed numbers and phone numbers: without a letter or an operator that takes text, they can call nothing. */
const HARMLESS = /^[-+][\d\s.,()/'’-]*(?:(?<=\d)e[-+]?\d+|%)?$/i;

/** Builds rows of CSV as UTF-8. */
export class RowEncoder {
  /** How many values have been guarded since {@link begin}. */
  guarded = 0;
  readonly #style: RowStyle;
  readonly #separator: number;
  readonly #hasPlainDigits: boolean;
  readonly #startsFormula = new Uint8Array(128);
  readonly #out: Utf8Builder;
  #rowStart = 0;
  #cells = 0;

  constructor(style: RowStyle) {
    this.#style = style;
    this.#separator = style.separator.charCodeAt(0);
    this.#hasPlainDigits = !style.quoteAll && !/\d/.test(style.separator);
    this.#out = new Utf8Builder(`"\r\n${style.separator}`);
    if (!style.verbatim) for (const code of Buffer.from("=+-@\t\r")) this.#startsFormula[code] = 1;
  }

  begin(): void {
    this.guarded = this.#out.length = this.#rowStart = this.#cells = 0;
  }

  cell(value: unknown): void {
    const out = this.#out;
    if (this.#cells++ > 0) out.ascii(this.#separator);
    if (isSmallNatural(value) && this.#hasPlainDigits) return out.digits(value);
    let text = typeof value === "string" ? value : valueText(value);
    const first = text.length > 0 ? text.charCodeAt(0) : 128;
    if (first < 128 && this.#startsFormula[first] === 1 && !HARMLESS.test(text)) {
      text = `'${text}`;
      this.guarded++;
    }
    const isQuoted = this.#style.quoteAll && value !== null && value !== undefined;
    if (isQuoted || !out.plain(text)) out.verbatim(`"${text.includes('"') ? text.replaceAll('"', '""') : text}"`);
  }

  row(cells: readonly unknown[]): void {
    for (const cell of cells) this.cell(cell);
    this.endRow();
  }

  endRow(): void {
    this.#keepFromLookingEmpty();
    const { lineEnd } = this.#style;
    for (let at = 0; at < lineEnd.length; at++) this.#out.ascii(lineEnd.charCodeAt(at));
    this.#rowStart = this.#out.length;
    this.#cells = 0;
  }

  /** A copy of the rows since {@link begin}. */
  bytes(): Buffer {
    return this.#out.copy();
  }

  /** A row of separators and white space alone would be passed over by a reader, so its first value gets quotes. */
  #keepFromLookingEmpty(): void {
    const out = this.#out;
    for (let at = this.#rowStart; at < out.length; at++) {
      const code = out.byteAt(at);
      if (code > 32 && code < 0x80 && code !== this.#separator) return;
    }
    const { separator } = this.#style;
    const cells = out.copy(this.#rowStart).toString().split(separator);
    if (cells.some((cell) => cell.trim() !== "")) return;
    out.length = this.#rowStart;
    out.verbatim(cells.with(0, `"${cells[0]}"`).join(separator));
  }
}
