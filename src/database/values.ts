import type { Column } from "../domain/transaction.ts";
import { ValidationError } from "../errors/errors.ts";
import { jsonText, parseJson } from "../values/exact-json.ts";
import { isDecimal, isPlainObject } from "../values/value-kinds.ts";
import { narrow } from "./driver.ts";

/** The text that stands in any database for a Date, a decimal, or an array or object as JSON. */
export function objectToText(value: object): string {
  if (value instanceof Date) {
    if (Number.isNaN(value.getTime())) throw new ValidationError("An invalid Date cannot be stored.");
    return value.toISOString();
  }
  if (isDecimal(value)) return value.toFixed();
  if ("toJSON" in value && typeof value.toJSON === "function") {
    const form: unknown = value.toJSON();
    if (typeof form === "string") return form;
  } else if (!Array.isArray(value) && !isPlainObject(value)) {
    throw unbindable(value);
  }
  return jsonText(value);
}

export function unbindable(value: unknown): TypeError {
  if (value === undefined) return new TypeError("undefined cannot be sent to a database. Use null for NULL.");
  const kind = typeof value === "object" ? value?.constructor.name : typeof value;
  return new TypeError(`A ${kind} cannot be sent to a database${value instanceof Promise ? ". Await it first" : ""}.`);
}

/** The highest id that the rows have for each column with a sequence. What is no integer is for the server to refuse. */
export function highestIds(
  columns: readonly Column[],
  values: readonly unknown[],
  isWanted: (column: Column) => boolean = () => true,
): { name: string; sequence: string; id: bigint }[] {
  return columns.flatMap((column, first) => {
    const { name, sequence } = column;
    if (sequence === undefined || !isWanted(column)) return [];
    let highest: number | bigint = 0;
    for (let at = first; at < values.length; at += columns.length) {
      const value = values[at];
      const id = Number(isDecimal(value) ? value.toFixed() : value);
      if (Number.isSafeInteger(id)) highest = id > highest ? id : highest;
      else if (/^\d+$/.test(String(value))) {
        const long = BigInt(String(value));
        if (long > highest) highest = long;
      }
    }
    return highest > 0 ? [{ name, sequence, id: BigInt(highest) }] : [];
  });
}

export function toBuffer(bytes: ArrayBufferView): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function decodeInteger(text: string): number | bigint {
  return text.length < 16 ? Number(text) : narrow(BigInt(text));
}

/** Objects and arrays are parsed. A scalar stays JSON text, as a string is taken to be when it is written. */
export function decodeJson(text: string): unknown {
  return /^\s*[[{]/.test(text) ? parseJson(text) : text;
}

/** MySQL refuses a larger number, even one that would round to this. */
const MAX_FLOAT = 3.4028234663852886e38;

/** The number with the fewest digits that is stored as this float: 0.1, not 0.10000000149011612. */
export function shortestFloat(float: number): number {
  for (let digits = 6; digits <= 9; digits++) {
    const rounded = Number(float.toPrecision(digits));
    if (Math.fround(rounded) === float && Math.abs(rounded) <= MAX_FLOAT) return rounded;
  }
  return float;
}
