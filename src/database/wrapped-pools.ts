/** Under this key a transactional pool gives the application's own. Every copy of this package must know it. */
export const UNWRAPPED = Symbol.for("batchwright.unwrapped");

interface Wrapped {
  readonly [UNWRAPPED]?: object;
  /** A pool of mysql2/promise is a shell around this one. */
  readonly pool?: Wrapped;
}

/** The application's pool behind a transactional one. Our own statements go straight to that. */
export function unwrapped(pool: object): object {
  return (pool as Wrapped)[UNWRAPPED] ?? (pool as Wrapped).pool?.[UNWRAPPED] ?? pool;
}
