import { itemToJson } from "../domain/reject.ts";
import { Decimal, withoutTrailingZeros } from "../values/decimal.ts";
import { isPlainObject } from "../values/value-kinds.ts";

type Scalar = string | number | bigint;

/**
 * A key may come again after others, as a new group. While keys only rise or only fall, none has, and so a group is
 * known by its key. From the first that breaks the trend, groups are known by their places.
 */
export type KeyTrend = { readonly last: readonly Scalar[]; readonly direction: number } | "none";

export function followTrend(trend: KeyTrend | undefined, key: unknown): KeyTrend {
  if (trend === "none") return trend;
  const last = (Array.isArray(key) || isPlainObject(key) ? Object.values(key) : [key]).map(scalarOf);
  if (!last.every((part) => part !== undefined)) return "none";
  if (!trend) return { last, direction: 0 };
  const at = last.findIndex((part, index) => part !== trend.last[index]);
  const [now, before] = [last[at], trend.last[at]];
  if (now === undefined || before === undefined || isText(now) !== isText(before)) return "none";
  const direction = Number(now > before) - Number(now < before);
  return direction === 0 || direction === -trend.direction ? "none" : { last, direction };
}

/** The `key` in the origin of the group that `trend` ends with. */
export function keyInTrend(trend: KeyTrend): string | null {
  return trend === "none" ? null : itemToJson(trend.last);
}

/** The key with each Decimal at its least scale, so that 1.5 and 1.50 make one group. */
export function canonicalKey(key: unknown): unknown {
  if (Array.isArray(key)) return key.map(canonicalPart);
  if (!isPlainObject(key) || !Object.values(key).some((part) => part instanceof Decimal)) return canonicalPart(key);
  return Object.fromEntries(Object.entries(key).map(([name, part]) => [name, canonicalPart(part)]));
}

function canonicalPart(part: unknown): unknown {
  return part instanceof Decimal ? withoutTrailingZeros(part) : part;
}

function scalarOf(value: unknown): Scalar | undefined {
  if (typeof value === "string" || typeof value === "number" || typeof value === "bigint") return value;
  return typeof value === "boolean" || value instanceof Date ? Number(value) : undefined;
}

function isText(value: Scalar): boolean {
  return typeof value === "string";
}
