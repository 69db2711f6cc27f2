import { pause, settled, untilAborted, type Awaitable } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import type { StepScope } from "../domain/scope.ts";

/** No more than `calls` calls start in any period of length `per`. Steps that share the object share the limit. */
export interface RateLimit {
  readonly calls: number;
  readonly per: Duration;
}

type TakeTurn = (signal: AbortSignal) => Promise<void>;

const TAKE_TURN = Symbol.for("batchwright.takeTurn");

/** The part of a scope with which a thread has its calls counted by the thread that started it. */
export function turnScope(take: TakeTurn): object {
  return { [TAKE_TURN]: take };
}

const STOPPING = Symbol.for("batchwright.stopping");

/** The part of a scope that ends the waiting for a turn when the job is to stop. */
export function stoppingScope(signal: AbortSignal): object {
  return { [STOPPING]: signal };
}

/** Aborts when `scope.signal` does, and also when the job is to stop. */
export function stoppingOf(scope: StepScope): AbortSignal {
  return STOPPING in scope ? AbortSignal.any([scope.signal, scope[STOPPING] as AbortSignal]) : scope.signal;
}

/** The same processor, which waits for its turn before each call. */
export function limited<In, Out>(
  limit: RateLimit,
  process: (input: In, scope: StepScope) => Awaitable<Out>,
): (input: In, scope: StepScope) => Promise<Out> {
  return async (input, scope) => {
    if (TAKE_TURN in scope) await (scope[TAKE_TURN] as TakeTurn)(scope.signal);
    else await takeTurn(limit, scope.signal, Reflect.get(scope, STOPPING) as AbortSignal | undefined);
    return process(input, scope);
  };
}

const windows = new WeakMap<RateLimit, SlidingWindow>();

/** Resolves when a call may start, and counts it. Turns are given in the order in which they were asked for. */
export function takeTurn(limit: RateLimit, signal: AbortSignal, stopping = signal): Promise<void> {
  let window = windows.get(limit);
  if (!window) windows.set(limit, (window = new SlidingWindow(limit)));
  return window.take(signal, stopping);
}

class SlidingWindow {
  readonly #calls: number;
  readonly #length: number;
  /** When the latest calls started, as a ring. */
  readonly #starts: number[] = [];
  #oldest = 0;
  #queue: Promise<void> = Promise.resolve();

  constructor({ calls, per }: RateLimit) {
    this.#calls = calls;
    this.#length = milliseconds(per, "rateLimit.per");
  }

  take(signal: AbortSignal, stopping: AbortSignal): Promise<void> {
    const turn = this.#queue.then(() => this.#wait(signal, stopping));
    this.#queue = settled(turn);
    return untilAborted(turn, signal);
  }

  async #wait(signal: AbortSignal, stopping: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const due = (this.#starts[this.#oldest] ?? -Infinity) + this.#length;
    // A timer may fire a little early.
    while (performance.now() < due)
      await pause(Math.ceil(due - performance.now()), AbortSignal.any([signal, stopping]));
    this.#starts[this.#oldest] = performance.now();
    this.#oldest = (this.#oldest + 1) % this.#calls;
  }
}
