/** The deepest that values or elements may nest, unless a reader is given `maxDepth`. */
export const MAX_DEPTH = 500;

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || isObjectPrototype(prototype as object);
}

/** That of another realm. Under Jest, it is what Node's own functions and other threads make objects from. */
function isObjectPrototype(prototype: object): boolean {
  return Object.getPrototypeOf(prototype) === null && Object.hasOwn(prototype, "isPrototypeOf");
}

/** Whether a value can never change: a primitive, or a frozen plain object of primitives with no getter. */
export function isConstant(value: unknown): boolean {
  if (!isPlainObject(value)) return Object(value) !== value;
  const fields = Object.isFrozen(value) && Object.values(Object.getOwnPropertyDescriptors(value));
  return fields && fields.every((field) => !field.get && Object(field.value) !== field.value);
}

/** Our Decimal, or a number of big.js or a library like it. `toFixed()` gives all its digits and no exponent. */
export interface DecimalLike {
  toFixed(): string;
}

export function isDecimal(value: unknown): value is DecimalLike {
  return typeof value === "object" && typeof (value as Partial<DecimalLike> | null)?.toFixed === "function";
}

/** An item with null under each key. Copies of it share one shape in V8, and in them `__proto__` is a key like any other. */
export function blankItem(keys: readonly string[]): Record<string, unknown> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}
