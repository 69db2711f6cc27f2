import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { itemToJson } from "../domain/reject.ts";
import { describeOrigin, InputChangedError, JobDefinitionError, type Origin } from "../errors/errors.ts";
import { closeOnError, isPromiseLike } from "../runtime/awaitable.ts";
import { decode, encode } from "../values/codec.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import { canonicalKey, followTrend, keyInTrend, type KeyTrend } from "./group-keys.ts";
import { checkGroupSize, describeLost, groupOrigin, rejectGroup, withKeys, type GroupKeys } from "./group-rules.ts";
import { identityOf } from "./idempotency-key.ts";
import {
  BatchBuilder,
  bytesOf,
  reread,
  Unreadable,
  type Batch,
  type ItemReader,
  type OpenReader,
} from "./item-reader.ts";

const SOURCE_BATCH_SIZE = 256;

/**
 * A group may end inside a batch. Unless the source can tell its position there, this is its position before that
 * batch, with the number and the hash of the records taken from it.
 */
export interface GroupPosition {
  readonly source: string;
  readonly taken: number;
  readonly hash: string;
  /** Only in a partition. */
  readonly keys?: GroupKeys | undefined;
  /** Names an unreadable record that the next group may have lost. */
  readonly lost?: string | undefined;
  readonly trend?: KeyTrend | undefined;
}

/** The items of a group, of which there is at least one. */
type Run<Item> = [Item, ...Item[]];

/** Some consecutive records of one batch. It keeps their origins without keeping the batch alive. */
interface Span {
  readonly origin: Batch<unknown>["origin"];
  readonly start: number;
  end: number;
}

/** A group as far as it has been read. */
interface Group<Item> {
  readonly key: unknown;
  readonly items: Run<Item>;
  readonly spans: Span[];
  bytes: number;
}

/**
 * Reads each run of consecutive items with equal keys as one item, an array. An unreadable record has no key, so the run
 * before it and the run after it may both have lost it. In a step that `skips`, all three are rejected, in their order.
 */
export function groupReader<Item>(
  reader: ItemReader<Item>,
  keyOf: (item: Item) => unknown,
  skips: boolean,
): ItemReader<Run<Item>> {
  const grouped: ItemReader<Run<Item>, GroupPosition> = {
    kind: `groups of ${reader.kind ?? "items"}`,
    inputs: reader.inputs,
    changesSource: reader.changesSource,
    async open(position, scope) {
      return closeOnError(await reader.open(position && decode(position.source), scope), async (source) => {
        if (position) await passOver(source, position);
        return new OpenGroups(source, { keyOf, skips, isPartition: scope.step.partition !== undefined }, position);
      });
    },
    changedInput: (position, scope) => reader.changedInput?.(decode(position.source), scope),
    reread: (record, scope) => reread(reader as ItemReader<never>, record, scope),
  };
  return Object.assign(grouped, { [KEY_OF]: keyOf });
}

const KEY_OF = Symbol("key of a group");

/** The groups that the reader of a step with `groupBy` would make of `records`. Its own `reread` gives them ungrouped. */
export function groupsOf(reader: ItemReader<unknown>, records: readonly unknown[]): unknown[][] {
  const keyOf = Reflect.get(reader, KEY_OF) as (item: unknown) => unknown;
  const groups: { readonly key: unknown; readonly items: unknown[] }[] = [];
  for (const record of records) {
    const [key, last] = [canonicalKey(keyOf(record)), groups.at(-1)];
    if (!isKey(key)) throw badKey(key, undefined);
    if (last && isDeepStrictEqual(key, last.key)) last.items.push(record);
    else groups.push({ key, items: [record] });
  }
  return groups.map(({ items }) => items);
}

export function isGrouping({ kind }: { readonly kind?: string }): boolean {
  return kind?.startsWith("groups of ") === true;
}

async function passOver(source: OpenReader<unknown>, { taken, hash }: GroupPosition): Promise<void> {
  const found = createHash("sha256");
  for (let left = taken; left > 0;) {
    const batch = await source.read(left);
    if (!batch) break;
    found.update(contentOf(batch.records));
    left -= batch.records.length;
  }
  if (found.digest("base64") === hash) return;
  throw new InputChangedError(
    "The records of groups that are already committed have changed. " +
      "Restore them, or run the job anew with a different identifying parameter.",
  );
}

