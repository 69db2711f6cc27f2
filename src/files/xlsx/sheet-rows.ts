import type { Origin } from "../../errors/errors.ts";
import { malformedFile, MAX_RECORD_SIZE, recordTooLarge } from "../input/input-errors.ts";
import type { Attributes } from "../xml/namespace-scope.ts";
import { cellsOf, columnOf, lettersOf, MAX_COLUMNS, type Range } from "./cell-address.ts";
import { decodeText, numberText, serialText, TextRuns, type NumberStyle } from "./cell-values.ts";
import type { Sheet, Workbook } from "./workbook.ts";
import type { PartHandler } from "./zip-parts.ts";

/** What a cell holds. A formula has no value if the program that wrote it did not work it out. */
export type CellKind = "text" | "number" | "date" | "boolean" | "formula";

/** A row that has a value. Both lists go by column, and have gaps for empty cells. */
export interface SheetRow {
  readonly number: number;
  readonly cells: string[];
  readonly kinds: CellKind[];
  /** The length of its texts, which may be far larger than the XML that refers to them. */
  size: number;
}

/** Rows as spreadsheets write nearly all of them: with no formula, no rich text, and nothing that XML escapes. */
const PLAIN_TEXT = String.raw`([\t\n\x20-\x25\x27-\x3B\x3D\x3F-\uFFFD]*)`;
const PLAIN_ROW = /<row r="(\d+)"(?: (?!r=)[\w:]+="[\w:. -]*")*>/y;
const PLAIN_CELL = new RegExp(
  String.raw`<c r="([A-Z]+)\d+"(?: s="(\d+)")?(?: t="(\w+)")?` +
    `(?:/>|>(?:<v>${PLAIN_TEXT}</v>|<is><t(?: xml:space="preserve")?>${PLAIN_TEXT}</t></is>)</c>)`,
  "y",
);

/** The rows of one sheet within a range, as text, a block at a time. */
export class SheetRows implements PartHandler {
  readonly record = "row";
  /** The rows that are parsed. Whoever uses one takes it out. */
  readonly ready: SheetRow[] = [];
  /** The share of the sheet that is parsed. */
  progress = 0;
  readonly #book: Workbook;
  readonly #range: Range;
  readonly #source: string;
  readonly #maxSize: number;
  readonly #steps: AsyncGenerator<number, void>;
  readonly #runs = new TextRuns();
  #row: SheetRow = { number: 0, cells: [], kinds: [], size: 0 };
  #column = -1;
  #cell: Attributes = {};
  #hasFormula = false;
  #hasValue = false;
  /** The cells of the array formulas that reach this row. Only the first of each has the formula. */
  #arrays: Range[] = [];

  constructor(book: Workbook, sheet: Sheet, range: Range, maxSize = MAX_RECORD_SIZE) {
    this.#maxSize = maxSize;
    this.#book = book;
    this.#range = range;
    this.#source = book.sheets.length > 1 ? `${book.parts.path}[${sheet.name}]` : book.parts.path;
    this.#steps = book.parts.parseInSteps(sheet.part, this);
  }

  /** Parses until `count` rows or `maxSize` characters are {@link ready}, or the sheet ends. Returns how many to take. */
  async fillTo(count: number, signal: AbortSignal, maxSize = Infinity): Promise<number> {
    for (let [rows, size] = [0, 0]; ;) {
      for (let row; rows < count && size < maxSize && (row = this.ready[rows]); rows++) size += row.size;
      if (rows === count || size >= maxSize) return rows;
      signal.throwIfAborted();
      const { done, value } = await this.#steps.next();
      if (done && rows === this.ready.length) return rows;
      if (!done) this.progress = value;
    }
  }

  async stop(): Promise<void> {
    await this.#steps.return();
  }

