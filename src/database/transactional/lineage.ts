import { createHook, executionAsyncResource } from "node:async_hooks";

/**
 * Tells which answer of the database the running code follows from. That is how a statement from inside an ORM's
 * transaction callback is told from one that merely runs at the same time. An AsyncLocalStorage cannot: the ORM calls the
 * callback itself, in the context from before the BEGIN.
 *
 * Each answer arrives in an event of its own, so all that runs until the microtasks are used up follows from it, and so do
 * the promises, timers and requests that this code starts.
 */
export class Lineage<Mark> {
  readonly #key = Symbol("lineage");
  readonly #hook = createHook({
    init: (_id, _type, _trigger, resource) => {
      const mark = this.current;
      if (mark !== undefined) (resource as Record<symbol, Mark>)[this.#key] = mark;
    },
  });
  #users = 0;
  #answered: Mark | undefined;

  get current(): Mark | undefined {
    return this.#answered ?? (executionAsyncResource() as Record<symbol, Mark>)[this.#key];
  }

  /** Call it from the promise callback that takes an answer. */
  mark(mark: Mark): void {
    if (this.#answered === undefined) process.nextTick(() => (this.#answered = undefined));
    this.#answered = mark;
  }

  /** Marks are handed on until the result is called. */
  follow(): () => void {
    if (this.#users++ === 0) this.#hook.enable();
    return () => {
      if (--this.#users === 0) this.#hook.disable();
    };
  }
}
