import type { ContextEntries } from "../../domain/execution-context.ts";
import { inputsOf, isAtVersion } from "../../domain/inputs.ts";
import type { StepScope } from "../../domain/scope.ts";
import { InputChangedError, JobDefinitionError } from "../../errors/errors.ts";
import { reread, type ItemReader } from "../../item/item-reader.ts";
import { MAX_PARTITIONS, numbered, partitionCount, type Partitioner, type PlanScope } from "../../item/partitioner.ts";
import { formOf, withForm } from "../../item/raw-records.ts";
import { closeAfter, closeOnError } from "../../runtime/awaitable.ts";
import { findFile, namesMany } from "../../stores/inputs.ts";
import { isRemote, shown } from "../../stores/paths.ts";
import { replaced } from "../../stores/store-errors.ts";
import { checkCount } from "../../values/option-checks.ts";
import { finishBound, openBound } from "../input/bound-file.ts";
import type { Extent } from "../input/change-watch.ts";
import { openReader, sourceOf, type FilePosition, type FileReaderOptions } from "../input/file-reader.ts";
import { InputFile, type BytePosition } from "../input/input-file.ts";
import type { FileShare } from "../input/many-files-reader.ts";
import { isLineFormat, type LineFormat, type LineState } from "../lines/line-format.ts";
import { filesToRead } from "../input/input-list.ts";
import { checkOptionNames } from "../option-names.ts";
import { refusePackaged } from "../packaging/recognition.ts";

export interface FilePartsOptions {
  /** How many parts to make, if there are that many records. By default, four for each worker and none below 1 MiB. */
  readonly parts?: number | undefined;
}

/** A strategy for `partitioned`, and the readers that go with it. */
export interface FileParts<Item> extends Partitioner<FilePart> {
  /** Reads those of the file's items that are in `part`. */
  reader(part: FilePart): ItemReader<Item>;
}

/**
 * Divides the file of a CSV, JSON Lines, fixed-width, copybook or regex reader into parts of about one size, between records.
 * The plan and each part's reader both come from `reader`, so they cannot disagree about the format.
 */
export function fileParts<Item>(reader: ItemReader<Item>, options: FilePartsOptions = {}): FileParts<Item> {
  checkOptionNames("fileParts", options);
  checkCount(options.parts, "parts");
  if ((options.parts ?? 0) > MAX_PARTITIONS)
    throw new JobDefinitionError(`\`parts\` can be at most ${MAX_PARTITIONS}.`);
  const source = lineSourceOf(reader);
  return {
    async plan(scope) {
      if (await namesMany(source.path, scope)) throw notOneFile(source.path);
      if ((await filesToRead(source.path, source.options, scope)).length === 0) return new Map();
      return numbered(await planParts(source, options.parts, scope));
    },
    verify: (partitions, scope) => verifyParts(source, partitions, scope),
    reader(part) {
      if (part?.kind !== "file part" || shown(part.path) !== shown(source.path)) {
        throw new JobDefinitionError(
          `The reader of a part of ${shown(source.path)} needs the values that this strategy planned for it. If the path has ` +
            "changed since the plan was made, change it back, or run the job anew with a different identifying parameter.",
        );
      }
      // The cast holds because the part's reader has the format and the schema of `reader`.
      const ofPart = {
        ...partReader(source, part),
        describe: (scope) => reader.describe?.(scope),
        reread: (record, scope) => reread(reader, record, scope),
      } as ItemReader<Item>;
      return withForm(ofPart, (scope) => formOf(reader, scope));
    },
  };
}

function lineSourceOf(reader: ItemReader<unknown>): LineSource {
  const source = sourceOf(reader);
  if (!source) {
    throw new JobDefinitionError(
      "fileParts takes a reader as csvReader, jsonLinesReader, fixedWidthReader, copybookReader or regexReader gives it, as in " +
        "fileParts(csvReader(path, { fields })).",
    );
  }
  const { path, options, format } = source;
  if (typeof path !== "string") throw notOneFile(path.map(shown).join(", "));
  if (format.unpacks) {
    const advice = "Use eachFile() for several files, or copy it to a plain file in an earlier step, and split that.";
    throw cannotSplit(path, `a zip member or a PGP message cannot be read from the middle. ${advice}`);
  }
  if (!isLineFormat(format)) {
    const advice = "Copy it to JSON Lines or CSV in an earlier step, and split that.";
    throw cannotSplit(path, `a file of ${format.kind} cannot be read from the middle. ${advice}`);
  }
  if (format.indivisible) throw cannotSplit(path, format.indivisible);
  return { path, options, format };
}

