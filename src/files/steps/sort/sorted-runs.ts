import { join } from "node:path";
import type { StepScope, WriteScope } from "../../../domain/scope.ts";
import { BatchError } from "../../../errors/errors.ts";
import type { OpenReader } from "../../../item/item-reader.ts";
import type { OpenWriter } from "../../../item/item-writer.ts";
import { closeAfter, settled } from "../../../runtime/awaitable.ts";
import { contentOf, extend, isSame, NO_CONTENT, type Content } from "../../output/disk.ts";
import { StagingArea } from "../../output/staging-area.ts";
import type { Staged } from "../../output/staging.ts";
import { ByteList } from "../../../values/byte-list.ts";
import { Heap } from "../heap.ts";
import {
  BATCH_BYTES,
  bodyLength,
  compareRecords,
  HEAD_SIZE,
  keyLength,
  piecesOf,
  recordSize,
  type Span,
} from "./packed-record.ts";
import { INDEX_SIZE, RecordSorter } from "./record-sorter.ts";
import { runFilesOf, type RunFiles } from "./run-files.ts";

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

/** Where runs that are lost come from again. */
export interface RunSource {
  /** The directory for the new runs. */
  readonly directory: string;
  /** The input's records from its start, in batches. */
  records(scope: StepScope): AsyncIterable<readonly Span[]>;
}

/**
 * The runs and the spool as they were committed. If a file is missing or has changed, as on another host, all are made
 * again from the input. Their sizes say where each ends, and their CRCs prove that the input is the same.
 */
export async function restored(stored: RunsInProgress, source: RunSource, scope: StepScope): Promise<RunsInProgress> {
  const disk = runFilesOf(scope);
  const lost = disk.areDurable ? await firstDamaged(stored, scope.signal) : undefined;
  if (lost === undefined) return stored;
  scope.log.warn(`${lost} is missing or has changed, so the sorted runs are made again from the input.`);
  const { key, epoch } = scope.step;
  const runs: Runs = { directory: source.directory, key, files: stored.files.map((file) => ({ ...file, epoch })) };
  const spool = stored.spool && { ...stored.spool, epoch };
  const area = areaOf(runs);
  const wanted = spool && spool.size > 0 ? [...runs.files, spool] : runs.files;
  const files = disk.writer(runs.directory);
  const records = new ByteList(Math.max(...wanted.map(({ size }) => size)));
  const writeRun = runWriter(files);
  let [index, count] = [0, 0];

  await disk.prepare(runs.directory);
  await closeAfter(files, async () => {
    for await (const spans of source.records(scope)) {
      for (const { list, start, end } of spans) {
        records.pushFrom(list.view, start, end - start);
        count++;
        const target = wanted[index] as Staged;
        if (records.length < target.size) continue;
        const path = area.path(epoch, index, target === spool);
        if (target === spool) files.write(path, 0, records.content());
        const made = target === spool ? extend(NO_CONTENT, records.content()) : writeRun(path, records, count);
        if (!isSame(made, target)) return;
        await files.sync();
        records.length = count = 0;
        if (++index === wanted.length) return;
      }
    }
  });
  if (index < wanted.length) throw areaOf(stored).damaged(lost);
  if (stored.key !== key) await areaOf(stored).sweep(Infinity, []);
  await area.sweep(epoch, []);
  return { ...runs, ...(spool && { spool }) };
}

async function firstDamaged(runs: RunsInProgress, signal: AbortSignal): Promise<string | undefined> {
  for (const [index, path] of pathsOf(runs).entries()) {
    signal.throwIfAborted();
    if (!isSame(await contentOf(path), runs.files[index])) return path;
  }
  const { spool, files } = runs;
  const path = spool && areaOf(runs).path(spool.epoch, files.length, true);
  return path === undefined || isSame(await contentOf(path, spool?.size), spool) ? undefined : path;
}

/** Gives a function that sorts `count` records, and writes them as a run. */
function runWriter(files: ReturnType<RunFiles["writer"]>): (path: string, records: ByteList, count: number) => Content {
  let sorter = new RecordSorter(0);
  return (path, { view }, count) => {
    const block = new ByteList(2 * BLOCK_SIZE);
    let content = NO_CONTENT;
    const writeBlock = (): void => {
      files.write(path, content.size, block.content());
      content = extend(content, block.content());
      block.length = 0;
    };
    // It has a tenth more room than needed, so that the next run, of about the same size, can use it again.
    if (sorter.capacity < count) sorter = new RecordSorter(Math.ceil(count * 1.1));
    sorter.sort(view, count, (record) => {
      block.pushFrom(view, record, recordSize(view, record));
      if (block.length >= BLOCK_SIZE) writeBlock();
    });
    writeBlock();
    return content;
  };
}

/**
 * Gathers records in memory, and writes them as a sorted run whenever that is full. Until then they are in a spool too,
 * so that each chunk can commit. It writes only to files of its own epoch, which no other owner writes to.
 */
