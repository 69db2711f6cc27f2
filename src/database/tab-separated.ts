import type { Column } from "../domain/transaction.ts";
import { ValidationError } from "../errors/errors.ts";
import { inColumn } from "../values/bad-value.ts";
import { Decimal } from "../values/decimal.ts";
import { NO_STOPS, putDigits, putScaled, putText, stopsAt } from "../values/put-bytes.ts";
import { isSmallNatural, Utf8Builder } from "../values/utf8-builder.ts";
import { grewFor, itemEncoder, scratch, type ItemLayout, type Put } from "./row-encoder.ts";

/** How one column's values are written. */
export interface TextField {
  readonly column: Column;
  /** Whether a string needs no `toText`. */
  readonly takesText: boolean;
  /** Whether a Decimal needs none. */
  readonly takesDecimal?: boolean;
  /** Whether text may hold the character U+0000. */
  readonly takesNul: boolean;
  readonly toText: (value: unknown) => string | null;
}

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" };
const [TAB, LINE_FEED] = [9, 10];
const [BACKSLASH, N] = [92, 78];
const NULL = [BACKSLASH, N];
const SPECIAL = `\0${Object.keys(ESCAPES).join("")}`;

/** All calls share one buffer, which is safe because rows are encoded synchronously. */
const out = new Utf8Builder(SPECIAL);

/** Rows in the text format that COPY and LOAD DATA share. `values` holds them one after another. */
export function tabSeparated(values: readonly unknown[], fields: readonly TextField[]): Buffer {
  const last = fields.length - 1;
  out.length = 0;
  for (let index = 0, column = 0; index < values.length; index++, column = column === last ? 0 : column + 1) {
    const value = values[index];
    if (isSmallNatural(value)) {
      out.digits(value);
    } else {
      const field = fields[column] as TextField;
      try {
        const text = typeof value === "string" && field.takesText ? value : field.toText(value);
        if (text === null) for (const code of NULL) out.ascii(code);
        else if (!out.plain(text)) out.verbatim(escaped(text, field));
      } catch (error) {
        throw inColumn(field.column.name, error);
      }
    }
    out.ascii(column === last ? LINE_FEED : TAB);
  }
  return out.copy();
}

/** The same straight from items, unless one of them needs the plain path. */
export function tabSeparatedItems(
  layout: ItemLayout,
  items: readonly object[],
  fields: readonly TextField[],
): Buffer | undefined {
  const putRow = itemEncoder(layout, () => ({ puts: fields.map(kernelFor), putNull, separator: TAB }), items);
  if (!putRow) return undefined;
  let at = 0;
  for (let index = 0; index < items.length;) {
    const end = putRow(scratch.bytes, at, index);
    if (end < 0) return undefined;
    if (grewFor(at, end)) continue;
    scratch.bytes[end - 1] = LINE_FEED;
    at = end;
    index++;
  }
  return Buffer.from(scratch.bytes.subarray(0, at));
}

function putNull(bytes: Buffer, at: number): number {
  bytes[at] = BACKSLASH;
  bytes[at + 1] = N;
  return at + 2;
}

const STOPS = stopsAt(SPECIAL);

function kernelFor(field: TextField): Put {
  const { takesText, takesDecimal } = field;
  const putOther: Put = (bytes, at, value) => {
    // Whether bytes can go as text at all is for the plain path to say.
    if (ArrayBuffer.isView(value)) return -1;
    const text = typeof value === "string" && takesText ? value : field.toText(value);
    if (text === null) return putNull(bytes, at);
    const end = putText(bytes, at, text, STOPS);
    return end >= 0 ? end : putText(bytes, at, escaped(text, field), NO_STOPS);
  };
  return (bytes, at, value) => {
    let end = -1;
    if (typeof value === "string") end = takesText ? putText(bytes, at, value, STOPS) : -1;
    else if (isSmallNatural(value)) end = putDigits(bytes, at, value);
    else if (takesDecimal && value instanceof Decimal) end = putScaled(bytes, at, value.units, value.scale);
    return end >= 0 ? end : putOther(bytes, at, value);
  };
}

function escaped(text: string, { takesNul }: TextField): string {
  if (!takesNul && text.includes("\0")) throw new ValidationError("This database cannot store the character U+0000.");
  return text.replace(/[\\\t\n\r]/g, (char) => ESCAPES[char] ?? char);
}