function notOneFile(path: string): JobDefinitionError {
  return cannotSplit(path, "it is a glob or a list. Use eachFile() for one partition per file.");
}

/** In a partition's context: the hash of its part as it reads it, which a mended record makes differ from the plan's. */
const READ_AS = "batchwright.part-hash";

/** Reads one part. A position's offset and hash count from the part's start, since that may move. */
function partReader(source: LineSource, part: FilePart): ItemReader<unknown, FilePosition<LineState<unknown>>> {
  const { path, options, format } = source;
  return {
    kind: `part of ${format.kind}`,
    inputs: [path],

    async open(position, scope) {
      const { offset, size, hash, version } = await locate(source, part, scope);
      return closeOnError(
        await InputFile.open(path, scope, { bufferSize: options.bufferSize, start: offset, resume: position }),
        async (file) => {
          if (version !== undefined && file.version !== version) throw replaced(path);
          file.watchIn(scope, { offset, size, hash });
          await file.consumeTo(offset + (position?.offset ?? 0), scope.signal);
          if (position && file.position().hash !== position.hash) throw committed(part, position.state.line);
          const state = position?.state ?? { ...part.file.state, line: part.line, endLine: part.endLine };
          const open = openReader(file, await format.open(file, state, scope), options, () => {
            if (file.position().hash !== hash)
              throw changedSincePlan(path, `${linesOf(part)} changed while they were read`);
          });
          scope.context.set(READ_AS, hash);
          return {
            ...open,
            position: () => ({ ...open.position(), offset: open.position().offset - offset }),
            progress: () => (size === 0 ? 1 : (file.offset - offset) / size),
          };
        },
      );
    },

    async changedInput(position, scope) {
      const file = await findFile(path, scope);
      if (!file || isAtVersion(file, part.file.stamp)) return undefined;
      const found = await findParts(source, [part], part.file, scope).catch(() => undefined);
      return found?.[0]?.hash === position.hash ? undefined : shown(path);
    },
  };
}

/** Refuses a file in which a part that has completed is no longer what was read. The others check themselves. */
async function verifyParts(
  source: LineSource,
  partitions: readonly { readonly values: FilePart; readonly context?: ContextEntries | undefined }[],
  scope: StepScope,
): Promise<void> {
  const parts = partitions.map(({ values }) => values);
  const planned = parts[0]?.file;
  if (!planned) return;
  const file = await findFile(source.path, scope);
  const extents = file && isAtVersion(file, planned.stamp) ? parts : await findParts(source, parts, planned, scope);
  for (const [at, { values, context }] of partitions.entries()) {
    if (context && (context.get(READ_AS) ?? values.hash) !== extents[at]?.hash) throw committed(values, values.endLine);
  }
}

/** Where a part is. If that was told by the file's version alone, it holds only for that version. */
async function locate(source: LineSource, part: FilePart, scope: StepScope): Promise<Extent & { version?: string }> {
  const file = await findFile(source.path, scope);
  if (file && isRemote(source.path) && isAtVersion(file, part.file.stamp)) return { ...part, version: file.version };
  const unchanged = await findUnchanged(source, part, (file?.size ?? 0) - part.file.size, scope);
  if (unchanged) return unchanged;
  if (scope.step.executionId === part.file.executionId) {
    throw changedSincePlan(source.path, `${linesOf(part)} differ, and the job has not ended in between`);
  }
  const [found = part] = await findParts(source, [part], part.file, scope);
  return found;
}

function committed(part: FilePart, endLine: number): Error {
  return changedSincePlan(part.path, `${linesOf({ ...part, endLine })} differ, and their records are committed`);
}

function linesOf({ line, endLine }: FilePart): string {
  return `lines ${line} to ${endLine - 1}`;
}

