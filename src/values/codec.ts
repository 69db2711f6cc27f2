import { DevalueError, parse, stringify } from "devalue";
import { messageOf } from "../errors/errors.ts";
import { variableWithin } from "../secrets/redact.ts";

/**
 * Turns a value into text from which {@link decode} gives the same value with the same types: JSON's, and bigint,
 * Date, Map, Set, undefined, NaN and typed arrays. It refuses functions, instances of other classes, and secrets.
 */
export function encode(value: unknown): string {
  const text = stringify(value);
  const variable = variableWithin(text);
  if (variable === undefined) return text;
  throw new TypeError(`Cannot store the secret in ${variable}. Leave it out, and take it from the parameters again`);
}

export function decode(text: string): unknown {
  return parse(text);
}

/** Why {@link encode} refused a value, and which part of it. */
export function describeRefusal(error: unknown): string {
  const part = error instanceof DevalueError && error.path ? ` at ${error.path}` : "";
  return `${messageOf(error).replace("stringify", "store").replace("arbitrary non-POJOs", "an instance of a class")}${part}`;
}
