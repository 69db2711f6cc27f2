import type { JobListener, StepProgress, StepResult } from "../../definition/listeners.ts";
import { paceOf, recentSamples, type ProgressSample } from "../../domain/pace.ts";
import type { StepIdentity } from "../../domain/scope.ts";
import { totalSkips } from "../../domain/step-execution.ts";
import { itemOutcomes } from "../../operations/telemetry/measures.ts";
import type { LogFields, LogLevel } from "../../secrets/log.ts";
import { logEntry, logMessage, logsJson, setLogFields } from "../output.ts";
import { MAX_PARTITIONS_SHOWN } from "./execution-view.ts";
import { formatCount, formatDuration } from "./format.ts";
import type { ProgressBars } from "./progress-bars.ts";

const REDRAW_MS = 150;
const LOG_EVERY_MS = 10_000;

/** Shows how the running steps go: as events in a JSON log, as live bars on a terminal, and else as lines of text. */
export class Progress {
  readonly #meters = new Map<string, StepMeter>();
  readonly #isLive = !logsJson() && process.stderr.isTTY && process.env.TERM !== "dumb";
  readonly #timer = setInterval(() => void this.#show(), this.#isLive ? REDRAW_MS : LOG_EVERY_MS).unref();
  #bars: ProgressBars | undefined;
  #isClosed = false;

  /** It has only hooks that let a step prepare one chunk while it commits another. */
  readonly listener: JobListener = {
    beforeJob: ({ id, instance: { id: instanceId, jobName: job } }) => {
      const fields = logsJson() ? { job, executionId: id, instanceId, event: "job.started" } : {};
      logEntry({ level: "info", message: `Job "${job}" started as execution ${id}.`, fields });
    },
    beforeStep: ({ step }) => {
      this.#meters.set(step.key, new StepMeter(step));
      this.#attributeOutput();
      if (logsJson()) logEvent(step, "Step started.", { event: "step.started" });
      else if (!this.#isLive && !step.partition) logMessage("info", `${step.name}: started.`);
    },
    afterChunk: (progress) => this.#meters.get(progress.step.key)?.record(progress),
    afterStep: (result) => {
      const { step, status, exitStatus, counts } = result;
      const durationMs = Math.round(this.#meters.get(step.key)?.elapsed ?? 0);
      this.#meters.delete(step.key);
      this.#attributeOutput();
      if (logsJson()) {
        const fields = { event: "step.ended", status, exitCode: exitStatus.code, durationMs, ...itemOutcomes(counts) };
        logEvent(step, `Step ${status}.`, fields, status === "FAILED" ? "error" : "info");
      } else if (status !== "COMPLETED" || (step.partition?.count ?? 0) <= MAX_PARTITIONS_SHOWN) {
        logMessage("info", `${step.name}: ${status} after ${formatDuration(durationMs)}.${describeCounts(result)}`);
      }
    },
  };

  close(): void {
    this.#isClosed = true;
    clearInterval(this.#timer);
    this.#bars?.close();
  }

  /** Attributes the job's own printed output to the running step, but only while exactly one runs. */
  #attributeOutput(): void {
    const [only, other] = this.#meters.values();
    setLogFields({ step: only && !other && !only.step.partition ? only.step.name : null });
  }

  async #show(): Promise<void> {
    if (!this.#isLive) return this.#meters.forEach(logProgress);
    // A job that ends before the first redraw never pays for loading this.
    const { ProgressBars } = await import("./progress-bars.ts");
    if (!this.#isClosed)
      (this.#bars ??= new ProgressBars()).draw([...this.#meters.values()].slice(0, MAX_PARTITIONS_SHOWN));
  }
}

function logProgress(meter: StepMeter): void {
  const { step, latest } = meter;
  if (!logsJson()) return logMessage("info", `${step.name}: ${meter.describe()}`);
  const counts = latest && { ...itemOutcomes(latest.counts), fraction: latest.fraction };
  logEvent(step, "Step running.", { event: "step.progress", ...counts });
}

function logEvent(step: StepIdentity, message: string, own: LogFields, level: LogLevel = "info"): void {
  const { job, executionId, name, partition } = step;
  logEntry({ level, message, fields: { job, executionId, step: name, partition: partition?.name, ...own } });
}

function describeCounts({ counts, totals }: StepResult): string {
  const { read } = counts;
  const parts = Object.entries(itemOutcomes(counts))
    .filter(([, count]) => count > 0)
    .map(([what, count]) => `${formatCount(count)} ${what}`);
  const earlier = totals.read > read ? ` Earlier executions had read ${formatCount(totals.read - read)}.` : "";
  return (parts.length > 0 ? ` ${parts.join(", ")}.` : "") + earlier;
}

/** How far a running step is, and how fast it goes. */
export class StepMeter {
  readonly step: StepIdentity;
  latest: StepProgress | undefined;
  readonly #startedAt = performance.now();
  #latestAt = 0;
  #samples: ProgressSample[] = [];

  constructor(step: StepIdentity) {
    this.step = step;
  }

  get elapsed(): number {
    return performance.now() - this.#startedAt;
  }

  /** Called for every commit, so it does next to nothing. */
  record(progress: StepProgress): void {
    this.latest = progress;
    this.#latestAt = this.elapsed;
    if (this.#samples.length === 0) this.#sample(progress);
  }

  /** For example `42%  420,000 read  98,000/s  5.9s left`. */
  describe(): string {
    const { latest } = this;
    if (!latest || latest.totals.read + latest.totals.skipped.read === 0)
      return `${formatDuration(this.elapsed)} so far`;
    this.#sample(latest);
    const { rate, timeLeft } = paceOf(this.#samples);
    const skips = totalSkips(latest.totals);
    const parts = [
      latest.fraction !== undefined && `${Math.floor(latest.fraction * 100)}%`,
      `${formatCount(latest.totals.read)} read`,
      skips > 0 && `${formatCount(skips)} skipped`,
      rate !== null && `${formatRate(rate)}/s`,
      timeLeft !== null && `${formatDuration(timeLeft)} left`,
    ];
    return parts.filter(Boolean).join("  ");
  }

  #sample({ counts, carried, fraction }: StepProgress): void {
    if (this.#samples.at(-1)?.at === this.#latestAt) return;
    const sample = { at: this.#latestAt, read: counts.read - carried.read, fraction: fraction ?? null };
    this.#samples = recentSamples([...this.#samples, sample]);
  }
}

function formatRate(perSecond: number): string {
  return perSecond < 10 ? perSecond.toPrecision(2) : formatCount(perSecond);
}
