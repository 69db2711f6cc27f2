import { JobDefinitionError } from "../../errors/errors.ts";
import { badValue, inColumn, maskedFor } from "../../values/bad-value.ts";
import { putText, stopsAt, type Put } from "../../values/put-bytes.ts";
import { isNumeric, type FieldContext, type Fields } from "../fields/field.ts";
import { recordBytes, recordEncoder } from "../output/record-encoder.ts";
import { cellPrinter, type Row } from "../records/record-writer.ts";
import { slotsOf, type Ruler, type Slot } from "./slots.ts";

export interface RecordStyle {
  readonly ruler: Ruler;
  readonly unit: string;
  /** The length to which a shorter record is filled. */
  readonly length: number;
  readonly lineEnd: string;
  readonly spelling: FieldContext;
}

/** Builds fixed-width records as UTF-8. */
export class RecordPrinter {
  readonly #style: RecordStyle;
  readonly #out = recordBytes;

  constructor(style: RecordStyle) {
    this.#style = style;
  }

  begin(): void {
    this.#out.length = 0;
  }

  /** A function that adds an item in this layout. */
  adder(layout: Fields): (row: Row) => void {
    const { ruler, spelling } = this.#style;
    const { slots, gaps, ending } = this.#frame(layout);
    const columns = slots.map((slot, at) => ({
      key: slot.name,
      before: gaps[at] ?? "",
      print: slot.field.printer(spelling),
      put: slotEncoder(slot, ruler),
    }));
    const put = recordEncoder(columns, ending, "any");
    const print = this.printer(layout);
    return (row) => {
      if (!this.#out.add(put, row)) this.#out.verbatim(print(row));
    };
  }

  /** A function from an item to its record in this layout, with the line end. */
  printer(layout: Fields): (row: Row) => string {
    const { ruler, unit, spelling } = this.#style;
    const { slots, gaps, ending } = this.#frame(layout);
    const cellsOf = cellPrinter(layout, spelling);
    const padders = slots.map((slot) => padderOf(slot, ruler, unit));
    return (row) => {
      const cells = cellsOf(row);
      let line = "";
      padders.forEach((pad, at) => (line += gaps[at] + pad(cells[at] ?? null)));
      return line + ending;
    };
  }

  /** A copy of the records since {@link begin}. */
  bytes(): Buffer {
    return this.#out.copy();
  }

  /** The slots, the spaces before each, and what follows the last. */
  #frame(layout: Fields): { slots: Slot[]; gaps: string[]; ending: string } {
    const slots = slotsOf(layout);
    checkOrder(slots);
    const gaps = slots.map(({ start }, at) => " ".repeat(start - (slots[at - 1]?.end ?? 0)));
    const ending = " ".repeat(Math.max(this.#style.length - (slots.at(-1)?.end ?? 0), 0)) + this.#style.lineEnd;
    return { slots, gaps, ending };
  }
}

function checkOrder(slots: readonly Slot[]): void {
  const misplaced = slots.find(({ start }, at) => start < (slots[at - 1]?.end ?? 0));
  if (misplaced)
    throw new JobDefinitionError(
      `The field "${misplaced.name}" starts before the one above it ends, so it cannot be written.`,
    );
}

function padderOf(
  { name, field, start, end, keepsRight, pad }: Slot,
  ruler: Ruler,
  unit: string,
): (text: string | null) => string {
  const width = end - start;
  const blank = " ".repeat(width);
  const keepsSignFirst = pad === "0" && isNumeric(field);
  const fillings: string[] = [];
  const unfit = (text: string, reason: string): unknown => inColumn(name, maskedFor(field, badValue(text, reason)));
  return (text) => {
    if (text === null) return blank;
    const room = width - ruler.measure(text);
    if (room < 0) throw unfit(text, `takes ${width - room} ${unit}, and the field's \`width\` is ${width}`);
    if (/[\r\n]/.test(text)) throw unfit(text, "holds a line end, which a fixed-width record cannot");
    const filling = (fillings[room] ??= pad.repeat(room));
    if (!keepsRight) return text + filling;
    return keepsSignFirst && text.startsWith("-") ? `-${filling}${text.slice(1)}` : filling + text;
  };
}

const SPACE = 32;
const LINE_ENDS = stopsAt("\r\n");

/** What {@link padderOf} gives, as bytes. It gives up where that throws, and where a sign must precede the filling. */
function slotEncoder({ start, end, keepsRight, pad }: Slot, ruler: Ruler): Put<unknown> {
  const width = end - start;
  const code = pad.charCodeAt(0);
  const putPadded = (bytes: Uint8Array, at: number, text: string, room: number): number => {
    if (room < 0) return -1;
    if (keepsRight) return putText(bytes, putRepeated(bytes, at, code, room), text, LINE_ENDS);
    const after = putText(bytes, at, text, LINE_ENDS);
    return after < 0 ? -1 : putRepeated(bytes, after, code, room);
  };
  return (bytes, at, text) => {
    if (typeof text !== "string") return putRepeated(bytes, at, SPACE, width);
    if (pad === "0" && text.startsWith("-")) return -1;
    // Text that takes one byte for each character is ASCII, whose length is its width in any unit.
    const after = putPadded(bytes, at, text, width - text.length);
    return after === at + width ? after : putPadded(bytes, at, text, width - ruler.measure(text));
  };
}

function putRepeated(bytes: Uint8Array, at: number, code: number, count: number): number {
  for (const end = at + count; at < end;) bytes[at++] = code;
  return at;
}