export async function openRunWriter(
  { spool, ...stored }: RunsInProgress,
  memory: number,
  scope: StepScope,
  onFinish: (runs: Runs, last: WriteScope) => void,
): Promise<OpenWriter<Span, RunsInProgress>> {
  let runs: Runs = stored;
  const { directory } = runs;
  const { epoch } = scope.step;
  const disk = runFilesOf(scope);
  const area = areaOf(runs);
  const spoolPath = (owner: number): string => area.path(owner, runs.files.length, true);
  /** Two sets, so that a run is synced in the background while the next spool fills. */
  const runFiles = disk.writer(directory);
  const spoolFiles = disk.writer(directory);
  const waiting: (readonly Span[])[] = [];
  // Pages that are never written take no memory.
  let records = new ByteList(memory);
  let count = spool?.count ?? 0;
  let writeSorted = runWriter(runFiles);
  /** How much of the records is in this epoch's spool. */
  let spooled = NO_CONTENT;
  /** The spool that the last state named. */
  let lastSpool: string | undefined;

  await disk.prepare(directory);
  if (spool) {
    lastSpool = spoolPath(spool.epoch);
    for await (const block of disk.spool(area, spool, lastSpool)) records.pushBytes(block);
  }
  await area.sweep(epoch, [...pathsOf(runs), lastSpool ?? ""]);

  /** Moves records into memory, with a run for each time that it is full. */
  function take(spans: readonly Span[]): void {
    for (let next = 0; next < spans.length;) {
      const first = next;
      let free = memory - records.length - INDEX_SIZE * count;
      for (; next < spans.length; next++, count++) {
        const { start, end } = spans[next] as Span;
        free -= end - start + INDEX_SIZE;
        if (free < 0 && count > 0) break;
      }
      for (const piece of piecesOf(spans.slice(first, next))) records.pushBytes(piece);
      if (next < spans.length) writeRun();
    }
  }

  function writeRun(): void {
    const { files } = runs;
    const limit = Math.min(Math.floor(memory / SMALLEST_BLOCK), MAX_RUNS);
    if (files.length >= limit) {
      const message = `The input fills more than the limit of ${limit} sorted runs. Raise \`memory\` and run the job again.`;
      throw new BatchError("SORT_TOO_LARGE", message);
    }
    const content = writeSorted(area.path(epoch, files.length), records, count);
    runs = { ...runs, files: [...files, { epoch, ...content }] };
    records.length = count = 0;
    spooled = NO_CONTENT;
  }

  return {
    pipelined: true,

    write(spans, { tx }) {
      const before = waiting.push(spans) - 1;
      tx.onRollback(() => void waiting.splice(before));
    },

    async flush({ tx }) {
      for (const spans of waiting.splice(0)) take(spans);
      const [path, earlier] = [spoolPath(epoch), lastSpool];
      const added = records.content().subarray(spooled.size);
      spoolFiles.write(path, spooled.size, added);
      spooled = extend(spooled, added);
      lastSpool = path;
      if (earlier !== undefined && earlier !== path) tx.onCommit(() => disk.remove(earlier));
      const state = { ...runs, spool: { epoch, ...spooled, count } };
      await Promise.all([runFiles.sync(), spoolFiles.sync()]);
      return state;
    },

    async finish(last) {
      if (count > 0) writeRun();
      await runFiles.sync();
      onFinish(runs, last);
      return runs;
    },

    async close() {
      // This frees the memory of both.
      [records, writeSorted] = [new ByteList(0), runWriter(runFiles)];
      await Promise.all([runFiles.close(), settled(spoolFiles.close())]);
    },
  };
}

/** Larger blocks are read no faster. */
const LARGEST_BLOCK = 512 * 1024;

/**
 * Reads what `unpack` makes of the bodies of all the runs' records, in the order of their keys. Of equal keys, the
 * earlier run's comes first. The position is how far each run has been taken.
 */
export function openRunMerger<Item>(
  disk: RunFiles,
  runs: Runs,
  offsets: readonly number[],
  memory: number,
  unpack: (bodies: readonly Span[]) => readonly Item[],
): OpenReader<Item, readonly number[]> {
  const blockSize = Math.min(Math.floor(memory / runs.files.length), LARGEST_BLOCK);
  const total = runs.files.reduce((sum, { size }) => sum + size, 0);
  const cursors = pathsOf(runs).map(
    (path, rank) => new RunCursor(disk, runs, rank, path, offsets[rank] ?? 0, blockSize),
  );
  const heap = new Heap(
    cursors.filter((cursor) => cursor.load()),
    (a, b) => (compareRecords(a.block.view, a.at, b.block.view, b.at, 0) || a.rank - b.rank) < 0,
  );
  /** What the last batch took, as a guess at the next. */
  let bytes = 0;
  return {
    read(limit) {
      const list = new ByteList(Math.ceil(bytes * 1.1));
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
      bytes = list.length;
      return bodies.length > 0 ? { records: unpack(bodies), bytes } : null;
    },
    position: () => cursors.map(({ offset }) => offset),
    progress: () => (total === 0 ? 1 : cursors.reduce((sum, { offset }) => sum + offset, 0) / total),
  };
}

/** A place in one run. */
class RunCursor {
  readonly rank: number;
  readonly block: ByteList;
  /** Where in the block the next record is. */
  at = 0;
  readonly #disk: RunFiles;
  readonly #runs: Runs;
  readonly #path: string;
  readonly #size: number;
  /** Where in the file the block starts. */
  #start: number;

  constructor(disk: RunFiles, runs: Runs, rank: number, path: string, offset: number, blockSize: number) {
    this.rank = rank;
    this.#disk = disk;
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
    block.length = this.#disk.read(this.#path, block.bytes, this.#start);
    if (block.length < least) throw areaOf(this.#runs).damaged(this.#path);
  }
}
