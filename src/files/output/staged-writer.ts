import { rm } from "node:fs/promises";
import { gzipSync } from "node:zlib";
import type { StepScope, WriteScope } from "../../domain/scope.ts";
import { BatchError } from "../../errors/errors.ts";
import type { OpenWriter } from "../../item/item-writer.ts";
import type { Destination, SealedOutput } from "./destination.ts";
import { extend, makeDirectory, NO_CONTENT, statOf, type Content } from "./disk.ts";
import { layoutChanged, type Output, type OutputFormat } from "./output-format.ts";
import { checkedBlocks, segmentsOf, StagingArea, StagingFiles, type Segmented, type Staged } from "./staging-area.ts";

/** One file of an output that is not sealed yet. */
interface Part<State> extends Segmented {
  /** How many items it holds. */
  readonly count: number;
  readonly state: State;
}

/** A file that output has rolled over from. It keeps its state only if its format will convert it. */
interface FullPart<State> extends Segmented {
  readonly state?: State;
}

/** What is committed with each chunk. */
export interface OutputInProgress<State> {
  /** Nobody writes to these again, so a successor takes them as they are. */
  readonly full: readonly FullPart<State>[];
  readonly last: Part<State>;
  /** A hash of the options that the bytes were written with. */
  readonly layout: string;
}

export interface StagedWriterSetup<Item, State> {
  readonly destination: Destination;
  readonly format: OutputFormat<Item, State>;
  readonly encode: (text: string) => Uint8Array;
  /** The bytes that each file starts with. */
  readonly bomBytes: Uint8Array | undefined;
  readonly gzip: boolean;
  readonly itemsPerFile: number;
  readonly layout: string;
}

/** Each file is listed in the state that every chunk commits. */
const MAX_FILES = 50_000;

function tooManyFiles(path: string): BatchError {
  return new BatchError(
    "TOO_MANY_FILES",
    `${path} would be more than the limit of ${MAX_FILES} files. Raise \`itemsPerFile\`.`,
  );
}

/** Bytes that wait for the next flush. `ends` is set on the last of a file. */
interface Piece {
  readonly index: number;
  readonly offset: number;
  readonly bytes: Uint8Array;
  readonly ends: boolean;
}

/**
 * Builds an output in staging files of this epoch's own, which no earlier owner has a descriptor for. All that it knows
 * is in one immutable value, so a rollback is an assignment, and touches no file.
 */
export class StagedWriter<Item, State> implements OpenWriter<Item, OutputInProgress<State> | SealedOutput> {
  readonly pipelined = true;
  readonly #setup: StagedWriterSetup<Item, State>;
  readonly #area: StagingArea;
  readonly #files: StagingFiles;
  readonly #epoch: number;
  #output: OutputInProgress<State>;
  /** The pieces of each write since the last flush. */
  readonly #waiting: Piece[][] = [];
  /** The number of writes that are not rolled back. It lets the rollback callbacks run in any order. */
  #writes = 0;
  /** A file that was created but is in no flushed state yet, and so is removed on close. */
  #unreported: string | undefined;

