/**
 * Runs `source` as the body of a function, in which each key of `scope` names its value, and gives what that returns.
 * The result is `undefined` where Node was started with --disallow-code-generation-from-strings, so each caller has a
 * plain path too.
 *
 * A source only chains calls to ordinary functions. It holds the caller's own constants and numbers: whatever comes from
 * a file or a user, a column's name included, is passed in `scope`, and so never becomes code.
 */
export function generate<Made>(source: string, scope: Readonly<Record<string, unknown>>): Made | undefined {
  try {
    // oxlint-disable-next-line typescript/no-implied-eval
    const make = new Function(...Object.keys(scope), `"use strict"; ${source}`) as (...values: unknown[]) => Made;
    return make(...Object.values(scope));
  } catch (error) {
    if (error instanceof EvalError) return undefined;
    throw error;
  }
}

/** Entries for a scope: `${prefix}0`, `${prefix}1` and so on. */
export function numbered(prefix: string, values: readonly unknown[]): Record<string, unknown> {
  return Object.fromEntries(values.map((value, at) => [`${prefix}${at}`, value]));
}

/**
 * The entries `key0`, `key1` and so on, as V8's interned copies. A name sliced from a file's text is much slower as a key.
 *
 * One more is named after a hash of them all. V8 shares what it has learnt among functions of equal source, and code
 * that has met two sets of keys is several times slower.
 */
export function numberedKeys(names: readonly string[]): Record<string, unknown> {
  const interned = names.map((name) => Object.keys({ [name]: 0 })[0]);
  const all = names.join();
  let hash = 0;
  for (let at = 0; at < all.length; at++) hash = (Math.imul(hash, 31) + all.charCodeAt(at)) >>> 0;
  return { ...numbered("key", interned), [`keysHashingTo${hash}`]: undefined };
}

/** V8 makes an object that is given more properties a dictionary. A copy of a blank object stays a fast one. */
const MAX_PROPERTIES = 127;

/**
 * Statements that return a plain object, and the scope that they need. `values` holds the source of each property's value.
 * A name that objects inherit, such as `__proto__`, becomes a property like any other.
 *
 * A literal with computed keys would be simpler. But once V8 has replaced its hidden class, as a full collection may, each
 * of its keys costs a call into the runtime for good.
 */
export function returningObject(
  names: readonly string[],
  values: readonly string[],
): { body: string; scope: Record<string, unknown> } {
  const keys = numberedKeys(names);
  if (names.length <= MAX_PROPERTIES && !names.some((name) => name in Object.prototype))
    return { body: `return new Made(${values.join(", ")});`, scope: { Made: plainConstructor(names, keys), ...keys } };
  const body = `const made = { ...blank }; ${values.map((value, at) => `made[key${at}] = ${value};`).join(" ")} return made;`;
  return { body, scope: { blank: Object.fromEntries(names.map((name) => [name, null])), ...keys } };
}

/** A constructor whose objects cannot be told from literals, not even by the name that V8 gives them in messages. */
function plainConstructor(names: readonly string[], keys: Record<string, unknown>): unknown {
  const parameters = names.map((_, at) => `value${at}`).join(", ");
  const stores = names.map((_, at) => `this[key${at}] = value${at};`).join(" ");
  const source = `function Object(${parameters}) { ${stores} } Object.prototype = prototype; return Object;`;
  return generate(source, { prototype: Object.prototype, ...keys });
}
