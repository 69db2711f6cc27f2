import Big from "big.js";
import { parse, stringify } from "devalue";
import { Several } from "./item-processor.ts";

const BIG_SETTINGS = ["DP", "RM", "NE", "PE", "strict"] as const;

/** Each number of big.js divides and rounds by the settings of its own constructor. */
function settingsOf(constructor: object): string {
  return JSON.stringify(BIG_SETTINGS.map((name): unknown => Reflect.get(constructor, name)));
}

const bigConstructors = new Map<string, Big.BigConstructor>();

function bigWith(settings: string): Big.BigConstructor {
  if (settings === settingsOf(Big)) return Big;
  let constructor = bigConstructors.get(settings);
  if (!constructor) {
    const values = JSON.parse(settings) as unknown[];
    constructor = Object.assign(Big(), Object.fromEntries(BIG_SETTINGS.map((name, at) => [name, values[at]])));
    bigConstructors.set(settings, constructor);
  }
  return constructor;
}

/** By its looks, since the application may have a copy of big.js of its own. */
function isBig(value: unknown): value is Big {
  if (typeof value !== "object" || value === null || typeof value.constructor !== "function") return false;
  return "DP" in value.constructor && "c" in value && Array.isArray(value.c);
}

const REDUCERS: Record<string, (value: unknown) => unknown> = {
  Buffer: (value) => Buffer.isBuffer(value) && [value.toString("base64")],
  Big: (value) =>
    isBig(value) && [
      `${value.s < 0 ? "-" : ""}${value.c.join("")}e${value.e - value.c.length + 1}`,
      settingsOf(value.constructor),
    ],
  Several: (value) => value instanceof Several && value.items,
};

const REVIVERS = {
  Buffer: ([bytes]: [string]) => Buffer.from(bytes, "base64"),
  Big: ([digits, settings]: [string, string]) => new (bigWith(settings))(digits),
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
