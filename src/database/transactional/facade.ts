import { AsyncResource } from "node:async_hooks";
import { types } from "node:util";
import { noteOutsideWrite, outside } from "../ambient.ts";
import type { Callback } from "../callbacks.ts";

/** An object that is `target` in all but the `overrides`, and that never hands `target` out. */
export function facade<Target extends object>(target: Target, overrides: object): Target {
  const proxy: Target = new Proxy(target, {
    get(_, name) {
      if (Object.hasOwn(overrides, name)) return Reflect.get(overrides, name) as unknown;
      const value: unknown = Reflect.get(target, name);
      // A function that is an own property is data, such as a class.
      if (typeof value !== "function" || name === "constructor" || Object.hasOwn(target, name)) return value;
      return (...args: unknown[]) => {
        const result: unknown = outside(() => Reflect.apply(value, target, args) as unknown);
        return result === target ? proxy : result;
      };
    },
  });
  return proxy;
}

const WRITE = /^\s*(?:insert|update|delete|replace|merge|call|commit)\b/i;

/**
 * Calls a driver's own method for the application. The driver calls back in the async context of a socket, or of whoever
 * has released a connection, so a callback is bound to its caller's.
 */
export function passOn(target: object, method: string, args: readonly unknown[]): unknown {
  const onAnswer = WRITE.test(textOf(args)) ? noteOutsideWrite() : undefined;
  const bind = (callback: Callback): Callback =>
    AsyncResource.bind(onAnswer ? (...answer) => (onAnswer(), callback(...answer)) : callback);
  const bound = args.map((each) => (typeof each === "function" ? bind(each as Callback) : each));
  const result = outside(() => Reflect.apply(Reflect.get(target, method) as () => unknown, target, bound) as unknown);
  // A query of mysql2 has a `then` that only throws.
  const isPromise = onAnswer && types.isPromise(result);
  return isPromise ? result.then((answer) => (onAnswer(), answer)) : result;
}

/** The statement among the arguments of a query, for pg and for mysql2. */
export function textOf([given]: readonly unknown[]): string {
  const { text, sql } = (given ?? {}) as { text?: string; sql?: string };
  return typeof given === "string" ? given : (text ?? sql ?? "");
}
