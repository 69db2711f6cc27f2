import { codeOf } from "../../../errors/errors.ts";
import type { FileEntry, FileStore } from "../../../stores/file-store.ts";
import { cannotPutBack } from "../../../stores/move-errors.ts";
import { asideName } from "../../../stores/staged-names.ts";

/** A file as it was when its copy was made. */
export type Original = Pick<FileEntry, "path" | "version" | "size" | "modified">;

/**
 * Removes an original that has just been seen, and resolves to false if another file has taken its name since. A process
 * may be frozen for hours after that look, so the removal is conditional, or follows a rename to a name that no sender uses.
 */
export async function removeOriginal(store: FileStore, original: Original): Promise<boolean> {
  if (store.removeVersion) return store.removeVersion(original);
  const refusal = await store.move?.(original, asideName(original.path, original.version)).then(
    () => undefined,
    (error: unknown) => {
      const code = codeOf(error) ?? "";
      if (["INPUT_CHANGED", "FILE_UNREADABLE", "STORE_REFUSED"].includes(code)) return code;
      throw error;
    },
  );
  // Some partners let a file be removed, and not renamed.
  if (!store.move || refusal === "STORE_REFUSED") await store.remove([original.path]);
  return (await finishRemoval(store, original)) && refusal !== "INPUT_CHANGED";
}

/** Removes the original if it has been renamed aside. Another file there gets its name back, and the result is false. */
export async function finishRemoval(store: FileStore, { path, version, size, modified }: Original): Promise<boolean> {
  const aside = store.move && !store.removeVersion ? await store.stat(asideName(path, version)) : undefined;
  if (!aside) return true;
  // A rename may change the version.
  const isOriginal = aside.size === size && aside.modified === modified;
  if (isOriginal) await store.remove([aside.path]);
  else {
    await store.move?.(aside, path).catch((error: unknown) => {
      throw codeOf(error) === "OUTPUT_EXISTS" ? cannotPutBack(aside.path, path) : error;
    });
  }
  return isOriginal;
}
