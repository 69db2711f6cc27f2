import type { JobListener, StepProgress } from "../definition/listeners.ts";
import { NO_TIME, roundTimes, totalSkips } from "../domain/step-execution.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import { storeSamples, type Sample, type SampledStep, type StepSamples } from "../repository/history/step-history.ts";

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
  const unstored = new Map<SampledStep, () => StepSamples>();
  const retries = new Set<SampledStep>();
  let isStoring = false;

  const save = async (step: SampledStep, samples: () => StepSamples): Promise<void> => {
    unstored.set(step, samples);
    if (isStoring) return;
    isStoring = true;
    for (const [next, latest] of unstored) {
      unstored.delete(next);
      await storeSamples(store, executionId, next, latest()).catch(() => {
        // A step that has gone quiet brings no other sample, and would be shown where it stood before this one.
        if (!running.has(next.name) || retries.has(next)) return;
        const retry = (): void => void (retries.delete(next), save(next, latest));
        retries.add(next);
        setTimeout(retry, STORE_EVERY_MS).unref();
      });
    }
    isStoring = false;
  };

  return {
    beforeStep({ step: { name, partition } }) {
      const step = { name, ordinal: ordinals.get(name) ?? 0 };
      if (!partition) running.set(name, samplerOf(step, save));
    },
    afterChunk: (progress) => running.get(progress.step.name)?.add(progress),
    afterStep(result) {
      const { name, partition } = result.step;
      if (partition) return;
      running.get(name)?.end(result);
      running.delete(name);
      ordinals.set(name, (ordinals.get(name) ?? 0) + 1);
    },
  };
}

type Sampler = Readonly<Record<"add" | "end", (progress: StepProgress) => void>>;

/** Keeps samples that cover a step evenly, by dropping every other one whenever there are too many. */
function samplerOf(step: SampledStep, save: (step: SampledStep, samples: () => StepSamples) => unknown): Sampler {
  const start = performance.now();
  let kept: Sample[] = [];
  let spacing = MOMENT_MS;
  let keepAt = 0;
  let latest: StepProgress | undefined;
  let latestAt = 0;
  let savedAt = 0;
  let timer: NodeJS.Timeout | undefined;

  const sample = (progress: StepProgress): void => {
    latest = progress;
    latestAt = performance.now() - start;
    if (latestAt < keepAt) return;
    if (kept.length === MAX_SAMPLES - 1) {
      kept = kept.filter((_, index) => index % 2 === 0);
      spacing = latestAt / kept.length;
    }
    kept.push(toSample(latestAt, progress));
    keepAt = latestAt + spacing;
  };
  const flush = (): void => {
    clearTimeout(timer);
    timer = undefined;
    savedAt = latestAt;
    save(step, () => ({
      samples: latest ? [...kept.filter(([at]) => at < Math.round(latestAt)), toSample(latestAt, latest)] : [],
      time: roundTimes(latest?.time ?? NO_TIME),
    }));
  };

  return {
    add(progress) {
      sample(progress);
      // Just after a commit, SQLite's one writer is free. The timer is for a step that then goes quiet.
      if (latestAt - savedAt >= STORE_EVERY_MS) flush();
      else timer ??= setTimeout(flush, STORE_EVERY_MS).unref();
    },
    end(result) {
      clearTimeout(timer);
      if (!latest || performance.now() - start < MOMENT_MS) return;
      sample(result);
      flush();
    },
  };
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
