import type { WriteScope } from "../../domain/scope.ts";
import { BatchError } from "../../errors/errors.ts";
import { shown } from "../../stores/paths.ts";
import { extend, isSame, NO_CONTENT, type Content } from "./disk.ts";

/** Where one epoch of a step keeps an output until that is sealed: on the disk beside it, or in the repository. */
export interface Staging<Sealed = unknown> {
  /** Verifies the committed files, and makes ready to go on with the last of them. */
  takeOver(files: readonly Segmented[], signal: AbortSignal): Promise<void>;
  /** Has the pieces durable by the time that the scope's transaction commits. Calls may overlap. */
  keep(pieces: readonly Piece[], scope: WriteScope): Promise<void>;
  /** Makes the files whole and durable where they are to appear, with `closing` after what has been kept. */
  seal(files: readonly FinishedFile[], closing: readonly Piece[], scope: WriteScope): Promise<Sealed>;
  close(): Promise<void>;
}

/** Bytes for the file of that index. `ends` is set on the last of a file. */
export interface Piece {
  readonly index: number;
  readonly offset: number;
  readonly bytes: Uint8Array;
  readonly ends: boolean;
}

/** What some pieces add to the file of that index. */
export function bytesFor(index: number, pieces: readonly Piece[]): Buffer {
  return Buffer.concat(pieces.filter((piece) => piece.index === index).map(({ bytes }) => bytes));
}

export interface FinishedFile {
  readonly content: Segmented;
  /** Set if that content is only a spool, from which this makes the file. */
  readonly convert: ((spool: AsyncIterable<Buffer>) => AsyncIterable<Uint8Array>) | undefined;
}

/** A file up to the end of what one epoch has written. */
export interface Staged extends Content {
  readonly epoch: number;
}

/**
 * A file that several epochs may have written. Each has its segment in a place of its own, at the offset that it will
 * have in the whole, so a restart copies nothing before it goes on. Sizes and CRCs count from the start of the whole.
 */
export interface Segmented extends Staged {
  /** The segments before the last, in order. */
  readonly earlier?: readonly Staged[];
}

/** The segments that hold any bytes. */
export function segmentsOf({ earlier = [], epoch, size, crc }: Segmented): readonly Staged[] {
  return size > (earlier.at(-1)?.size ?? 0) ? [...earlier, { epoch, size, crc }] : earlier;
}

/** The bytes of the segments, in order. It throws at the end of one that is not as it was committed. */
export async function* checkedBlocks(
  segments: readonly Staged[],
  read: (epoch: number, start: number, end: number) => AsyncIterable<Buffer>,
  damaged: (epoch: number) => Error,
): AsyncGenerator<Buffer> {
  let content = NO_CONTENT;
  for (const segment of segments) {
    for await (const block of read(segment.epoch, content.size, segment.size)) {
      content = extend(content, block);
      yield block;
    }
    if (!isSame(content, segment)) throw damaged(segment.epoch);
  }
}

/** `remedy` says what a restart needs to find the output's bytes. */
export function stagingDamaged(output: string, where: string, remedy: string): BatchError {
  return new BatchError(
    "STAGING_DAMAGED",
    `The output committed so far for ${shown(output)} should be in ${where}, which is missing or has changed. ` +
      `Run the job ${remedy}, with the same output path, or anew with a different identifying parameter.`,
  );
}

export function sharedPath(output: string, cause?: unknown): BatchError {
  const message = `Cannot write ${shown(output)}: another writer of this step has the same path.`;
  return new BatchError("FILE_UNWRITABLE", message, { cause });
}
