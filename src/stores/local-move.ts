import { constants, type BigIntStats } from "node:fs";
import { copyFile, link, lstat, mkdir, realpath, rename, rm, rmdir, stat, utimes } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { codeOf } from "../errors/errors.ts";
import { groupBy } from "../values/group-by.ts";
import type { Stager } from "./file-store.ts";
import { digestOfFile } from "./inputs.ts";
import { ifThere, syncDirectory, syncFile } from "./local-disk.ts";
import { cannotMove, cannotPutBack, stillWritten, targetDiffers } from "./move-errors.ts";
import { placeOf } from "./paths.ts";
import { asideName, holdingName } from "./staged-names.ts";

// A move on the local disk, in two halves with a commit between them. It keeps the file's permissions and times.

export interface Original {
  readonly from: string;
  readonly stats: BigIntStats;
}

export async function findOriginal(from: string): Promise<Original | undefined> {
  const stats = await statsOf(from);
  return stats && { from, stats };
}

/** If `to` is a second name of the original, what removes that. */
export async function unlinkerOf({ from, stats }: Original, to: string): Promise<(() => Promise<void>) | undefined> {
  const isLinked = identityOf(stats) === (await identityAt(to)) && placeOf(to) !== placeOf(from);
  return isLinked ? () => rm(to) : undefined;
}

/** Gives the file the name `to` as well, and resolves to its identity. A copy is built at `staged`. The caller syncs the directory. */
export async function linkOrCopy(
  { from, stats }: Original,
  to: string,
  staged: string,
  signal: AbortSignal,
): Promise<string> {
  signal.throwIfAborted();
  if (!stats.isFile()) throw cannotMove(from, "it is not a regular file.");
  if ((await identityAt(from)) !== identityOf(stats)) throw stillWritten(from);
  const isNew =
    !(await statsOf(to)) && ((await tryLink(from, to)) === "linked" || (await copy(from, to, staged, signal)));
  if (!isNew) await checkSame(from, stats, to);
  await syncFile(to);
  if ((await identityAt(from)) !== identityOf(stats)) throw stillWritten(from);
  return identityOf(stats);
}

/** Unlike a rename, a link fails if the name is taken. */
async function tryLink(from: string, to: string): Promise<"linked" | "taken" | "impossible"> {
  try {
    await link(from, to);
    return "linked";
  } catch (error) {
    const code = codeOf(error) ?? "";
    if (code === "EEXIST") return "taken";
    if (["EXDEV", "EPERM", "ENOTSUP", "ENOSYS", "EMLINK", "EISDIR"].includes(code)) return "impossible";
    throw error;
  }
}

/** Returns false if the name was taken meanwhile. */
async function copy(from: string, to: string, staged: string, signal: AbortSignal): Promise<boolean> {
  try {
    const before = await stat(from, { bigint: true });
    await copyFile(from, staged, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    if ((await identityAt(from)) !== identityOf(before)) throw stillWritten(from);
    await utimes(staged, before.atime, before.mtime);
    await syncFile(staged);
    signal.throwIfAborted();
    return await giveName(staged, to);
  } finally {
    await rm(staged, { force: true });
  }
}

/** Returns false if the name is taken. The file may keep its old name too. */
async function giveName(file: string, name: string): Promise<boolean> {
  const outcome = await tryLink(file, name);
  if (outcome !== "impossible") return outcome === "linked";
  // FAT and some network shares have no links.
  if (await statsOf(name)) return false;
  await rename(file, name);
  return true;
}

/** Accepts a file that is already at `to` if it has the same content, and will still be there once `from` is removed. */
async function checkSame(from: string, original: BigIntStats, to: string): Promise<void> {
  const found = await lstat(to, { bigint: true });
  if (found.dev === original.dev && found.ino === original.ino) {
    if (found.nlink > 1n && (await realpath(from)) !== (await realpath(to))) return;
    throw cannotMove(from, `${to} is the same file.`);
  }
  const size = Number(original.size);
  const mayBeSame = found.isFile() && found.size === original.size;
  if (mayBeSame && (await digestOfFile(from, {}, size)) === (await digestOfFile(to, {}, size))) return;
  throw targetDiffers(from, to);
}

type Placed = readonly [from: string, identity: string];

/**
 * Resolves to those that have changed since they were placed, and so are left. A process may be frozen between a look and a
 * removal. So each file leaves through a folder of its epoch's, which a successor first removes, and is looked at again there.
 * `fence` throws if this process has been replaced.
 */
export async function removeOriginals(
  placed: readonly Placed[],
  { owner, epoch }: Stager,
  fence: () => Promise<void>,
): Promise<string[]> {
  const changed = new Set<string>();
  for (const [directory, files] of groupBy(placed, ([from]) => dirname(from))) {
    const folderOf = (each: number): string => join(directory, holdingName(directory, { owner, epoch: each }));
    const settle = async (folder: string, [from, identity]: Placed): Promise<void> => {
      if (await putBackOrRemove(hiddenIn(folder, from, identity), from, identity)) changed.add(from);
    };
    for (let each = 0; each <= epoch; each++) {
      // Its owner may wake, and take a file meanwhile.
      for (let tries = 0; !(await removeFolder(folderOf(each))); tries++) {
        if (tries > files.length) throw cannotMove(directory, `other files are in ${folderOf(each)}. Take them out.`);
        for (const file of files) await settle(folderOf(each), file);
      }
    }
    // A full disk, which a move may be there to clear, has no room for a folder.
    const folder = await mkdir(folderOf(epoch)).then(
      () => folderOf(epoch),
      () => directory,
    );
    try {
      await fence();
      for (const file of files) {
        const [from, identity] = file;
        const found = await identityAt(from);
        if (found === identity) await ifThere(rename(from, hiddenIn(folder, from, identity)));
        else if (found) changed.add(from);
        for (const each of new Set([folder, directory])) await settle(each, file);
      }
    } finally {
      await removeFolder(folderOf(epoch));
    }
    await ifThere(syncDirectory(directory));
  }
  return [...changed];
}

function hiddenIn(folder: string, from: string, identity: string): string {
  return join(folder, basename(asideName(from, identity)));
}

/** Removes the file at `hidden` if it is the original. Any other gets its name back, and then this resolves to true. */
async function putBackOrRemove(hidden: string, from: string, identity: string): Promise<boolean> {
  const taken = await identityAt(hidden);
  if (!taken) return false;
  if (taken !== identity && (await ifThere(giveName(hidden, from))) === false && (await identityAt(from)) !== taken)
    throw cannotPutBack(hidden, from);
  await rm(hidden, { force: true });
  return taken !== identity;
}

/** Resolves to false if it is not empty. */
async function removeFolder(folder: string): Promise<boolean> {
  try {
    if (await statsOf(folder)) await ifThere(rmdir(folder));
    return true;
  } catch (error) {
    if (["ENOTEMPTY", "EEXIST"].includes(codeOf(error) ?? "")) return false;
    throw error;
  }
}

/** Tells a file from the next one that is delivered under its name. */
function identityOf({ ino, size, mtimeNs }: BigIntStats): string {
  return `${ino}/${size}/${mtimeNs}`;
}

async function identityAt(path: string): Promise<string | undefined> {
  const stats = await statsOf(path);
  return stats && identityOf(stats);
}

function statsOf(path: string): Promise<BigIntStats | undefined> {
  return ifThere(lstat(path, { bigint: true }));
}
