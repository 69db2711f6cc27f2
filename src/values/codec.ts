import { DevalueError, parse, stringify } from "devalue";
import { messageOf } from "../errors/errors.ts";
import { variableWithin } from "../secrets/redact.ts";
import { refuseUnknownCredentials } from "../secrets/references.ts";
import { decimal, Decimal } from "./decimal.ts";
import { stringifyPlain } from "./stringify-plain.ts";

/** The classes of ours that are stored beside those that devalue knows. */
export const STORED_REDUCERS = { Decimal: (value: unknown) => value instanceof Decimal && value.toString() };
export const STORED_REVIVERS = { Decimal: (text: string) => decimal(text) };

/**
 * Turns a value into text from which {@link decode} gives the same value with the same types: JSON's, and bigint,
 * Decimal, Date, Map, Set, undefined, NaN and typed arrays. It refuses functions, instances of other classes, and secrets.
 */
export function encode(value: unknown): string {
  const text = stringifyPlain(value) ?? stringify(value, STORED_REDUCERS);
  const variable = variableWithin(text);
  if (variable === undefined) return text;
  throw new TypeError(`Cannot store the secret in ${variable}. Leave it out, and take it from the parameters again`);
}

/** {@link encode}, for what the repository is to keep. It also refuses a credential that a restart would not have. */
export function encodeToStore(value: unknown): string {
  const text = encode(value);
  refuseUnknownCredentials(value, text);
  return text;
}

export function decode(text: string): unknown {
  return parse(text, STORED_REVIVERS);
}

/** Why {@link encode} refused a value, and which part of it. */
export function describeRefusal(error: unknown): string {
  const part = error instanceof DevalueError && error.path ? ` at ${error.path}` : "";
  return `${messageOf(error).replace("stringify", "store").replace("arbitrary non-POJOs", "an instance of a class")}${part}`;
}
