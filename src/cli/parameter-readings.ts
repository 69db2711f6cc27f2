import type { ParameterSchema } from "../definition/parameters.ts";
import { readDate } from "../values/read-date.ts";

/** Gives the value that `text` spells, or undefined if it spells none of this kind. */
type Reader = (text: string) => unknown;

const READERS: Readonly<Record<string, Reader>> = {
  string: (text) => text,
  number: readNumber,
  boolean: (text) => (/^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : undefined),
  bigint: (text) => (/^[+-]?\d+$/.test(text) ? BigInt(text) : undefined),
  date: readDate,
  null: (text) => (text === "null" ? null : undefined),
  object: (text) => (text.startsWith("{") ? readJson(text) : undefined),
};

/** The JSON types that a schema admits. None means that it does not say, as for a bigint or a date. */
export function typesOf(schema: ParameterSchema | undefined): string[] {
  const alternatives = (schema?.anyOf ?? []).map(typesOf);
  if (alternatives.some((types) => types.length === 0)) return [];
  return [...new Set([schema?.type ?? [], ...alternatives].flat())];
}

/** Every value that the texts given for one parameter could mean under its schema, the likeliest first. */
export function readingsOf(texts: readonly string[], schema: ParameterSchema | undefined): unknown[] {
  const types = typesOf(schema);
  const [only = "", ...more] = texts;
  const single = more.length > 0 ? [] : readersFor(types).map((read) => read(only));
  const lists = types.length === 0 || types.includes("array") ? listReadings(texts, itemsOf(schema)) : [];
  return [...single, ...lists].filter((value) => value !== undefined);
}

/** A list is given by repeating its name, with commas, or as JSON. */
function listReadings(texts: readonly string[], items: ParameterSchema | undefined): unknown[] {
  const [only = "", ...more] = texts;
  const json = more.length === 0 && only.startsWith("[") ? readJson(only) : undefined;
  if (json !== undefined) return [json];
  const split = only === "" ? [] : only.startsWith("{") ? [only] : only.split(",").map((part) => part.trim());
  const parts = more.length > 0 ? texts : split;
  return readersFor(typesOf(items))
    .map((read) => parts.map(read))
    .filter((list) => !list.includes(undefined));
}

export function itemsOf(schema: ParameterSchema | undefined): ParameterSchema | undefined {
  return schema?.items ?? schema?.anyOf?.find(({ items }) => items)?.items;
}

function readersFor(types: readonly string[]): Reader[] {
  const admits = (kind: string): boolean =>
    types.length === 0 || types.includes(kind) || (types.includes("integer") && /^(number|bigint)$/.test(kind));
  return Object.entries(READERS).flatMap(([kind, read]) => (admits(kind) ? [read] : []));
}

function readNumber(text: string): number | undefined {
  if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text)) return undefined;
  // Rounding a long id would name another instance, and another record.
  return /^[+-]?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? undefined : Number(text);
}

function readJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
