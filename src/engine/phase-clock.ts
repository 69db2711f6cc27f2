import type { Phase, PhaseTimes } from "../domain/step-execution.ts";

/** Adds up how long a step waits for each phase. Work that overlaps another phase, as reading ahead does, is not waited for. */
export class PhaseClock {
  readonly time: Record<Phase, number> = { read: 0, process: 0, write: 0 };
  #phase: Phase | undefined;
  #since = 0;

  enter(phase: Phase): void {
    const now = performance.now();
    if (this.#phase) this.time[this.#phase] += now - this.#since;
    this.#phase = phase;
    this.#since = now;
  }

  /** For a step whose work others do. */
  adopt(time: PhaseTimes): void {
    Object.assign(this.time, time);
  }
}
