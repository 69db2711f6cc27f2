import { AsyncLocalStorage } from "node:async_hooks";
import { isPromiseLike, type Awaitable } from "../runtime/awaitable.ts";
import type { Driver, Guard, Isolation } from "./driver.ts";

// Tells a `transactional` pool on whose behalf the running code works. An AsyncLocalStorage in use slows every promise of
// the process down, so there is none until the first pool is wrapped.

interface JobCode {
  /** Set once its queries are known to come through `prismaExtension`, or not from Prisma. */
  isPrismaChecked?: boolean;
}

/** One call of a writer or tasklet, whose transaction the pool joins. */
export interface Call extends Guard, JobCode {
  readonly kind: "call";
  readonly driver: Driver;
  /** False once it has returned or thrown. */
  readonly isOpen: boolean;
  /** The transactions that the application has begun in it. */
  nesting: Nesting | undefined;
  /** Has the call answer for `start` as for a statement: it must not return before that has ended, and fails if that does. */
  track<T>(start: () => Promise<T>): Promise<T>;
  /** Begins or ends the savepoint that stands for one of the application's transactions. */
  nest(control: "begin" | "commit" | "rollback", savepoint: string): Promise<unknown>;
  /** Throws unless the transaction is at least this strict. A step then makes the call again, in one that is. */
  requireIsolation(isolation: Isolation): void;
  /** The error for a statement that comes after the call. */
  late(): Error;
}

export interface Nesting {
  readonly hasOpenTransaction: boolean;
  /** Whether the running code is outside a transaction that is open, whose rollback would undo its statement. */
  readonly isBeside: boolean;
  end(): void;
}

/** The rest of a step: its reader, processors and listeners, which may only read. */
export interface StepCode extends JobCode {
  readonly kind: "step";
  /** Aborts when the step has ended. What it has left running is the application's from then on. */
  readonly ended?: AbortSignal;
  /** Fails the step, even if its code catches the error. */
  readonly fail?: (error: Error) => void;
  /** Resolves when earlier chunks have committed. */
  readonly commits?: (() => Promise<void>) | undefined;
  /** Told of each statement that it sends. */
  readonly onRead?: (text: string) => void;
  /** In a dry run, the databases that it has open. What it has written can be read only through those. */
  readonly sandboxes?: readonly Sandboxed[] | undefined;
}

export interface Sandboxed {
  readonly driver: Driver;
  /** Whether anything may have been written. */
  readonly hasBegun: boolean;
  /** Runs one query of that text. */
  readerFor(text: string): Guard;
}

export type Ambient = Call | StepCode;

interface State {
  storage: AsyncLocalStorage<Ambient | undefined> | undefined;
  /** The calls under way that began before there was a storage. Their code cannot be told from any other. */
  unmarkedCalls: number;
  /** How many writes the application has sent. */
  writes: number;
  /** The number of the one from whose answer the running code follows, or else zero. */
  answered: number;
}

/** A bundler may give the launcher another copy of this module than the pool, whose writes would then join nothing. */
const state = ((globalThis as Record<symbol, State | undefined>)[Symbol.for("batchwright.ambient")] ??= {
  storage: undefined,
  unmarkedCalls: 0,
  writes: 0,
  answered: 0,
});

export function enableAmbient(): void {
  state.storage ??= new AsyncLocalStorage();
}

/** Undefined for the application's own code. */
export function ambient(): Ambient | undefined {
  const found = state.storage?.getStore();
  return found?.kind === "step" && found.ended?.aborted ? undefined : found;
}

export function within<T>(found: Ambient | undefined, work: () => T): T {
  return state.storage ? state.storage.run(found, work) : work();
}

/** The same for the job's code. A query builder that it returns runs only when it is awaited, which must be in here too. */
export function callWithin<T>(found: Ambient, work: () => Awaitable<T>): Awaitable<T> {
  if (!state.storage) return work();
  return state.storage.run(found, () => {
    const result = work();
    return isPromiseLike(result) ? Promise.resolve(result) : result;
  });
}

/** For the work of a pool. A socket keeps the context that it was opened in, and would hand it to its later users. */
export function outside<T>(work: () => T): T {
  return within(undefined, work);
}

/** Has the reads of a step's `work` wait for `commits`, or for nothing. */
export function readingAfter<T>(commits: StepCode["commits"], work: () => T): T {
  const found = state.storage?.getStore();
  return found?.kind === "step" ? within({ ...found, commits }, work) : work();
}

/** Tells `onRead` of the statements that a step's `work` sends through a transactional pool. */
export function notingReads<T>(onRead: (text: string) => void, work: () => T): T {
  const found = ambient();
  return found?.kind === "step" ? within({ ...found, onRead }, work) : work();
}

/**
 * Notes a write of the application's. The result must be called with its answer. Each answer arrives in an event of its
 * own, so all that runs until the microtasks are used up has waited for it.
 */
export function noteOutsideWrite(): () => void {
  const number = ++state.writes;
  return () => {
    state.answered = number;
    queueMicrotask(() => process.nextTick(() => (state.answered = 0)));
  };
}

/** Gives a test of whether the running code has waited for a write that the application has sent since now. */
export function watchOutsideWrites(): () => boolean {
  const { writes } = state;
  return () => state.answered > writes;
}

/** Notes that a call begins. If it cannot be marked, the result must be called at its end. */
export function countIfUnmarked(): (() => void) | undefined {
  if (state.storage) return undefined;
  state.unmarkedCalls++;
  return countOff;
}

function countOff(): void {
  state.unmarkedCalls--;
}

export function hasUnmarkedCalls(): boolean {
  return state.unmarkedCalls > 0;
}
