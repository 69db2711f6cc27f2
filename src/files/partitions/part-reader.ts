import type { ContextEntries } from "../../domain/execution-context.ts";
import type { StepScope } from "../../domain/scope.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { openReader, type FilePosition } from "../input/file-reader.ts";
import { InputFile } from "../input/input-file.ts";
import type { LineState } from "../lines/line-format.ts";
import {
  changedSincePlan,
  findParts,
  findUnchanged,
  stampOf,
  type Extent,
  type FilePart,
  type LineSource,
} from "./part-plan.ts";

/** In a partition's context: the hash of its part as it reads it, which a mended record makes differ from the plan's. */
const READ_AS = "batchwright.part-hash";

/** Reads one part. A position's offset and hash count from the part's start, since that may move. */
export function partReader(source: LineSource, part: FilePart): ItemReader<unknown, FilePosition<LineState<unknown>>> {
  const { path, options, format } = source;
  return {
    kind: `part of ${format.kind}`,

    async open(position, scope) {
      const { offset, size, hash } = await locate(source, part, scope);
      const file = await InputFile.open(path, options.bufferSize, offset);
      try {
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
      } catch (error) {
        await file.close();
        throw error;
      }
    },

    async changedInput(position, scope) {
      if ([undefined, part.file.stamp].includes(await stampOf(path))) return undefined;
      const found = await findParts(source, [part], part.file, scope).catch(() => undefined);
      return found?.[0]?.hash === position.hash ? undefined : path;
    },
  };
}

/** Refuses a file in which a part that has completed is no longer what was read. The others check themselves. */
export async function verifyParts(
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
