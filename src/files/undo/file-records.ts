import type { StepScope } from "../../domain/scope.ts";
import type { FileContent, UndoRecord } from "../../domain/undo.ts";
import { blocksIn } from "../../stores/digest.ts";
import { statOf } from "../../stores/local-disk.ts";
import { isRemote, placeOf } from "../../stores/paths.ts";
import { storeOf, type StoreHolder } from "../../stores/store-of.ts";
import { extend, NO_CONTENT } from "../output/disk.ts";

// A file cannot change in a transaction, so it is recorded first. An undo then goes by what it finds.

/** Records that the file at `path` is about to get other content, or none. A copy is kept of the one that is there. */
export function recordOutput(
  record: UndoRecord,
  path: string,
  after: FileContent | undefined,
  scope: StepScope,
): Promise<void> {
  const place = placeOf(path);
  return record.addFile(place, async (keep) => {
    let before: FileContent | undefined;
    async function* measured(): AsyncGenerator<Uint8Array> {
      before = NO_CONTENT;
      for await (const block of blocksAt(path, scope)) {
        before = extend(before, block);
        yield block;
      }
    }
    if (await storeOf(path, scope).stat(path)) await keep(measured());
    return {
      kind: "output",
      place,
      before,
      after: after && { size: after.size, crc: after.crc },
      mode: await modeOf(path),
    };
  });
}

export function recordMove(record: UndoRecord, from: string, to: string, scope: StepScope): Promise<void> {
  const place = placeOf(from);
  return record.addFile(place, async () => ({
    kind: "move",
    place,
    to: placeOf(to),
    content: await contentOf(from, scope),
    wasThere: (await storeOf(to, scope).stat(to)) !== undefined,
    mode: await modeOf(from),
  }));
}

async function modeOf(path: string): Promise<number | undefined> {
  const stats = isRemote(path) ? undefined : await statOf(path);
  return stats && stats.mode & 0o777;
}

export async function* blocksAt(path: string, holder: StoreHolder): AsyncGenerator<Uint8Array> {
  const file = await storeOf(path, holder).open(path);
  try {
    yield* blocksIn(file);
  } finally {
    await file.close();
  }
}

export async function contentOf(path: string, holder: StoreHolder): Promise<FileContent> {
  let content = NO_CONTENT;
  for await (const block of blocksAt(path, holder)) content = extend(content, block);
  return content;
}
