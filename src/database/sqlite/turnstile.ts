/** Lets one holder through at a time, in the order of arrival. */
export class Turnstile {
  #taken = false;
  readonly #waiting = new Set<() => void>();

  enterNow(): boolean {
    if (this.#taken) return false;
    return (this.#taken = true);
  }

  /** Resolves to false if the turn has not come within `timeout` milliseconds. */
  enter(timeout: number): Promise<boolean> {
    return new Promise((resolve) => {
      if (this.enterNow()) return resolve(true);
      const admit = (): void => {
        clearTimeout(timer);
        resolve(true);
      };
      const timer = setTimeout(() => resolve(!this.#waiting.delete(admit)), timeout);
      this.#waiting.add(admit);
    });
  }

  leave(): void {
    const [next] = this.#waiting;
    this.#taken = next !== undefined && this.#waiting.delete(next);
    next?.();
  }
}
