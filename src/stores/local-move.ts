import { constants, type BigIntStats } from "node:fs";
import { copyFile, link, lstat, realpath, rename, rm, stat, utimes } from "node:fs/promises";
import { dirname } from "node:path";
import { codeOf } from "../errors/errors.ts";
import { digestOfFile } from "./inputs.ts";
import { ifThere, syncDirectory, syncFile } from "./local-disk.ts";
import { cannotMove, cannotPutBack, stillWritten, targetDiffers } from "./move-errors.ts";
import { placeOf } from "./paths.ts";
import { asideName } from "./staged-names.ts";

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

/** Resolves to those that have changed since they were placed, and so are left. */
export async function removeOriginals(
  placed: readonly (readonly [from: string, identity: string])[],
): Promise<string[]> {
  const changed: string[] = [];
  for (const [from, identity] of placed) {
    // A process may be frozen between a look and a removal, so the last look is under a name that no sender uses.
    const [aside, found] = [asideName(from, identity), await identityAt(from)];
    if (found === identity) await ifThere(rename(from, aside));
    const taken = (await identityAt(aside)) ?? identity;
    if (taken !== identity && !(await giveName(aside, from)) && (await identityAt(from)) !== taken)
      throw cannotPutBack(aside, from);
    await rm(aside, { force: true });
    if (taken !== identity || (found && found !== identity)) changed.push(from);
  }
  for (const directory of new Set(placed.map(([from]) => dirname(from)))) await ifThere(syncDirectory(directory));
  return changed;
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