/** One file, and how to read it. */
interface LineSource {
  readonly path: string;
  readonly options: FileReaderOptions;
  readonly format: LineFormat;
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
async function planParts(
  { path, options, format }: LineSource,
  asked: number | undefined,
  scope: PlanScope,
): Promise<FilePart[]> {
  return closeAfter(await openBound(path, scope, { bufferSize: options.bufferSize, cuts: true }), async (file) => {
    if (file.isGzip) throw cannotSplit(path, "gzip cannot be read from the middle. Inflate it first.");
    await refusePackaged(file);
    const stamp = file.version;
    const lines = await format.open(file, undefined, scope);
    const [start, state] = [file.cut(), lines.state()];
    const cuts: (Extent & Pick<FilePart, "line" | "endLine" | "lead">)[] = [];
    let [left, line] = [asked ?? partitionCount(file.size, SMALLEST_PART, scope), state.line];
    for (let hasMore = true; hasMore; left--) {
      const { offset } = file;
      const end = left > 1 ? offset + Math.ceil((file.size - offset) / left) : Infinity;
      hasMore = await lines.passOver({ offset: end }, scope.signal);
      const endLine = lines.state().line;
      cuts.push({ ...extentFrom(offset, file), line, endLine, lead: 0 });
      line = endLine;
    }
    // Only now, since a step back would interrupt a download.
    for (const [at, cut] of cuts.entries()) cuts[at] = { ...cut, lead: await leadAt(cut.offset, file) };
    if ((await findFile(path, scope))?.version !== stamp) {
      throw new InputChangedError(
        `${file.path} changed while it was being split. Run the job again once it is complete.`,
      );
    }
    await finishBound(file, scope, line > state.line);
    inputsOf(scope)?.flush();
    const planned = { size: file.size, stamp, executionId: scope.step.executionId, start, state, endLine: line };
    return cuts.map((cut) => ({ kind: "file part", path: file.path, ...cut, file: planned }));
  });
}

/** Where the lines of `parts` are now. They are of one plan, in its order. Refuses a file in which they cannot be trusted. */
async function findParts(
  { path, options, format }: LineSource,
  parts: readonly FilePart[],
  { start, state, endLine }: PlannedFile,
  scope: StepScope,
): Promise<Extent[]> {
  return closeAfter(await InputFile.open(path, scope, { bufferSize: options.bufferSize, cuts: true }), async (file) => {
    await inputsOf(scope)?.verify(file);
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
    // The whole file is the partitioned step's. While that is unfinished, the other parts may still be mended.
    if (!scope.step.partition) await finishBound(file, scope, endLine > state.line);
    return extents;
  });
}

/** Looks for the part at its planned offset, and shifted by the file's growth, which usually spares a full scan. */
async function findUnchanged(
  { path, options }: LineSource,
  part: FilePart,
  growth: number,
  scope: StepScope,
): Promise<Extent | undefined> {
  for (const offset of new Set([part.offset, Math.max(part.offset + growth, 0)])) {
    const isThere = await closeAfter(
      await InputFile.open(path, scope, { bufferSize: options.bufferSize, start: offset }),
      async (file) => {
        // The last line may have no line end, and so may grow with no change to the part's bytes.
        const endsRight = part.endLine < part.file.endLine || offset + part.size === file.size;
        if (!endsRight || (await leadAt(offset, file)) !== part.lead) return false;
        await file.consumeTo(offset + part.size, scope.signal);
        return file.position().hash === part.hash;
      },
    );
    if (isThere) return { ...part, offset };
  }
  return undefined;
}

async function leadAt(offset: number, { bytes }: InputFile): Promise<number> {
  const [lead, length] = [Buffer.alloc(2), Math.min(offset, 2)];
  if (length > 0) await bytes.read(lead.subarray(0, length), offset - length);
  return lead.readUInt16LE();
}

function extentFrom(offset: number, file: InputFile): Extent {
  return { offset, size: file.offset - offset, hash: file.cut().hash };
}

function cannotSplit(path: string, reason: string): JobDefinitionError {
  return new JobDefinitionError(`Cannot split ${shown(path)} into parts: ${reason}`);
}

function changedSincePlan(path: string, how: string): InputChangedError {
  return new InputChangedError(
    `${shown(path)} has changed since it was split into parts: ${how}. Restore it and run the job again. Between runs, a ` +
      "record that is not committed may be mended, or blanked to drop it, if every line keeps its number. For any " +
      "other change, undo what was written and run the job anew with a different identifying parameter.",
  );
}
