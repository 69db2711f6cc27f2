import { decimal, Decimal } from "./decimal.ts";
import { isPlainObject } from "./value-kinds.ts";

/** The values in an item that its JSON does not show the type of, each with its path. Inner ones come first. */
export type LostTypes = readonly (readonly [path: readonly string[], type: string])[];

const MOST_VALUES = 10_000;

/** It never throws. A type that cannot be given back is listed too, so that {@link withTypes} refuses the item. */
export function lostTypesOf(item: unknown): LostTypes {
  const found: [string[], string][] = [];
  let count = 0;
  const visit = (value: unknown, path: string[]): void => {
    if (typeof value === "bigint") found.push([path, "bigint"]);
    else if (typeof value === "number" && !Number.isFinite(value)) found.push([path, String(value)]);
    if (typeof value !== "object" || value === null) return;
    if (++count > MOST_VALUES || path.length > 100) throw new RangeError();
    const isCollection = value instanceof Map || value instanceof Set;
    const isPlain = Array.isArray(value) || isPlainObject(value);
    if (isPlain || isCollection) {
      for (const [key, inner] of Object.entries(isCollection ? [...value] : value)) visit(inner, [...path, key]);
    }
    if (!isPlain) found.push([path, value instanceof Decimal ? "decimal" : value.constructor.name]);
  };
  try {
    visit(item, []);
    return found;
  } catch {
    return [[[], "value that is too large or holds itself"]];
  }
}

const REVIVERS: Readonly<Record<string, (json: never) => unknown>> = {
  bigint: (json: string) => BigInt(/^-?\d+$/.test(json) ? json : Number.NaN),
  decimal: (json: string) => decimal(json),
  Date: (json: string) =>
    new Date(new Date(/^[+-]?\d+-\d\d-\d\d(T.*(Z|[+-]\d\d:\d\d))?$/.test(json) ? json : "").toISOString()),
  Buffer: (json: { data: number[] }) => Buffer.from(json.data),
  Uint8Array: (json: Record<string, number>) => Uint8Array.from(Object.values(json)),
  Map: (json: [unknown, unknown][]) => new Map(json),
  Set: (json: unknown[]) => new Set(json),
};

/** The item that parsed `json` stands for. It throws if a value is not of its type, or that cannot be given back. */
export function withTypes(json: unknown, types: LostTypes): unknown {
  const root = { item: json };
  for (const [path, type] of types) {
    const keys = ["item", ...path];
    const holder = keys.slice(0, -1).reduce<unknown>((outer, key) => ownValue(outer, key), root);
    const key = keys.at(-1) as string;
    const value = ownValue(holder, key);
    if (value !== undefined) Reflect.set(holder as object, key, revived(value, type, path.join(".") || "The record"));
  }
  return root.item;
}

function ownValue(holder: unknown, key: string): unknown {
  return typeof holder === "object" && holder !== null && Object.hasOwn(holder, key)
    ? Reflect.get(holder, key)
    : undefined;
}

function revived(value: unknown, type: string, name: string): unknown {
  if (/^(NaN|-?Infinity)$/.test(type)) return value ?? Number(type);
  if (value === null) return null;
  const revive = Object.hasOwn(REVIVERS, type) ? REVIVERS[type] : undefined;
  if (!revive) throw new TypeError(`${name} was a ${type}, which a reject cannot keep. Run the job on it anew.`);
  try {
    return revive(value as never);
  } catch {
    throw new TypeError(`${name} must be a ${type}, written as it was before.`);
  }
}
