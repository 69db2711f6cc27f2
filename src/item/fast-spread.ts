import { types } from "node:util";
import { isPlainObject } from "../values/value-kinds.ts";

// Nearly every processor returns `{ ...item, more }`. Node 20's V8 gives each such object a hidden class of its own,
// which costs a microsecond an item and slows all code that reads it afterwards. But once a spread has met an object
// with a private field, it takes V8's general route for good, and that shares classes. Later versions need no help.

const NEEDS_HELP = Number.parseInt(process.versions.v8) < 12;

/**
 * Often enough to reach a spread in a branch that few items take. Until the first interval ends all items are marked,
 * since code that has met five classes never again specialises on one.
 */
const INTERVAL = 251;

/** Deep enough for the records in a group or a match, as in `{ ...left[0], more }`. */
const DEPTH = 2;

/** `new` gives its argument back, so a subclass adds its private field to that. No code outside can see the field. */
class Marked extends (function (target: object) {
  return target;
} as unknown as new (target: object) => object) {
  readonly #mark = true;

  static mark(target: object): object {
    return #mark in target ? target : new Marked(target);
  }
}

/** The same processor, made fast at spreading its items, and the records inside them. */
export function withFastSpread<Scope, Out>(
  process: (item: unknown, scope: Scope) => Out,
): (item: unknown, scope: Scope) => Out {
  let count = 0;
  if (!NEEDS_HELP) return process;
  return (item, scope) => {
    markIfDue(item, ++count);
    return process(item, scope);
  };
}

/** The same for a function that is given a list of items. */
export function withFastSpreadOfEach<Scope, Out>(
  process: (items: readonly unknown[], scope: Scope) => Out,
): (items: readonly unknown[], scope: Scope) => Out {
  let count = 0;
  if (!NEEDS_HELP) return process;
  return (items, scope) => {
    for (const item of items) markIfDue(item, ++count);
    return process(items, scope);
  };
}

function markIfDue(item: unknown, count: number): void {
  if (count < INTERVAL || count % INTERVAL === 0) markWithin(item, DEPTH);
}

/** An array's first element stands for the rest. No getter is called. */
function markWithin(value: unknown, depth: number): void {
  if (types.isProxy(value)) return;
  const isRecord = isPlainObject(value);
  if (isRecord) Marked.mark(value);
  if (depth === 0 || !(isRecord || Array.isArray(value))) return;
  for (const key of isRecord ? Object.keys(value) : [0]) {
    markWithin(Object.getOwnPropertyDescriptor(value, key)?.value, depth - 1);
  }
}
