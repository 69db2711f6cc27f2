import { decodeContext, WorkingContext, type ExecutionContext } from "../../domain/execution-context.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { decode, encode } from "../../values/codec.ts";
import { eachContext, type ContextName, type Contexts } from "../step-contexts.ts";

// Code that runs ahead of its chunk's turn never touches the real contexts. It works on an overlay, which notes what it
// read and changed. At the chunk's turn the real contexts must hold what was read, and are given what was changed. So
// the step either has the result of a serial run, or fails.

/** The keys that were read. Null stands for the list of keys. */
export type Reads = readonly (string | null)[];

export class ContextOverlay implements ExecutionContext {
  readonly #name: ContextName;
  #base: () => WorkingContext;
  /** Set if it is read-only, and so stays as it was encoded. */
  readonly #text: string | undefined;
  /** A copy of each entry that has been used. It outlasts a cut, since its user may have kept the reference. */
  readonly #copies = new WorkingContext();
  /** Those entries as they were at the last cut, encoded. */
  readonly #before = new Map<string, string>();
  readonly #read = new Set<string>();
  readonly #written = new Set<string>();
  /** The keys that were listed since the last cut, and had not been written. */
  #listed: string[] | undefined;

  constructor(name: ContextName, base: () => WorkingContext, text?: string) {
    this.#name = name;
    this.#base = base;
    this.#text = text;
  }

  /** What a processor gets in a parallel step: a context as it was encoded, to read and not to change. */
  static readOnly(name: ContextName, text: string): ContextOverlay {
    return new ContextOverlay(name, decoded(text), text);
  }

  /** Hides all later changes to the context beneath, so that whether a read is out of date never depends on timing. */
  detach(): void {
    this.#base = decoded(this.#base().encode());
  }

  get reads(): Reads {
    return this.#listed ? [...this.#read, null] : [...this.#read];
  }

  /** Takes in what was read in a copy of this overlay elsewhere. */
  addReads(reads: Reads): void {
    for (const key of reads) {
      if (key === null) this.keys();
      else this.has(key);
    }
  }

  get<T = unknown>(key: string): T | undefined {
    return this.has(key) ? this.#copies.get(key) : undefined;
  }

  has(key: string): boolean {
    if (!this.#written.has(key)) this.#read.add(key);
    return this.#copy(key).has(key);
  }

  keys(): string[] {
    const keys = this.#keys();
    this.#listed ??= keys;
    return keys;
  }

  set(key: string, value: unknown): void {
    this.#write(key).set(key, value);
  }

  delete(key: string): void {
    this.#write(key).delete(key);
  }

  /** The whole context as it is seen here, encoded. */
  encode(): string {
    if (this.#text !== undefined) return this.#text;
    const base = this.#base();
    return encode(
      new Map(this.#keys().map((key) => [key, (this.#before.has(key) ? this.#copies : base).entries.get(key)])),
    );
  }

  /** Ends a chunk's use of the overlay. Returns what does the same to the real context, if there is anything to do. */
  cut(): ((real: WorkingContext) => void) | undefined {
    if (this.#before.size === 0 && !this.#listed) return undefined;
    const [expected, changes, listed] = [new Map<string, string>(), new Map<string, string>(), this.#listed];
    for (const [key, before] of this.#before) {
      const now = entryOf(this.#copies, key);
      const isWritten = this.#written.has(key);
      if (this.#read.has(key) || (now !== before && !isWritten)) expected.set(key, before);
      if (now !== before || isWritten) changes.set(key, now);
      this.#before.set(key, now);
    }
    if (this.#text !== undefined) for (const key of changes.keys()) throw changedAhead(this.#name, key);
    this.#read.clear();
    this.#written.clear();
    this.#listed = undefined;
    const others = (keys: string[]): string => JSON.stringify(keys.filter((key) => !changes.has(key)).sort());
    return (real) => {
      for (const [key, entry] of expected) if (entryOf(real, key) !== entry) throw stale(this.#name, `"${key}"`);
      if (listed && others(listed) !== others(real.keys())) throw stale(this.#name, "The list of keys");
      for (const [key, entry] of changes) setEntry(real, key, entry);
    };
  }

  #keys(): string[] {
    const keys = new Set([...this.#base().keys(), ...this.#copies.keys()]);
    return [...keys].filter((key) => !this.#before.has(key) || this.#copies.has(key));
  }

  #copy(key: string): WorkingContext {
    if (!this.#before.has(key)) {
      const entry = entryOf(this.#base(), key);
      this.#before.set(key, entry);
      setEntry(this.#copies, key, entry);
    }
    return this.#copies;
  }

  #write(key: string): WorkingContext {
    // It is noted first, so that a refusal which the caller swallows comes again at the cut.
    this.#written.add(key);
    const copies = this.#copy(key);
    if (this.#text !== undefined) throw changedAhead(this.#name, key);
    return copies;
  }
}

function decoded(text: string): () => WorkingContext {
  let context: WorkingContext | undefined;
  return () => (context ??= new WorkingContext(decodeContext(text)));
}

function entryOf({ entries }: WorkingContext, key: string): string {
  return encode(entries.has(key) ? [entries.get(key)] : []);
}

function setEntry({ entries }: WorkingContext, key: string, entry: string): void {
  const values = decode(entry) as unknown[];
  if (values.length === 0) entries.delete(key);
  else entries.set(key, values[0]);
}

/** Cuts both overlays, and returns what does the same to the real contexts. */
export function cut(overlays: Contexts<ContextOverlay>): (real: Contexts<WorkingContext>) => void {
  const [context, jobContext] = [overlays.context.cut(), overlays.jobContext.cut()];
  return (real) => {
    context?.(real.context);
    jobContext?.(real.jobContext);
  };
}

const AHEAD =
  "Chunks are read ahead of their turn, and with concurrency, threads or workers they are processed ahead too";

/** Fails if anything has changed the `real` contexts since they were `encoded`. */
export function checkUnchanged(real: Contexts<WorkingContext>, encoded: Contexts<string>): void {
  eachContext((name) => {
    if (real[name].encode() === encoded[name]) return;
    const before = decoded(encoded[name])();
    const keys = [...real[name].keys(), ...before.keys()];
    for (const key of keys) if (entryOf(real[name], key) !== entryOf(before, key)) throw changedAhead(name, key);
  });
}

function changedAhead(name: ContextName, key: string): JobDefinitionError {
  return new JobDefinitionError(
    `A processor or its hook changed "${key}" in ${name}. ${AHEAD}, so that would not be exact. ` +
      "Return the value with the item, and change the context in the writer or in afterWrite.",
  );
}

function stale(name: ContextName, what: string): JobDefinitionError {
  return new JobDefinitionError(
    `${what} in ${name} was read for one chunk, and changed by the writing of an earlier one. ${AHEAD}, ` +
      "so the value was out of date. Use it only in the writer and its hooks.",
  );
}
