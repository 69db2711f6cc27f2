import { hash } from "node:crypto";
import { crc32 } from "node:zlib";
import { jsonOf } from "../domain/reject.ts";

/**
 * Digests of some keys of a partition's groups, kept to detect a group that is split over partitions. The first and last
 * find one at a boundary. The sample is a MinHash sketch, so partitions that share many keys keep some of the same.
 */
export interface GroupKeys {
  readonly first: string;
  readonly last: string;
  readonly sample: readonly (readonly [rank: number, digest: string])[];
}

const SAMPLE_SIZE = 32;

/** Adds the keys of more groups to `known`. */
export function withKeys(known: GroupKeys | undefined, keys: readonly unknown[]): GroupKeys | undefined {
  const texts = keys.flatMap(textOf);
  const [first] = texts;
  if (first === undefined) return known;
  let sample = known?.sample ?? [];
  for (const text of texts) {
    const rank = crc32(text);
    if (rank >= (sample[SAMPLE_SIZE - 1]?.[0] ?? Infinity) || sample.some(([other]) => other === rank)) continue;
    sample = [...sample, [rank, digestOf(text)] as const].sort(([a], [b]) => a - b).slice(0, SAMPLE_SIZE);
  }
  return { first: known?.first ?? digestOf(first), last: digestOf(texts.at(-1) ?? first), sample };
}

export function digestsOf({ first, last, sample }: GroupKeys): Set<string> {
  return new Set([first, last, ...sample.map(([, digest]) => digest)]);
}

/** Leaves out a key with no JSON form, such as a cyclic one, because all such keys would get the same digest. */
function textOf(key: unknown): string | [] {
  try {
    return jsonOf([key]);
  } catch {
    return [];
  }
}

function digestOf(text: string): string {
  return hash("sha256", text, "base64").slice(0, 12);
}
