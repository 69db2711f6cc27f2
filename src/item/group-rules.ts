import { hash } from "node:crypto";
import { getHeapStatistics } from "node:v8";
import { crc32 } from "node:zlib";
import { itemToJson, jsonOf } from "../domain/reject.ts";
import { BatchError, DataError, describeOrigin, messageOf, type Origin } from "../errors/errors.ts";
import { joinSensitive } from "../secrets/record-content.ts";
import { lostTypesOf } from "../values/lost-types.ts";
import { MAX_BATCH_BYTES, Unreadable, type Batch } from "./item-reader.ts";

// What groupBy and matchReader have in common: a group is held in memory whole, and is handed over whole or not at all.

const MAX_GROUP_RECORDS = 1_000_000;

/** Refuses a group that has outgrown its limits, before the process runs out of memory with nothing to say why. */
export function checkGroupSize(records: number, bytes: number, origin: Batch<unknown>["origin"], index: number): void {
  const excess = records > MAX_GROUP_RECORDS ? `holds more than the limit of ${MAX_GROUP_RECORDS} records` : undefined;
  const problem = excess ?? (bytes > MAX_BATCH_BYTES ? memoryExcess(bytes) : undefined);
  if (problem === undefined) return;
  const place = origin?.(index);
  const message = `${place ? `${describeOrigin(place)}: ` : ""}the group with this record's key ${problem}.`;
  throw new BatchError("GROUP_TOO_LARGE", `${message} Use a key that makes smaller groups.`, { origin: place });
}

let maxGroupBytes: number | undefined;

function memoryExcess(bytes: number): string | undefined {
  // The rest is for what the step makes of the group, and for the next group, which is read meanwhile.
  maxGroupBytes ??= getHeapStatistics().heap_size_limit / 3;
  if (bytes <= maxGroupBytes) return undefined;
  // The estimate is too high for records that share their strings.
  const { used_heap_size: used, external_memory: external } = getHeapStatistics();
  if (used + external <= maxGroupBytes) return undefined;
  const limit = Math.floor(maxGroupBytes / 2 ** 20);
  return `takes more than ${limit} MiB, a third of Node's heap, which --max-old-space-size can raise`;
}

/** Where a group starts, with the text of all its records. */
export function groupOrigin(origins: readonly (Origin | undefined)[]): Origin | undefined {
  const [first] = origins;
  return first?.raw === undefined
    ? first
    : { ...first, raw: origins.map((origin) => origin?.raw).join("\n"), ...joinSensitive(origins) };
}

/** An unreadable record from a merge. Its key is unknown, so it does not stand next to the records of its group. */
export class OutOfOrder extends Unreadable {}

/** Names an unreadable record for the rejects of the groups around it. A position holds this, so it quotes no content. */
export function describeLost(record: Unreadable, origin: Origin | undefined): string {
  const name = `the unreadable record${origin ? ` at ${describeOrigin(origin)}` : ""}`;
  if (!(record instanceof OutOfOrder)) return name;
  throw new BatchError(
    "GROUP_INCOMPLETE",
    `After a merge it cannot be told which group ${name} belongs to, so it cannot be skipped. Mend it, or leave it ` +
      `out in an earlier step. ${messageOf(record.error)}`,
    { cause: record.error, origin },
  );
}

/** A group may lack a record. Any step that skips the record skips the group too, whatever its `skip.on` says. */
export class IncompleteGroupError extends DataError {
  constructor(lost: string, origin: Origin | undefined) {
    super("GROUP_INCOMPLETE", `The group is rejected whole, because ${lost} may belong to it.`, { origin });
  }
}

/** What stands in a batch for items that `lost` may belong with. Items that have no text are kept as lines of JSON. */
export function rejectGroup(
  items: readonly unknown[],
  origins: readonly (Origin | undefined)[],
  lost: string,
): [Unreadable, () => Origin] {
  const raw = items.map((item, at) => origins[at]?.raw ?? itemToJson(item)).join("\n");
  const spelling = origins[0]?.raw === undefined && {
    spelling: { json: true as const },
    state: items.map(lostTypesOf),
  };
  const origin = { source: "a group", ...origins[0], raw, ...spelling, ...joinSensitive(origins) };
  return [new Unreadable(new IncompleteGroupError(lost, origin)), () => origin];
}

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
