import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { isPromiseLike } from "../runtime/awaitable.ts";
import { decode, encode } from "../values/codec.ts";
import { BatchError, InputChangedError, JobDefinitionError } from "../errors/errors.ts";
import type { Origin } from "../errors/origin.ts";
import { itemToJson } from "../domain/reject.ts";
import { withKeys, type GroupKeys } from "./group-keys.ts";
import { Unreadable, type Batch, type ItemReader, type OpenReader } from "./item-reader.ts";

/** A group is held in memory whole, so it has a limit. */
const MAX_GROUP_SIZE = 1_000_000;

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
}

/** The items of a group, of which there is at least one. */
type Run<Item> = [Item, ...Item[]];

export type Locate = () => Origin | undefined;

/** A group as far as it has been read. Unreadable records among its items do not end it, and follow it. */
interface Group<Item> {
  readonly key: unknown;
  readonly items: Item[];
  readonly places: Locate[];
  readonly unreadable: [Unreadable, Locate][];
}

/** Reads each run of consecutive items with equal keys as one item, an array. */
export function groupReader<Item>(reader: ItemReader<Item>, keyOf: (item: Item) => unknown): ItemReader<Run<Item>> {
  const grouped: ItemReader<Run<Item>, GroupPosition> = {
    kind: `groups of ${reader.kind ?? "items"}`,
    async open(position, scope) {
      const source = await reader.open(position && decode(position.source), scope);
      try {
        if (position) await passOver(source, position);
        return new OpenGroups(source, keyOf, scope.step.partition !== undefined, position?.keys);
      } catch (error) {
        await source.close?.();
        throw error;
      }
    },
    changedInput: (position, scope) => reader.changedInput?.(decode(position.source), scope),
  };
  return grouped;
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

class OpenGroups<Item> implements OpenReader<Run<Item>, GroupPosition> {
  readonly #source: OpenReader<Item>;
  readonly #keyOf: (item: Item) => unknown;
  #batch: Batch<Item> = { records: [] };
  /** The index in the batch of the next record to look at. */
  #next = 0;
  #group: Group<Item> | undefined;
  #position: GroupPosition;
  /** In a partition: the keys of the groups that have ended since that position. */
  readonly #ended: unknown[] | undefined;
  /** The position at the start of the batch, moved on as groups are handed over. */
  #cursor = { source: "", taken: 0, hash: createHash("sha256") };

  constructor(
    source: OpenReader<Item>,
    keyOf: (item: Item) => unknown,
    isPartition: boolean,
    keys: GroupKeys | undefined,
  ) {
    this.#ended = isPartition ? [] : undefined;
    this.#source = source;
    this.#keyOf = keyOf;
    this.#startBatch();
    this.#position = { ...this.#positionAt(0), ...(keys && { keys }) };
  }

  async read(limit: number): Promise<Batch<Run<Item>> | null> {
    const ready: [Run<Item> | Unreadable, Locate][] = [];
    let boundary = this.#fill(ready, limit);
    while (boundary === undefined) {
      this.#startBatch();
      const batch = await this.#source.read(SOURCE_BATCH_SIZE);
      if (batch?.enlist) {
        throw new JobDefinitionError(
          "Messages commit in the batches that they arrive in, so groupBy cannot take them. Write them to a table first.",
        );
      }
      [this.#batch, this.#next] = [batch ?? { records: [] }, 0];
      if (!batch) this.#endGroup(ready);
      boundary = batch ? this.#fill(ready, limit) : 0;
    }
    const keys = withKeys(this.#position.keys, this.#ended?.splice(0) ?? []);
    this.#position = { ...this.#positionAt(boundary), ...(keys && { keys }) };
    return ready.length > 0 ? { records: ready.map(([record]) => record), origin: (at) => ready[at]?.[1]() } : null;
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
  #fill(ready: [Run<Item> | Unreadable, Locate][], limit: number): number | undefined {
    const batch = this.#batch;
    let boundary: number | undefined;
    for (; this.#next < batch.records.length; this.#next++) {
      const index = this.#next;
      const record = batch.records[index] as Item | Unreadable;
      const locate: Locate = () => batch.origin?.(index);
      const key = record instanceof Unreadable ? this.#group?.key : this.#keyOf(record);
      if (!this.#group || (key !== this.#group.key && !isDeepStrictEqual(key, this.#group.key))) {
        // All promises look alike, so the whole input would be one group.
        if (isPromiseLike(key)) throw new JobDefinitionError("groupBy's function must return the key, not a promise.");
        this.#endGroup(ready);
        if (ready.length >= limit) return index;
        if (ready.length > 0) boundary = index;
        this.#group = { key, items: [], places: [], unreadable: [] };
      }
      add(this.#group, record, locate);
    }
    // A short batch means a slow source, which must not hold back the groups that are complete.
    return batch.records.length < SOURCE_BATCH_SIZE ? boundary : undefined;
  }

  #endGroup(ready: [Run<Item> | Unreadable, Locate][]): void {
    if (!this.#group) return;
    const { key, items, places, unreadable } = this.#group;
    if (items.length > 0) {
      ready.push([items as Run<Item>, () => originOf(places)]);
      this.#ended?.push(key);
    }
    for (const entry of unreadable) ready.push(entry);
    this.#group = undefined;
  }

  #startBatch(): void {
    this.#cursor = { source: encode(this.#source.position()), taken: 0, hash: createHash("sha256") };
  }

  #positionAt(taken: number): GroupPosition {
    const exact = taken > 0 ? this.#source.positionWithin?.(taken) : undefined;
    if (exact !== undefined) return { source: encode(exact), taken: 0, hash: createHash("sha256").digest("base64") };
    const cursor = this.#cursor;
    cursor.hash.update(contentOf(this.#batch.records.slice(cursor.taken, taken)));
    cursor.taken = taken;
    return { source: cursor.source, taken, hash: cursor.hash.copy().digest("base64") };
  }
}

function add<Item>(group: Group<Item>, record: Item | Unreadable, locate: Locate): void {
  if (group.items.length + group.unreadable.length >= MAX_GROUP_SIZE) {
    const message = `The group with key ${itemToJson(group.key)} has more than ${MAX_GROUP_SIZE} records, which is the limit.`;
    throw new BatchError("GROUP_TOO_LARGE", message, { origin: locate() });
  }
  if (record instanceof Unreadable) {
    group.unreadable.push([record, locate]);
  } else {
    group.items.push(record);
    group.places.push(locate);
  }
}

/** Where the group starts, with the text of all its records. */
export function originOf(places: readonly Locate[]): Origin | undefined {
  const origins = places.map((locate) => locate());
  const [first] = origins;
  return first?.raw === undefined ? first : { ...first, raw: origins.map((origin) => origin?.raw).join("\n") };
}