function contentOf(records: readonly unknown[]): string {
  return records.map((record) => `${itemToJson(record)}\n`).join("");
}

interface Grouping<Item> {
  readonly keyOf: (item: Item) => unknown;
  readonly skips: boolean;
  readonly isPartition: boolean;
}

class OpenGroups<Item> implements OpenReader<Run<Item>, GroupPosition> {
  readonly #source: OpenReader<Item>;
  readonly #grouping: Grouping<Item>;
  #batch: Batch<Item> = { records: [] };
  /** The mean size of the batch's records. */
  #recordBytes = 0;
  /** The index in the batch of the next record to look at. */
  #next = 0;
  #group: Group<Item> | undefined;
  /** Set from an unreadable record until the group after it has ended. */
  #lost: string | undefined;
  #trend: KeyTrend | undefined;
  /** What the current call of `read` will return, and where each of its records came from. */
  #ready = new BatchBuilder<Run<Item>>(0);
  #origins: (() => Origin | undefined)[] = [];
  #position: GroupPosition;
  /** In a partition: the keys of the groups that have ended since that position. */
  readonly #endedKeys: unknown[] = [];
  /** The position at the start of the batch, moved on as groups are handed over. */
  #cursor = { source: "", taken: 0, hash: createHash("sha256") };

  constructor(source: OpenReader<Item>, grouping: Grouping<Item>, position: GroupPosition | undefined) {
    this.#source = source;
    this.#grouping = grouping;
    this.#lost = position?.lost;
    this.#trend = position?.trend;
    this.#startBatch();
    this.#position = this.#positionAt(0, position?.keys);
  }

