import { createLogUpdate } from "log-update";
import { excerpt, printable } from "./format.ts";
import type { StepMeter } from "./progress.ts";

const MAX_NAME = 24;
const MAX_BAR = 30;
/** The room kept for the figures, so that a bar does not change its length as they grow. */
const FIGURES = 50;

/** One line for each running step, below all else that is written to the terminal. */
export class ProgressBars {
  // Hiding the cursor would install signal handlers, and leave it hidden after a kill.
  readonly #render = createLogUpdate(process.stderr, { showCursor: true });
  readonly #restorers = [process.stdout, process.stderr]
    .filter(({ isTTY }) => isTTY)
    .map((each) => this.#yieldTo(each));
  #isDrawing = false;
  #isShown = false;
  /** Whether the job has written a line that it has not ended, which drawing would erase. */
  #isMidLine = false;

  draw(meters: readonly StepMeter[]): void {
    if (this.#isMidLine || meters.length === 0) return this.#clear();
    const columns = process.stderr.columns || 80;
    const names = meters.map(({ step }) => excerpt(printable(step.name), MAX_NAME));
    const nameWidth = Math.max(...names.map(({ length }) => length));
    const barWidth = Math.min(MAX_BAR, columns - nameWidth - FIGURES);
    const lines = meters.map((meter, index) => {
      const parts = [names[index]?.padEnd(nameWidth), bar(meter.latest?.fraction, barWidth), meter.describe()];
      return excerpt(parts.filter(Boolean).join("  "), columns - 1);
    });
    this.#drawing(() => this.#render(lines.join("\n")));
    this.#isShown = true;
  }

  close(): void {
    this.#clear();
    for (const restore of this.#restorers) restore();
  }

  #clear(): void {
    if (this.#isShown) this.#drawing(() => this.#render.clear());
    this.#isShown = false;
  }

  #drawing(work: () => void): void {
    this.#isDrawing = true;
    work();
    this.#isDrawing = false;
  }

  /** Takes the bars away before anything else is written to `stream`. They return with the next redraw. */
  #yieldTo(stream: NodeJS.WriteStream): () => void {
    const write = stream.write.bind(stream);
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]) => {
      if (!this.#isDrawing && chunk.length > 0) {
        this.#clear();
        this.#isMidLine = chunk.at(-1) !== (typeof chunk === "string" ? "\n" : 0x0a);
      }
      // The other arguments are passed on as they came, whichever overload they belong to.
      return write(chunk, ...(rest as []));
    };
    return () => (stream.write = write);
  }
}

function bar(fraction: number | undefined, width: number): string {
  if (fraction === undefined || width < 5) return "";
  return "█".repeat(Math.floor(Math.min(Math.max(fraction, 0), 1) * width)).padEnd(width, "░");
}
