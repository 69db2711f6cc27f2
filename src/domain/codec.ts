import { DevalueError, parse, stringify } from "devalue";
import { messageOf } from "./errors.ts";

/**
 * Turns a value into text from which {@link decode} gives the same value with the same types: JSON's, and bigint,
 * Date, Map, Set, undefined, NaN and typed arrays. It refuses functions and instances of other classes.
 */
export function encode(value: unknown): string {
  return stringify(value);
}

export function decode(text: string): unknown {
  return parse(text);
}

/** Why {@link encode} refused a value, and which part of it. */
export function describeRefusal(error: unknown): string {
  const part = error instanceof DevalueError && error.path ? ` at ${error.path}` : "";
  return `${messageOf(error).replace("stringify", "store").replace("arbitrary non-POJOs", "an instance of a class")}${part}`;
}