  async read(limit: number): Promise<Batch<Run<Item>> | null> {
    const ready = (this.#ready = new BatchBuilder(limit));
    const origins = (this.#origins = []);
    let boundary = this.#fill();
    while (boundary === undefined) {
      this.#startBatch();
      const batch = await this.#source.read(SOURCE_BATCH_SIZE);
      if (batch?.enlist) {
        throw new JobDefinitionError(
          "Messages commit in the batches that they arrive in, so groupBy cannot take them. Write them to a table first.",
        );
      }
      [this.#batch, this.#next] = [batch ?? { records: [] }, 0];
      this.#recordBytes = bytesOf(this.#batch) / this.#batch.records.length;
      if (!batch) this.#endGroup();
      boundary = batch ? this.#fill() : 0;
    }
    this.#position = this.#positionAt(boundary, withKeys(this.#position.keys, this.#endedKeys.splice(0)));
    return ready.records.length > 0 ? { records: ready.records, bytes: ready.bytes, origin: originIn(origins) } : null;
  }

  position(): GroupPosition {
    return this.#position;
  }

  progress(): number | undefined {
    return this.#source.progress?.();
  }

  async close(): Promise<void> {
    await this.#source.close?.();
  }

  /** Works through the batch. Returns the index at which the ready groups end, if it is time to hand them over. */
  #fill(): number | undefined {
    const { records, origin } = this.#batch;
    let boundary: number | undefined;
    for (; this.#next < records.length; this.#next++) {
      const index = this.#next;
      const record = records[index] as Item | Unreadable;
      if (record instanceof Unreadable) {
        this.#lost = describeLost(record, origin?.(index));
        // A step that does not skip is about to fail, and should do so with the record's own error.
        if (this.#grouping.skips) this.#endGroup();
        if (this.#ready.isFull) return index;
        this.#ready.add(record);
        this.#origins.push(lazyOrigin([{ origin, start: index, end: index + 1 }]));
        this.#group = undefined;
        boundary = index + 1;
        if (this.#ready.isFull) return ++this.#next;
        continue;
      }
      const key = canonicalKey(this.#grouping.keyOf(record));
      const group = this.#group;
      if (group && (key === group.key || isDeepStrictEqual(key, group.key))) {
        group.items.push(record);
        group.bytes += this.#recordBytes;
        if (index === 0) group.spans.push({ origin, start: 0, end: 1 });
        else (group.spans.at(-1) as Span).end++;
        checkGroupSize(group.items.length, group.bytes, origin, index);
        continue;
      }
      if (!isKey(key)) throw badKey(key, origin?.(index));
      if (group) {
        this.#endGroup();
        this.#lost = undefined;
        if (this.#ready.isFull) return index;
        boundary = index;
      }
      const spans = [{ origin, start: index, end: index + 1 }];
      this.#group = { key, items: [record], spans, bytes: this.#recordBytes };
    }
    // A short batch may mean a slow source, which must not hold back the groups that are complete.
    return records.length < SOURCE_BATCH_SIZE ? boundary : undefined;
  }

  #endGroup(): void {
    if (!this.#group) return;
    const { key, items, spans, bytes } = this.#group;
    // Groups of records that have only places go by their own places, so that a key can be mended in a file.
    this.#trend ??= identityOf(spans[0]?.origin?.(spans[0].start)) === undefined ? "none" : undefined;
    const trend = (this.#trend = followTrend(this.#trend, key));
    if (this.#lost === undefined) {
      this.#ready.add(items, bytes);
      this.#origins.push(lazyOrigin(spans, trend));
    } else {
      const [rejected, origin] = rejectGroup(items, originsOf(spans), this.#lost);
      this.#ready.add(rejected);
      this.#origins.push(origin);
    }
    if (this.#grouping.isPartition) this.#endedKeys.push(key);
    this.#group = undefined;
  }

  #startBatch(): void {
    this.#cursor = { source: encode(this.#source.position()), taken: 0, hash: createHash("sha256") };
  }

  #positionAt(taken: number, keys: GroupKeys | undefined): GroupPosition {
    const rest = {
      ...(keys && { keys }),
      ...(this.#lost !== undefined && { lost: this.#lost }),
      ...(this.#trend && { trend: this.#trend }),
    };
    const exact = taken > 0 ? this.#source.positionWithin?.(taken) : undefined;
    if (exact !== undefined) {
      return { source: encode(exact), taken: 0, hash: createHash("sha256").digest("base64"), ...rest };
    }
    const cursor = this.#cursor;
    cursor.hash.update(contentOf(this.#batch.records.slice(cursor.taken, taken)));
    cursor.taken = taken;
    return { source: cursor.source, taken, hash: cursor.hash.copy().digest("base64"), ...rest };
  }
}

// These closures are made out here, where they cannot keep any items alive.

function originIn(origins: readonly (() => Origin | undefined)[]): Batch<unknown>["origin"] {
  return (index) => origins[index]?.();
}

/** With a `trend` it is a group's, which cannot go by its first record's key: that record may leave it. */
function lazyOrigin(spans: readonly Span[], trend?: KeyTrend): () => Origin | undefined {
  return () => {
    const origin = groupOrigin(originsOf(spans));
    if (!origin || !trend || (trend === "none" && identityOf(origin) === undefined)) return origin;
    return { ...origin, key: keyInTrend(trend), shared: false };
  };
}

function originsOf(spans: readonly Span[]): (Origin | undefined)[] {
  return spans.flatMap(({ origin, start, end }) =>
    Array.from({ length: end - start }, (_, at) => origin?.(start + at)),
  );
}

/** A misspelt field gives undefined or NaN, and all promises look alike. Each would join unrelated records in one group. */
function isKey(key: unknown, depth = 0): boolean {
  if (typeof key !== "object" || key === null) return key !== undefined && !Number.isNaN(key);
  if (key instanceof Date) return !Number.isNaN(key.getTime());
  if (depth > 0 || !(Array.isArray(key) || isPlainObject(key))) return !isPromiseLike(key);
  return Object.values(key).every((part) => isKey(part, depth + 1));
}

function badKey(key: unknown, origin: Origin | undefined): JobDefinitionError {
  const message = isPromiseLike(key)
    ? "groupBy's function must return the key, not a promise."
    : `groupBy's key for ${origin ? describeOrigin(origin) : "an item"} is or holds undefined, NaN or an invalid date. ` +
      "Check the names of its fields. For one that may be absent, write `?? null`.";
  return new JobDefinitionError(message, { origin });
}
