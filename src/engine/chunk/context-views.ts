import { encode } from "../../values/codec.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import {
  decodeContext,
  WorkingContext,
  type ContextEntries,
  type ExecutionContext,
} from "../../domain/execution-context.ts";
import type { StepScope } from "../../domain/scope.ts";
import type { ContextSnapshot } from "../step-contexts.ts";

// Work that runs ahead of the commits never touches the real contexts. It uses copies that note what was read, and
// when its chunk's turn comes, the real ones must hold the same. So a step either gives the serial result or fails.

export const SIDES = ["step", "job"] as const;

export type Side = (typeof SIDES)[number];

/** The keys that were read in each context. Null stands for the list of keys. */
export type ContextReads = Readonly<Record<Side, readonly (string | null)[]>>;

const NAMES = { step: "context", job: "jobContext" } as const;

const AHEAD = "With concurrency, threads or workers, chunks are read and processed ahead of their turn";

/** A copy of a context that notes which keys are used. */
export class WatchedContext implements ExecutionContext {
  /** Those that were read before they were set. */
  readonly read = new Set<string | null>();
  readonly written = new Set<string>();
  readonly #text: string;
  readonly #onWrite: ((key: string) => void) | undefined;
  #copy: WorkingContext | undefined;

  constructor(text: string, onWrite?: (key: string) => void) {
    this.#text = text;
    this.#onWrite = onWrite;
  }

  /** The entries themselves, whose use is not noted. */
  get copy(): WorkingContext {
    return (this.#copy ??= new WorkingContext(decodeContext(this.#text)));
  }

  get<T = unknown>(key: string): T | undefined {
    return this.has(key) ? this.copy.get(key) : undefined;
  }

  has(key: string): boolean {
    if (!this.written.has(key)) this.read.add(key);
    return this.copy.has(key);
  }

  keys(): string[] {
    this.read.add(null);
    return this.copy.keys();
  }

  set(key: string, value: unknown): void {
    this.#write(key).set(key, value);
  }

  delete(key: string): void {
    this.#write(key).delete(key);
  }

  #write(key: string): WorkingContext {
    this.written.add(key);
    this.#onWrite?.(key);
    return this.copy;
  }
}

/** The contexts as processors that run ahead get them: to read, and not to change. */
export class ContextViews {
  readonly snapshot: ContextSnapshot;
  readonly scope: Pick<StepScope, "context" | "jobContext">;
  readonly #views: Readonly<Record<Side, WatchedContext>>;

  constructor(snapshot: ContextSnapshot) {
    const view = (side: Side): WatchedContext => new WatchedContext(snapshot[side], (key) => refuseChange(side, key));
    this.snapshot = snapshot;
    this.#views = { step: view("step"), job: view("job") };
    this.scope = { context: this.#views.step, jobContext: this.#views.job };
  }

  /** Takes in what was read in views of the same snapshot elsewhere. */
  add(reads: ContextReads): void {
    for (const side of SIDES) for (const key of reads[side]) this.#views[side].read.add(key);
  }

  /** What was read. Fails if a value was changed in place, or if a processor caught the refusal of a change. */
  finish(): ContextReads {
    for (const side of SIDES) {
      const view = this.#views[side];
      for (const key of view.written) refuseChange(side, key);
      const changed = view.read.size > 0 ? firstDifference(view.read, this.snapshot[side], view.copy) : undefined;
      if (changed !== undefined) refuseChange(side, changed);
    }
    return { step: [...this.#views.step.read], job: [...this.#views.job.read] };
  }
}

function refuseChange(side: Side, key: string | null): never {
  throw new JobDefinitionError(
    `A processor or its hook changed "${key}" in ${NAMES[side]}. ${AHEAD}, so that would not be exact. ` +
      "Return the value with the item, and change the context in the writer or in afterWrite.",
  );
}

/** Fails unless `actual` holds, for each key that was read, what the reader saw in the snapshot `seen`. */
export function checkReads(side: Side, read: Iterable<string | null>, seen: string, actual: ExecutionContext): void {
  const stale = firstDifference(read, seen, actual);
  if (stale === undefined) return;
  throw new JobDefinitionError(
    `${stale === null ? "The list of keys" : `"${stale}"`} in ${NAMES[side]} was read for one chunk, and changed by ` +
      `the writing of an earlier one. ${AHEAD}, so the value was out of date. Use it only in the writer and its hooks.`,
  );
}

function firstDifference(
  keys: Iterable<string | null>,
  text: string,
  actual: ExecutionContext,
): string | null | undefined {
  let before: ContextEntries | undefined;
  for (const key of keys) {
    before ??= decodeContext(text);
    if (entryText(before, key) !== entryText(actual, key)) return key;
  }
  return undefined;
}

export function entryText(context: ExecutionContext | ContextEntries, key: string | null): string {
  return encode(key === null ? [...context.keys()].sort() : [context.has(key), context.get(key)]);
}
