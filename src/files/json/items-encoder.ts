import type { StepScope } from "../../domain/scope.ts";
import { isFromDatabase, sourceOf } from "../../item/item-source.ts";
import { Decimal } from "../../values/decimal.ts";
import { jsonText, jsonTexts, withNamedNumbers } from "../../values/exact-json.ts";
import { NO_STOPS, putDigits, putScaled, putText, stopsAt, type Put } from "../../values/put-bytes.ts";
import { isSmallNatural } from "../../values/utf8-builder.ts";
import { isDecimal, isPlainObject } from "../../values/value-kinds.ts";
import type { TextWriterOptions } from "../output/file-writer.ts";
import type { Output } from "../output/output-format.ts";
import { recordBytes, recordEncoder } from "../output/record-encoder.ts";

type ItemsEncoder = (before: string, items: readonly unknown[], after: string) => Output;

/** A function that writes items as JSON with `separator` between them. Flat records like the first take a fast path. */
export function itemsEncoder(separator: string, { encoding }: TextWriterOptions, scope: StepScope): ItemsEncoder {
  const out = recordBytes;
  let put: Put<unknown> | undefined;
  return (before, items, after) => {
    if (encoding === undefined) put ??= flatRecordEncoder(items[0], separator);
    if (!put) return before + itemTexts(items, separator, scope) + after;
    out.length = 0;
    out.verbatim(before);
    for (const item of items) if (!out.add(put, item)) out.verbatim(itemTexts([item], separator, scope) + separator);
    out.length -= separator.length;
    out.verbatim(after);
    return out.copy();
  };
}

/** A NaN that a program has computed is refused. One that a database holds is a value, and is written by its name. */
export function itemTexts(items: readonly unknown[], separator: string, scope: StepScope): string {
  try {
    return jsonTexts(items, separator);
  } catch (error) {
    if (!isFromDatabase(sourceOf(scope)?.store)) throw error;
    return jsonTexts(items.map(withNamedNumbers), separator);
  }
}

/** The encoder of objects that have the keys of `model`, if that is a flat record. */
function flatRecordEncoder(model: unknown, separator: string): Put<unknown> | undefined {
  const entries = isPlainObject(model) ? Object.entries(model) : [];
  if (entries.length === 0 || !entries.every(([, value]) => isScalar(value))) return undefined;
  const columns = entries.map(([key], at) => ({
    key,
    before: `${at === 0 ? "{" : ","}${JSON.stringify(key)}:`,
    put: putValue,
  }));
  return recordEncoder(columns, `}${separator}`, "exactly these");
}

function isScalar(value: unknown): boolean {
  return typeof value === "object" ? value === null || value instanceof Date || isDecimal(value) : value !== undefined;
}

const QUOTE = 34;
const ESCAPED = stopsAt(`"\\${String.fromCharCode(...Array(32).keys())}`);

function putValue(bytes: Uint8Array, at: number, value: unknown): number {
  if (typeof value === "string") {
    bytes[at] = QUOTE;
    const end = putText(bytes, at + 1, value, ESCAPED);
    if (end >= 0) {
      bytes[end] = QUOTE;
      return end + 1;
    }
  }
  if (isSmallNatural(value)) return putDigits(bytes, at, value);
  if (value === null || typeof value === "boolean" || Number.isFinite(value))
    return putText(bytes, at, String(value), NO_STOPS);
  const end = value instanceof Decimal ? putScaled(bytes, at, value.units, value.scale) : -1;
  if (end >= 0) return end;
  return isScalar(value) ? putText(bytes, at, jsonText(value), NO_STOPS) : -1;
}
