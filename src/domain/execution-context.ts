import { decode, describeRefusal, encode } from "../values/codec.ts";
import { ExecutionContextError } from "../errors/errors.ts";

/** The most that one context may hold once encoded, in bytes. It is written with every commit. */
const MAX_CONTEXT_BYTES = 4 * 1024 * 1024;

/**
 * What a restart needs, by key. It keeps JSON's types and bigint, Date, Map, Set and typed arrays.
 * A value that it cannot keep fails at once.
 */
export interface ExecutionContext {
  get<T = unknown>(key: string): T | undefined;
  set(key: string, value: unknown): void;
  has(key: string): boolean;
  delete(key: string): void;
  keys(): string[];
}

/** A context's entries as they were stored. */
export type ContextEntries = ReadonlyMap<string, unknown>;

export const EMPTY_CONTEXT = encode(new Map());

export function decodeContext(text: string): Map<string, unknown> {
  return decode(text) as Map<string, unknown>;
}

/** Encodes a context's entries, or fails with the key that is at fault. */
function encodeContext(entries: ContextEntries): string {
  if (entries.size === 0) return EMPTY_CONTEXT;
  let text: string;
  try {
    text = encode(entries);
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
    return Buffer.byteLength(encode(value));
  } catch (cause) {
    const advice = "Use plain objects, arrays, strings, numbers, bigint, Date, Map or Set.";
    throw new ExecutionContextError(key, `Context key "${key}": ${describeRefusal(cause)}. ${advice}`, { cause });
  }
}

function tooLarge(key: string, size: number): ExecutionContextError {
  return new ExecutionContextError(
    key,
    `Context key "${key}" takes ${size} bytes, and a whole context may hold ${MAX_CONTEXT_BYTES}. ` +
      "Keep large data in a table or a file, and only its position here.",
  );
}

const ABSENT = Symbol("absent");

/** The engine's side of an ExecutionContext: it can be copied for a commit and taken back after a failed attempt. */
export class WorkingContext implements ExecutionContext {
  #entries: Map<string, unknown>;
  /** What each key held before it was first changed since the last {@link mark}. */
  readonly #replaced = new Map<string, unknown>();

  constructor(entries: Iterable<readonly [string, unknown]> = []) {
    this.#entries = new Map(entries);
  }

  get<T = unknown>(key: string): T | undefined {
    return this.#entries.get(key) as T | undefined;
  }

  set(key: string, value: unknown): void {
    // A running total is set once an item, so scalars, and an object that is here already, wait for the commit's check.
    const isSmall = typeof value === "string" ? value.length < 1024 : SCALARS.has(typeof value);
    if (!isSmall && value !== this.#entries.get(key)) {
      const size = measure(key, value);
      if (size > MAX_CONTEXT_BYTES) throw tooLarge(key, size);
    }
    this.#remember(key);
    this.#entries.set(key, value);
  }

  has(key: string): boolean {
    return this.#entries.has(key);
  }

  delete(key: string): void {
    this.#remember(key);
    this.#entries.delete(key);
  }

  keys(): string[] {
    return [...this.#entries.keys()];
  }

  /** The entries as they are now, beyond the reach of later changes. */
  snapshot(): string {
    return encodeContext(this.#entries);
  }

  restore(snapshot: string): void {
    if (snapshot !== EMPTY_CONTEXT || this.#entries.size > 0) this.#entries = decodeContext(snapshot);
  }

  /** Sets the point that {@link undo} returns to. Unlike a snapshot, it is cheap enough to take for each item. */
  mark(): void {
    if (this.#replaced.size > 0) this.#replaced.clear();
  }

  /** Takes back each `set` and `delete` since the last mark. */
  undo(): void {
    for (const [key, value] of this.#replaced) {
      if (value === ABSENT) this.#entries.delete(key);
      else this.#entries.set(key, value);
    }
    this.mark();
  }

  #remember(key: string): void {
    if (!this.#replaced.has(key)) this.#replaced.set(key, this.#entries.has(key) ? this.#entries.get(key) : ABSENT);
  }
}

const SCALARS: ReadonlySet<string> = new Set(["number", "bigint", "boolean"]);
