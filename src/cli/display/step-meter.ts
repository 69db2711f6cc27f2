import type { StepProgress } from "../../definition/listeners.ts";
import { totalSkips } from "../../domain/step-execution.ts";
import { formatCount, formatDuration } from "./format.ts";

interface Sample {
  readonly time: number;
  readonly records: number;
  readonly fraction: number | undefined;
}

/** The rate is that of the last commits, over at least this long, so that it follows a step that changes its pace. */
const WINDOW_MS = 10_000;

/** How far a running step is, and how fast it goes. */
export class StepMeter {
  readonly name: string;
  readonly #startedAt = performance.now();
  #latest: StepProgress | undefined;
  #latestAt = 0;
  /** The samples begin at the first commit, since a resumed step does not start from nothing. */
  readonly #samples: Sample[] = [];

  constructor(name: string) {
    this.name = name;
  }

  get fraction(): number | undefined {
    return this.#latest?.fraction;
  }

  get elapsed(): number {
    return performance.now() - this.#startedAt;
  }

  /** Called for every commit, so it does next to nothing. */
  record(progress: StepProgress): void {
    this.#latest = progress;
    this.#latestAt = performance.now();
    if (this.#samples.length === 0) this.#sample(progress);
  }

  /** For example `42%  420,000 read  98,000/s  5.9s left`. */
  describe(): string {
    const latest = this.#latest;
    if (!latest || latest.totals.read + latest.totals.skipped.read === 0)
      return `${formatDuration(this.elapsed)} so far`;
    const last = this.#sample(latest);
    const first = this.#samples[0] ?? last;
    const span = last.time - first.time;
    const gain = (last.fraction ?? 0) - (first.fraction ?? 0);
    const skips = totalSkips(latest.totals);
    const parts = [
      last.fraction !== undefined && `${Math.floor(last.fraction * 100)}%`,
      `${formatCount(latest.totals.read)} read`,
      skips > 0 && `${formatCount(skips)} skipped`,
      span > 0 && `${formatRate((1000 * (last.records - first.records)) / span)}/s`,
      gain > 0 && `${formatDuration((span * (1 - (last.fraction ?? 0))) / gain)} left`,
    ];
    return parts.filter(Boolean).join("  ");
  }

  #sample({ counts, fraction }: StepProgress): Sample {
    const sample = { time: this.#latestAt, records: counts.read + counts.skipped.read, fraction };
    if (this.#samples.at(-1)?.time !== sample.time) this.#samples.push(sample);
    while (sample.time - (this.#samples[1]?.time ?? Infinity) > WINDOW_MS) this.#samples.shift();
    return sample;
  }
}

function formatRate(perSecond: number): string {
  return perSecond < 10 ? perSecond.toPrecision(2) : formatCount(perSecond);
}
