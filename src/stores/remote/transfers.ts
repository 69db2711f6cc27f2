import { setTimeout as sleep } from "node:timers/promises";
import { BatchError, codeOf, messageOf } from "../../errors/errors.ts";
import { settled, untilAborted } from "../../runtime/awaitable.ts";
import { redact } from "../../secrets/redact.ts";
import { milliseconds, type Duration } from "../../values/duration.ts";
import { checkCount } from "../../values/option-checks.ts";
import { shown } from "../paths.ts";

export interface TransferOptions {
  /** How long a server may be silent before a request is made again. It doubles with each stall in a row, up to eight times. Default `"30s"`. */
  readonly stallTimeout?: Duration | undefined;
  /** How many tries in a row may bring nothing before the step fails. Default 8. */
  readonly attempts?: number | undefined;
}

/** A failure that another try may not meet. */
export class Interruption extends Error {}

export class Stall extends Interruption {}

const NETWORK_FAULT =
  /^(ECONN(RESET|REFUSED|ABORTED)|EPIPE|ETIMEDOUT|E(HOST|NET)(UNREACH|DOWN)|EAI_AGAIN|ERR_STREAM_PRE.*)$/;

/** Whether an HTTP status asks for another try. */
export function isBusy(status: number): boolean {
  return [408, 429, 500, 502, 503, 504].includes(status);
}

/** One try of a transfer. Its timer is also what keeps the process alive, so that no connection has to. */
export class Attempt {
  readonly #controller = new AbortController();
  /** Aborts when the try is given up. After a stall, the reason is a {@link Stall}. */
  readonly signal: AbortSignal = this.#controller.signal;
  /** Set by work that has got further, so that a long transfer may be cut any number of times. */
  hasAdvanced = false;
  readonly #patience: number;
  #timer: NodeJS.Timeout | undefined;
  #isOver = false;

  constructor(patience: number) {
    this.#patience = patience;
    this.#watch();
  }

  /** Says that the server has been heard from. */
  readonly heard = (): void => void this.#timer?.refresh();

  /** Waits for something other than the server. */
  async aside(wait: Promise<void>): Promise<void> {
    this.#unwatch();
    await wait;
    this.signal.throwIfAborted();
    if (!this.#isOver) this.#watch();
  }

  abort(reason: unknown): void {
    this.#controller.abort(reason);
  }

  end(): void {
    this.#isOver = true;
    this.#unwatch();
  }

  #watch(): void {
    this.#timer = setTimeout(() => this.abort(new Stall(`no answer for ${this.#patience} ms`)), this.#patience);
  }

  #unwatch(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}

/** Makes a store's requests, and makes them again after a cut, a stall or a lost reply. */
export class Transfers {
  readonly #stallTimeout: number;
  readonly #attempts: number;

  constructor({ stallTimeout = "30s", attempts = 8 }: TransferOptions) {
    checkCount(attempts, "attempts");
    this.#stallTimeout = milliseconds(stallTimeout, "`stallTimeout`");
    this.#attempts = attempts;
  }

  /** `work` must be safe to repeat, even where its last try has had its effect. `verb` is for the error, as in "read". */
  async run<T>(verb: string, path: string, work: (attempt: Attempt) => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (let failures = 0, stalls = 0; ;) {
      signal?.throwIfAborted();
      const attempt = new Attempt(Math.min(this.#stallTimeout * 2 ** Math.min(stalls, 3), 2 ** 31 - 1));
      const abort = (): void => attempt.abort(signal?.reason);
      signal?.addEventListener("abort", abort);
      try {
        return await untilAborted(work(attempt), attempt.signal);
      } catch (error) {
        attempt.abort(error);
        signal?.throwIfAborted();
        if (error instanceof BatchError) throw error;
        if (attempt.hasAdvanced) failures = stalls = 0;
        if (error instanceof Stall) stalls++;
        const isTransient = error instanceof Interruption || NETWORK_FAULT.test(codeOf(error) ?? "");
        if (!isTransient || ++failures >= this.#attempts) throw failure(verb, path, error, isTransient && failures);
      } finally {
        attempt.end();
        signal?.removeEventListener("abort", abort);
      }
      if (failures > 1) await sleep(Math.min(50 * 2 ** failures, 10_000), undefined, { signal }).catch(() => undefined);
    }
  }

  /** Tries once, for work whose failure does no harm, such as a clean-up that a later run repeats. */
  async tidy(work: (attempt: Attempt) => Promise<unknown>): Promise<void> {
    const attempt = new Attempt(this.#stallTimeout);
    await settled(untilAborted(work(attempt), attempt.signal));
    attempt.end();
  }
}

/** It has no `cause`, since a client's error may hold the request with its credentials. */
function failure(verb: string, path: string, error: unknown, tries: number | false): BatchError {
  const reason = redact(messageOf(error) || (codeOf(error) ?? "")).replace(/\.$/, "");
  const advice = tries
    ? `It was tried ${tries} times. Run the job again when the server is back`
    : "Mend that and run the job again";
  return new BatchError(
    tries ? "STORE_UNREACHABLE" : "STORE_REFUSED",
    `Cannot ${verb} ${shown(path)}: ${reason}. ${advice}.`,
  );
}
