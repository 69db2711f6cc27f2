import { JobDefinitionError } from "../../errors/errors.ts";
import { decodeItem, encodeItem, isJson } from "../../item/item-codec.ts";
import { replaceStrings } from "../../secrets/credentials.ts";
import { redact } from "../../secrets/redact.ts";
import * as launchErrors from "../../domain/launch-errors.ts";
import * as errors from "../../errors/errors.ts";
import { describeRefusal } from "../../values/codec.ts";
import { isPlainObject } from "../../values/value-kinds.ts";
import { Cancellation } from "../abort.ts";

// Structured cloning would turn a Buffer into a Uint8Array, and an instance into a plain object, without a word.

const AS_JSON = "=";

/** A value as text, from which {@link unpack} gives it back in another thread or process. `what` names it in errors. */
export function pack(value: unknown, what: string): string {
  if (isJson(value)) return AS_JSON + JSON.stringify(value);
  try {
    return encodeItem(value);
  } catch (cause) {
    const why = describeRefusal(cause).replace("store", "send");
    throw new JobDefinitionError(
      `${what} cannot go to another thread or process: ${why}. ` +
        "Use plain objects, arrays, strings, numbers, bigint, Decimal, Date, Map, Set, Buffer or big.js values.",
    );
  }
}

export function unpack(text: string): unknown {
  return text.startsWith(AS_JSON) ? JSON.parse(text.slice(AS_JSON.length)) : decodeItem(text);
}

/** Something that was thrown, as plain data: itself and then each of its causes. */
export type PackedError = readonly (string | PackedInstance)[];

interface PackedInstance {
  /** The names of its class and of those that it extends. */
  readonly classes: readonly string[];
  readonly fields: readonly (readonly [key: string, value: string, enumerable: boolean])[];
}

interface Class {
  readonly name: string;
  readonly prototype: object;
}

const BUILT_IN = [Error, TypeError, RangeError, SyntaxError, ReferenceError, URIError, EvalError, AggregateError];

const OUR_CLASSES = [...BUILT_IN, Cancellation, ...Object.values({ ...errors, ...launchErrors })].filter(
  (each) => each === Error || each.prototype instanceof Error,
);

/** Getters of a prototype may supply these, as those of DOMException do. */
const USUAL_FIELDS = ["name", "message", "code", "stack"];

const FIELD_DEPTH = 4;

/** Never throws. A part of a field that cannot cross, such as a socket, is replaced by the name of its class. */
export function packError(error: unknown): PackedError {
  return errors.causeChain(error).map((link) => {
    if (typeof link !== "object" || link === null || isPlainObject(link)) return packLoosely(link);
    const classes: string[] = [];
    for (let at: unknown = link; (at = Object.getPrototypeOf(at));) classes.push((at as object).constructor?.name);
    const keys = new Set([...USUAL_FIELDS.filter((key) => key in link), ...Object.getOwnPropertyNames(link)]);
    keys.delete("cause");
    const isEnumerable = (key: string): boolean => Object.prototype.propertyIsEnumerable.call(link, key);
    return { classes, fields: [...keys].map((key) => [key, packLoosely(Reflect.get(link, key)), isEnumerable(key)]) };
  });
}

/** For an error that leaves this process. The queue must not hold its secrets, and whoever gets it may not know them. */
export function redactError(packed: PackedError): PackedError {
  // Whatever is packed has its text in JSON's string literals.
  const hide = (value: string): string => replaceStrings(value, redact);
  return packed.map((link) =>
    typeof link === "string"
      ? hide(link)
      : { ...link, fields: link.fields.map(([key, value, enumerable]) => [key, hide(value), enumerable] as const) },
  );
}

/**
 * The error again, with its fields and causes. Its class is the one of that name among JavaScript's, ours and `known`.
 * Any other class is stood in for by one with its name, which extends the nearest that is known.
 */
export function unpackError(packed: PackedError, known: readonly Class[] = []): unknown {
  const chain = packed.map((link) => (typeof link === "string" ? unpack(link) : revive(link, known)));
  chain.forEach((link, at) => {
    if (at + 1 < chain.length) define(link as object, "cause", chain[at + 1], false);
  });
  return chain[0];
}

function revive({ classes, fields }: PackedInstance, known: readonly Class[]): Error {
  const prototype = classes.reduceRight<object>((parent, name) => {
    const found = [...known, ...OUR_CLASSES].find((each) => each.name === name);
    if (found || name === "Object") return found?.prototype ?? parent;
    const standIn = Object.defineProperty(class extends Error {}, "name", { value: name });
    return Object.setPrototypeOf(standIn.prototype, parent) as object;
  }, Error.prototype);
  const error = Object.setPrototypeOf(new Error(), prototype) as Error;
  for (const [key, value, enumerable] of fields) define(error, key, unpack(value), enumerable);
  return error;
}

function define(target: object, key: string, value: unknown, enumerable: boolean): void {
  Object.defineProperty(target, key, { value, enumerable, writable: true, configurable: true });
}

/** Like `pack`, for what is only to be looked at. */
export function packLoosely(value: unknown): string {
  return pack(loosened(value, FIELD_DEPTH), "A field");
}

function loosened(value: unknown, depth: number): unknown {
  try {
    pack(value, "A field");
    return value;
  } catch {
    const inner = (each: unknown): unknown => loosened(each, depth - 1);
    if (depth > 0 && Array.isArray(value)) return value.map(inner);
    if (depth > 0 && isPlainObject(value)) {
      const entries = Object.entries(value).filter(([key]) => key !== "__proto__");
      return Object.fromEntries(entries.map(([key, each]) => [key, inner(each)]));
    }
    return value instanceof Error ? String(value) : `[${(value as object).constructor?.name}]`;
  }
}
