import type { BigIntStats } from "node:fs";
import { stat } from "node:fs/promises";
import { InputChangedError, JobDefinitionError } from "../../errors/errors.ts";
import type { StepScope } from "../../domain/scope.ts";
import { partitionCount, type PlanScope } from "../../item/partitioner.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import type { FileReaderOptions } from "../input/file-reader.ts";
import { InputFile, type BytePosition } from "../input/input-file.ts";
import type { FileShare } from "../input/own-share.ts";
import type { LineFormat, LineState } from "../lines/line-format.ts";

/** One file, and how to read it. */
export interface LineSource {
  readonly path: string;
  readonly options: FileReaderOptions;
  readonly format: LineFormat;
}

/** Some bytes of a file: where they start, how many they are, and their hash. */
export interface Extent {
  readonly offset: number;
  readonly size: number;
  readonly hash: string;
}

/**
 * A run of whole records. It is defined by its lines, so that it can be found again after a record has been mended and
 * all later bytes have moved. The extent is where those lines were when the plan was made.
 */
export interface FilePart extends FileShare<"file part">, Extent {
  /** The part's first line, and the first after it. */
  readonly line: number;
  readonly endLine: number;
  /** The two bytes before the part, which end a line. If they differ later, the offset is now in the middle of a line. */
  readonly lead: number;
  readonly file: PlannedFile;
}

interface PlannedFile {
  readonly size: number;
  /** Differs after any write to the file, and on a copy. */
  readonly stamp: string | undefined;
  /** The execution that made the plan. */
  readonly executionId: number;
  /** Where the first record is, and the state of a whole read there: the header, the separator and the spellings. */
  readonly start: BytePosition;
  readonly state: LineState<unknown>;
  readonly endLine: number;
}

/** A smaller part would cost more to start than to read. */
const SMALLEST_PART = 1024 * 1024;

/** Cuts the file at the first boundary between records after each even share of its bytes. */
export async function planParts(
  { path, options, format }: LineSource,
  asked: number | undefined,
  scope: PlanScope,
): Promise<FilePart[]> {
  return closeAfter(await InputFile.open(path, options.bufferSize), async (file) => {
    if (file.isGzip) throw cannotSplit(path, "gzip cannot be read from the middle. Inflate it first.");
    const stamp = await stampOf(path);
    const lines = await format.open(file, undefined, scope);
    const [start, state] = [file.cut(), lines.state()];
    const cuts: (Extent & Pick<FilePart, "line" | "endLine" | "lead">)[] = [];
    let [left, line] = [asked ?? partitionCount(file.size, SMALLEST_PART, scope), state.line];
    for (let hasMore = true; hasMore; left--) {
      const { offset } = file;
      const end = left > 1 ? offset + Math.ceil((file.size - offset) / left) : Infinity;
      hasMore = await lines.passOver({ offset: end }, scope.signal);
      cuts.push({
        ...extentFrom(offset, file),
        line,
        endLine: (line = lines.state().line),
        lead: await leadAt(offset, file),
      });
    }
    if ((await stampOf(path)) !== stamp) {
      throw new InputChangedError(`${path} changed while it was being split. Run the job again once it is complete.`);
    }
    const planned = { size: file.size, stamp, executionId: scope.step.executionId, start, state, endLine: line };
    return cuts.map((cut) => ({ kind: "file part", path, ...cut, file: planned }));
  });
}

/** Where the lines of `parts` are now. They are of one plan, in its order. Refuses a file in which they cannot be trusted. */
export async function findParts(
  { path, options, format }: LineSource,
  parts: readonly FilePart[],
  { start, state, endLine }: PlannedFile,
  scope: StepScope,
): Promise<Extent[]> {
  return closeAfter(await InputFile.open(path, options.bufferSize), async (file) => {
    await file.consumeTo(start.offset, scope.signal);
    if (file.cut().hash !== start.hash) throw changedSincePlan(path, "it differs above its first record");
    const lines = await format.open(file, state, scope);
    const moveTo = async (line: number): Promise<void> => {
      await lines.passOver({ line: line === endLine ? Infinity : line }, scope.signal);
      const reached = lines.state().line;
      if (reached === line) return;
      throw changedSincePlan(
        path,
        line < endLine && reached > line
          ? `a record now runs on past line ${line - 1}, where a part ends`
          : `it had ${endLine - 1} lines, and has ${reached - 1}`,
      );
    };
    const extents: Extent[] = [];
    for (const part of parts) {
      await moveTo(part.line);
      const { offset } = file.cut();
      await moveTo(part.endLine);
      extents.push(extentFrom(offset, file));
    }
    await moveTo(endLine);
    return extents;
  });
}

/** Looks for the part at its planned offset, and shifted by the file's growth, which usually spares a full scan. */
export async function findUnchanged(
  { path, options }: LineSource,
  part: FilePart,
  signal: AbortSignal,
): Promise<Extent | undefined> {
  const growth = ((await statsOf(path))?.size ?? 0n) - BigInt(part.file.size);
  for (const offset of new Set([part.offset, Math.max(part.offset + Number(growth), 0)])) {
    const file = await InputFile.open(path, options.bufferSize, offset);
    try {
      // The last line may have no line end, and so may grow with no change to the part's bytes.
      const endsRight = part.endLine < part.file.endLine || offset + part.size === file.size;
      if (!endsRight || (await leadAt(offset, file)) !== part.lead) continue;
      await file.consumeTo(offset + part.size, signal);
      if (file.position().hash === part.hash) return { ...part, offset };
    } finally {
      await file.close();
    }
  }
  return undefined;
}

async function leadAt(offset: number, { handle }: InputFile): Promise<number> {
  const length = Math.min(offset, 2);
  const { buffer } = await handle.read(Buffer.alloc(2), 0, length, offset - length);
  return buffer.readUInt16LE();
}

function extentFrom(offset: number, file: InputFile): Extent {
  return { offset, size: file.offset - offset, hash: file.cut().hash };
}

/** Unlike the time of modification, the time of change cannot be set back. */
export async function stampOf(path: string): Promise<string | undefined> {
  const stats = await statsOf(path);
  return stats && `${stats.ino}/${stats.size}/${stats.mtimeNs}/${stats.ctimeNs}`;
}

/** Undefined on any error, which opening the file will then report. */
function statsOf(path: string): Promise<BigIntStats | undefined> {
  return stat(path, { bigint: true }).catch(() => undefined);
}

export function cannotSplit(path: string, reason: string): JobDefinitionError {
  return new JobDefinitionError(`Cannot split ${path} into parts: ${reason}`);
}

export function changedSincePlan(path: string, how: string): InputChangedError {
  return new InputChangedError(
    `${path} has changed since it was split into parts: ${how}. Restore it and run the job again. Between runs, a ` +
      "record that is not committed may be mended, or blanked to drop it, if every line keeps its number. For any " +
      "other change, undo what was written and run the job anew with a different identifying parameter.",
  );
}
