import { rm } from "node:fs/promises";
import { gzipSync } from "node:zlib";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError } from "../../errors/errors.ts";
import type { OpenWriter } from "../../item/item-writer.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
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
export async function openStaged<Item, State>(
  { destination, format, encode, bomBytes, gzip, itemsPerFile, layout }: StagedWriterSetup<Item, State>,
  stored: OutputInProgress<State> | undefined,
  mode: number | undefined,
  opening: StepScope,
): Promise<OpenWriter<Item, OutputInProgress<State> | SealedOutput>> {
  const { epoch, key } = opening.step;
  const area = new StagingArea(destination.path, key);
  const files = new StagingFiles(destination.path, area.directory, mode);
  const pathOf = (owner: number, index: number): string => area.path(owner, index, format.convert !== undefined);
  let current = stored?.layout === layout ? stored : { full: [], last: emptyPart(undefined), layout };
  if (stored && stored !== current && stored.last.count > 0) throw layoutChanged(destination.path);
  /** The pieces of each write since the last flush. */
  const waiting: Piece[][] = [];
  /** The number of writes that are not rolled back. It lets the rollback callbacks run in any order. */
  let writes = 0;
  /** A file that was created but is in no flushed state yet, and so is removed on close. */
  let unreported: string | undefined;

  /** Verifies what is committed, and begins this epoch's segment of the file in progress. */
  async function takeOver(signal: AbortSignal): Promise<void> {
    const { full, last } = current;
    const parts = [...full, last];
    await makeDirectory(area.directory);
    const needed = parts.flatMap((part, index) =>
      [part, ...(part.earlier ?? [])].map((segment) => pathOf(segment.epoch, index)),
    );
    await area.sweep(epoch, needed);
    for (const [index, part] of parts.entries()) {
      for await (const _ of blocksOf(segmentsOf(part), index)) signal.throwIfAborted();
    }
    for (const [index, part] of full.entries()) {
      const path = pathOf(part.epoch, index);
      if ((await statOf(path))?.size !== part.size) throw area.damaged(path);
    }
    const earlier = segmentsOf(last);
    current = { ...current, last: { ...last, epoch, ...(earlier.length > 0 && { earlier }) } };
    const path = pathOf(epoch, full.length);
    files.create(path);
    unreported = path;
  }

  function emptyPart(previous: State | undefined): Part<State> {
    return { epoch, ...NO_CONTENT, count: 0, state: format.start(previous) };
  }

  function ended(part: Part<State>, index: number, pieces: Piece[]): FullPart<State> {
    const content = append(part, index, format.end(part.state), pieces, true);
    const { earlier, state } = part;
    return { epoch, ...content, ...(earlier && { earlier }), ...(format.convert && { state }) };
  }

  function append(content: Content, index: number, output: Output, pieces: Piece[], ends: boolean): Content {
    const bytes = bytesOf(output, content.size, !format.convert);
    pieces.push({ index, offset: content.size, bytes, ends });
    return extend(content, bytes);
  }

  /** The bytes to write at `offset`. A finished gzip member for each write lets the file be cut after any of them. */
  function bytesOf(output: Output, offset: number, isFinal: boolean): Uint8Array {
    const parts = [output].flat().map((part) => (typeof part === "string" ? encode(part) : part));
    if (isFinal && bomBytes && offset === 0) parts.unshift(bomBytes);
    const [only, ...others] = parts.filter(({ length }) => length > 0);
    const bytes = only && others.length === 0 ? only : Buffer.concat(parts);
    return isFinal && gzip && (only || offset === 0) ? gzipSync(bytes) : bytes;
  }

  function writeWaiting(closing: readonly Piece[]): void {
    const pieces = [...waiting.splice(0).flat(), ...closing];
    unreported = undefined;
    for (const { index, offset, bytes, ends } of pieces) {
      const path = pathOf(epoch, index);
      files.write(path, offset, bytes);
      if (ends) files.cut(path, offset + bytes.length);
    }
  }

  /** The part in one staging file: this epoch's, if others hold segments of it. */
  async function gather(part: Segmented, index: number, signal: AbortSignal): Promise<Staged> {
    const { size, crc, earlier } = part;
    if (!earlier) return { epoch: part.epoch, size, crc };
    const others = part.epoch === epoch ? earlier : segmentsOf(part);
    const path = pathOf(epoch, index);
    let offset = 0;
    for await (const block of blocksOf(others, index)) {
      signal.throwIfAborted();
      files.write(path, offset, block);
      offset += block.length;
    }
    // Otherwise opening the next file would sync this one synchronously, and block the heartbeat.
    await files.sync();
    return { epoch, size, crc };
  }

  async function stage(converted: AsyncIterable<Output>, index: number, signal: AbortSignal): Promise<Staged> {
    const path = area.path(epoch, index);
    let content = NO_CONTENT;
    for await (const block of converted) {
      signal.throwIfAborted();
      const bytes = bytesOf(block, content.size, true);
      files.write(path, content.size, bytes);
      content = extend(content, bytes);
    }
    files.cut(path, content.size);
    await files.sync();
    return { epoch, ...content };
  }

  function blocksOf(segments: readonly Staged[], index: number): AsyncIterable<Buffer> {
    return checkedBlocks(segments, area, (owner) => pathOf(owner, index));
  }

  const writer: OpenWriter<Item, OutputInProgress<State> | SealedOutput> = {
    pipelined: true,

    write(items, { tx }) {
      const pieces: Piece[] = [];
      let { last } = current;
      const filled: FullPart<State>[] = [];
      const index = (): number => current.full.length + filled.length;
      for (let at = 0; at < items.length;) {
        if (last.count >= itemsPerFile) {
          if (index() + 1 >= MAX_FILES) throw tooManyFiles(destination.path);
          filled.push(ended(last, index(), pieces));
          last = emptyPart(last.state);
        }
        const share = items.slice(at, (at += Math.min(itemsPerFile - last.count, items.length)));
        const { output, state } = format.encode(share, last.state);
        const content = append(last, index(), output, pieces, false);
        last = { ...last, ...content, count: last.count + share.length, state };
      }
      const [before, earlierWrites] = [current, writes++];
      tx.onRollback(() => {
        if (earlierWrites >= writes) return;
        // What a flush has written since is beyond the size that is restored here, and will be overwritten or cut.
        waiting.splice(earlierWrites - writes);
        [current, writes] = [before, earlierWrites];
      });
      current = { ...before, full: before.full.concat(filled), last };
      waiting.push(pieces);
    },

    async flush() {
      const flushed = current;
      writeWaiting([]);
      await files.sync();
      return flushed;
    },

    async finish(scope) {
      const { full, last } = current;
      const closing: Piece[] = [];
      const parts = [...full, ended(last, full.length, closing)];
      writeWaiting(closing);
      const sealed: Staged[] = [];
      for (const [index, part] of parts.entries()) {
        const whole = await gather(part, index, scope.signal);
        // A part keeps its state whenever there is a conversion to need it.
        const converted = format.convert?.(pathOf(whole.epoch, index), part.state as State, scope);
        sealed.push(converted ? await stage(converted, index, scope.signal) : whole);
      }
      await files.sync();
      format.report?.(last.state, scope);
      return destination.seal(sealed, area, scope);
    },

    async close() {
      await files.close();
      if (unreported) await rm(unreported, { force: true });
    },
  };
  await closeOnError(writer, () => takeOver(opening.signal));
  return writer;
}
