import { hash } from "node:crypto";
import { crc32 } from "node:zlib";
import { itemToJson } from "../domain/reject.ts";

/**
 * Digests of some keys of a partition's groups. The first and the last show a cut where two partitions meet. The sample
 * is of the keys that rank lowest by a hash, so partitions that share many keys choose some of the same.
 */
export interface GroupKeys {
  readonly first: string;
  readonly last: string;
  readonly sample: readonly (readonly [rank: number, digest: string])[];
}

const SAMPLE_SIZE = 32;

/** `known`, after the groups with these `keys`. */
export function withKeys(known: GroupKeys | undefined, keys: readonly unknown[]): GroupKeys | undefined {
  if (keys.length === 0) return known;
  let sample = known?.sample ?? [];
  for (const key of keys) {
    const rank = crc32(itemToJson([key]));
    if (rank >= (sample[SAMPLE_SIZE - 1]?.[0] ?? Infinity) || sample.some(([other]) => other === rank)) continue;
    sample = [...sample, [rank, digestOf(key)] as const].sort(([a], [b]) => a - b).slice(0, SAMPLE_SIZE);
  }
  return { first: known?.first ?? digestOf(keys[0]), last: digestOf(keys.at(-1)), sample };
}

export function digestsOf({ first, last, sample }: GroupKeys): Set<string> {
  return new Set([first, last, ...sample.map(([, digest]) => digest)]);
}

function digestOf(key: unknown): string {
  return hash("sha256", itemToJson([key]), "base64").slice(0, 12);
}
