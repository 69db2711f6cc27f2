import type { JobListener, StepResult } from "../../definition/listeners.ts";
import { totalSkips } from "../../domain/step-execution.ts";
import { logLine } from "../log.ts";
import { report } from "../output.ts";
import { MAX_PARTITIONS_SHOWN } from "./execution-view.ts";
import { formatCount, formatDuration } from "./format.ts";
import type { ProgressBars } from "./progress-bars.ts";
import { StepMeter } from "./step-meter.ts";

const REDRAW_MS = 150;
const LOG_EVERY_MS = 10_000;

/** Shows how the running steps go: as live bars on a terminal, and as log lines elsewhere. */
export class Progress {
  readonly #meters = new Map<string, StepMeter>();
  readonly #isLive = process.stderr.isTTY && process.env.TERM !== "dumb";
  readonly #timer = setInterval(() => void this.#show(), this.#isLive ? REDRAW_MS : LOG_EVERY_MS).unref();
  #bars: ProgressBars | undefined;
  #isClosed = false;

  /** It has only hooks that let a step prepare one chunk while it commits another. */
  readonly listener: JobListener = {
    beforeJob: ({ id, instance }) => info(`Job "${instance.jobName}" started as execution ${id}.`),
    beforeStep: ({ step }) => {
      this.#meters.set(step.key, new StepMeter(step.name));
      if (!this.#isLive && !step.partition) info(`${step.name}: started.`);
    },
    afterChunk: (progress) => this.#meters.get(progress.step.key)?.record(progress),
    afterStep: (result) => {
      const { key, name, partition } = result.step;
      const elapsed = formatDuration(this.#meters.get(key)?.elapsed ?? 0);
      this.#meters.delete(key);
      if (result.status === "COMPLETED" && partition && partition.count > MAX_PARTITIONS_SHOWN) return;
      info(`${name}: ${result.status} after ${elapsed}.${describeCounts(result)}`);
    },
  };

  close(): void {
    this.#isClosed = true;
    clearInterval(this.#timer);
    this.#bars?.close();
  }

  async #show(): Promise<void> {
    if (!this.#isLive) return this.#meters.forEach((meter) => info(`${meter.name}: ${meter.describe()}`));
    // A job that ends before the first redraw never pays for loading this.
    const { ProgressBars } = await import("./progress-bars.ts");
    if (!this.#isClosed)
      (this.#bars ??= new ProgressBars()).draw([...this.#meters.values()].slice(0, MAX_PARTITIONS_SHOWN));
  }
}

function info(message: string): void {
  report([logLine("info", message)]);
}

function describeCounts({ counts, totals }: StepResult): string {
  const { read, written, filtered } = counts;
  const parts = Object.entries({ read, written, filtered, skipped: totalSkips(counts) })
    .filter(([, count]) => count > 0)
    .map(([what, count]) => `${formatCount(count)} ${what}`);
  const earlier = totals.read > read ? ` Earlier executions had read ${formatCount(totals.read - read)}.` : "";
  return (parts.length > 0 ? ` ${parts.join(", ")}.` : "") + earlier;
}
