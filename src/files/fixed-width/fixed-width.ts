import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { BadValue, show } from "../../values/bad-value.ts";
import { checkChoice } from "../../values/option-checks.ts";
import { bindByPosition, byteItemBuilder, itemBuilder, type Item } from "../fields/bindings.ts";
import { type FieldContext, type Fields, type Spelling, type TextFieldOptions } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import type { ByteLines } from "../lines/byte-lines.ts";
import { NO_RECORD, SINGLE_LINES } from "../lines/line-format.ts";
import { UNUSUAL, type Scan } from "../lines/scanning.ts";
import type { TextInput, TextInputOptions } from "../lines/text-input.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter, type TextWriterOptions } from "../output/file-writer.ts";
import type { OutputFormat } from "../output/output-format.ts";
import { numberDoubtOf, type NumberDoubt } from "../records/number-doubt.ts";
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
import { asRow, byType, withControlRecords, type WrittenItem } from "../records/record-writer.ts";
import type { Counted } from "../records/totals.ts";
import { RecordPrinter } from "./record-printer.ts";
import { SlotScanner } from "./slot-scanner.ts";
import {
  commonLength,
  cutSlot,
  lengthOf,
  padCodeOf,
  recordEnd,
  Ruler,
  sensitiveSlots,
  slotsOf,
  type Slot,
  type WidthOptions,
} from "./slots.ts";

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
  const format = recordFormat<NumberDoubt>("fixed width", { ...options, ...ends }, async (input) => {
    const syntax = await fixedWidthSyntax(input, options, mayBeBlank ? length : undefined);
    return {
      syntax,
      async open(stored) {
        const doubt = stored ?? (await numberDoubtOf(input, fields, options, syntax.cutter(fields)));
        return {
          ...SINGLE_LINES,
          next: syntax.parser(fields, doubt),
          scanner: (lines) => scanner(lines, fields, { ...options, ...doubt }),
          state: () => doubt,
        };
      },
    };
  });
  return fileReader(path, options, { ...format, sensitiveSpans: sensitiveSlots(options) });
}

function scanner(lines: ByteLines, fields: Fields, options: WidthOptions & FieldContext): Scan<Item> | undefined {
  const slots = slotsOf(fields);
  const build = SlotScanner.fits(slots) ? byteItemBuilder(bindByPosition(fields), options) : undefined;
  if (!build) return undefined;
  const record = new SlotScanner(lines, slots, options.recordLength ?? lengthOf(slots), options);
  return () => {
    if (!record.cut()) return UNUSUAL;
    lines.at = record.end;
    lines.line++;
    return build(record.cells);
  };
}

interface FixedWidthSyntax extends RecordSyntax {
  parser(fields: Fields, doubt?: NumberDoubt): NextRecord;
  /** A function from a line to its cells, or to undefined if it is blank. It throws a BadValue for the wrong length. */
  cutter(fields: Fields): (line: string) => string[] | undefined;
}

/** Cuts lines into fields by their widths. `blankLength` is the length at which a line of spaces is a record. */
export async function fixedWidthSyntax(
  input: TextInput,
  options: WidthOptions & FieldContext,
  blankLength?: number,
): Promise<FixedWidthSyntax> {
  const ruler = await Ruler.load(options.unit ?? "characters", input.encoding);
  const bytes =
    options.unit === undefined && !/^(utf-16|iso-2022)/.test(input.encoding)
      ? await Ruler.load("bytes", input.encoding)
      : undefined;
  const isBlank = (line: string): boolean => line.length !== blankLength && line.trim() === "";

  function parser(fields: Fields, doubt?: NumberDoubt): NextRecord {
    const cut = cutter(fields);
    const build = itemBuilder(bindByPosition(fields), { ...options, ...doubt });
    return () => {
      const cells = cut(input.takeLine());
      return cells ? build(cells) : NO_RECORD;
    };
  }

  function cutter(fields: Fields): (line: string) => string[] | undefined {
    const slots = slotsOf(fields);
    const length = options.recordLength ?? lengthOf(slots);
    const describeWidth = (width: number): string =>
      `The record is ${width} ${options.unit ?? "characters"} long and should be ${length}`;
    const checkShort = (line: string, width: number): void => {
      const size = describeWidth(width);
      if (bytes?.measure(line) === length) {
        throw new BadValue(`${size}, which is its length in bytes. Set \`unit\` to "bytes" or "characters".`);
      }
      const cut = cutSlot(slots, width);
      if (cut) throw new BadValue(`${size}, so it lacks some of ${show(cut.name)}.`);
      if (input.isUnbroken) throw new BadValue(`${size}. The file may be cut short.`);
    };
    return (line) => {
      if (isBlank(line)) return undefined;
      const indexOf = ruler.indexer(line);
      const width = indexOf ? ruler.measure(line) : line.length;
      if (width < length) checkShort(line, width);
      if (width > length && ruler.measure(line.trimEnd()) > length) {
        throw new BadValue(`${describeWidth(width)}. If the fields leave the rest out, set \`recordLength\`.`);
      }
      if (!indexOf) return slots.map((slot) => unpadded(line, slot.start, slot.end, slot));
      return slots.map((slot) => unpadded(line, indexOf(slot.start), indexOf(slot.end), slot));
    };
  }

  return { ...SINGLE_LINES, isBlank, startsWith: (line, prefix) => line.startsWith(prefix), parser, cutter };
}

function unpadded(line: string, start: number, end: number, slot: Slot): string {
  end = Math.min(end, line.length);
  const code = padCodeOf(slot);
  if (slot.keepsRight) while (start < end && line.charCodeAt(start) === code) start++;
  else while (end > start && line.charCodeAt(end - 1) === code) end--;
  const text = line.slice(start, end);
  return code !== 32 && text.trim() === "" ? "" : text;
}

export interface FixedWidthWriterOptions<Item>
  extends TextWriterOptions, WidthOptions, ControlOptions<Item>, Pick<Spelling, "decimalMark" | "centuryStart"> {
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
  options: FixedWidthWriterOptions<NoInfer<Counted<WrittenItem<F, Types>>>> & {
    readonly fields?: F;
    readonly types?: Types;
  },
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
    const records = new RecordPrinter({ ruler, unit, length, lineEnd, spelling: options });
    const add = types ? byType(types, (layout) => records.adder(layout)) : records.adder(fields);
    const layouts = [fields, ...Object.values(types ?? {}).map((type) => type.fields)];
    const body: OutputFormat<never, null> = {
      layout: [lineEnd, unit, length, ...layouts.map(placesOf)],
      start: () => null,
      encode(items) {
        records.begin();
        for (const item of items) add(asRow(item));
        return { output: options.encoding === undefined ? records.bytes() : records.bytes().toString(), state: null };
      },
      end: () => "",
    };
    return withControlRecords(body, options, (layout, row) => records.printer(layout)(row));
  });
}

function placesOf(fields: Fields): unknown {
  return slotsOf(fields).map(({ name, start, end, field }) => [name, start, end, field.options.scale]);
}
