import type { Origin } from "../../domain/origin.ts";
import { malformedFile } from "../input/input-errors.ts";
import type { Attributes } from "../xml/namespace-scope.ts";
import { columnOf, lettersOf, MAX_COLUMNS } from "./cell-address.ts";
import { numberText, serialText } from "./cell-values.ts";
import { TextRuns } from "./text-runs.ts";
import type { Sheet, Workbook } from "./workbook.ts";
import type { Range } from "./xlsx-options.ts";
import type { PartHandler } from "./zip-parts.ts";

/** What a cell holds. A formula has no value if the program that wrote it did not work it out. */
export type CellKind = "text" | "number" | "date" | "boolean" | "formula";

/** A row that has a value. Both lists go by column, and have gaps for empty cells. */
export interface SheetRow {
  readonly number: number;
  readonly cells: string[];
  readonly kinds: CellKind[];
}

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
  readonly #steps: AsyncGenerator<number, void>;
  readonly #runs = new TextRuns();
  #row: SheetRow = { number: 0, cells: [], kinds: [] };
  #column = -1;
  #cell: Attributes = {};
  #hasFormula = false;
  #hasValue = false;

  constructor(book: Workbook, sheet: Sheet, range: Range) {
    this.#book = book;
    this.#range = range;
    this.#source = book.sheets.length > 1 ? `${book.parts.path}[${sheet.name}]` : book.parts.path;
    this.#steps = book.parts.parseInSteps(sheet.part, this);
  }

  /** Parses until `count` rows are {@link ready}, or the sheet ends. */
  async fillTo(count: number, signal: AbortSignal): Promise<void> {
    while (this.ready.length < count) {
      signal.throwIfAborted();
      const { done, value } = await this.#steps.next();
      if (done) return;
      this.progress = value;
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
    } else if (name === "row") {
      this.#row = { number: Number(attributes["r"] ?? this.#row.number + 1), cells: [], kinds: [] };
      this.#column = -1;
      this.#hasValue = false;
    } else if (name === "f") this.#hasFormula = true;
    else this.#runs.open(name);
  }

  text(text: string): void {
    this.#runs.add(text);
  }

  close(name: string): void {
    if (name === "c") this.#endCell(this.#runs.take());
    else if (name !== "row") this.#runs.close(name);
    else if (this.#hasValue) this.ready.push(this.#row);
  }

  #endCell(stored: string): void {
    const { top, left, bottom, right } = this.#range;
    const { t: type = "n", s: styleIndex } = this.#cell;
    const [row, column] = [this.#row.number, this.#column];
    if (!(row >= 1 && column >= 0 && column < MAX_COLUMNS))
      throw malformedFile(this.origin(), "a cell has no address.");
    if (row < top || row > bottom || column < left || column > right) return;
    if (stored === "") {
      if (this.#hasFormula && type !== "str") this.#put("=", "formula");
    } else if (type === "s") this.#put(this.#shared(stored), "text");
    else if (type === "b") this.#put(stored === "1" || stored === "true" ? "true" : "false", "boolean");
    else if (type === "d") this.#put(stored, "date");
    else if (type !== "n") this.#put(stored, "text");
    else {
      const style = this.#book.styles[styleIndex ? Number(styleIndex) : 0] ?? "plain";
      if (style === "plain") return this.#put(numberText(stored), "number");
      if (typeof style === "number")
        return this.#put(
          numberText(stored).replace(/^\d+$/, (digits) => digits.padStart(style, "0")),
          "number",
        );
      const date = serialText(Number(stored), style, this.#book.is1904);
      this.#put(date ?? numberText(stored), date ? "date" : "number");
    }
  }

  #shared(index: string): string {
    const text = this.#book.strings.get(Number(index));
    if (text !== undefined) return text;
    const reason = `column ${lettersOf(this.#column)} refers to a text that the workbook lacks. Save it again.`;
    throw malformedFile(this.origin(), reason);
  }

  #put(text: string, kind: CellKind): void {
    if (text === "") return;
    this.#row.cells[this.#column] = text;
    this.#row.kinds[this.#column] = kind;
    this.#hasValue ||= text.trim() !== "";
  }
}
