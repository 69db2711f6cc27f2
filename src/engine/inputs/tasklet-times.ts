/** A file's times come from a clock that the kernel moves only this often. */
const CLOCK_TICK_MS = 10;

/** When an execution's tasklets and commands ran. Any of them may have changed a file by its own means, and not said so. */
export class TaskletTimes {
  readonly #spans: { readonly step: string; readonly start: number; end: number }[] = [];
  /** What changed before the launch is no step's doing, however soon a tasklet follows it. */
  readonly #earliest = Date.now() + 1;

  /** Notes that a step begins. The result notes its end. */
  begin(step: string): () => void {
    const span = { step, start: Math.max(Date.now() - CLOCK_TICK_MS, this.#earliest), end: Infinity };
    this.#spans.push(span);
    return () => void (span.end = Date.now());
  }

  /** A step other than `asking` that was running at `time`. */
  runningAt(time: number, asking: string): string | undefined {
    return this.#spans.findLast(({ step, start, end }) => step !== asking && start <= time && time <= end)?.step;
  }
}
