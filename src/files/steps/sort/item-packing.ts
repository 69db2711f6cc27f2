import Big from "big.js";
import { parse, stringify } from "devalue";
import { LosslessNumber } from "lossless-json";
import { describeRefusal } from "../../../domain/codec.ts";
import { ValidationError } from "../../../domain/errors.ts";
import { isDecimal, isPlainObject } from "../../../domain/values.ts";
import type { Packing } from "./carrier.ts";

/** A value in JSON: a bigint is `[digits]`, and `encoded` is for whatever else JSON would change. */
type Stored =
  string | number | boolean | null | [digits: string] | { readonly json: unknown } | { readonly encoded: string };

/** An object with the first item's keys is the array of its values. */
type Row = Stored[] | { readonly item: Stored };

/** A body is a {@link Row} and a comma, so that a whole batch is parsed in one call. */
export const itemPacking: Packing<readonly string[]> = {
  formOf: ({ records }, index) => (isPlainObject(records[index]) ? Object.keys(records[index]) : []),

  pack({ records }, index, keys) {
    const item = records[index];
    try {
      return `${JSON.stringify(valuesOf(item, keys) ?? { item: toStored(item) })},`;
    } catch (error) {
      throw new ValidationError(`The item cannot be kept on disk for sorting. ${describeRefusal(error)}.`);
    }
  },

  unpack(bodies, keys) {
    // The streaming mode is the faster.
    const text = new TextDecoder().decode(bodies[0]?.list.content(), { stream: true });
    // Copies of one object share its shape, and a key named __proto__ is one like any other.
    const blank: Record<string, unknown> = Object.fromEntries(keys.map((key) => [key, null]));
    return (JSON.parse(`[${text.slice(0, -1)}]`) as Row[]).map((row) => {
      if (!Array.isArray(row)) return fromStored(row.item);
      const item = { ...blank };
      for (let at = 0; at < keys.length; at++) item[keys[at] as string] = fromStored(row[at] as Stored);
      return item;
    });
  },
};

function valuesOf(item: unknown, keys: readonly string[]): Stored[] | undefined {
  if (!isPlainObject(item)) return undefined;
  const values: Stored[] = [];
  for (const key in item) {
    if (key !== keys[values.length]) return undefined;
    values.push(toStored(item[key]));
  }
  return values.length === keys.length ? values : undefined;
}

/** The classes that our own readers give. */
const REDUCERS = {
  Big: (value: unknown) => isDecimal(value) && (value instanceof Big ? value.toExponential() : value.toFixed()),
  Lossless: (value: unknown) => value instanceof LosslessNumber && value.value,
  Buffer: (value: unknown) => Buffer.isBuffer(value) && [value.toString("base64")],
};

const REVIVERS = {
  Big: (text: string) => new Big(text),
  Lossless: (text: string) => new LosslessNumber(text),
  Buffer: ([text]: [string]) => Buffer.from(text, "base64"),
};

function toStored(value: unknown): Stored {
  if (isJsonScalar(value)) return value;
  if (typeof value === "bigint") return [String(value)];
  return isJson(value, 32) ? { json: value } : { encoded: stringify(value, REDUCERS) };
}

function fromStored(value: Stored): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return BigInt(value[0]);
  return "json" in value ? value.json : parse(value.encoded, REVIVERS);
}

function isJsonScalar(value: unknown): value is string | number | boolean | null {
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
  return typeof value === "string" || typeof value === "boolean" || value === null;
}

/** Whether JSON gives the value back as it is. The limit on `depth` stops at a cycle. */
function isJson(value: unknown, depth: number): boolean {
  if (isJsonScalar(value)) return true;
  const members = Array.isArray(value) ? Array.from(value) : isPlainObject(value) && Object.values(value);
  return depth > 0 && members && members.every((member) => isJson(member, depth - 1));
}
