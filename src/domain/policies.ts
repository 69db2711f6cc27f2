import type { Duration } from "../values/duration.ts";

type ErrorClass = abstract new (...args: never[]) => Error;

/** Error classes, which also match an error by one of its causes, or a predicate on the error as it was thrown. */
export type ErrorMatcher = ErrorClass | readonly ErrorClass[] | ((error: unknown) => boolean);

/** Which bad records a step may pass over. */
export interface SkipPolicy {
  /** How many, in all phases and over all executions of the instance. */
  readonly limit: number;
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