  origin(line = this.#row.number): Origin {
    return { source: this.#source, line };
  }

  open(name: string, attributes: Attributes): void {
    if (name === "c") {
      const address = attributes["r"];
      this.#column = address === undefined ? this.#column + 1 : columnOf(address);
      this.#cell = attributes;
      this.#hasFormula = false;
    } else if (name === "row") this.#startRow(Number(attributes["r"] ?? this.#row.number + 1));
    else if (name === "f") this.#startFormula(attributes);
    else this.#runs.open(name);
  }

  text(text: string): void {
    this.#runs.add(text);
  }

  close(name: string): void {
    if (name === "c") this.#endCell(this.#runs.take(), this.#cell["t"], this.#cell["s"]);
    else if (name !== "row") this.#runs.close(name);
    else if (this.#hasValue) this.ready.push(this.#row);
  }

  /** A row that turns out not to be plain, or not whole, is left to the XML parser, which starts it again. */
  takePlain(text: string, start: number): number {
    for (let row; (PLAIN_ROW.lastIndex = start), (row = PLAIN_ROW.exec(text));) {
      this.#startRow(Number(row[1]));
      let at = (PLAIN_CELL.lastIndex = PLAIN_ROW.lastIndex);
      for (let cell; (cell = PLAIN_CELL.exec(text)); at = PLAIN_CELL.lastIndex) {
        this.#column = columnOf(cell[1] ?? "");
        this.#endCell(decodeText(cell[4] ?? cell[5] ?? ""), cell[3], cell[2]);
      }
      if (!text.startsWith("</row>", at)) break;
      this.close("row");
      start = at + "</row>".length;
    }
    return start;
  }

  #startRow(number: number): void {
    this.#row = { number, cells: [], kinds: [], size: 0 };
    this.#column = -1;
    this.#hasValue = this.#hasFormula = false;
  }

  #startFormula({ t: type, ref = "" }: Attributes): void {
    this.#hasFormula = true;
    const cells = type === "array" && ref.includes(":") && cellsOf(ref);
    if (cells) this.#arrays = [...this.#arrays.filter(({ bottom }) => bottom >= this.#row.number), cells];
  }

  /** A library that cannot calculate stores no result, or stores 0 and asks for a calculation. */
  #lacksResult(stored: string, type: string): boolean {
    const isBlank = this.#book.awaitsCalculation
      ? stored === "" || (stored === "0" && type !== "s")
      : stored === "" && type !== "str";
    if (!isBlank || this.#hasFormula) return isBlank;
    const [row, column] = [this.#row.number, this.#column];
    return this.#arrays.some(({ left, bottom, right }) => row <= bottom && column >= left && column <= right);
  }

  #endCell(stored: string, type = "n", styleIndex = "0"): void {
    const { top, left, bottom, right } = this.#range;
    const [row, column] = [this.#row.number, this.#column];
    if (!(row >= 1 && column >= 0 && column < MAX_COLUMNS))
      throw malformedFile(this.origin(), "a cell has no address.");
    if (row < top || row > bottom || column < left || column > right) return;
    // An empty cell with a quote prefix makes a blank row count as a record, as `""` does in CSV.
    this.#hasValue ||= (type === "s" || type === "inlineStr") && this.#book.quotedStyles.has(Number(styleIndex));
    if (this.#lacksResult(stored, type)) this.#put("=", "formula");
    else if (stored === "") return;
    else if (type === "s") this.#put(this.#shared(stored), "text");
    else if (type === "b") this.#put(stored === "1" || stored === "true" ? "true" : "false", "boolean");
    else if (type === "d") this.#put(stored, "date");
    else if (type !== "n") this.#put(stored, "text");
    else this.#putNumber(stored, this.#book.styles[Number(styleIndex)] ?? "plain");
  }

  #putNumber(stored: string, style: NumberStyle): void {
    const date = style !== "plain" && typeof style !== "number" && serialText(Number(stored), style, this.#book.is1904);
    if (date) return this.#put(date, "date");
    const text = numberText(stored);
    this.#put(typeof style === "number" && /^\d+$/.test(text) ? text.padStart(style, "0") : text, "number");
  }

  #shared(index: string): string {
    const text = this.#book.strings.get(Number(index));
    if (text !== undefined) return text;
    const reason = `column ${lettersOf(this.#column)} refers to a text that the workbook lacks. Save it again.`;
    throw malformedFile(this.origin(), reason);
  }

  #put(text: string, kind: CellKind): void {
    if (text === "") return;
    if ((this.#row.size += text.length) > this.#maxSize) throw recordTooLarge(this.origin(), this.#maxSize);
    this.#row.cells[this.#column] = text;
    this.#row.kinds[this.#column] = kind;
    this.#hasValue ||= text.trim() !== "";
  }
}
