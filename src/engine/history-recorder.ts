import type { JobListener, StepProgress } from "../definition/listeners.ts";
import { settled } from "../runtime/awaitable.ts";
import { NO_TIME, roundTimes, totalSkips } from "../domain/step-execution.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import { storeSamples, type Sample, type StepSamples } from "../repository/history/samples.ts";

const MAX_SAMPLES = 120;
const STORE_EVERY_MS = 1000;
/** A step that is over sooner is not worth a commit. */
const MOMENT_MS = 100;

/**
 * Samples the progress of an execution's steps, for charts and estimates. No step waits for a sample to be stored, or
 * learns that it could not be. Partitions are not sampled: their step reports their sums.
 */
export function recordHistory({ store, executionId }: Ownership): JobListener {
  const running = new Map<string, Sampler>();
  const ordinals = new Map<string, number>();
  /** Samples are stored one step at a time, so they take one connection at most. */
  const unstored = new Set<Sampler>();
  let isStoring = false;

  const storeAll = async (): Promise<void> => {
    isStoring = true;
    for (const sampler of unstored) {
      unstored.delete(sampler);
      await settled(storeSamples(store, executionId, sampler, sampler.samples()));
    }
    isStoring = false;
  };
  const save = (sampler: Sampler): void => {
    sampler.postpone();
    unstored.add(sampler);
    if (!isStoring) void storeAll();
  };

  return {
    beforeStep({ step: { name, partition } }) {
      if (!partition) running.set(name, new Sampler(name, ordinals.get(name) ?? 0));
    },
    afterChunk(progress) {
      const sampler = running.get(progress.step.name);
      if (!sampler) return;
      sampler.add(progress);
      // Just after a commit, SQLite's one writer is free. The timer is for a step that then goes quiet.
      if (sampler.isDue) save(sampler);
      else sampler.timer ??= setTimeout(() => save(sampler), STORE_EVERY_MS).unref();
    },
    afterStep(result) {
      const { name, partition } = result.step;
      if (partition) return;
      const sampler = running.get(name);
      running.delete(name);
      ordinals.set(name, (ordinals.get(name) ?? 0) + 1);
      clearTimeout(sampler?.timer);
      if (!sampler?.isWorthStoring) return;
      sampler.add(result);
      save(sampler);
    },
  };
}

/** Keeps samples that cover a step evenly, by dropping every other one whenever there are too many. */
class Sampler {
  readonly name: string;
  readonly ordinal: number;
  timer: NodeJS.Timeout | undefined;
  readonly #start = performance.now();
  #kept: Sample[] = [];
  #spacing = MOMENT_MS;
  #keepAt = 0;
  #latest: StepProgress | undefined;
  #latestAt = 0;
  #savedAt = 0;

  constructor(name: string, ordinal: number) {
    this.name = name;
    this.ordinal = ordinal;
  }

  get isDue(): boolean {
    return this.#latestAt - this.#savedAt >= STORE_EVERY_MS;
  }

  get isWorthStoring(): boolean {
    return this.#latest !== undefined && performance.now() - this.#start >= MOMENT_MS;
  }

  add(progress: StepProgress): void {
    this.#latest = progress;
    this.#latestAt = performance.now() - this.#start;
    if (this.#latestAt < this.#keepAt) return;
    if (this.#kept.length === MAX_SAMPLES - 1) {
      this.#kept = this.#kept.filter((_, index) => index % 2 === 0);
      this.#spacing = this.#latestAt / this.#kept.length;
    }
    this.#kept.push(toSample(this.#latestAt, progress));
    this.#keepAt = this.#latestAt + this.#spacing;
  }

  /** Starts the wait until it is next due. */
  postpone(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.#savedAt = this.#latestAt;
  }

  samples(): StepSamples {
    const latest = this.#latest;
    const earlier = this.#kept.filter(([elapsed]) => elapsed < Math.round(this.#latestAt));
    return {
      samples: latest ? [...earlier, toSample(this.#latestAt, latest)] : [],
      time: roundTimes(latest?.time ?? NO_TIME),
    };
  }
}

function toSample(elapsed: number, { counts, carried, fraction }: StepProgress): Sample {
  const share = fraction === undefined ? null : Number(fraction.toFixed(6));
  return [
    Math.round(elapsed),
    counts.read - carried.read,
    counts.written - carried.written,
    totalSkips(counts) - totalSkips(carried),
    share,
  ];
}
