import type { ContextEntries } from "../../domain/execution-context.ts";
import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { MAX_PARTITIONS, numbered, type Partitioner } from "../../item/partitioner.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
import { checkCount } from "../../values/option-checks.ts";
import { type FilePosition, openReader, sourceOf } from "../input/file-reader.ts";
import { InputFile } from "../input/input-file.ts";
import { namesMany } from "../input/many-files-reader.ts";
import { isLineFormat, type LineState } from "../lines/line-format.ts";
import { checkOptionNames } from "../option-names.ts";
import {
  cannotSplit,
  changedSincePlan,
  type Extent,
  type FilePart,
  findParts,
  findUnchanged,
  type LineSource,
  planParts,
  stampOf,
} from "./part-plan.ts";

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
 * Divides the file of a CSV, JSON Lines, fixed-width or regex reader into parts of about one size, between records.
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
      if (namesMany(source.path)) throw notOneFile(source.path);
      return numbered(await planParts(source, options.parts, scope));
    },
    verify: (partitions, scope) => verifyParts(source, partitions, scope),
    reader(part) {
      if (part?.kind !== "file part" || part.path !== source.path) {
        throw new JobDefinitionError(
          `The reader of a part of ${source.path} needs the values that this strategy planned for it. If the path has ` +
            "changed since the plan was made, change it back, or run the job anew with a different identifying parameter.",
        );
      }
      // The cast holds because the part's reader has the format and the schema of `reader`.
      return partReader(source, part) as ItemReader<Item>;
    },
  };
}

function lineSourceOf(reader: ItemReader<unknown>): LineSource {
  const source = sourceOf(reader);
  if (!source) {
    throw new JobDefinitionError(
      "fileParts takes a reader as csvReader, jsonLinesReader, fixedWidthReader or regexReader gives it, as in " +
        "fileParts(csvReader(path, { fields })).",
    );
  }
  const { path, options, format } = source;
  if (typeof path !== "string") throw notOneFile(path.join(", "));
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

    async open(position, scope) {
      const { offset, size, hash } = await locate(source, part, scope);
      return closeOnError(await InputFile.open(path, options.bufferSize, offset), async (file) => {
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
      });
    },

    async changedInput(position, scope) {
      if ([undefined, part.file.stamp].includes(await stampOf(path))) return undefined;
      const found = await findParts(source, [part], part.file, scope).catch(() => undefined);
      return found?.[0]?.hash === position.hash ? undefined : path;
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
  const extents =
    (await stampOf(source.path)) === planned.stamp ? parts : await findParts(source, parts, planned, scope);
  for (const [at, { values, context }] of partitions.entries()) {
    if (context && (context.get(READ_AS) ?? values.hash) !== extents[at]?.hash) throw committed(values, values.endLine);
  }
}

async function locate(source: LineSource, part: FilePart, scope: StepScope): Promise<Extent> {
  const unchanged = await findUnchanged(source, part, scope.signal);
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
