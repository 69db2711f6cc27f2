/** The deepest that values or elements may nest, unless a reader is given `maxDepth`. */
export const MAX_DEPTH = 500;

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** A number of big.js, or of a library like it. `toFixed()` gives all its digits and no exponent. */
export interface Decimal {
  toFixed(): string;
}

export function isDecimal(value: unknown): value is Decimal {
  return typeof value === "object" && typeof (value as Partial<Decimal> | null)?.toFixed === "function";
}

/** An item with null under each key. Copies of it share one shape in V8, and in them `__proto__` is a key like any other. */
export function blankItem(keys: readonly string[]): Record<string, unknown> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}
