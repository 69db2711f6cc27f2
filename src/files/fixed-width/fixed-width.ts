import type { StandardSchemaV1 } from "@standard-schema/spec";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { badValue, BadValue, inColumn, show } from "../../values/bad-value.ts";
import { checkChoice } from "../../values/option-checks.ts";
import { bindByPosition, itemBuilder } from "../fields/bindings.ts";
import { isNumeric, type FieldContext, type Fields, type Spelling, type TextFieldOptions } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { NO_RECORD, SINGLE_LINES } from "../lines/line-format.ts";
import type { TextInput, TextInputOptions } from "../lines/text-input.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter, type TextWriterOptions } from "../output/file-writer.ts";
import type { OutputFormat } from "../output/output-format.ts";
import { recordFormat, type RecordOptions } from "../records/record-format.ts";
import {
  checkControlRecords,
  checkFieldsOrTypes,
  type ControlOptions,
  type NextRecord,
  type ReadItem,
  type ReadRecord,
  type RecordSyntax,
  type RecordTypes,
  type Shape,
} from "../records/record-layout.ts";
import {
  asRow,
  byType,
  cellPrinter,
  withControlRecords,
  type Row,
  type WrittenItem,
} from "../records/record-writer.ts";
import { commonLength, lengthOf, recordEnd, Ruler, slotsOf, type Slot, type WidthOptions } from "./slots.ts";

export interface FixedWidthReaderOptions<Record = never>
  extends FileReaderOptions, RecordOptions<Record>, WidthOptions, Spelling, TextFieldOptions {}

/** Reads records whose fields have fixed widths, with or without line ends between them. */
export function fixedWidthReader<
  F extends Fields | undefined = undefined,
  Types extends RecordTypes | undefined = undefined,
  Group extends string | undefined = undefined,
  Schema extends StandardSchemaV1 | undefined = undefined,
>(
  path: InputPath,
  options: Shape<F, Types, Group, Schema> & Omit<FixedWidthReaderOptions<NoInfer<ReadRecord<F, Types>>>, "schema">,
): ItemReader<ReadItem<F, Types, Group, Schema>>;
export function fixedWidthReader(path: InputPath, options: FixedWidthReaderOptions & Shape = {}): ItemReader<unknown> {
  checkOptionNames("fixed width", options);
  checkFieldsOrTypes("fixedWidthReader", options, true);
  const length = commonLength(options);
  const { fields = {}, unit = "characters" } = options;
  // Where every field may be empty, a whole record of spaces is a record.
  const mayBeBlank =
    options.fields && Object.values(fields).every(({ type, isOptional }) => isOptional || type === "text");
  const ends: TextInputOptions = { recordEnd: (encoding) => recordEnd(length, unit, encoding) };
  const format = recordFormat("fixed width", { ...options, ...ends }, async (input) => {
    const syntax = await fixedWidthSyntax(input, options, mayBeBlank ? length : undefined);
    return { syntax, open: () => ({ ...SINGLE_LINES, next: syntax.parser(fields), state: () => undefined }) };
  });
  return fileReader(path, options, format);
}

/** Cuts lines into fields by their widths. `blankLength` is the length at which a line of spaces is a record. */
export async function fixedWidthSyntax(
  input: TextInput,
  options: WidthOptions & FieldContext,
  blankLength?: number,
): Promise<RecordSyntax> {
  const ruler = await Ruler.load(options.unit ?? "characters", input.encoding);
  const bytes =
    options.unit === undefined && !/^(utf-16|iso-2022)/.test(input.encoding)
      ? await Ruler.load("bytes", input.encoding)
      : undefined;
  const isBlank = (line: string): boolean => line.length !== blankLength && line.trim() === "";

  function parser(fields: Fields): NextRecord {
    const slots = slotsOf(fields);
    const length = options.recordLength ?? lengthOf(slots);
    const build = itemBuilder(bindByPosition(fields), options);
    const describeWidth = (width: number): string =>
      `The record is ${width} ${options.unit ?? "characters"} long and should be ${length}`;
    const checkShort = (line: string, width: number): void => {
      const size = describeWidth(width);
      if (bytes?.measure(line) === length) {
        throw new BadValue(`${size}, which is its length in bytes. Set \`unit\` to "bytes" or "characters".`);
      }
      // Editors strip trailing spaces, but what is left of a number that was cut would pass for a smaller one.
      const cut = slots.find(
        ({ start, end, keepsRight, pad }) => width < end && (pad !== " " || (keepsRight && width > start)),
      );
      if (cut && (width > cut.start || !cut.field.isOptional))
        throw new BadValue(`${size}, so it lacks some of ${show(cut.name)}.`);
      if (input.isUnbroken) throw new BadValue(`${size}. The file may be cut short.`);
    };
    return () => {
      const line = input.takeLine();
      if (isBlank(line)) return NO_RECORD;
      const indexOf = ruler.indexer(line);
      const width = indexOf ? ruler.measure(line) : line.length;
      if (width < length) checkShort(line, width);
      if (width > length && ruler.measure(line.trimEnd()) > length) {
        throw new BadValue(`${describeWidth(width)}. If the fields leave the rest out, set \`recordLength\`.`);
      }
      if (!indexOf) return build(slots.map((slot) => unpadded(line, slot.start, slot.end, slot)));
      return build(slots.map((slot) => unpadded(line, indexOf(slot.start), indexOf(slot.end), slot)));
    };
  }

  return { ...SINGLE_LINES, isBlank, startsWith: (line, prefix) => line.startsWith(prefix), parser };
}

function unpadded(line: string, start: number, end: number, { field, keepsRight, pad }: Slot): string {
  end = Math.min(end, line.length);
  // A number's zeros are left for its parser, since they may be all that it has.
  const code = pad === "0" && field.type !== "text" ? 32 : pad.charCodeAt(0);
  if (keepsRight) while (start < end && line.charCodeAt(start) === code) start++;
  else while (end > start && line.charCodeAt(end - 1) === code) end--;
  const text = line.slice(start, end);
  return code !== 32 && text.trim() === "" ? "" : text;
}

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
    const layouts = [fields, ...Object.values(types ?? {}).map((type) => type.fields)];
    const body: OutputFormat<never, null> = {
      layout: [lineEnd, unit, length, ...layouts.map(placesOf)],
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
