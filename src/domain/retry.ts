import { setTimeout as sleep } from "node:timers/promises";
import type { Awaitable } from "../runtime/awaitable.ts";
import { milliseconds } from "../values/duration.ts";
import { checkMatcher, isDataError, isTransient, matches } from "./error-kinds.ts";
import { BatchError, JobDefinitionError } from "../errors/errors.ts";
import type { Backoff, RetryPolicy } from "./policies.ts";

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
