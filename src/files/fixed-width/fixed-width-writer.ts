import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { badValue, inColumn } from "../../values/bad-value.ts";
import { checkChoice } from "../../values/option-checks.ts";
import { isNumeric, type Fields, type Spelling } from "../fields/field.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter, type TextWriterOptions } from "../output/file-writer.ts";
import type { OutputFormat } from "../output/output-format.ts";
import {
  checkControlRecords,
  checkFieldsOrTypes,
  type ControlOptions,
  type RecordTypes,
} from "../records/record-layout.ts";
import {
  asRow,
  byType,
  cellPrinter,
  withControlRecords,
  type Row,
  type WrittenItem,
} from "../records/record-writer.ts";
import { commonLength, Ruler, slotsOf, type Slot, type WidthOptions } from "./slots.ts";

export interface FixedWidthWriterOptions<Item>
  extends TextWriterOptions, WidthOptions, ControlOptions<Item>, Pick<Spelling, "decimalMark"> {
  /** The values of a record, each with its `width`. */
  readonly fields?: Fields | undefined;
  /** In place of `fields`: each item is written in the layout that its `type` names. */
  readonly types?: RecordTypes | undefined;
  /** The default is a line feed. With none, every record is filled to the length of the longest. */
  readonly lineEnd?: "\n" | "\r\n" | "" | undefined;
}

/** Writes records whose fields have fixed widths. A value that does not fit is an error, and is never cut. */
export function fixedWidthWriter<
  F extends Fields | undefined = undefined,
  Types extends RecordTypes | undefined = undefined,
>(
  path: string,
  options: FixedWidthWriterOptions<NoInfer<WrittenItem<F, Types>>> & { readonly fields?: F; readonly types?: Types },
): ItemWriter<WrittenItem<F, Types>>;
export function fixedWidthWriter(path: string, options: FixedWidthWriterOptions<never> = {}): ItemWriter<never> {
  checkOptionNames("fixed width", options);
  checkFieldsOrTypes("fixedWidthWriter", options, true);
  checkControlRecords(options);
  checkChoice(options.lineEnd, "lineEnd", ["\n", "\r\n", ""]);
  const { fields = {}, types, lineEnd = "\n", unit = "characters" } = options;
  const common = commonLength(options);
  const length = lineEnd === "" ? common : (options.recordLength ?? 0);
  return fileWriter(path, options, "fixed width", async () => {
    const ruler = await Ruler.load(unit, options.encoding);
    const printerOf = (layout: Fields): ((row: Row) => string) => {
      const slots = slotsOf(layout);
      checkOrder(slots);
      const cellsOf = cellPrinter(layout, options);
      const gaps = slots.map(({ start }, at) => " ".repeat(start - (slots[at - 1]?.end ?? 0)));
      const ending = " ".repeat(Math.max(length - (slots.at(-1)?.end ?? 0), 0)) + lineEnd;
      const padders = slots.map((slot) => padderOf(slot, ruler, unit));
      return (row) => {
        const cells = cellsOf(row);
        let line = "";
        padders.forEach((pad, at) => (line += gaps[at] + pad(cells[at] ?? null)));
        return line + ending;
      };
    };
    const print = types ? byType(types, printerOf) : printerOf(fields);
    const body: OutputFormat<never, null> = {
      layout: [
        lineEnd,
        unit,
        length,
        ...[fields, ...Object.values(types ?? {}).map((type) => type.fields)].map(placesOf),
      ],
      start: () => null,
      encode: (items) => ({ output: items.map((item) => print(asRow(item))).join(""), state: null }),
      end: () => "",
    };
    return withControlRecords(body, options, (layout, row) => printerOf(layout)(row));
  });
}

function placesOf(fields: Fields): unknown {
  return slotsOf(fields).map(({ name, start, end, field }) => [name, start, end, field.options.scale]);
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
  return (text) => {
    if (text === null) return blank;
    const room = width - ruler.measure(text);
    if (room < 0)
      throw inColumn(name, badValue(text, `takes ${width - room} ${unit}, and the field's \`width\` is ${width}`));
    if (/[\r\n]/.test(text))
      throw inColumn(name, badValue(text, "holds a line end, which a fixed-width record cannot"));
    const filling = (fillings[room] ??= pad.repeat(room));
    if (!keepsRight) return text + filling;
    return keepsSignFirst && text.startsWith("-") ? `-${filling}${text.slice(1)}` : filling + text;
  };
}
