import type { OutputSegment, StagedOutputs } from "../domain/staged-outputs.ts";

/** Stands for the repository's copy of remote outputs, where there is no repository. `epochNow` is that of the last claim. */
export function memoryOutputs(epochNow: () => number): StagedOutputs {
  let kept: OutputSegment[] = [];
  const [begun, published] = [new Set<string>(), new Set<string>()];
  async function removeSegments(place: string): Promise<void> {
    kept = kept.filter((each) => each.place !== place);
  }
  return {
    add: async (segments) => void kept.push(...segments),
    async *read({ place, index, epoch }, start, end) {
      for (const each of kept) {
        const isOfSource = each.place === place && each.index === index && each.epoch === epoch;
        if (isOfSource && each.offset >= start && each.offset < end) yield Buffer.from(each.bytes);
      }
    },
    begin: async (place) => void begun.add(place),
    isBegun: async (place) => begun.has(place),
    markPublished: async (place) => void published.add(place),
    isUnpublished: async (place) => begun.has(place) && !published.has(place),
    removeSegments,
    async remove(place) {
      await removeSegments(place);
      begun.delete(place);
      published.delete(place);
    },
    isSuperseded: async (epoch) => epoch < epochNow(),
  };
}
