import { gzipSync } from "node:zlib";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError } from "../../errors/errors.ts";
import type { OpenWriter } from "../../item/item-writer.ts";
import { forwarding } from "../../item/scope-use.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
import { nameOf, shown } from "../../stores/paths.ts";
import type { Transform } from "../packaging/output-packaging.ts";
import type { Destination, SealedOutput } from "./destination.ts";
import { extend, NO_CONTENT, type Content } from "./disk.ts";
import { layoutChanged, partsOf, type Output, type OutputFormat } from "./output-format.ts";
import { segmentsOf, type FinishedFile, type Piece, type Segmented } from "./staging.ts";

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
  readonly transform: Transform | undefined;
  readonly encode: (text: string) => Uint8Array;
  /** The bytes that each file starts with. */
  readonly bomBytes: Uint8Array | undefined;
  readonly gzip: boolean;
  readonly itemsPerFile: number;
  readonly writeEmpty: boolean;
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

/**
 * Builds an output in its destination's staging. All that it knows is in one immutable value, so a rollback is an
 * assignment, and touches no file.
 */
export async function openStaged<Item, State>(
  setup: StagedWriterSetup<Item, State>,
  stored: OutputInProgress<State> | undefined,
  opening: StepScope,
): Promise<OpenWriter<Item, OutputInProgress<State> | SealedOutput>> {
  const { destination, format, transform, encode, bomBytes, gzip, itemsPerFile, writeEmpty, layout } = setup;
  const { epoch } = opening.step;
  let current = stored?.layout === layout ? stored : { full: [], last: emptyPart(undefined), layout };
  if (stored && stored !== current && stored.last.count > 0) throw layoutChanged(shown(destination.path));
  /** The pieces of each write since the last flush. */
  const waiting: Piece[][] = [];
  /** The number of writes that are not rolled back. It lets the rollback callbacks run in any order. */
  let writes = 0;
  const staging = await destination.open(opening, transform !== undefined || format.convert !== undefined);

  /** Verifies what is committed, and begins this epoch's segment of the file in progress. */
  async function takeOver(): Promise<void> {
    const { full, last } = current;
    await staging.takeOver([...full, last], opening.signal);
    const earlier = segmentsOf(last);
    current = { ...current, last: { ...last, epoch, ...(earlier.length > 0 && { earlier }) } };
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
    const parts = partsOf(output).map((part) => (typeof part === "string" ? encode(part) : part));
    if (isFinal && bomBytes && offset === 0) parts.unshift(bomBytes);
    const [only, ...others] = parts.filter(({ length }) => length > 0);
    const bytes = only && others.length === 0 ? only : Buffer.concat(parts);
    return isFinal && gzip && (only || offset === 0) ? gzipSync(bytes) : bytes;
  }

  function finished({ state, ...content }: FullPart<State>, index: number, scope: StepScope): FinishedFile {
    const convert: FinishedFile["convert"] = (spool) => {
      // A part keeps its state whenever there is a conversion to need it.
      const bytes = format.convert ? encoded(format.convert(spool, state as State, scope)) : spool;
      return transform?.(bytes, nameOf(destination.pathOf(index))) ?? bytes;
    };
    return { content, convert: format.convert || transform ? convert : undefined };
  }

  async function* encoded(converted: AsyncIterable<Output>): AsyncGenerator<Uint8Array> {
    let offset = 0;
    for await (const block of converted) {
      const bytes = bytesOf(block, offset, true);
      offset += bytes.length;
      yield bytes;
    }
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
          if (index() + 1 >= MAX_FILES) throw tooManyFiles(shown(destination.path));
          filled.push(ended(last, index(), pieces));
          last = emptyPart(last.state);
        }
        const share = items.slice(at, (at += Math.min(itemsPerFile - last.count, items.length)));
        const { output, state } = format.encode(share, last.state);
        const { size, crc } = append(last, index(), output, pieces, false);
        last = { ...last, size, crc, count: last.count + share.length, state };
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

    async flush(scope) {
      const flushed = current;
      await staging.keep(waiting.splice(0).flat(), scope);
      return flushed;
    },

    async finish(scope) {
      const { full, last } = current;
      const closing = waiting.splice(0).flat();
      const parts = last.count === 0 && !writeEmpty ? [] : [...full, ended(last, full.length, closing)];
      const files = parts.map((part, index) => finished(part, index, scope));
      const sealed = await staging.seal(files, closing, scope);
      format.report?.(last.state, scope);
      return sealed;
    },

    close: () => staging.close(),
  };
  await closeOnError(writer, takeOver);
  return { ...writer, write: forwarding([], writer.write) };
}
