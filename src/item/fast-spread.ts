import { isPlainObject } from "../domain/values.ts";

// Nearly every processor returns `{ ...item, more }`. Node 20's V8 gives each such object a hidden class of its own,
// which costs a microsecond an item and slows all code that reads it afterwards. But once a spread has met an object
// with a private field, it takes V8's general route for good, and that shares classes. Later versions need no help.

const NEEDS_HELP = Number.parseInt(process.versions.v8) < 12;

/** Often enough to reach a spread in a branch that few items take. */
const INTERVAL = 251;

/** `new` gives its argument back, so a subclass adds its private field to that. No code outside can see the field. */
class Marked extends (function (target: object) {
  return target;
} as unknown as new (target: object) => object) {
  readonly #mark = true;

  static mark(target: object): object {
    return #mark in target ? target : new Marked(target);
  }
}

/** The same processor, made fast at spreading its items. */
export function withFastSpread<Scope, Out>(
  process: (item: unknown, scope: Scope) => Out,
): (item: unknown, scope: Scope) => Out {
  let calls = 0;
  if (!NEEDS_HELP) return process;
  return (item, scope) => process(++calls % INTERVAL === 0 && isPlainObject(item) ? Marked.mark(item) : item, scope);
}
