import type { Origin } from "../errors/origin.ts";
import type { StepScope } from "../domain/scope.ts";
import type { Batch, ItemReader } from "../item/item-reader.ts";
import { storable } from "./suite.ts";

/** What one opening of a reader gave. */
export interface Reading {
  /** Items, and an Unreadable for each bad record. */
  readonly records: unknown[];
  origins(): (Origin | undefined)[];
  /** As it would be stored, after the last of them. */
  readonly position: unknown;
}

/** More batches with nothing in them than a slow source would give, and few enough to fail a stuck reader at once. */
const MAX_EMPTY_BATCHES = 10_000;

/** Opens `reader` at `position`, and reads `count` records or to the end, in calls for at most `limit`. */
export async function readFrom(
  reader: ItemReader<unknown>,
  position: unknown,
  scope: StepScope,
  count = Infinity,
  limit = 1000,
): Promise<Reading> {
  const open = await reader.open(position, scope);
  try {
    const batches: Batch<unknown>[] = [];
    for (let [taken, empty] = [0, 0]; taken < count;) {
      const asked = Math.min(limit, count - taken);
      const batch = await open.read(asked);
      if (batch === null) break;
      if (!Array.isArray(batch?.records)) throw new Error("read() must return { records }, or null at the end.");
      const { length } = batch.records;
      if (length > asked) throw new Error(`read(${asked}) returned ${length} records.`);
      if (length === 0 && ++empty > MAX_EMPTY_BATCHES) throw new Error("read() must return null at the end.");
      const fraction = open.progress?.() ?? 0;
      if (!(fraction >= 0 && fraction <= 1)) throw new Error(`progress() returned ${fraction}, which is not 0 to 1.`);
      batches.push(batch);
      taken += length;
    }
    // As in a step, records and origins are looked at only after later reads.
    return {
      records: batches.flatMap(({ records }) => records),
      origins: () => batches.flatMap(({ records, origin }) => records.map((_, index) => origin?.(index))),
      position: storable(open.position(), "position"),
    };
  } finally {
    await open.close?.();
  }
}

/** Reads to the end, or past `most` records, opening the reader anew for each one. */
export async function readRestarting(
  readerOf: () => ItemReader<unknown>,
  scopeOf: () => StepScope,
  most = Infinity,
): Promise<Reading> {
  const parts: Reading[] = [];
  do parts.push(await readFrom(readerOf(), parts.at(-1)?.position, scopeOf(), 1));
  while (parts.at(-1)?.records.length === 1 && parts.length <= most);
  return joined(parts);
}

/** Readings that followed each other, as one. */
export function joined(parts: readonly Reading[]): Reading {
  return {
    records: parts.flatMap(({ records }) => records),
    origins: () => parts.flatMap((part) => part.origins()),
    position: parts.at(-1)?.position,
  };
}
