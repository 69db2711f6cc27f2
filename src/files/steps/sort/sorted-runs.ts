import { closeSync, openSync, readSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { StepScope, WriteScope } from "../../../domain/scope.ts";
import { BatchError } from "../../../errors/errors.ts";
import type { OpenWriter } from "../../../item/item-writer.ts";
import { settled } from "../../../runtime/awaitable.ts";
import { blocksOf, contentOf, extend, isSame, makeDirectory, NO_CONTENT } from "../../output/disk.ts";
import { StagingArea, StagingFiles, type Staged } from "../../output/staging-area.ts";
import { ByteList } from "../byte-list.ts";
import { Heap } from "../heap.ts";
import {
  BATCH_BYTES,
  bodyLength,
  compareKeys,
  HEAD_SIZE,
  INDEX_SIZE,
  keyLength,
  piecesOf,
  recordSize,
  sortRecords,
  type Span,
} from "./packed-record.ts";

/** The sorted runs of one visit to a step. Nobody writes to a run once it is committed, so any owner may read it. */
export interface Runs {
  readonly directory: string;
  /** The key of the step that writes them. */
  readonly key: string;
  readonly files: readonly Staged[];
}

export function areaOf({ directory, key }: Runs): StagingArea {
  return new StagingArea(join(directory, "(sorted runs)"), key);
}

export function pathsOf(runs: Runs): string[] {
  const area = areaOf(runs);
  return runs.files.map(({ epoch }, index) => area.path(epoch, index));
}

/** Fails unless each run holds what was committed. */
export async function verify(runs: Runs, signal: AbortSignal): Promise<void> {
  for (const [index, path] of pathsOf(runs).entries()) {
    signal.throwIfAborted();
    if (!isSame(await contentOf(path), runs.files[index])) throw areaOf(runs).damaged(path);
  }
}

/** What is committed with each chunk. */
export interface RunsInProgress extends Runs {
  /** The records that are in no run yet, as they came. */
  readonly spool?: Staged & { readonly count: number };
}

/** Merging gives each run at least this much of the memory. */
const SMALLEST_BLOCK = 1024;

/** The list of runs is stored with every commit. */
const MAX_RUNS = 10_000;

const BLOCK_SIZE = 256 * 1024;

/** The records are the user's data, in a directory that may be shared. */
const PRIVATE = 0o600;

/**
 * Gathers records in memory, and writes them as a sorted run whenever that is full. Until then they are in a spool too,
 * so that each chunk can commit. It writes only to files of its own epoch, which no other owner writes to.
 */
export class RunWriter implements OpenWriter<Span, RunsInProgress> {
  readonly pipelined = true;
  readonly #memory: number;
  readonly #epoch: number;
  readonly #area: StagingArea;
  /** Two sets, so that a run is synced in the background while the next spool fills. */
  readonly #runFiles: StagingFiles;
  readonly #spoolFiles: StagingFiles;
  #runs: Runs;
  #records: ByteList;
  #count = 0;
  #index = new BigUint64Array(0);
  /** How much of the records is in this epoch's spool. */
  #spooled = NO_CONTENT;
  /** The spool that the last state named. */
  #lastSpool: string | undefined;
  readonly #waiting: (readonly Span[])[] = [];

  private constructor(runs: Runs, memory: number, epoch: number) {
    this.#runs = runs;
    this.#memory = memory;
    this.#epoch = epoch;
    this.#area = areaOf(runs);
    this.#runFiles = new StagingFiles(`sorted runs to ${runs.directory}`, runs.directory, PRIVATE);
    this.#spoolFiles = new StagingFiles(`sorted runs to ${runs.directory}`, runs.directory, PRIVATE);
    // Pages that are never written take no memory.
    this.#records = new ByteList(memory);
  }

  static async open({ spool, ...runs }: RunsInProgress, memory: number, scope: StepScope): Promise<RunWriter> {
    const writer = new RunWriter(runs, memory, scope.step.epoch);
    await makeDirectory(runs.directory);
    await verify(runs, scope.signal);
    if (spool) await writer.#load(spool);
    await writer.#area.sweep(scope.step.epoch, [...pathsOf(runs), writer.#lastSpool ?? ""]);
    return writer;
  }

  readonly write = (records: readonly Span[], { tx }: WriteScope): void => {
    const before = this.#waiting.push(records) - 1;
    tx.onRollback(() => void this.#waiting.splice(before));
  };

  async flush({ tx }: WriteScope): Promise<RunsInProgress> {
    for (const records of this.#waiting.splice(0)) this.#take(records);
    const [path, earlier] = [this.#spoolPath(this.#epoch), this.#lastSpool];
    const added = this.#records.content().subarray(this.#spooled.size);
    this.#spoolFiles.write(path, this.#spooled.size, added);
    this.#spooled = extend(this.#spooled, added);
    this.#lastSpool = path;
    if (earlier !== undefined && earlier !== path) tx.onCommit(() => rm(earlier, { force: true }));
    const state = { ...this.#runs, spool: { epoch: this.#epoch, ...this.#spooled, count: this.#count } };
    await Promise.all([this.#runFiles.sync(), this.#spoolFiles.sync()]);
    return state;
  }

  async finish(): Promise<Runs> {
    if (this.#count > 0) this.#writeRun();
    await this.#runFiles.sync();
    return this.#runs;
  }

  async close(): Promise<void> {
    [this.#records, this.#index] = [new ByteList(0), new BigUint64Array(0)];
    await Promise.all([this.#runFiles.close(), settled(this.#spoolFiles.close())]);
  }

  #spoolPath(epoch: number): string {
    return this.#area.path(epoch, this.#runs.files.length, true);
  }

  async #load(spool: NonNullable<RunsInProgress["spool"]>): Promise<void> {
    const path = (this.#lastSpool = this.#spoolPath(spool.epoch));
    for await (const block of blocksOf(path, spool.size)) this.#append(block);
    if (!isSame(extend(NO_CONTENT, this.#records.content()), spool)) throw this.#area.damaged(path);
    this.#count = spool.count;
  }

  /** Moves records into memory, with a run for each time that it is full. */
  #take(spans: readonly Span[]): void {
    for (let next = 0; next < spans.length;) {
      const first = next;
      let free = this.#memory - this.#records.length - INDEX_SIZE * this.#count;
      for (; next < spans.length; next++, this.#count++) {
        const { start, end } = spans[next] as Span;
        free -= end - start + INDEX_SIZE;
        if (free < 0 && this.#count > 0) break;
      }
      for (const piece of piecesOf(spans.slice(first, next))) this.#append(piece);
      if (next < spans.length) this.#writeRun();
    }
  }

  #append(bytes: Buffer): void {
    const records = this.#records;
    records.reserve(bytes.length);
    records.length += bytes.copy(records.bytes, records.length);
  }

  #writeRun(): void {
    const { files } = this.#runs;
    const limit = Math.min(Math.floor(this.#memory / SMALLEST_BLOCK), MAX_RUNS);
    if (files.length >= limit) {
      const message = `The input fills more than the limit of ${limit} sorted runs. Raise \`memory\` and run the job again.`;
      throw new BatchError("SORT_TOO_LARGE", message);
    }
    const path = this.#area.path(this.#epoch, files.length);
    const { view } = this.#records;
    const block = new ByteList(2 * BLOCK_SIZE);
    let content = NO_CONTENT;
    const writeBlock = (): void => {
      this.#runFiles.write(path, content.size, block.content());
      content = extend(content, block.content());
      block.length = 0;
    };
    // The index is a tenth larger than needed, so that the next run, of about the same size, can use it again.
    if (this.#index.length < this.#count) this.#index = new BigUint64Array(Math.ceil(this.#count * 1.1));
    sortRecords(view, this.#count, this.#index, (record) => {
      block.pushFrom(view, record, recordSize(view, record));
      if (block.length >= BLOCK_SIZE) writeBlock();
    });
    writeBlock();
    this.#runs = { ...this.#runs, files: [...files, { epoch: this.#epoch, ...content }] };
    this.#records.length = this.#count = 0;
    this.#spooled = NO_CONTENT;
  }
}

/** Larger blocks are read no faster. */
const LARGEST_BLOCK = 512 * 1024;

/** Gives the bodies of all the runs' records in the order of their keys. Of equal keys, the earlier run's comes first. */
export class RunMerger {
  readonly #cursors: readonly RunCursor[];
  readonly #heap: Heap<RunCursor>;
  readonly #size: number;
  /** What the last batch took, as a guess at the next. */
  #batchSize = 0;

  /** `offsets` are how far each run has been taken. */
  constructor(runs: Runs, offsets: readonly number[], memory: number) {
    const blockSize = Math.min(Math.floor(memory / runs.files.length), LARGEST_BLOCK);
    this.#size = runs.files.reduce((sum, { size }) => sum + size, 0);
    this.#cursors = pathsOf(runs).map((path, rank) => new RunCursor(runs, rank, path, offsets[rank] ?? 0, blockSize));
    this.#heap = new Heap(
      this.#cursors.filter((cursor) => cursor.load()),
      (a, b) => (compareKeys(a.block.view, a.at, b.block.view, b.at, 0) || a.rank - b.rank) < 0,
    );
  }

  /** The next bodies, one after another in one list. There are none at the end. */
  take(limit: number): Span[] {
    const heap = this.#heap;
    const list = new ByteList(Math.ceil(this.#batchSize * 1.1));
    const bodies: Span[] = [];
    for (let cursor; bodies.length < limit && list.length < BATCH_BYTES && (cursor = heap.first);) {
      const { at } = cursor;
      const { view } = cursor.block;
      const start = list.length;
      list.pushFrom(view, at + HEAD_SIZE + keyLength(view, at), bodyLength(view, at));
      bodies.push({ list, start, end: list.length });
      cursor.at += recordSize(view, at);
      heap.update(cursor.load());
    }
    this.#batchSize = list.length;
    return bodies;
  }

  offsets(): number[] {
    return this.#cursors.map((cursor) => cursor.offset);
  }

  progress(): number {
    return this.#size === 0 ? 1 : this.offsets().reduce((sum, offset) => sum + offset, 0) / this.#size;
  }
}

/** A place in one run. It opens the file for each block, so that thousands of runs need no more than one descriptor. */
class RunCursor {
  readonly rank: number;
  readonly block: ByteList;
  /** Where in the block the next record is. */
  at = 0;
  readonly #runs: Runs;
  readonly #path: string;
  readonly #size: number;
  /** Where in the file the block starts. */
  #start: number;

  constructor(runs: Runs, rank: number, path: string, offset: number, blockSize: number) {
    this.rank = rank;
    this.#runs = runs;
    this.#path = path;
    this.#size = runs.files[rank]?.size ?? 0;
    this.#start = offset;
    this.block = new ByteList(Math.min(blockSize, this.#size));
  }

  get offset(): number {
    return this.#start + this.at;
  }

  /** Makes sure that the next record is whole in the block. Returns false at the end of the run. */
  load(): boolean {
    const { block } = this;
    for (;;) {
      const left = block.length - this.at;
      const needed = left < HEAD_SIZE ? HEAD_SIZE : recordSize(block.view, this.at);
      if (needed <= left) return true;
      if (this.offset === this.#size) return false;
      this.#read(needed);
    }
  }

  #read(least: number): void {
    const { block } = this;
    this.#start += this.at;
    this.at = block.length = 0;
    block.reserve(least);
    const fd = openSync(this.#path, "r");
    try {
      block.length = readSync(fd, block.bytes, 0, block.bytes.length, this.#start);
    } finally {
      closeSync(fd);
    }
    if (block.length < least) throw areaOf(this.#runs).damaged(this.#path);
  }
}
