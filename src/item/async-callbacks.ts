import { setTimeout as sleep } from "node:timers/promises";
import { JobDefinitionError } from "../errors/errors.ts";
import { settled, type Awaitable } from "../runtime/awaitable.ts";

/** How long the callbacks of a call that has failed are waited for. */
const GRACE_MS = 10_000;

type Callback = (...args: unknown[]) => unknown;

/** The methods that give a list of the same items, on which a callback is watched too. */
const DERIVING = ["filter", "slice", "concat", "toSorted", "toReversed", "splice"] as const;

/**
 * The async callbacks that one call gives to `forEach` or `map` on its items. Neither method waits for them, so without
 * this a chunk would commit while its work was still under way, or had failed.
 */
export class AsyncCallbacks {
  /** Each callback's promise, with the one that the caller was given for it, if any. */
  #running: Map<Promise<unknown>, Promise<unknown> | undefined> | undefined;

  /** Gives `items` methods of its own, which nothing that lists or compares its keys can see. */
  watch<Item>(items: Item[]): Item[] {
    watchers.set(items, this);
    return Object.defineProperties(items, METHODS);
  }

  /** Settles when the callbacks that nobody is waiting for have, and rejects if one does. Undefined if there are none. */
  pending(): Promise<unknown> | undefined {
    if (!this.#running?.size) return undefined;
    const running = [...this.#running];
    this.#running.clear();
    for (const [, given] of running) given?.catch(ignore);
    const promises = running.map(([promise]) => promise);
    return Promise.allSettled(promises)
      .then(() => Promise.all(promises))
      .then(() => this.pending());
  }

  /** After the call has failed: lets its callbacks end, so that none goes on changing items that are restored. */
  async drain(): Promise<void> {
    const pending = this.pending();
    if (pending) await Promise.race([settled(pending), sleep(GRACE_MS, undefined, { ref: false })]);
  }

  /** The promise of a callback of `forEach`, whose failure only we can see. */
  add(promise: Promise<unknown>): void {
    (this.#running ??= new Map()).set(promise, undefined);
    promise.then(() => this.#running?.delete(promise), ignore);
  }

  /** The promise of a callback of `map`. The caller gets one that follows it, and may handle its failure in time. */
  follow(promise: Promise<unknown>): Promise<unknown> {
    const given = promise.finally(() => this.#running?.delete(promise));
    (this.#running ??= new Map()).set(promise, given);
    return given;
  }
}

/**
 * Calls `work` with a list of its own, and waits for the callbacks that it leaves running. With `refusal`, they are an
 * error, because the result of `work` would lack what they are still to do.
 */
export async function callWithItems<Item, T>(
  items: readonly Item[],
  work: (list: Item[]) => Awaitable<T>,
  refusal?: string,
): Promise<T> {
  const callbacks = new AsyncCallbacks();
  try {
    const result = await work(callbacks.watch([...items]));
    const pending = callbacks.pending();
    await pending;
    if (pending && refusal) throw new JobDefinitionError(refusal);
    return result;
  } finally {
    await callbacks.drain();
  }
}

export const LOOSE_IN_PROCESS_CHUNK =
  "processChunk returned while an async callback that it gave to forEach or map was still running. " +
  "Use for…of, or await Promise.all(items.map(…)).";

const watchers = new WeakMap<object, AsyncCallbacks>();

function ignore(): void {}

// A query builder is a thenable that runs when `then` is called, and some libraries add methods to their promises.
// So only real promises are watched, and `map` replaces only plain ones.
const METHODS: PropertyDescriptorMap = {
  forEach: method((items, callbacks, [callback, self]) => {
    Array.prototype.forEach.call(items, (item, index) => {
      const result = (callback as Callback).call(self, item, index, items);
      if (result instanceof Promise) callbacks.add(result);
    });
  }),
  map: method((items, callbacks, args) => {
    const results = Reflect.apply(Array.prototype.map, items, args) as unknown[];
    for (let index = 0; index < results.length; index++) {
      const result = results[index];
      if (result instanceof Promise && result.constructor === Promise && Object.keys(result).length === 0)
        results[index] = callbacks.follow(result);
    }
    return callbacks.watch(results);
  }),
  ...Object.fromEntries(
    DERIVING.map((name) => [
      name,
      method((items, callbacks, args) => callbacks.watch(Reflect.apply(Reflect.get([], name), items, args))),
    ]),
  ),
};

function method(body: (items: unknown[], callbacks: AsyncCallbacks, args: unknown[]) => unknown): PropertyDescriptor {
  return {
    configurable: true,
    writable: true,
    value(this: unknown[], ...args: unknown[]) {
      return body(this, watchers.get(this) ?? new AsyncCallbacks(), args);
    },
  };
}
