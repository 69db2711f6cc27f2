import { createHash } from "node:crypto";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError, describeOrigin, JobDefinitionError, type Origin } from "../../errors/errors.ts";
import {
  bytesOf,
  nextCount,
  Unreadable,
  type Batch,
  type ItemReader,
  type OpenReader,
} from "../../item/item-reader.ts";
import { closeAll } from "../../item/item-writer.ts";
import { copyRecord, type Origins } from "../../item/raw-records.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
import { ByteList } from "../../values/byte-list.ts";
import { decode, encode } from "../../values/codec.ts";
import { consumedInputChanged } from "../input/input-errors.ts";
import type { Group } from "./gathered-batch.ts";
import { compareKeys, keyText, unfit, type Key, type Order } from "./sort-key.ts";

/** A reader, the order that it is said to be in, and what to call it in a message. */
export interface SortedSource<Item> {
  readonly name: string;
  readonly reader: ItemReader<Item>;
  readonly order: Order<Item>;
}

/**
 * A reader tells its position only between batches, so this is its position before the current batch, plus what was
 * taken of that batch. That goes by key, not count, because the step may add and remove rows of the table it reads.
 */
export interface SortedPosition {
  readonly source: string;
  /** The items before this key are taken, and `ties` of those that have it. */
  readonly key: string;
  readonly ties: number;
  readonly unreadable: number;
  /** A hash of the raw text of the records taken, by which a restart notices that they have changed. */
  readonly hash: string;
}

/** A merge holds a batch of each of its inputs, of which there may be hundreds, so the batches are kept small. */
const [FIRST_BATCH_SIZE, BATCH_BYTES] = [16, 1024 * 1024];

/** Each batch costs a position, and each position a hash of part of a batch. With few inputs they can be larger. */
const [FEW_INPUTS, BATCH_SIZE, BATCH_SIZE_OF_FEW] = [8, 256, 1000];

/** An open source with its next record in view. That record is never out of order: looking at such a one fails. */
export class SortedInput<Item> {
  readonly reader: OpenReader<Item>;
  /** The head's key. An unreadable record has the key of the one before it. */
  key: Key = "";
  keyHasNull = false;
  ended = false;
  /** The origins of the head's batch, and the head's index in it. */
  origins: Origins | undefined;
  at = 0;
  /** The mean size of the records in the head's batch. */
  recordBytes = 0;
  #batchSize = FIRST_BATCH_SIZE;
  /** How many records have been read. */
  #count = 0;
  readonly #largestBatch: number;
  readonly #source: SortedSource<Item>;
  #records: Batch<Item>["records"] = [];
  /** The key of each of the records, or undefined where it has a null or could not be made. {@link #look} settles those. */
  #keys: (Key | undefined)[] = [];
  /** Stands for the head if its key is invalid. */
  #unfit: Unreadable | undefined;
  #before = "";
  #takenKey: Key = "";
  #ties = 0;
  /** Set in place of a count of ties, if all items with that key are taken. */
  #isClosed = false;
  #unreadable = 0;

  constructor(source: SortedSource<Item>, reader: OpenReader<Item>, inputCount: number) {
    this.#source = source;
    this.reader = reader;
    this.#largestBatch = inputCount > FEW_INPUTS ? BATCH_SIZE : BATCH_SIZE_OF_FEW;
  }

  get head(): Item | Unreadable | undefined {
    return this.#unfit ?? this.#records[this.at];
  }

  /** Brings the first record that is not taken yet into view. */
  async start(position: SortedPosition | undefined): Promise<void> {
    await this.#readOn();
    if (position) await this.#passOver(position);
  }

