import { setMaxListeners } from "node:events";
import { settled, untilAborted } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { BatchError, TimeoutError } from "../errors/errors.ts";

/** The reason with which work is aborted when it is to end as STOPPED and not as FAILED. */
export class Cancellation extends BatchError {
  constructor(message: string) {
    super("CANCELLED", message);
  }
}

/** An AbortController that follows other signals and a clock, until it is released. */
export class Abort {
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  readonly #releases: (() => void)[] = [];

  constructor(...parents: readonly (AbortSignal | undefined)[]) {
    // Every item in flight may be listening.
    setMaxListeners(0, this.signal);
    for (const parent of parents) this.follow(parent, () => parent?.reason);
  }

  abort(reason: unknown): void {
    this.#controller.abort(reason);
  }

  follow(parent: AbortSignal | undefined, reason: () => unknown): this {
    const abort = (): void => this.abort(reason());
    if (parent?.aborted) abort();
    parent?.addEventListener("abort", abort);
    this.#releases.push(() => parent?.removeEventListener("abort", abort));
    return this;
  }

  /** Aborts with a TimeoutError about `what` once `timeout` has passed, if there is one. */
  after(timeout: Duration | undefined, what: string): this {
    if (timeout === undefined) return this;
    const expire = (): void => this.abort(new TimeoutError(`${what} ran longer than its timeout of ${timeout}.`));
    const timer = setTimeout(expire, milliseconds(timeout, "timeout"));
    this.#releases.push(() => clearTimeout(timer));
    return this;
  }

  release(): void {
    for (const release of this.#releases.splice(0)) release();
  }
}

/** Waits for `work` to settle, but not for longer than `limit` milliseconds. Resolves to whether it did. */
export function settlesWithin(work: PromiseLike<unknown>, limit: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, limit, false);
    const done = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    work.then(done, done);
  });
}

/** How long a last hook gets to report a timeout or a cancellation. */
const REPORT_GRACE_MS = 5000;

/** Settles as `work` does, unless that is still under way some seconds after the signal has aborted. */
export async function untilWellAfterAbort<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  await settled(untilAborted(work, signal));
  if (await settlesWithin(work, REPORT_GRACE_MS)) return work;
  throw signal.reason;
}
