import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside any component. */
export interface Store<T> {
  readonly get: () => T;
  readonly set: (value: T) => void;
  /** Returns what ends the subscription. */
  readonly subscribe: (listener: (value: T) => void) => () => void;
}

export function store<T>(initial: T): Store<T> {
  let current = initial;
  const listeners = new Set<(value: T) => void>();
  return {
    get: () => current,
    set(value) {
      if (Object.is(value, current)) return;
      current = value;
      for (const listener of listeners) listener(value);
    },
    subscribe(listener) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
  };
}

/** The store's value. The component is drawn again when that changes. */
export function useStore<T>({ get, subscribe }: Store<T>): T {
  const [, setSeen] = useState(get);
  useLayoutEffect(() => {
    setSeen(get);
    return subscribe(() => setSeen(get));
  }, [get, subscribe]);
  return get();
}
