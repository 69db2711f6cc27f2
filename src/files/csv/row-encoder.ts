import { FORMULA_STARTS, HARMLESS } from "../../values/csv-spellings.ts";
import { hasInk } from "../../values/byte-scan.ts";
import { Decimal } from "../../values/decimal.ts";
import { NO_STOPS, putDigits, putFew, putScaled, putText, stopsAt, type Put } from "../../values/put-bytes.ts";
import { isSmallNatural, wellFormed } from "../../values/utf8-builder.ts";
import { cellText } from "../fields/value-text.ts";
import { recordBytes, recordEncoder, type KeyRule, type RecordColumn } from "../output/record-encoder.ts";
import type { NullOptions } from "./empty-values.ts";

export interface RowStyle extends NullOptions {
  readonly separator: string;
  readonly lineEnd: string;
  readonly quoteAll: boolean;
  /** Whether to leave text that a spreadsheet would run as a formula. */
  readonly verbatim: boolean;
  /** Whether the values come straight from a database, so that neither a NaN nor empty text stands for null. */
  readonly isStored?: boolean;
}

const QUOTE = 34;
const AT_QUOTE = stopsAt('"');

/** Builds rows of CSV as UTF-8. */
export class RowEncoder {
  /** How many values have been guarded since {@link begin}. */
  guarded = 0;
  readonly #style: RowStyle;
  readonly #separator: number;
  /** Whether empty text gets quotes, which tell it from null. */
  readonly #quotesEmpty: boolean;
  readonly #putCell: Put<unknown>;
  readonly #out = recordBytes;
  #rowStart = 0;
  #cells = 0;

  constructor(style: RowStyle) {
    this.#style = style;
    this.#separator = style.separator.charCodeAt(0);
    this.#quotesEmpty = style.nullAs !== undefined || style.isStored === true;
    this.#putCell = cellEncoder(style, this.#quotesEmpty);
  }

  begin(): void {
    this.guarded = this.#out.length = this.#rowStart = this.#cells = 0;
  }

  /** A function that adds an item as a whole row and returns true, or leaves an unusual one to be added cell by cell. */
  itemEncoder(columns: readonly Pick<RecordColumn, "key" | "print">[], keyRule: KeyRule): (item: unknown) => boolean {
    const { separator, lineEnd } = this.#style;
    const placed = columns.map((column, at) => ({ ...column, before: at === 0 ? "" : separator, put: this.#putCell }));
    const put = recordEncoder(placed, lineEnd, keyRule);
    const separatorCode = this.#separator;
    const putUnlessBlank: Put<unknown> = (bytes, at, item) => {
      const end = put(bytes, at, item);
      return end > bytes.length || hasInk(bytes, at, end, separatorCode) ? end : -1;
    };
    return (item) => {
      const isAdded = this.#out.add(putUnlessBlank, item);
      this.#rowStart = this.#out.length;
      return isAdded;
    };
  }

  cell(value: unknown): void {
    const out = this.#out;
    if (this.#cells++ > 0) out.ascii(this.#separator);
    if (out.add(this.#putCell, value)) return;
    // Of all that has a text and can be encoded, only a formula is left.
    out.add(this.#putCell, `'${wellFormed(cellText(value, this.#style.isStored === true))}`);
    this.guarded++;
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

  /** A row of separators and white space alone would be passed over by a reader, so one value gets quotes. */
  #keepFromLookingEmpty(): void {
    const out = this.#out;
    for (let at = this.#rowStart; at < out.length; at++) {
      const code = out.byteAt(at);
      if (code > 32 && code < 0x80 && code !== this.#separator) return;
    }
    const { separator } = this.#style;
    const cells = out.copy(this.#rowStart).toString().split(separator);
    if (cells.some((cell) => cell.trim() !== "")) return;
    // Quotes would turn a null into text, so they go around white space where there is any.
    const spaces = this.#quotesEmpty ? cells.findIndex((cell) => cell !== "") : 0;
    if (spaces < 0 && this.#style.nullAs === "") return;
    const at = Math.max(spaces, 0);
    out.length = this.#rowStart;
    out.verbatim(cells.with(at, `"${cells[at]}"`).join(separator));
  }
}

/** Writes one value, with quotes where it needs them. It gives up at a formula, and at half of a surrogate pair. */
export function cellEncoder(style: RowStyle, quotesEmpty: boolean): Put<unknown> {
  const { separator, quoteAll, verbatim, nullAs, isStored = false } = style;
  const needsQuotes = stopsAt(`"\r\n${separator}`);
  const formulaStarts = stopsAt(verbatim ? "" : FORMULA_STARTS);
  const hasBareNumbers = !quoteAll && !/[\d.-]/.test(separator) && !/\d/.test(nullAs ?? "");
  const nullBytes = Buffer.from(nullAs ?? "");

  function putString(bytes: Uint8Array, at: number, text: string): number {
    if (text.length === 0) return quoteAll || quotesEmpty ? putQuoted(bytes, at, text) : at;
    const end = quoteAll || (nullAs !== undefined && text === nullAs) ? -1 : putText(bytes, at, text, needsQuotes);
    // Reading the first character back as a byte is faster than reading it from the text again.
    const first = end < 0 ? text.charCodeAt(0) : (bytes[at] ?? 0);
    if (first < 128 && formulaStarts[first] === 1 && !HARMLESS.test(text)) return -1;
    return end < 0 ? putQuoted(bytes, at, text) : end;
  }

  return (bytes, at, value) => {
    if (typeof value === "string") return putString(bytes, at, value);
    if (hasBareNumbers && isSmallNatural(value)) return putDigits(bytes, at, value);
    if (value === null || value === undefined) return putFew(bytes, at, nullBytes);
    const end = hasBareNumbers && value instanceof Decimal ? putScaled(bytes, at, value.units, value.scale) : -1;
    return end >= 0 ? end : putString(bytes, at, cellText(value, isStored));
  };
}

function putQuoted(bytes: Uint8Array, at: number, text: string): number {
  bytes[at++] = QUOTE;
  let end = putText(bytes, at, text, AT_QUOTE);
  if (end < 0) end = putText(bytes, at, text.replaceAll('"', '""'), NO_STOPS);
  if (end >= 0) bytes[end++] = QUOTE;
  return end;
}
