import { setTimeout as sleep } from "node:timers/promises";

/** A value, or a promise of it. Returning the plain value costs no promise. */
export type Awaitable<T> = T | PromiseLike<T>;

export function isPromiseLike<T>(value: Awaitable<T>): value is PromiseLike<T> {
  return typeof (value as Partial<PromiseLike<T>> | null | undefined)?.then === "function";
}

/** Like `then`, but stays synchronous for a value that is no promise. */
export function after<T, U>(value: Awaitable<T>, next: (value: T) => Awaitable<U>): Awaitable<U> {
  return isPromiseLike(value) ? value.then(next) : next(value);
}

/** Resolves when `promise` settles. For work whose failure is reported elsewhere, or no longer matters. */
export function settled(promise: PromiseLike<unknown> | undefined): Promise<void> {
  return Promise.resolve(promise).then(
    () => undefined,
    () => undefined,
  );
}

/** Settles as `work` does, or rejects with the signal's reason as soon as it aborts, leaving `work` behind. */
export function untilAborted<T>(work: Awaitable<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    void Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => signal.removeEventListener("abort", abort));
  });
}

interface Closable {
  close?(): unknown;
}

/** Runs `work` on a resource, and then closes that. */
export async function closeAfter<R extends Closable, T>(resource: R, work: (resource: R) => Awaitable<T>): Promise<T> {
  try {
    return await work(resource);
  } finally {
    await resource.close?.();
  }
}

/** For `work` that hands a resource on. If it fails, the resource is closed, and its error is the one that is thrown. */
export async function closeOnError<R extends Closable, T>(
  resource: R,
  work: (resource: R) => Awaitable<T>,
): Promise<T> {
  try {
    return await work(resource);
  } catch (error) {
    await settled(closeAfter(resource, () => undefined));
    throw error;
  }
}

/** Waits for some milliseconds, or throws the signal's own reason as soon as that aborts. */
export function pause(length: number, signal: AbortSignal): Promise<void> {
  return sleep(length, undefined, { signal }).catch(() => signal.throwIfAborted());
}
