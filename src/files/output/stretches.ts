import { blocksOf, extend, isSame, NO_CONTENT } from "./content.ts";
import type { Staged, StagingArea } from "./staging-area.ts";

/**
 * A file that several epochs may have written. Each has its stretch in a staging file of its own, at the offset that it
 * will have in the whole, so a restart copies nothing before it goes on. Sizes and CRCs count from the start of the whole.
 */
export interface Stretched extends Staged {
  /** The stretches before the last, in order. */
  readonly earlier?: readonly Staged[];
}

/** The stretches that hold any bytes. */
export function stretchesOf({ earlier = [], epoch, size, crc }: Stretched): readonly Staged[] {
  return size > (earlier.at(-1)?.size ?? 0) ? [...earlier, { epoch, size, crc }] : earlier;
}

/** The bytes of the stretches, in order. It throws at the end of one that is not as it was committed. */
export async function* checkedBlocks(
  stretches: readonly Staged[],
  area: StagingArea,
  pathOf: (stretch: Staged) => string,
): AsyncGenerator<Buffer> {
  let content = NO_CONTENT;
  for (const stretch of stretches) {
    const path = pathOf(stretch);
    for await (const block of blocksOf(path, stretch.size, content.size)) {
      content = extend(content, block);
      yield block;
    }
    if (!isSame(content, stretch)) throw area.damaged(path);
  }
}
