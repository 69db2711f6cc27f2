import { AsyncResource } from "node:async_hooks";
import { outside } from "../ambient.ts";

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

/**
 * Calls a driver's own method. The driver calls back in the async context of a socket, or of whoever has released a
 * connection, so a callback is bound to its caller's.
 */
export function passOn(target: object, method: string, args: readonly unknown[]): unknown {
  const bound = args.map((each) => (typeof each === "function" ? AsyncResource.bind(each as () => void) : each));
  return outside(() => Reflect.apply(Reflect.get(target, method) as () => unknown, target, bound) as unknown);
}
