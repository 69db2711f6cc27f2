/** A lock for async code, which waiters get in the order of their arrival. */
export class Mutex {
  #isLocked = false;
  readonly #waiting = new Set<() => void>();

  tryLock(): boolean {
    if (this.#isLocked) return false;
    return (this.#isLocked = true);
  }

  /** Resolves to false if the lock has not come free within `timeout` milliseconds. */
  lock(timeout: number): Promise<boolean> {
    return new Promise((resolve) => {
      if (this.tryLock()) return resolve(true);
      const admit = (): void => {
        clearTimeout(timer);
        resolve(true);
      };
      const timer = setTimeout(() => resolve(!this.#waiting.delete(admit)), timeout);
      this.#waiting.add(admit);
    });
  }

  unlock(): void {
    const [next] = this.#waiting;
    this.#isLocked = next !== undefined && this.#waiting.delete(next);
    next?.();
  }
}
