import { isPromiseLike, type Awaitable } from "../domain/awaitable.ts";

/** Like `then`, but stays synchronous for a value that is no promise. */
export function after<T, U>(value: Awaitable<T>, next: (value: T) => Awaitable<U>): Awaitable<U> {
  return isPromiseLike(value) ? value.then(next) : next(value);
}
