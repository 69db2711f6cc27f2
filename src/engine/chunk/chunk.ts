import { getHeapStatistics } from "node:v8";
import type { FailureSite } from "../../domain/failure.ts";
import { itemToJson, type StoredSkip } from "../../domain/reject.ts";
import type { RecordPlace, StepScope, WriteScope } from "../../domain/scope.ts";
import type { Phase, StepCounts } from "../../domain/step-execution.ts";
import { BatchError, type Origin } from "../../errors/errors.ts";
import { partOf, placesByItem, type PlaceOf } from "../../item/idempotency-key.ts";
import { Several, spread } from "../../item/item-processor.ts";
import { bytesOf, MAX_CHUNK_BYTES, sizeOf, type Batch } from "../../item/item-reader.ts";
import { originsByItem, recordPlaceOf } from "../../item/origin-of.ts";
import { copyRecord, type CopyRecord, type Origins } from "../../item/raw-records.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import { Fault } from "../faults.ts";
import type { KeyLedger } from "../keys/key-ledger.ts";
import type { ContextTexts } from "../step-contexts.ts";
import type { RecordsAsRead } from "./records-as-read.ts";

const SAMPLE_EVERY = 64;

/** A skip, and which of its chunk's records it is. */
export interface ChunkSkip extends StoredSkip {
  readonly record: number;
}

/** What a chunk keeps of a batch, whose first record is the chunk's at `start`. */
interface Holder {
  readonly start: number;
  readonly origin: Batch<unknown>["origin"];
  readonly asRead: RecordsAsRead | undefined;
}

/** The records that commit together, on their way from reader to writer. */
export class Chunk {
  /** What the records that are still in play have become. */
  values: unknown[] = [];
  readonly skips: ChunkSkip[] = [];
  filtered = 0;
  /** The reader's position after the last record, encoded when that was read. */
  position: string;
  fraction: number | undefined;
  /** The contexts at its end, if later chunks are processed before it commits. */
  contexts: ContextTexts | undefined;
  /** That of its last batch. No other batch can have one. */
  enlist: Batch<unknown>["enlist"];
  /** Tells that batch which of its records were skipped. */
  reportSkips: ((skips: readonly ChunkSkip[], scope: WriteScope) => Awaitable<void>) | undefined;
  /** How many records the step has read before these, in all its executions. */
  readonly first: number;
  readonly #keys: KeyLedger;
  /** About how much memory its records took as they were read. */
  bytes = 0;
  /** The same for what the processors have made of them, going by a sample. */
  resultBytes = 0;
  readonly #batches: Holder[] = [];
  #size = 0;
  /** How far each value has moved down from its record's index, once any has. */
  #shifts: Uint32Array | undefined;

  constructor(position: string, first: number, keys: KeyLedger) {
    this.position = position;
    this.first = first;
    this.#keys = keys;
  }

  /** How many records were read, unreadable ones too. */
  get size(): number {
    return this.#size;
  }

