import { decode, describeRefusal, encode } from "../../../domain/codec.ts";
import { ValidationError } from "../../../domain/errors.ts";
import { isPlainObject } from "../../../domain/values.ts";
import type { ItemWriter } from "../../../item/item-writer.ts";
import type { Carrier } from "./carrier.ts";

/**
 * Carries items with their types. A body is JSON and a comma, so that a batch is parsed in one call.
 *
 * An object with the first item's keys is the array of its values, where a bigint is `[digits]`, and whatever else JSON
 * would change is `{ "encoded": … }`. Any other item is a string that encodes it, which takes several times as long.
 */
export function itemCarrier(writer: ItemWriter<never>): Carrier<readonly string[]> {
  return {
    kind: "items",

    formOf: ({ records }, index) => (isPlainObject(records[index]) ? Object.keys(records[index]) : []),

    pack({ records }, index, keys) {
      const item = records[index];
      try {
        return `${JSON.stringify(valuesOf(item, keys) ?? encode(item))},`;
      } catch (error) {
        throw new ValidationError(`The item cannot be kept on disk for sorting: ${describeRefusal(error)}.`);
      }
    },

    unpack(bodies, keys) {
      const text = new TextDecoder().decode(bodies[0]?.list.content());
      const rows = JSON.parse(`[${text.slice(0, -1)}]`) as (string | Stored[])[];
      // Copies of one object share its shape, and a key named __proto__ is one like any other.
      const blank: Record<string, unknown> = Object.fromEntries(keys.map((key) => [key, null]));
      return rows.map((row) => {
        if (typeof row === "string") return decode(row);
        const item = { ...blank };
        for (let at = 0; at < keys.length; at++) item[keys[at] as string] = fromStored(row[at] as Stored);
        return item;
      });
    },

    writer: () => writer,
  };
}

type Stored = string | number | boolean | null | [digits: string] | { readonly encoded: string };

function valuesOf(item: unknown, keys: readonly string[]): Stored[] | undefined {
  if (!isPlainObject(item)) return undefined;
  const values: Stored[] = [];
  for (const key in item) {
    if (key !== keys[values.length]) return undefined;
    values.push(toStored(item[key]));
  }
  return values.length === keys.length ? values : undefined;
}

function toStored(value: unknown): Stored {
  if (typeof value === "string" || typeof value === "boolean" || value === null) return value;
  if (typeof value === "number" && Number.isFinite(value) && !Object.is(value, -0)) return value;
  return typeof value === "bigint" ? [String(value)] : { encoded: encode(value) };
}

function fromStored(value: Stored): unknown {
  if (typeof value !== "object" || value === null) return value;
  return Array.isArray(value) ? BigInt(value[0]) : decode(value.encoded);
}
