import { setImmediate as nextTurn } from "node:timers/promises";

const SLICE_MS = 20;

/** Tells a synchronous loop when to let heartbeats, timeouts and signals through. It seldom reads the clock. */
export class Pacer {
  #stride = 1;
  #countdown = 1;
  #lastRead = performance.now();
  #sliceStart = this.#lastRead;
  #pause: Promise<void> | undefined;

  /** For loops that share a pacer, and so must all stand still at once: what to wait for, if a pause is due. */
  pause(): Promise<void> | undefined {
    if (!this.#pause && this.isDue()) this.#pause = nextTurn().then(() => (this.#pause = undefined));
    return this.#pause;
  }

  isDue(): boolean {
    if (--this.#countdown > 0) return false;
    const now = performance.now();
    this.#countdown = this.#stride = now - this.#lastRead < 1 ? Math.min(this.#stride * 2, 64) : 1;
    this.#lastRead = now;
    if (now - this.#sliceStart < SLICE_MS) return false;
    this.#sliceStart = now;
    return true;
  }
}