  add(batch: Batch<unknown>, asRead?: RecordsAsRead): void {
    this.bytes += bytesOf(batch);
    this.#batches.push({ start: this.#size, origin: batch.origin, asRead });
    if (batch.records.length > 0) this.enlist = batch.enlist;
    if (batch.skipped) this.#reportSkipsTo(batch.skipped, this.#size);
    if (this.#size === 0) this.values = batch.records.slice();
    else for (const record of batch.records) this.values.push(record);
    this.#size = this.values.length;
  }

  /** Moves a value that stays in play down to index `to`, closing the gaps that others have left. */
  keep(from: number, to: number, value: unknown): void {
    if (to % SAMPLE_EVERY === 0) this.#measure(value, to, Math.min(SAMPLE_EVERY, this.values.length - from));
    this.values[to] = value;
    if (from > to) (this.#shifts ??= new Uint32Array(this.#size))[to] = this.#recordAt(from) - to;
  }

  skipAt(index: number, phase: Phase, error: unknown): ChunkSkip {
    const record = this.#recordAt(index);
    const item = phase === "read" ? undefined : this.#itemAt(index);
    const holder = this.#holderOf(record);
    const asRead = phase === "read" ? undefined : holder?.asRead?.(record - holder.start);
    return { phase, error, item, record, asRead, origin: this.originOf(record) };
  }

  /** What the value at `index` stands for, and which of the records it was made from. */
  entryAt(index: number): { item: unknown; record: number } {
    return { item: this.#itemAt(index), record: this.#recordAt(index) };
  }

  /** Where the values from `from` up to `to` came from. */
  site(phase: Phase, from: number, to = from + 1): FailureSite {
    if (from >= Math.min(to, this.values.length)) return { phase };
    const origin = this.originOf(this.#recordAt(from));
    if (to - from === 1) return { phase, origin, item: phase === "read" ? undefined : itemToJson(this.#itemAt(from)) };
    const last = this.originOf(this.#recordAt(to - 1));
    if (!origin?.sensitive) {
      if (!origin || last?.source !== origin.source) return { phase };
      return { phase, origin: { source: origin.source, line: origin.line }, lastLine: last.line };
    }
    // The error may quote any of them.
    const values = this.values
      .slice(from, to)
      .flatMap((_, at) => this.originOf(this.#recordAt(from + at))?.sensitive?.values ?? []);
    const place = { source: origin.source, line: origin.line, sensitive: { ...origin.sensitive, masked: "", values } };
    return { phase, origin: place, lastLine: last?.source === origin.source ? last.line : undefined };
  }

  /** Names the record behind a value, in a way that no chunk size and no restart changes. */
  placeAt(index: number): string {
    const record = this.#recordAt(index);
    return this.#keys.nameOf(this.first + record, this.originOf(record));
  }

  /** Called as an idempotency key is made from one of its places, which it returns. */
  issue(place: string): string {
    this.#keys.issue(this, place);
    return place;
  }

  get refusesKeys(): boolean {
    return this.#keys.refuses(this);
  }

  /** Finds the place of each item that the values from `from` up to `to` stand for. */
  placesIn(from: number, to: number): PlaceOf {
    return placesByItem(
      (note) => {
        for (let index = from; index < to; index++) {
          const [value, place] = [this.values[index], this.placeAt(index)];
          if (value instanceof Several) value.items.forEach((item, part) => note(item, partOf(place, part)));
          else note(value, place);
        }
      },
      (place) => this.issue(place),
    );
  }

  /** Where the record behind a value stood. */
  recordPlaceAt(index: number): RecordPlace | undefined {
    return recordPlaceOf(this.originOf(this.#recordAt(index)));
  }

  /** The `originOf` of a call that is given the items which the values from `from` up to `to` stand for. */
  recordPlacesIn(from: number, to: number): StepScope["originOf"] {
    return originsByItem(
      (note) => {
        for (let index = from; index < to; index++) for (const item of spread([this.values[index]])) note(item, index);
      },
      (index) => this.recordPlaceAt(index),
    );
  }

  /** The records behind the values from `from` on. */
  originsFrom(from: number): Origins {
    const copy: CopyRecord = (index, form, out) => {
      const record = this.#recordAt(from + index);
      const holder = this.#holderOf(record);
      return holder !== undefined && copyRecord(holder.origin, record - holder.start, form, out);
    };
    return Object.assign((index: number) => this.originOf(this.#recordAt(from + index)), { copy });
  }

  counts(writeSkips: number): StepCounts {
    const skipped = { read: 0, process: 0, write: writeSkips };
    for (const { phase } of this.skips) skipped[phase]++;
    const [read, written] = [this.#size - skipped.read, this.values.length - writeSkips];
    return { read, written, filtered: this.filtered, skipped, commits: 1, rollbacks: 0 };
  }

  /** A chunk's end is fixed when it is read, so one that its processors have made too large can only be refused. */
  #measure(value: unknown, index: number, weight: number): void {
    this.resultBytes = (index === 0 ? 0 : this.resultBytes) + weight * sizeOf(value);
    if (this.resultBytes <= MAX_CHUNK_BYTES) return;
    const { heap_size_limit: limit, used_heap_size: used } = getHeapStatistics();
    if (Math.min(this.resultBytes, used) < limit / 2) return;
    const message = `The results of a chunk's first ${index + 1} items take half of Node's heap. Lower chunkSize below that.`;
    throw new Fault(new BatchError("CHUNK_TOO_LARGE", message), { phase: "process" });
  }

  #reportSkipsTo(skipped: NonNullable<Batch<unknown>["skipped"]>, start: number): void {
    this.reportSkips = (skips, scope) => {
      const indexes = skips.map(({ record }) => record - start).filter((index) => index >= 0);
      return indexes.length > 0 ? skipped(indexes, scope) : undefined;
    };
  }

  #recordAt(index: number): number {
    return index + (this.#shifts?.[index] ?? 0);
  }

  /** The batch that a record came in. A chunk may have as many batches as records, so this is a binary search. */
  #holderOf(record: number): Holder | undefined {
    const batches = this.#batches;
    let low = 0;
    for (let high = batches.length - 1; low < high;) {
      const middle = (low + high + 1) >> 1;
      if ((batches[middle] as Holder).start <= record) low = middle;
      else high = middle - 1;
    }
    return batches[low];
  }

  #itemAt(index: number): unknown {
    const value = this.values[index];
    return value instanceof Several ? value.items : value;
  }

  originOf(record: number): Origin | undefined {
    const holder = this.#holderOf(record);
    return holder?.origin?.(record - holder.start);
  }
}
