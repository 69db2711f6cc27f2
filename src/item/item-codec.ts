import { parse, stringify } from "devalue";
import { STORED_REDUCERS, STORED_REVIVERS } from "../values/codec.ts";
import { packBig, unpackBig } from "./big-js.ts";
import { Several } from "./item-processor.ts";

const REDUCERS: Record<string, (value: unknown) => unknown> = {
  ...STORED_REDUCERS,
  Buffer: (value) => Buffer.isBuffer(value) && [value.toString("base64")],
  Big: packBig,
  Several: (value) => value instanceof Several && value.items,
};

const REVIVERS = {
  ...STORED_REVIVERS,
  Buffer: ([bytes]: [string]) => Buffer.from(bytes, "base64"),
  Big: unpackBig,
  Several: (items: unknown[]) => new Several(items),
};

/** An item as text. It may hold what a context can, and Buffers and numbers of big.js. Anything else throws. */
export function encodeItem(item: unknown): string {
  return stringify(item, REDUCERS);
}

export function decodeItem(text: string): unknown {
  return parse(text, REVIVERS);
}

/** Deeper values may be cycles, and are left to {@link encodeItem}. */
const JSON_DEPTH = 8;

/** Whether JSON, which is several times faster, keeps the value exactly. */
export function isJson(value: unknown, depth = JSON_DEPTH): boolean {
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
  if (typeof value !== "object") return typeof value === "string" || typeof value === "boolean";
  if (value === null) return true;
  if (depth === 0) return false;
  if (Array.isArray(value)) {
    for (const element of value) if (!isJson(element, depth - 1)) return false;
    return true;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const key in value) if (!isJson((value as Record<string, unknown>)[key], depth - 1)) return false;
  return Object.getOwnPropertySymbols(value).length === 0;
}
