import { closeSync, openSync, readSync } from "node:fs";
import { ByteList } from "../byte-list.ts";
import { Heap } from "../heap.ts";
import { BATCH_BYTES, bodyLength, compareKeys, HEAD_SIZE, keyLength, recordSize, type Span } from "./packed-record.ts";
import { areaOf, pathsOf, type Runs } from "./run-files.ts";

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
