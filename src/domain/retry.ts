import { setTimeout as sleep } from "node:timers/promises";
import { types } from "node:util";
import {
  BatchError,
  causeChain,
  codeOf,
  DatabaseError,
  DataError,
  JobDefinitionError,
  type DatabaseErrorKind,
} from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";

type ErrorClass = abstract new (...args: never[]) => Error;

/** Error classes, which also match an error by one of its causes, or a predicate on the error as it was thrown. */
export type ErrorMatcher = ErrorClass | readonly ErrorClass[] | ((error: unknown) => boolean);

/** Which bad records a step may pass over. */
export interface SkipPolicy {
  /** How many, in all phases and over all executions of the instance. A share, such as `"0.5%"`, is of all that is read. */
  readonly limit: number | `${number}%`;
  /** The default is data errors: parse, validation and constraint. A fault of the machine is never skipped. */
  readonly on?: ErrorMatcher;
}

/** Which failures are tried again, and how often. */
export interface RetryPolicy {
  /** How many tries in all, the first included. */
  readonly attempts: number;
  /** The default is every error but those that would only come again: bad data, bad SQL and misuse. */
  readonly on?: ErrorMatcher;
  /** The first wait, or the whole schedule. */
  readonly backoff?: Duration | Backoff;
}

export interface Backoff {
  /** The wait after the first failure. Default `"100ms"`. */
  readonly initial?: Duration;
  /** Each wait is this many times the one before. Default 2. */
  readonly multiplier?: number;
  /** The longest wait. Default `"30s"`, or `initial` if that is longer. */
  readonly max?: Duration;
  /** The share of each wait, from 0 to 1, that may be taken off it at random. Default 0.25. */
  readonly jitter?: number;
}

/** A failed attempt that is about to be made again. */
export interface RetryEvent {
  readonly error: unknown;
  /** The attempt that failed, counted from 1. */
  readonly attempt: number;
  /** The wait before the next one, in milliseconds. */
  readonly delay: number;
}

export interface RetryOptions {
  /** Ends the waiting, with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
  readonly onRetry?: ((event: RetryEvent) => Awaitable<void>) | undefined;
}

/** Calls `work` until it succeeds or the policy gives up, and then throws its last error. */
export async function retry<T>(
  work: (attempt: number) => Awaitable<T>,
  policy: RetryPolicy & RetryOptions,
): Promise<T> {
  checkRetryPolicy(policy, "retry");
  return new Retries({ ...policy, policy }).run(work);
}

/** Calls `work` again after a deadlock, a busy database or a lost connection, for up to `patience` milliseconds. */
export function retryTransient<T>(work: () => Awaitable<T>, patience: number, options?: RetryOptions): Promise<T> {
  return new Retries({ ...options, patience }).run(work);
}

const TRANSIENT_BACKOFF: Backoff = { initial: "20ms", max: "2s", jitter: 0.5 };

interface RetriesOptions extends RetryOptions {
  readonly policy?: RetryPolicy | undefined;
  /** For how many milliseconds deadlocks and lost connections are retried, whatever the policy says. */
  readonly patience?: number;
}

/** The failures so far of one piece of work, and the decision whether to try it again. */
export class Retries {
  readonly #options: RetriesOptions;
  #failures = 0;
  #transientFailures = 0;
  #giveUpAt: number | undefined;

  constructor(options: RetriesOptions) {
    this.#options = options;
  }

  async run<T>(work: (attempt: number) => Awaitable<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await work(attempt);
      } catch (error) {
        if (!(await this.waitAfter(error))) throw error;
      }
    }
  }

  /** Counts a failure. If the work is to be tried again, waits until it is time to and returns true. */
  async waitAfter(error: unknown): Promise<boolean> {
    const { signal, onRetry } = this.#options;
    const delay = this.#delayAfter(error);
    if (delay === undefined) return false;
    // An abort throws, because false would tell the caller that the attempts are used up, and it might skip the item.
    signal?.throwIfAborted();
    await onRetry?.({ error, attempt: this.#failures + this.#transientFailures, delay });
    await sleep(delay, undefined, { signal }).catch(() => signal?.throwIfAborted());
    return true;
  }

  #delayAfter(error: unknown): number | undefined {
    const { policy, patience } = this.#options;
    if (patience !== undefined && isTransient(error)) {
      this.#giveUpAt ??= performance.now() + patience;
      return performance.now() < this.#giveUpAt ? delayOf(TRANSIENT_BACKOFF, ++this.#transientFailures) : undefined;
    }
    if (!policy || !(policy.on ? matches(policy.on, error) : mayPass(error))) return undefined;
    return ++this.#failures < policy.attempts ? delayOf(backoffOf(policy), this.#failures) : undefined;
  }
}

