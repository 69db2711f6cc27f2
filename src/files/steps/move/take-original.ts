import { codeOf } from "../../../errors/errors.ts";
import type { FileEntry, FileStore, HoldingFolder } from "../../../stores/file-store.ts";
import { cannotMove, cannotPutBack } from "../../../stores/move-errors.ts";
import { shown } from "../../../stores/paths.ts";
import { asideName } from "../../../stores/staged-names.ts";

// A process may be frozen for hours between its last look at an original and the request that takes it. So that request is
// conditional, or it only renames the file to where no sender writes, and the file is looked at again there.

/** A file as it was when its move was prepared. */
export type Original = Pick<FileEntry, "path" | "version" | "size" | "modified">;

/** An original that is to be removed, or renamed `to` another path in its store. */
export interface Taking {
  readonly store: FileStore;
  readonly original: Original;
  readonly to: string | undefined;
}

/**
 * Takes an original that has just been seen, and resolves to false if another file has had its name since. `fence` throws
 * if this process has been replaced.
 */
export async function takeOriginal(
  taking: Taking,
  folder: HoldingFolder | undefined,
  fence: () => Promise<void>,
): Promise<boolean> {
  if (folder && (await folder.make())) {
    await fence().catch(async (error: unknown) => {
      await folder.remove();
      throw error;
    });
    const isAllowed = await folder.take();
    const isOriginal = await closeHolding(taking, folder);
    if (isAllowed) return isOriginal;
  }
  await fence();
  const { store, original, to } = taking;
  if (store.removeVersion && to === undefined) return store.removeVersion(original);
  const aside = asideName(original.path, original.version);
  const refusal = await refusalOf(store.move?.(original, aside), ["INPUT_CHANGED", "FILE_UNREADABLE", "STORE_REFUSED"]);
  if (refusal === "STORE_REFUSED") {
    throw cannotMove(
      original.path,
      "the server does not let it be renamed to a hidden name, without which the next delivery could be taken in its place. " +
        "Have the account allowed to rename files there, or take this one away yourself, and run the job again.",
    );
  }
  if (!store.move) await dispose(taking, original);
  return (await settle(taking, aside)) !== "put back" && refusal !== "INPUT_CHANGED";
}

/** Completes what earlier attempts have begun. Those that had one of the `folders` can take nothing afterwards. */
export async function finishTaking(taking: Taking, folders: readonly HoldingFolder[]): Promise<void> {
  const { store, original } = taking;
  for (const folder of folders) await closeHolding(taking, folder);
  if (store.move) await settle(taking, asideName(original.path, original.version));
}

/** Empties and removes the folder, and resolves to false if it held another file than the original. */
async function closeHolding(taking: Taking, folder: HoldingFolder): Promise<boolean> {
  const outcomes = [await settle(taking, folder.path)];
  // Its owner may have woken, and taken a file just now.
  if (!(await folder.remove())) {
    outcomes.push(await settle(taking, folder.path));
    if (!(await folder.remove()))
      throw cannotMove(taking.original.path, `other files are beside ${shown(folder.path)}. Take them out.`);
  }
  return !outcomes.includes("put back");
}

/** Disposes of the file at `hidden` if it is the original. Any other gets its name back, and so does one that cannot go. */
async function settle(taking: Taking, hidden: string): Promise<"none" | "taken" | "put back"> {
  const { store, original } = taking;
  const found = await store.stat(hidden);
  if (!found) return "none";
  const putBack = async (): Promise<"put back"> => {
    const refusal = await refusalOf(store.move?.(found, original.path), ["OUTPUT_EXISTS", "FILE_UNREADABLE"]);
    if (refusal === "OUTPUT_EXISTS") throw cannotPutBack(hidden, original.path);
    return "put back";
  };
  // A rename may change the version.
  if (found.size !== original.size || found.modified !== original.modified) return putBack();
  try {
    await refusalOf(dispose(taking, found), ["FILE_UNREADABLE"]);
    return "taken";
  } catch (error) {
    if (["OUTPUT_EXISTS", "STORE_REFUSED"].includes(codeOf(error) ?? "")) await putBack();
    throw error;
  }
}

async function dispose({ store, original, to }: Taking, file: Original): Promise<void> {
  if (to === undefined) return store.remove([file.path]);
  if (!store.move) throw cannotMove(original.path, "its store can no longer rename a file.");
  return store.move(file, to);
}

/** The code with which `call` rejects, if it is one of `codes`. */
async function refusalOf(call: Promise<void> | undefined, codes: readonly string[]): Promise<string | undefined> {
  return call?.then(
    () => undefined,
    (error: unknown) => codes.find((code) => code === codeOf(error)) ?? Promise.reject(error),
  );
}
