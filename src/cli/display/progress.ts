import type { JobListener, StepProgress, StepResult } from "../../definition/listeners.ts";
import type { StepIdentity } from "../../domain/scope.ts";
import { totalSkips } from "../../domain/step-execution.ts";
import { itemOutcomes } from "../../operations/telemetry/measures.ts";
import type { LogFields } from "../../secrets/log.ts";
import { logEntry, logLine, report, setLogFields } from "../output.ts";
import { MAX_PARTITIONS_SHOWN } from "./execution-view.ts";
import { formatCount, formatDuration } from "./format.ts";
import type { ProgressBars } from "./progress-bars.ts";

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

/** Logs how jobs and steps go, with what a program would want to know of that in fields. */
export class JsonProgress {
  readonly #running = new Map<string, { step: StepIdentity; began: number; progress?: StepProgress }>();
  readonly #timer = setInterval(() => this.#show(), LOG_EVERY_MS).unref();

  readonly listener: JobListener = {
    beforeJob: ({ id, instance }) => {
      const fields = { job: instance.jobName, executionId: id, instanceId: instance.id, event: "job.started" };
      logEntry({ level: "info", message: `Job "${instance.jobName}" started as execution ${id}.`, fields });
    },
    beforeStep: ({ step }) => {
      this.#running.set(step.key, { step, began: performance.now() });
      this.#locate();
      logEntry({ level: "info", message: "Step started.", fields: { ...placeOf(step), event: "step.started" } });
    },
    afterChunk: (progress) => {
      const running = this.#running.get(progress.step.key);
      if (running) running.progress = progress;
    },
    afterStep: ({ step, status, exitStatus, counts }) => {
      const durationMs = Math.round(performance.now() - (this.#running.get(step.key)?.began ?? NaN));
      this.#running.delete(step.key);
      this.#locate();
      const fields = {
        ...placeOf(step),
        event: "step.ended",
        status,
        exitCode: exitStatus.code,
        durationMs,
        ...itemOutcomes(counts),
      };
      logEntry({ level: status === "FAILED" ? "error" : "info", message: `Step ${status}.`, fields });
    },
  };

  close(): void {
    clearInterval(this.#timer);
  }

  /** Attributes the job's own printed output to the running step, but only while exactly one runs. */
  #locate(): void {
    const [only, ...others] = this.#running.values();
    setLogFields({ step: only && others.length === 0 && !only.step.partition ? only.step.name : null });
  }

  #show(): void {
    for (const { step, progress } of this.#running.values()) {
      const counts = progress && { ...itemOutcomes(progress.counts), fraction: progress.fraction };
      logEntry({
        level: "info",
        message: "Step running.",
        fields: { ...placeOf(step), event: "step.progress", ...counts },
      });
    }
  }
}

function placeOf({ job, executionId, name, partition }: StepIdentity): LogFields {
  return { job, executionId, step: name, partition: partition?.name };
}