  constructor(
    setup: StagedWriterSetup<Item, State>,
    stored: OutputInProgress<State> | undefined,
    mode: number | undefined,
    { step }: StepScope,
  ) {
    this.#setup = setup;
    this.#area = new StagingArea(setup.destination.path, step.key);
    this.#files = new StagingFiles(setup.destination.path, this.#area.directory, mode);
    this.#epoch = step.epoch;
    this.#output =
      stored?.layout === setup.layout ? stored : { full: [], last: this.#emptyPart(undefined), layout: setup.layout };
    if (stored && stored !== this.#output && stored.last.count > 0) throw layoutChanged(setup.destination.path);
  }

  /** Verifies what is committed, and begins this epoch's segment of the file in progress. */
  async takeOver(signal: AbortSignal): Promise<void> {
    const { full, last } = this.#output;
    const parts = [...full, last];
    await makeDirectory(this.#area.directory);
    const needed = parts.flatMap((part, index) =>
      [part, ...(part.earlier ?? [])].map((segment) => this.#pathOf(segment, index)),
    );
    await this.#area.sweep(this.#epoch, needed);
    for (const [index, part] of parts.entries()) {
      for await (const _ of this.#blocksOf(segmentsOf(part), index)) signal.throwIfAborted();
    }
    for (const [index, part] of full.entries()) {
      const path = this.#pathOf(part, index);
      if ((await statOf(path))?.size !== part.size) throw this.#area.damaged(path);
    }
    const earlier = segmentsOf(last);
    this.#output = { ...this.#output, last: { ...last, epoch: this.#epoch, ...(earlier.length > 0 && { earlier }) } };
    const path = this.#pathOf(this.#output.last, full.length);
    this.#files.create(path);
    this.#unreported = path;
  }

  readonly write = (items: readonly Item[], { tx }: WriteScope): void => {
    const { format, itemsPerFile } = this.#setup;
    const pieces: Piece[] = [];
    let { last } = this.#output;
    const filled: FullPart<State>[] = [];
    const index = (): number => this.#output.full.length + filled.length;
    for (let at = 0; at < items.length;) {
      if (last.count >= itemsPerFile) {
        if (index() + 1 >= MAX_FILES) throw tooManyFiles(this.#setup.destination.path);
        filled.push(this.#ended(last, index(), pieces));
        last = this.#emptyPart(last.state);
      }
      const share = items.slice(at, (at += Math.min(itemsPerFile - last.count, items.length)));
      const { output, state } = format.encode(share, last.state);
      const content = this.#append(last, index(), output, pieces, false);
      last = { ...last, ...content, count: last.count + share.length, state };
    }
    const [before, writes] = [this.#output, this.#writes++];
    tx.onRollback(() => {
      if (writes >= this.#writes) return;
      // What a flush has written since is beyond the size that is restored here, and will be overwritten or cut.
      this.#waiting.splice(writes - this.#writes);
      [this.#output, this.#writes] = [before, writes];
    });
    this.#output = { ...before, full: before.full.concat(filled), last };
    this.#waiting.push(pieces);
  };

  async flush(): Promise<OutputInProgress<State>> {
    const output = this.#output;
    this.#writeWaiting([]);
    await this.#files.sync();
    return output;
  }

  async finish(scope: WriteScope): Promise<SealedOutput> {
    const { format, destination } = this.#setup;
    const { full, last } = this.#output;
    const closing: Piece[] = [];
    const parts = [...full, this.#ended(last, full.length, closing)];
    this.#writeWaiting(closing);
    const files: Staged[] = [];
    for (const [index, part] of parts.entries()) {
      const whole = await this.#whole(part, index, scope.signal);
      // A part keeps its state whenever there is a conversion to need it.
      const converted = format.convert?.(this.#pathOf(whole, index), part.state as State, scope);
      files.push(converted ? await this.#stage(converted, index, scope.signal) : whole);
    }
    await this.#files.sync();
    format.report?.(last.state, scope);
    return destination.seal(files, this.#area, scope);
  }

  async close(): Promise<void> {
    await this.#files.close();
    if (this.#unreported) await rm(this.#unreported, { force: true });
  }

  #emptyPart(previous: State | undefined): Part<State> {
    return { epoch: this.#epoch, ...NO_CONTENT, count: 0, state: this.#setup.format.start(previous) };
  }

  #ended(part: Part<State>, index: number, pieces: Piece[]): FullPart<State> {
    const { format } = this.#setup;
    const content = this.#append(part, index, format.end(part.state), pieces, true);
    const { earlier, state } = part;
    return { epoch: this.#epoch, ...content, ...(earlier && { earlier }), ...(format.convert && { state }) };
  }

  #append(content: Content, index: number, output: Output, pieces: Piece[], ends: boolean): Content {
    const bytes = this.#bytesOf(output, content.size, !this.#setup.format.convert);
    pieces.push({ index, offset: content.size, bytes, ends });
    return extend(content, bytes);
  }

  /** The bytes to write at `offset`. A finished gzip member for each write lets the file be cut after any of them. */
  #bytesOf(output: Output, offset: number, isFinal: boolean): Uint8Array {
    const { encode, bomBytes, gzip } = this.#setup;
    const parts = [output].flat().map((part) => (typeof part === "string" ? encode(part) : part));
    if (isFinal && bomBytes && offset === 0) parts.unshift(bomBytes);
    const [only, ...others] = parts.filter(({ length }) => length > 0);
    const bytes = only && others.length === 0 ? only : Buffer.concat(parts);
    return isFinal && gzip && (only || offset === 0) ? gzipSync(bytes) : bytes;
  }

  #writeWaiting(closing: readonly Piece[]): void {
    const pieces = [...this.#waiting.splice(0).flat(), ...closing];
    this.#unreported = undefined;
    for (const { index, offset, bytes, ends } of pieces) {
      const path = this.#pathOf({ epoch: this.#epoch }, index);
      this.#files.write(path, offset, bytes);
      if (ends) this.#files.cut(path, offset + bytes.length);
    }
  }

  /** The part in one staging file: this epoch's, if others hold segments of it. */
  async #whole(part: Segmented, index: number, signal: AbortSignal): Promise<Staged> {
    const { epoch, size, crc, earlier } = part;
    if (!earlier) return { epoch, size, crc };
    const whole = { epoch: this.#epoch, size, crc };
    const others = epoch === this.#epoch ? earlier : segmentsOf(part);
    const path = this.#pathOf(whole, index);
    let offset = 0;
    for await (const block of this.#blocksOf(others, index)) {
      signal.throwIfAborted();
      this.#files.write(path, offset, block);
      offset += block.length;
    }
    // Otherwise opening the next file would sync this one synchronously, and block the heartbeat.
    await this.#files.sync();
    return whole;
  }

  async #stage(converted: AsyncIterable<Output>, index: number, signal: AbortSignal): Promise<Staged> {
    const path = this.#area.path(this.#epoch, index);
    let content = NO_CONTENT;
    for await (const block of converted) {
      signal.throwIfAborted();
      const bytes = this.#bytesOf(block, content.size, true);
      this.#files.write(path, content.size, bytes);
      content = extend(content, bytes);
    }
    this.#files.cut(path, content.size);
    await this.#files.sync();
    return { epoch: this.#epoch, ...content };
  }

  #blocksOf(segments: readonly Staged[], index: number): AsyncIterable<Buffer> {
    return checkedBlocks(segments, this.#area, (epoch) => this.#pathOf({ epoch }, index));
  }

  #pathOf({ epoch }: Pick<Staged, "epoch">, index: number): string {
    return this.#area.path(epoch, index, this.#setup.format.convert !== undefined);
  }
}