  /** Moves past the head. Returns a promise only if it has to wait for the next. */
  advance(): Promise<void> | void {
    if (this.head instanceof Unreadable) this.#unreadable++;
    else if (compareKeys(this.key, this.#takenKey) === 0) this.#ties++;
    else {
      this.#takenKey = this.key;
      this.#ties = 1;
      this.#isClosed = false;
    }
    this.#unfit = undefined;
    return ++this.at < this.#records.length ? this.#look() : this.#readOn();
  }

  /** How many items have the head's key, if they and an item with a greater one follow each other in hand. Otherwise -1. */
  groupSize(): number {
    const { key, at } = this;
    const keys = this.#keys;
    if (keys[at] === undefined) return -1;
    for (let next = at + 1; next < keys.length; next++) {
      const other = keys[next];
      const order = other === undefined ? -1 : compareKeys(other, key);
      if (order !== 0) return order > 0 ? next - at : -1;
    }
    return -1;
  }

  /** Moves past the items that {@link groupSize} has counted. Their key is to be closed next. */
  takeGroup(size: number): Group<Item> {
    const from = this.at;
    const to = (this.at += size);
    this.key = this.#keys[to] as Key;
    return { records: this.#records, origins: this.origins, from, to };
  }

  /** Marks all items up to and including `key` as taken, so that a restart also passes over those the step adds. */
  closeKey(key: Key): void {
    this.#takenKey = key;
    this.#isClosed = true;
  }

  /** The position as it is now. It costs little until it is asked for. */
  mark(): () => SortedPosition {
    const { origins, at } = this;
    const [source, key, unreadable] = [this.#before, this.#takenKey, this.#unreadable];
    const ties = this.#isClosed ? Infinity : this.#ties;
    return () => {
      const texts = new ByteList(128 * at);
      addTexts(origins, 0, at, texts);
      return {
        source,
        key: Buffer.from(keyText(key), "latin1").toString("base64"),
        ties,
        unreadable,
        hash: hashOf(texts),
      };
    };
  }

  async #readOn(): Promise<void> {
    let batch: Batch<Item> | null;
    do {
      this.#before = encode(this.reader.position());
      // Batches end at round counts, as chunks do. Where the two meet, a position has no part of a batch to hash.
      const toRound = this.#largestBatch - (this.#count % this.#largestBatch);
      batch = await this.reader.read(Math.min(this.#batchSize, toRound));
    } while (batch?.records.length === 0);
    if (batch?.enlist) {
      throw new JobDefinitionError(
        `A merge or match reads ahead, so ${this.#source.name} cannot be a queue. Sort that to a file first.`,
      );
    }
    this.#records = batch?.records ?? [];
    this.#count += this.#records.length;
    this.#keys = plainKeys(this.#records, this.#source.order);
    this.origins = batch?.origin;
    this.recordBytes = batch ? Math.ceil(bytesOf(batch) / batch.records.length) : 0;
    this.#batchSize = Math.min(nextCount(this.#batchSize, this.recordBytes, BATCH_BYTES), this.#largestBatch);
    this.at = this.#unreadable = this.#ties = 0;
    if (batch) return this.#look();
    [this.ended, this.#before] = [true, encode(this.reader.position())];
  }

  #look(): void {
    const record = this.#records[this.at] as Item | Unreadable;
    let key = this.#keys[this.at];
    if (key !== undefined) this.keyHasNull = false;
    else if (record instanceof Unreadable) return;
    else {
      const { order } = this.#source;
      try {
        key = order.keyOf(record);
        this.keyHasNull = order.hasNull;
      } catch (error) {
        this.#unfit = unfit(error, this.origins?.(this.at));
        return;
      }
    }
    if (compareKeys(key, this.key) < 0) throw this.#unsorted();
    this.key = key;
  }

  async #passOver(position: SortedPosition): Promise<void> {
    const key = Buffer.from(position.key, "base64").toString("latin1");
    let { ties, unreadable } = position;
    const texts = new ByteList(0);
    let last: Origin | undefined;
    const isTaken = (): boolean => {
      if (this.head instanceof Unreadable) return unreadable-- > 0;
      const order = compareKeys(this.key, key);
      return order < 0 || (order === 0 && ties-- > 0);
    };
    while (!this.ended && isTaken()) {
      addTexts(this.origins, this.at, this.at + 1, texts);
      last = this.origins?.(this.at);
      await this.advance();
    }
    if (hashOf(texts) !== position.hash) {
      const place = last ?? this.origins?.(this.at);
      throw consumedInputChanged(`${place ? describeOrigin(place) : this.#source.name} or a line near it has changed.`);
    }
    if (position.ties === Infinity) this.closeKey(key);
    else if (compareKeys(key, this.#takenKey) > 0) [this.#takenKey, this.#ties] = [key, 0];
    if (compareKeys(key, this.key) > 0) this.key = key;
  }

  #unsorted(): BatchError {
    const { name, order } = this.#source;
    const origin = this.origins?.(this.at);
    return new BatchError(
      "INPUT_NOT_SORTED",
      `${origin ? `${describeOrigin(origin)}: ` : ""}${name} is not sorted by ${order.describe()}: this record ` +
        "belongs before the one above it. Sort it first, with sortStep and the same keys.",
      { origin },
    );
  }
}

/** An error is dropped here, and comes again when its record's turn has come. */
function plainKeys<Item>(records: Batch<Item>["records"], order: Order<Item>): (Key | undefined)[] {
  return records.map((record) => {
    try {
      const key = record instanceof Unreadable ? undefined : order.keyOf(record);
      return order.hasNull ? undefined : key;
    } catch {
      return undefined;
    }
  });
}

/** Adds the raw text of each record that has one, and a line feed. */
function addTexts(origins: Origins | undefined, from: number, to: number, out: ByteList): void {
  for (let at = from; at < to; at++) if (copyRecord(origins, at, undefined, out)) out.push(0x0a);
}

function hashOf(texts: ByteList): string {
  return createHash("sha256").update(texts.content()).digest().toString("base64url", 0, 16);
}

/** The open sources of a merge or a match. */
export interface SortedInputs<Item> extends Pick<OpenReader<Item>, "progress" | "close"> {
  readonly all: readonly SortedInput<Item>[];
}

export function openInputs<Item>(
  sources: readonly SortedSource<Item>[],
  positions: readonly SortedPosition[] | undefined,
  scope: StepScope,
): Promise<SortedInputs<Item>> {
  const all: SortedInput<Item>[] = [];
  const progress = (): number | undefined => {
    const known = all.map(({ reader }) => reader.progress?.()).filter((fraction) => fraction !== undefined);
    return known.length > 0 ? known.reduce((sum, fraction) => sum + fraction) / known.length : undefined;
  };
  const close = (): Promise<void> => closeAll(all.map(({ reader }) => reader));
  return closeOnError({ all, progress, close }, async (inputs) => {
    for (const [index, source] of sources.entries()) {
      const position = positions?.[index];
      const reader = await source.reader.open(position && decode(position.source), scope);
      const input = new SortedInput(source, reader, sources.length);
      all.push(input);
      await input.start(position);
    }
    return inputs;
  });
}

export async function changedSource<Item>(
  sources: readonly SortedSource<Item>[],
  positions: readonly SortedPosition[],
  scope: StepScope,
): Promise<string | undefined> {
  for (const [index, { source }] of positions.entries()) {
    const changed = await sources[index]?.reader.changedInput?.(decode(source), scope);
    if (changed !== undefined) return changed;
  }
  return undefined;
}
