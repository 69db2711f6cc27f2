import type { FailureSite } from "../domain/failure.ts";

/** An error that has been judged to fail the step, with where it arose. Nothing skips or retries it on its way up. */
export class Fault extends Error {
  readonly site: FailureSite;
  /** The error that a hook was being told of when it threw `cause`. */
  readonly earlier: unknown;

  constructor(cause: unknown, site: FailureSite = {}, earlier?: unknown) {
    super("The step has failed.", { cause });
    this.site = site;
    this.earlier = earlier;
  }
}

/** The error itself, without the engine's wrapping. */
export function unwrap(error: unknown): unknown {
  return error instanceof Fault ? error.cause : error;
}
