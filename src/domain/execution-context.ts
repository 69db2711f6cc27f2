import { ExecutionContextError } from "../errors/errors.ts";
import { refuseUnknownCredentials, UnstorableCredential } from "../secrets/references.ts";
import { decode, describeRefusal, encode, encodeToStore } from "../values/codec.ts";
import { Decimal } from "../values/decimal.ts";

/** The most that one context may hold once encoded, in bytes. It is written with every commit. */
const MAX_CONTEXT_BYTES = 4 * 1024 * 1024;

/**
 * What a restart needs, by key. It keeps JSON's types and bigint, Decimal, Date, Map, Set and typed arrays.
 * A value that it cannot keep fails at once.
 */
export interface ExecutionContext {
  get<T = unknown>(key: string): T | undefined;
  set(key: string, value: unknown): void;
  has(key: string): boolean;
  delete(key: string): void;
  keys(): string[];
}

/** An ExecutionContext whose keys and values are declared. */
export interface TypedContext<Values> {
  get<Key extends keyof Values & string>(key: Key): Values[Key] | undefined;
  /** Not for calling. With it, a typed context can be given to code that takes any ExecutionContext. */
  get(): undefined;
  set<Key extends keyof Values & string>(key: Key, value: Values[Key]): void;
  has(key: keyof Values & string): boolean;
  delete(key: keyof Values & string): void;
  keys(): string[];
}

/** A context's entries as they were stored. */
export type ContextEntries = ReadonlyMap<string, unknown>;

export const EMPTY_CONTEXT = encode(new Map());

export function decodeContext(text: string): Map<string, unknown> {
  return decode(text) as Map<string, unknown>;
}

/** Under this key a context lists the fields of its objects that are masked where it is shown, as `{ key: [field] }`. */
export const SENSITIVE_FIELDS = "batchwright.sensitive";

/** A context as people may see it. */
export function maskContext(entries: ContextEntries): ContextEntries {
  const shown = new Map(entries);
  for (const [key, fields] of Object.entries((entries.get(SENSITIVE_FIELDS) ?? {}) as Record<string, string[]>)) {
    const stars = Object.fromEntries(fields.map((field) => [field, "***"]));
    if (entries.has(key)) shown.set(key, { ...(entries.get(key) as object), ...stars });
  }
  shown.delete(SENSITIVE_FIELDS);
  return shown;
}

/** Encodes a context's entries, or fails with the key that is at fault. */
function encodeContext(entries: ContextEntries): string {
  if (entries.size === 0) return EMPTY_CONTEXT;
  let text: string;
  try {
    text = encodeToStore(entries);
  } catch (error) {
    entries.forEach((value, key) => measure(key, value));
    throw error;
  }
  if (Buffer.byteLength(text) <= MAX_CONTEXT_BYTES) return text;
  const [key, size] = [...entries]
    .map(([name, value]) => [name, measure(name, value)] as const)
    .reduce((largest, next) => (next[1] > largest[1] ? next : largest));
  throw tooLarge(key, size);
}

function measure(key: string, value: unknown): number {
  try {
    const text = encode(value);
    refuseUnknownCredentials(new Map([[key, value]]), JSON.stringify(key) + text);
    return Buffer.byteLength(text);
  } catch (cause) {
    const advice =
      cause instanceof UnstorableCredential
        ? ""
        : " Use plain objects, arrays, strings, numbers, bigint, Decimal, Date, Map or Set.";
    throw new ExecutionContextError(key, `Context key "${key}": ${describeRefusal(cause)}.${advice}`, { cause });
  }
}

function tooLarge(key: string, size: number): ExecutionContextError {
  return new ExecutionContextError(
    key,
    `Context key "${key}" takes ${size} bytes, and a whole context may hold ${MAX_CONTEXT_BYTES}. ` +
      "Keep large data in a table or a file, and only its position here.",
  );
}

/** The engine's side of an ExecutionContext. */
export class WorkingContext implements ExecutionContext {
  /** For the engine, whose own use of them shares nothing. */
  readonly entries: Map<string, unknown>;
  /** Whether an object has been set or got, which its user can from then on change at any time. */
  isShared = false;
  /** How often `set` and `delete` have been called. */
  writes = 0;

  constructor(entries: Iterable<readonly [string, unknown]> = []) {
    this.entries = new Map(entries);
  }

  get<T = unknown>(key: string): T | undefined {
    const value = this.entries.get(key);
    if (isMutable(value)) this.isShared = true;
    return value as T | undefined;
  }

  set(key: string, value: unknown): void {
    // A running total is set once an item, so scalars, and an object that is here already, wait for the commit's check.
    const isSmall =
      typeof value === "string" ? value.length < 1024 : SCALARS.has(typeof value) || value instanceof Decimal;
    if (!isSmall && value !== this.entries.get(key)) {
      const size = measure(key, value);
      if (size > MAX_CONTEXT_BYTES) throw tooLarge(key, size);
    }
    if (isMutable(value)) this.isShared = true;
    this.writes++;
    this.entries.set(key, value);
  }

  has(key: string): boolean {
    return this.entries.has(key);
  }

  delete(key: string): void {
    this.writes++;
    this.entries.delete(key);
  }

  keys(): string[] {
    return [...this.entries.keys()];
  }

  /** The entries as they are now, as they are stored. */
  encode(): string {
    return encodeContext(this.entries);
  }
}

const SCALARS: ReadonlySet<string> = new Set(["number", "bigint", "boolean"]);

function isMutable(value: unknown): boolean {
  return typeof value === "object" && value !== null && !(value instanceof Decimal);
}

// A step stores only what it changed in the job's context, so that steps which run side by side keep each other's keys.
// Changes are encoded like a context: each key maps to [its new value], or to [] if it was deleted.

/**
 * `committed` are the changes that the step had made before it was resumed. Their keys stay changed, even if a parallel
 * step has since put an equal value into `before`, so that the conflict between the two is still seen.
 */
export function changesBetween(before: string, after: string, committed: string): string {
  if (before === after && committed === EMPTY_CONTEXT) return EMPTY_CONTEXT;
  const [was, is] = [decodeContext(before), decodeContext(after)];
  const changes = new Map<string, unknown[]>();
  for (const key of decodeContext(committed).keys()) changes.set(key, is.has(key) ? [is.get(key)] : []);
  for (const key of was.keys()) if (!is.has(key)) changes.set(key, []);
  for (const [key, value] of is) if (!was.has(key) || encode(was.get(key)) !== encode(value)) changes.set(key, [value]);
  return encode(changes);
}

export function applyChanges(context: string, changes: string): string {
  if (changes === EMPTY_CONTEXT) return context;
  const entries = decodeContext(context);
  for (const [key, change] of decodeContext(changes) as Map<string, unknown[]>) {
    if (change.length === 0) entries.delete(key);
    else entries.set(key, change[0]);
  }
  return encode(entries);
}
