import type { StepScope } from "../../domain/scope.ts";
import {
  UndoConflictError,
  type FileContent,
  type FileEntry,
  type MoveEntry,
  type UndoConflict,
} from "../../domain/undo.ts";
import { BatchError, codeOf } from "../../errors/errors.ts";
import { checkpointKey } from "../../repository/checkpoints/checkpoint.ts";
import type { Stores } from "../../stores/file-store.ts";
import { isSameServer, withCredentials } from "../../stores/inputs.ts";
import { isRemote } from "../../stores/paths.ts";
import { storeOf } from "../../stores/store-of.ts";
import { isSame } from "../output/disk.ts";
import { blocksAt, contentOf } from "./file-records.ts";

/** How a step reaches its files: its job's stores, and its own paths, which may hold credentials. */
export interface FileAccess {
  readonly stores: Stores | undefined;
  readonly paths: readonly string[];
}

export interface FoundFile extends FileContent {
  readonly version: string;
}

/** What is to be done about an entry. A file that is `gone` may have been collected, and cannot be called back. */
export type FileVerdict =
  | { readonly action: "none" | "withdraw" | "restore" | "return"; readonly place: string }
  | { readonly action: "gone"; readonly place: string }
  | ({ readonly action: "conflict" } & UndoConflict);

export async function fileAt(place: string, access: FileAccess): Promise<FoundFile | undefined> {
  const path = withCredentials(place, access.paths);
  const entry = await storeOf(path, access).stat(path);
  return entry && { ...(await contentOf(path, access)), version: entry.version };
}

/** `at` says what is at a place. The verdict is right whether the change was made, half made, or never made. */
export async function judge(
  entry: FileEntry,
  at: (place: string) => Promise<FileContent | undefined>,
): Promise<FileVerdict> {
  const { place } = entry;
  const now = await at(place);
  const conflict = (where: string, reason: string): FileVerdict => ({
    action: "conflict",
    place: where,
    key: null,
    reason,
  });
  if (entry.kind === "output") {
    const { before, after } = entry;
    if (isSame(now, before)) return { action: "none", place };
    if (after ? isSame(now, after) : !now) return { action: before ? "restore" : "withdraw", place };
    return now ? conflict(place, "has been changed since") : { action: "gone", place };
  }
  const { to, content, wasThere } = entry;
  const moved = await at(to);
  if (isSame(now, content)) return { action: isSame(moved, content) && !wasThere ? "withdraw" : "none", place: to };
  if (!moved) return { action: "gone", place: to };
  if (!isSame(moved, content)) return conflict(to, "has been changed since");
  return now ? conflict(place, `is another file now, so ${to} cannot return there`) : { action: "return", place };
}

export function describeGone(place: string): string {
  return `${place} is no longer there. If somebody has collected it, it cannot be called back.`;
}

/** Takes an entry back. It can be repeated after a kill. `copy` gives the file that an output replaced. */
export async function revertFile(
  entry: FileEntry,
  access: FileAccess,
  copy: () => AsyncIterable<Uint8Array>,
  { step, log, signal }: StepScope,
): Promise<void> {
  const found = new Map<string, FoundFile | undefined>();
  const verdict = await judge(entry, async (place) => found.set(place, await fileAt(place, access)).get(place));
  const pathOf = (place: string): string => withCredentials(place, access.paths);
  const stager = { owner: checkpointKey(step.key, entry.place), epoch: step.epoch };
  const changed = (place: string): Error =>
    new UndoConflictError({ place, key: null, reason: "has just been changed" });

  /** Reading a file, or staging another, takes long enough for somebody to replace it. */
  async function requireUnchanged(place: string): Promise<void> {
    const path = pathOf(place);
    if ((await storeOf(path, access).stat(path))?.version !== found.get(place)?.version) throw changed(place);
  }

  async function remove(place: string): Promise<void> {
    const [path, version = ""] = [pathOf(place), found.get(place)?.version];
    const store = storeOf(path, access);
    if (store.removeVersion) {
      if (!(await store.removeVersion({ path, version }))) throw changed(place);
    } else {
      await requireUnchanged(place);
      await store.remove([path]);
    }
  }

  async function put(place: string, blocks: AsyncIterable<Uint8Array>, { size }: FileContent): Promise<void> {
    const path = pathOf(place);
    const store = storeOf(path, access);
    try {
      const seal = await store.stage(path, blocks, { ...stager, size, mode: entry.mode, signal });
      if (seal.size !== size) throw new BatchError("UNDO_REFUSED", `The copy of ${place} is not whole.`);
      await requireUnchanged(place);
      const outcome = await store.publish(path, seal, { overwrite: found.get(place) !== undefined });
      if (outcome === "lost")
        throw new BatchError("UNDO_REFUSED", `The staged copy of ${place} has vanished. Undo again.`);
    } finally {
      await store.discard(path, { ...stager, epoch: step.epoch + 1 });
    }
  }

  async function moveBack({ place, to, content, wasThere }: MoveEntry): Promise<void> {
    const [home, away] = [pathOf(place), pathOf(to)];
    const store = storeOf(away, access);
    if (store.move && !wasThere && store === storeOf(home, access) && (!isRemote(home) || isSameServer(home, away))) {
      try {
        return await store.move({ path: away, version: found.get(to)?.version ?? "" }, home);
      } catch (error) {
        if (codeOf(error) !== "EXDEV") throw error;
      }
    }
    await put(place, blocksAt(away, access), content);
    if (!wasThere) await remove(to);
  }

  if (verdict.action === "conflict") throw new UndoConflictError(verdict);
  if (verdict.action === "gone") log.warn(describeGone(verdict.place));
  if (verdict.action === "withdraw") await remove(verdict.place);
  if (verdict.action === "restore" && entry.kind === "output" && entry.before)
    await put(entry.place, copy(), entry.before);
  if (verdict.action === "return" && entry.kind === "move") await moveBack(entry);
  // A kill may have come between publishing a copy and tidying up after it.
  if (verdict.action !== "gone" && step.epoch > 1)
    await storeOf(pathOf(entry.place), access).discard(pathOf(entry.place), stager);
}
