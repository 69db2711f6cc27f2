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
import { closeOnError } from "../../runtime/awaitable.ts";
import { decode, encode } from "../../values/codec.ts";
import { consumedInputChanged } from "../input/input-errors.ts";
import { ByteList } from "./byte-list.ts";
import { unfit, type Order } from "./sort-key.ts";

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

/** Says where a record came from. */
export type Locate = () => Origin | undefined;

/** A merge holds a batch of each of its inputs, of which there may be hundreds, so the batches are kept small. */
const [FIRST_BATCH_SIZE, BATCH_SIZE, BATCH_BYTES] = [16, 256, 1024 * 1024];

/** An open source with its next record in view. That record is never out of order: looking at such a one fails. */
export class SortedInput<Item> {
  readonly reader: OpenReader<Item>;
  head: Item | Unreadable | undefined;
  /** The head's key, a byte to each character. An unreadable record has the key of the one before it. */
  key = "";
  keyHasNull = false;
  ended = false;
  /** The mean size of the records in the head's batch. */
  recordBytes = 0;
  #batchSize = FIRST_BATCH_SIZE;
  readonly #source: SortedSource<Item>;
  readonly #keyBytes = new ByteList(256);
  #batch: Batch<Item> = { records: [] };
  #at = 0;
  #before = "";
  #takenKey = "";
  #ties = 0;
  #unreadable = 0;

  constructor(source: SortedSource<Item>, reader: OpenReader<Item>) {
    this.#source = source;
    this.reader = reader;
  }

  /** Brings the first record that is not taken yet into view. */
  async start(position: SortedPosition | undefined): Promise<void> {
    await this.#readOn();
    if (position) await this.#passOver(position);
  }

  /** Moves past the head. Returns a promise only if it has to wait for the next. */
  advance(): Promise<void> | void {
    if (this.head instanceof Unreadable) this.#unreadable++;
    else if (this.key === this.#takenKey) this.#ties++;
    else {
      this.#takenKey = this.key;
      this.#ties = 1;
    }
    return ++this.#at < this.#batch.records.length ? this.#look() : this.#readOn();
  }

  /** Marks all items up to and including `key` as taken, so that a restart also passes over those the step adds. */
  closeKey(key: string): void {
    this.#takenKey = key;
    this.#ties = Infinity;
  }

  /** Where the head came from, to be asked at any later time. */
  locate(): Locate {
    const [{ origin }, at] = [this.#batch, this.#at];
    return () => origin?.(at);
  }

  /** The position as it is now. It costs little until it is asked for. */
  mark(): () => SortedPosition {
    const [batch, at] = [this.#batch, this.#at];
    const [source, key, ties, unreadable] = [this.#before, this.#takenKey, this.#ties, this.#unreadable];
    return () => {
      const hash = hashOf(Array.from({ length: at }, (_, index) => batch.origin?.(index)));
      return { source, key: Buffer.from(key, "latin1").toString("base64"), ties, unreadable, hash };
    };
  }

  async #readOn(): Promise<void> {
    let batch: Batch<Item> | null;
    do {
      this.#before = encode(this.reader.position());
      batch = await this.reader.read(this.#batchSize);
    } while (batch?.records.length === 0);
    if (batch?.enlist) {
      throw new JobDefinitionError(
        `A merge or match reads ahead, so ${this.#source.name} cannot be a queue. Sort that to a file first.`,
      );
    }
    this.#batch = batch ?? { records: [] };
    this.recordBytes = batch ? bytesOf(batch) / batch.records.length : 0;
    this.#batchSize = Math.min(nextCount(this.#batchSize, this.recordBytes, BATCH_BYTES), BATCH_SIZE);
    this.#at = this.#unreadable = 0;
    if (this.#ties < Infinity) this.#ties = 0;
    if (batch) return this.#look();
    [this.ended, this.head, this.#before] = [true, undefined, encode(this.reader.position())];
  }

  #look(): void {
    const record = (this.head = this.#batch.records[this.#at] as Item | Unreadable);
    if (record instanceof Unreadable) return;
    const bytes = this.#keyBytes;
    try {
      bytes.length = 0;
      this.keyHasNull = this.#source.order.addKey(record, bytes);
    } catch (error) {
      this.head = unfit(error, this.locate()());
      return;
    }
    const key = bytes.bytes.toString("latin1", 0, bytes.length);
    if (key < this.key) throw this.#unsorted();
    this.key = key;
  }

  async #passOver(position: SortedPosition): Promise<void> {
    const key = Buffer.from(position.key, "base64").toString("latin1");
    let { ties, unreadable } = position;
    const origins: (Origin | undefined)[] = [];
    const isTaken = (): boolean =>
      this.head instanceof Unreadable ? unreadable-- > 0 : this.key < key || (this.key === key && ties-- > 0);
    while (!this.ended && isTaken()) {
      origins.push(this.locate()());
      await this.advance();
    }
    if (hashOf(origins) !== position.hash) {
      const place = (origins.at(-1) ?? this.locate()()) as Origin | undefined;
      throw consumedInputChanged(`${place ? describeOrigin(place) : this.#source.name} or a line near it has changed.`);
    }
    if (position.ties === Infinity) this.closeKey(key);
    else if (key > this.#takenKey) [this.#takenKey, this.#ties] = [key, 0];
    if (key > this.key) this.key = key;
  }

  #unsorted(): BatchError {
    const { name, order } = this.#source;
    const origin = this.locate()();
    return new BatchError(
      "INPUT_NOT_SORTED",
      `${origin ? `${describeOrigin(origin)}: ` : ""}${name} is not sorted by ${order.describe()}: this record ` +
        "belongs before the one above it. Sort it first, with sortStep and the same keys.",
      { origin },
    );
  }
}

function hashOf(origins: readonly (Origin | undefined)[]): string {
  const text = origins.map((origin) => (origin?.raw === undefined ? "" : `${origin.raw}\n`)).join("");
  return createHash("sha256").update(text).digest().toString("base64url", 0, 16);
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
      const input = new SortedInput(source, await source.reader.open(position && decode(position.source), scope));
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
