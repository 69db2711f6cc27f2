import type { JobListener, StepProgress } from "../definition/listeners.ts";
import { settled } from "../domain/awaitable.ts";
import { totalSkips } from "../domain/step-execution.ts";
import type { Ownership } from "../repository/ownership.ts";
import { storeSamples, type Sample, type StepSamples } from "../repository/samples.ts";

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
  let storing = 0;
  const save = (name: string, sampler: Sampler): Promise<unknown> => {
    const step = { name, ordinal: sampler.ordinal };
    storing++;
    return settled(storeSamples(store, executionId, step, sampler.samples())).then(() => storing--);
  };

  return {
    beforeStep({ step: { name, partition } }) {
      if (!partition) running.set(name, new Sampler(ordinals.get(name) ?? 0));
    },
    afterChunk(progress) {
      const { name, partition } = progress.step;
      const sampler = partition ? undefined : running.get(name);
      if (!sampler) return;
      sampler.add(progress);
      sampler.timer ??= setTimeout(() => {
        // A database that is slow to take samples gets no more of them, and so they hold one connection at most.
        if (storing > 0) sampler.timer?.refresh();
        else sampler.stored = save(name, sampler).then(() => (sampler.timer = undefined));
      }, STORE_EVERY_MS).unref();
    },
    afterStep(result) {
      const { name, partition } = result.step;
      if (partition) return;
      const sampler = running.get(name);
      running.delete(name);
      ordinals.set(name, (ordinals.get(name) ?? 0) + 1);
      clearTimeout(sampler?.timer);
      if (!sampler?.isWorthStoring || storing > 2) return;
      sampler.add(result);
      void sampler.stored.then(() => save(name, sampler));
    },
  };
}

/** Keeps samples that cover a step evenly, by dropping every other one whenever there are too many. */
class Sampler {
  readonly ordinal: number;
  timer: NodeJS.Timeout | undefined;
  /** Resolves when no older samples are on their way to the database. */
  stored: Promise<unknown> = Promise.resolve();
  readonly #start = performance.now();
  #kept: Sample[] = [];
  #spacing = MOMENT_MS;
  #dueAt = 0;
  #latest: StepProgress | undefined;
  #latestAt = 0;

  constructor(ordinal: number) {
    this.ordinal = ordinal;
  }

  get isWorthStoring(): boolean {
    return this.#latest !== undefined && performance.now() - this.#start >= MOMENT_MS;
  }

  add(progress: StepProgress): void {
    this.#latest = progress;
    this.#latestAt = performance.now() - this.#start;
    if (this.#latestAt < this.#dueAt) return;
    if (this.#kept.length === MAX_SAMPLES - 1) {
      this.#kept = this.#kept.filter((_, index) => index % 2 === 0);
      this.#spacing *= 2;
    }
    this.#kept.push(toSample(this.#latestAt, progress));
    this.#dueAt = this.#latestAt + this.#spacing;
  }

  samples(): StepSamples {
    const { read = 0, process = 0, write = 0 } = this.#latest?.time ?? {};
    const last = this.#latest ? [toSample(this.#latestAt, this.#latest)] : [];
    return {
      samples: [...this.#kept.filter(([elapsed]) => elapsed < Math.round(this.#latestAt)), ...last],
      time: { read: Math.round(read), process: Math.round(process), write: Math.round(write) },
    };
  }
}

function toSample(elapsed: number, { counts, fraction }: StepProgress): Sample {
  const share = fraction === undefined ? null : Number(fraction.toFixed(6));
  return [Math.round(elapsed), counts.read, counts.written, totalSkips(counts), share];
}
