import { requireDriver } from "../runtime/own-package.ts";

// A job's own big.js numbers come back from another thread, or from a sort's files, as big.js numbers.

const SETTINGS = ["DP", "RM", "NE", "PE", "strict"] as const;

interface Big {
  /** The sign, the digits and the exponent. */
  readonly s: number;
  readonly c: readonly number[];
  readonly e: number;
}

interface BigConstructor {
  new (digits: string): Big;
  /** Makes a constructor with settings of its own. */
  (): BigConstructor;
}

type PackedBig = [digits: string, settings: string];

export function packBig(value: unknown): PackedBig | false {
  if (!isBig(value)) return false;
  const digits = `${value.s < 0 ? "-" : ""}${value.c.join("")}e${value.e - value.c.length + 1}`;
  return [digits, settingsOf(value.constructor)];
}

export function unpackBig([digits, settings]: PackedBig): unknown {
  return new (constructorWith(settings))(digits);
}

/** By its looks, since the application may have several copies of big.js. */
function isBig(value: unknown): value is Big {
  if (typeof value !== "object" || value === null || typeof value.constructor !== "function") return false;
  return "DP" in value.constructor && "c" in value && Array.isArray(value.c);
}

/** Each number of big.js divides and rounds by the settings of its own constructor. */
function settingsOf(constructor: object): string {
  return JSON.stringify(SETTINGS.map((name): unknown => Reflect.get(constructor, name)));
}

let library: BigConstructor | undefined;

const constructors = new Map<string, BigConstructor>();

function constructorWith(settings: string): BigConstructor {
  library ??= load();
  if (settings === settingsOf(library)) return library;
  let constructor = constructors.get(settings);
  if (!constructor) {
    const values = JSON.parse(settings) as unknown[];
    constructor = Object.assign(library(), Object.fromEntries(SETTINGS.map((name, at) => [name, values[at]])));
    constructors.set(settings, constructor);
  }
  return constructor;
}

/** The ES module is the one that a job imports, so `instanceof` holds. */
function load(): BigConstructor {
  const needs = "An item holds a number of big.js, which cannot be made again without that library";
  return (requireDriver("big.js", needs, "big.js/big.mjs") as { Big: BigConstructor }).Big;
}
