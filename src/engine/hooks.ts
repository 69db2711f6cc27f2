import { AROUND_WORK, HOOK_NAMES, type JobListener, type WrappingListener } from "../definition/listeners.ts";
import type { StepIdentity } from "../domain/scope.ts";
import { Fault } from "./faults.ts";

/** One function for each hook that some listener has, and none for the others. It resolves to the listeners' results. */
export type Hooks = {
  readonly [Name in keyof JobListener]?: (...args: Parameters<NonNullable<JobListener[Name]>>) => Promise<unknown[]>;
};

/** Any hook. `Hooks` gives each its own parameters back. */
type Hook = (...args: unknown[]) => unknown;

export function combineListeners(listeners: readonly JobListener[]): Hooks {
  const hooks: Record<string, (...args: unknown[]) => Promise<unknown[]>> = {};
  for (const name of HOOK_NAMES) {
    const interested = listeners.flatMap((listener) => (listener[name] as Hook | undefined)?.bind(listener) ?? []);
    if (interested.length === 0) continue;
    if (!name.startsWith("before")) interested.reverse();
    hooks[name] = async (...args) => {
      const results: unknown[] = [];
      try {
        for (const hook of interested) results.push(await hook(...args));
      } catch (error) {
        throw new Fault(error, {}, name.endsWith("Error") ? args[0] : undefined);
      }
      return results;
    };
  }
  return hooks;
}

/** Calls `work` inside whatever the listeners wrap a step's work in. */
export function wrapped<T>([first, ...rest]: readonly WrappingListener[], step: StepIdentity, work: () => T): T {
  if (!first) return work();
  const inner = (): T => wrapped(rest, step, work);
  return first[AROUND_WORK] ? first[AROUND_WORK](step, inner) : inner();
}
