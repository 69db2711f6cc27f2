import { crc32 } from "node:zlib";
import { messageOf } from "../../errors/errors.ts";
import { Unreadable } from "../../item/item-reader.ts";
import type { IssuedRange } from "../../repository/checkpoints/issued-keys.ts";

/** Stand in place of a fingerprint: for the end of the input, a record with a key of its own, and one that is gone from memory. */
export const [END, KEYED, UNKNOWN] = ["$", "#", "?"];

/** A record's values are looked at no deeper than this, which also ends a cycle. */
const MAX_DEPTH = 5;

/**
 * Tells a record from its neighbours. It goes by the text where there is one, which no change of `fields` alters. `known`
 * holds the objects of the batch so far, so that a table which all its records refer to is walked once.
 */
export function fingerprintOf(record: unknown, raw: string | undefined, known = new Map<object, number>()): string {
  return checksumOf(raw ?? (record instanceof Unreadable ? messageOf(record.error) : record), known, 0).toString(36);
}

function checksumOf(value: unknown, known: Map<object, number>, depth: number): number {
  if (typeof value !== "object" || value === null) return typeof value === "function" ? 0 : crc32(String(value));
  if (value instanceof Uint8Array) return crc32(value);
  if (value instanceof Date) return crc32(String(value.getTime()));
  let checksum = depth < MAX_DEPTH ? known.get(value) : 0;
  if (checksum !== undefined) return checksum;
  // By descriptors, because a getter is the job's code.
  const members: unknown[] =
    Array.isArray(value) || value instanceof Map || value instanceof Set
      ? [...value]
      : Object.keys(value).map((name): unknown => Object.getOwnPropertyDescriptor(value, name)?.value);
  checksum = crc32(members.map((member) => checksumOf(member, known, depth + 1)).join());
  known.set(value, checksum);
  return checksum;
}

/** The records for whose places earlier executions may have issued keys, as they were then. */
export class EarlierRecords {
  /** The place after the last such record. */
  readonly end: number = 0;
  /** Whether the step is known to have asked for any. */
  readonly isCertain: boolean;
  readonly #byPlace = new Map<number, string>();
  #placeOf: Map<string, number[]> | undefined;

  constructor(ranges: readonly IssuedRange[], committed: number) {
    const open = ranges.filter(({ first, end }) => end > Math.max(first, committed));
    this.isCertain = open.some(({ isCertain }) => isCertain);
    for (const { first, end, fingerprints } of open) {
      this.end = Math.max(this.end, end);
      for (const [at, fingerprint] of fingerprints.entries()) {
        if (fingerprint !== UNKNOWN && first + at >= committed) this.#byPlace.set(first + at, fingerprint);
      }
    }
  }

  /**
   * The first place from `from` up to `to` whose key may have been another record's, going by the fingerprints that
   * places have `now`. A record that differs counts as mended if it has not come from another place, and something
   * after it is still where it was.
   */
  firstMoved(from: number, to: number, now: ReadonlyMap<number, string>): number | undefined {
    const isSame = (place: number): boolean => now.get(place) === this.#byPlace.get(place);
    let unconfirmed: number | undefined;
    for (let place = from; now.has(place); place++) {
      const isIssued = place < Math.min(to, this.end);
      if (!isIssued && unconfirmed === undefined) break;
      if (!this.#byPlace.has(place) || (this.#byPlace.get(place) === KEYED && now.get(place) === END)) continue;
      if (isSame(place)) unconfirmed = undefined;
      else if (!this.#placesOf(now.get(place)).every(isSame)) return unconfirmed ?? place;
      else if (isIssued) unconfirmed ??= place;
    }
    return unconfirmed;
  }

  /** Whether one of them has that fingerprint. */
  has(fingerprint: string): boolean {
    return fingerprint !== KEYED && this.#placesOf(fingerprint).some((place) => place < this.end);
  }

  #placesOf(fingerprint = ""): readonly number[] {
    if (!this.#placeOf) {
      const placeOf = (this.#placeOf = new Map<string, number[]>());
      for (const [place, each] of this.#byPlace) {
        if (!placeOf.get(each)?.push(place)) placeOf.set(each, [place]);
      }
    }
    return this.#placeOf.get(fingerprint) ?? [];
  }
}
