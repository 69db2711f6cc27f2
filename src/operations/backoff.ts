const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 60_000;

/** Spaces out the tries at something that keeps failing. */
export class Backoff {
  failures = 0;
  #notBefore = 0;

  get isWaiting(): boolean {
    return performance.now() < this.#notBefore;
  }

  fail(): void {
    this.#notBefore = performance.now() + Math.min(FIRST_WAIT_MS * 2 ** this.failures++, LONGEST_WAIT_MS);
  }

  reset(): void {
    this.failures = this.#notBefore = 0;
  }
}