function mayPass(error: unknown): boolean {
  if (isTransient(error)) return true;
  return (
    !isDataError(error) && (!(error instanceof BatchError) || ["COMMAND_FAILED", "BROKER_FAILED"].includes(error.code))
  );
}

function backoffOf({ backoff = {} }: RetryPolicy): Backoff {
  return typeof backoff === "object" ? backoff : { initial: backoff };
}

function delayOf({ initial = "100ms", multiplier = 2, max, jitter = 0.25 }: Backoff, failures: number): number {
  const first = milliseconds(initial, "backoff");
  const longest = max === undefined ? Math.max(first, 30_000) : milliseconds(max, "backoff.max");
  return Math.round(Math.min(first * multiplier ** (failures - 1), longest) * (1 - jitter * Math.random()));
}

export function checkRetryPolicy(policy: RetryPolicy, what: string): void {
  if (!Number.isInteger(policy.attempts) || policy.attempts < 1) {
    throw new JobDefinitionError(`${what}: attempts must be a whole number, 1 or more, not ${policy.attempts}.`);
  }
  checkMatcher(policy.on, what);
  const { initial, max, multiplier = 1, jitter = 0 } = backoffOf(policy);
  for (const wait of [initial, max]) if (wait !== undefined) milliseconds(wait, `${what}: backoff`);
  if (!(multiplier >= 1 && jitter >= 0 && jitter <= 1)) {
    throw new JobDefinitionError(`${what}: backoff needs a multiplier of 1 or more, and a jitter from 0 to 1.`);
  }
}

const thrownFor = new WeakMap<object, unknown>();

/** Notes that the step acts on `failure` in place of the error that was `thrown`, whose class a policy may still name. */
export function standsFor(failure: Error, thrown: unknown): Error {
  if (failure !== thrown) thrownFor.set(failure, thrown);
  return failure;
}

export function matches(matcher: ErrorMatcher, error: unknown): boolean {
  if (typeof matcher !== "function") return matcher.some((each) => matches(each, error));
  // Classes and predicates are both functions. Some libraries' error classes do not extend Error, but all are `class`es.
  const isClass = matcher === Error || matcher.prototype instanceof Error || /^class\b/.test(String(matcher));
  // A predicate that says "anything but X" would be true of an X's cause, so it is given the error alone.
  if (!isClass) return (matcher as (error: unknown) => boolean)(error);
  const thrown = error instanceof Error ? thrownFor.get(error) : undefined;
  return [error, thrown].flatMap(causeChain).some((link) => link instanceof matcher);
}

export function checkMatcher(matcher: ErrorMatcher | undefined, what: string): void {
  if ([matcher].flat().some(types.isAsyncFunction)) {
    throw new JobDefinitionError(`${what}: the predicate for on must not be async, since any promise counts as true.`);
  }
  if (matcher === undefined || [matcher].flat().every((each) => typeof each === "function")) return;
  throw new JobDefinitionError(`${what}: on takes error classes, as in [TypeError], or a predicate.`);
}

export function databaseErrorKind(error: unknown): DatabaseErrorKind | undefined {
  return causeChain(error).find((link) => link instanceof DatabaseError)?.kind;
}

/** Whether the record is at fault: it did not parse, failed a schema, or broke a constraint. */
export function isDataError(error: unknown): boolean {
  const isSchemaError = (link: unknown): boolean =>
    link instanceof Error && "issues" in link && Array.isArray(link.issues);
  return (
    databaseErrorKind(error) === "data" ||
    causeChain(error).some((link) => link instanceof DataError || isSchemaError(link))
  );
}

/** Whether the same transaction may succeed if it is tried again: after a deadlock or a lost connection. */
export function isTransient(error: unknown): boolean {
  const kind = databaseErrorKind(error);
  return kind === "conflict" || kind === "connection";
}

const MACHINE_FAULT =
  /^(ENOSPC|EDQUOT|EIO|EROFS|EMFILE|ENFILE|ENOMEM|EPIPE|ECONN\w+|ENET\w+|EHOST\w+|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|UND_ERR_(SOCKET|CONNECT_TIMEOUT))$/;

/** Whether the error says nothing about the record in hand, so that skipping would throw good records away. */
export function isInfrastructureError(error: unknown): boolean {
  return causeChain(error).some((link) => {
    if (link instanceof DatabaseError) return link.kind !== "data" && link.kind !== "raised";
    if (link instanceof BatchError) return !(link instanceof DataError);
    return MACHINE_FAULT.test(codeOf(link) ?? "");
  });
}
