import { JobDefinitionError } from "../../errors/errors.ts";
import { checkChoice, checkCount } from "../../values/option-checks.ts";
import { type Field, type Fields, inDeclaredOrder, isNumeric } from "../fields/field.ts";
import { withPrefix, type ControlOptions, type RecordTypes } from "../records/record-layout.ts";
import type { WidthUnit } from "./ruler.ts";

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
