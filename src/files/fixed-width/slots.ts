import { JobDefinitionError } from "../../errors/errors.ts";
import { BadValue } from "../../values/bad-value.ts";
import { checkChoice, checkCount } from "../../values/option-checks.ts";
import { inDeclaredOrder, isNumeric, type Field, type Fields } from "../fields/field.ts";
import type { SensitiveSpans } from "../fields/sensitive.ts";
import type { RecordEnd } from "../lines/line-ends.ts";
import { withPrefix, type ControlOptions, type RecordTypes } from "../records/record-layout.ts";
import { loadEncoding, UTF_8 } from "../text-encoding.ts";

export interface WidthOptions {
  /** What widths count. The default is characters, which are Unicode code points. */
  readonly unit?: WidthUnit | undefined;
  /** The width of every record, where the fields leave the end of it out. */
  readonly recordLength?: number | undefined;
}

/** Where a field stands in its record. Columns are counted from 0, and `end` is the first after it. */
export interface Slot {
  readonly name: string;
  readonly field: Field<unknown>;
  readonly start: number;
  readonly end: number;
  readonly keepsRight: boolean;
  readonly pad: string;
}

export function slotsOf(fields: Fields): Slot[] {
  let end = 0;
  return inDeclaredOrder(fields).map(([name, field]) => {
    const { width, start = end + 1, pad = " ", align = isNumeric(field) ? "right" : "left" } = field.options;
    if (width === undefined)
      throw new JobDefinitionError(`The field "${name}" needs a \`width\` in a fixed-width record.`);
    if (!/^[ -~]$/.test(pad) || (/\d/.test(pad) && field.type !== "text" && (pad !== "0" || align === "left"))) {
      throw new JobDefinitionError(
        `The field "${name}" needs a \`pad\` of one ASCII character that cannot change its value.`,
      );
    }
    end = start - 1 + width;
    return { name, field, start: start - 1, end, keepsRight: align === "right", pad };
  });
}

export function lengthOf(slots: readonly Slot[]): number {
  return slots.reduce((length, { end }) => Math.max(length, end), 0);
}

/** The character that is taken off a value. A number's zeros are left for its parser, since they may be all that it has. */
export function padCodeOf({ field, pad }: Slot): number {
  return (pad === "0" && field.type !== "text" ? " " : pad).charCodeAt(0);
}

/**
 * The slot that has lost something in a line of only `width`. Editors strip trailing spaces, but what is left of a number
 * that was cut would pass for a smaller one.
 */
export function cutSlot(slots: readonly Slot[], width: number): Slot | undefined {
  const cut = slots.find(
    ({ start, end, keepsRight, pad }) => width < end && (pad !== " " || (keepsRight && width > start)),
  );
  return cut && (width > cut.start || !cut.field.isOptional) ? cut : undefined;
}

/** Finds the sensitive values of a record that has its exact length, and one byte for each character. */
export function sensitiveSlots({ fields, recordLength }: Layouts): SensitiveSpans {
  return ({ raw = "" }) => {
    const slots = slotsOf(fields ?? {});
    if (!fields || raw.length !== (recordLength ?? lengthOf(slots)) || !/^[ -~]*$/.test(raw)) return undefined;
    return slots.filter(({ field }) => field.options.sensitive).map(({ start, end }) => [start, end]);
  };
}

type Layouts = WidthOptions &
  ControlOptions<never> & { readonly fields?: Fields | undefined; readonly types?: RecordTypes | undefined };

/** Checks every layout. Returns the length that all records have where no line ends stand between them. */
export function commonLength({ fields, types = {}, headerRecord, trailer, recordLength, unit }: Layouts): number {
  checkChoice(unit, "unit", ["characters", "bytes"]);
  checkCount(recordLength, "recordLength");
  const prefixed = [...Object.values(types), headerRecord, trailer].flatMap((layout) =>
    layout ? [withPrefix(layout)] : [],
  );
  const longest = lengthOf([fields ?? {}, ...prefixed].flatMap(slotsOf));
  if (longest === 0) throw new JobDefinitionError("A fixed-width record needs at least one field.");
  if (longest <= (recordLength ?? longest)) return recordLength ?? longest;
  throw new JobDefinitionError(`The fields reach column ${longest}, beyond the \`recordLength\` of ${recordLength}.`);
}

/** What a width counts: Unicode code points, or bytes in the file's encoding. */
type WidthUnit = "characters" | "bytes";

/** Measures and cuts text in one unit. */
export class Ruler {
  /** Finds a character whose width is not its length as a string. */
  readonly #irregular: RegExp;
  readonly #widthOf: (codePoint: number) => number;

  private constructor(irregular: RegExp, widthOf: (codePoint: number) => number) {
    this.#irregular = irregular;
    this.#widthOf = widthOf;
  }

  static async load(unit: WidthUnit, encoding = UTF_8): Promise<Ruler> {
    if (unit === "characters") return new Ruler(/[\ud800-\udfff]/, () => 1);
    if (/^(utf-?(16|32)|ucs|iso-?2022)/i.test(encoding)) {
      throw new JobDefinitionError(`Widths in ${encoding} cannot be counted in bytes. Set \`unit: "characters"\`.`);
    }
    const { encode } = await loadEncoding(encoding);
    const widths = new Uint8Array(0x110000);
    return new Ruler(/[\u0080-\uffff]/, (code) => (widths[code] ||= encode(String.fromCodePoint(code)).length));
  }

  measure(text: string): number {
    if (!this.#irregular.test(text)) return text.length;
    let width = 0;
    for (let index = 0; index < text.length;) {
      const code = text.codePointAt(index) ?? 0;
      width += code < 0x80 ? 1 : this.#widthOf(code);
      index += code > 0xffff ? 2 : 1;
    }
    return width;
  }

  /** A function from a column of `line`, counted from 0, to its index in the string. Undefined if they are the same. */
  indexer(line: string): ((column: number) => number) | undefined {
    if (!this.#irregular.test(line)) return undefined;
    let [column, index] = [0, 0];
    return (wanted) => {
      if (wanted < column) column = index = 0;
      while (column < wanted && index < line.length) {
        const code = line.codePointAt(index) ?? 0;
        column += code < 0x80 ? 1 : this.#widthOf(code);
        index += code > 0xffff ? 2 : 1;
      }
      if (column > wanted) throw new BadValue(`A character lies across the edge of a field, after byte ${wanted}.`);
      return index;
    };
  }
}

/** Finds the ends of records that follow each other with no line ends. Undefined where that takes decoding them. */
export function recordEnd(length: number, unit: WidthUnit, encoding: string): RecordEnd | undefined {
  if (unit === "bytes" || !/^(utf-|big5|euc-|iso-2022|shift_jis|gb)/.test(encoding)) {
    return (bytes, start) => (start + length <= bytes.length ? start + length : -1);
  }
  if (encoding !== UTF_8) return undefined;
  return (bytes, start) => {
    let end = start;
    for (let left = length; left > 0; left--) {
      const lead = bytes[end] ?? 0;
      end += lead < 0xc0 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    }
    return end <= bytes.length ? end : -1;
  };
}
