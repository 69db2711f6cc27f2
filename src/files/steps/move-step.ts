import { createHash } from "node:crypto";
import { constants, existsSync, type BigIntStats } from "node:fs";
import { copyFile, link, lstat, realpath, rename, rm, stat, utimes } from "node:fs/promises";
import { basename, dirname, join, sep } from "node:path";
import { repeat, tasklet, type Tasklet, type TaskletOptions } from "../../definition/tasklet.ts";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError, codeOf, InputChangedError, JobDefinitionError } from "../../errors/errors.ts";
import { blocksOf, ifThere, makeDirectory, syncDirectory, syncFile } from "../output/disk.ts";
import { StagingArea } from "../output/staging-area.ts";

export interface MoveOptions extends TaskletOptions {
  readonly from: string;
  /** The file's new path, or a directory if it ends in a slash or is one. Missing directories are made. */
  readonly to: string;
}

/** Which file was put in place, in the step's context. It differs from run to run, and a crash test passes over this prefix. */
const PLACED = "batchwright.placed";

/**
 * Moves a file, also to another file system. It appears whole, and never replaces a file with other content. The
 * original goes only after a commit has recorded that the new one is durable, so no kill can lose it.
 */
export function moveStep(name: string, { from, to, ...options }: MoveOptions): Tasklet {
  if (!from || !to || typeof from !== "string" || typeof to !== "string") {
    throw new JobDefinitionError(`moveStep("${name}") needs the paths \`from\` and \`to\`.`);
  }
  const run = async (scope: StepScope): Promise<unknown> => {
    const placed = scope.context.get<string>(PLACED);
    if (placed !== undefined) return removeOriginal(from, placed, scope);
    const isDirectory = to.endsWith("/") || to.endsWith(sep) || (await ifThere(stat(to)))?.isDirectory();
    const target = isDirectory ? join(to, basename(from)) : to;
    const original = await statsOf(from);
    if (!original) {
      if (!existsSync(target)) throw cannotMove(from, "there is no such file.");
      return scope.log.warn(`${from} is not there and ${target} is, so it is taken to have been moved.`);
    }
    await place(from, original, target, scope);
    scope.context.set(PLACED, identityOf(original));
    return repeat();
  };
  return tasklet(name, run, options);
}

async function place(from: string, original: BigIntStats, to: string, scope: StepScope): Promise<void> {
  if (!original.isFile()) throw cannotMove(from, "it is not a regular file.");
  const area = new StagingArea(to, scope.step.key);
  await makeDirectory(area.directory);
  await area.sweep(scope.step.epoch + 1, []);
  const isNew = !(await statsOf(to)) && ((await tryLink(from, to)) === "linked" || (await copy(from, to, area, scope)));
  if (!isNew) await checkSame(from, original, to, scope);
  await syncFile(to);
  await syncDirectory(area.directory);
  if (identityOf(await statsOf(from)) !== identityOf(original)) throw stillWritten(from);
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
async function copy(from: string, to: string, area: StagingArea, { step, signal }: StepScope): Promise<boolean> {
  const staged = area.path(step.epoch, 0);
  try {
    const before = await stat(from, { bigint: true });
    await copyFile(from, staged, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    if (identityOf(await statsOf(from)) !== identityOf(before)) throw stillWritten(from);
    await utimes(staged, before.atime, before.mtime);
    await syncFile(staged);
    signal.throwIfAborted();
    const outcome = await tryLink(staged, to);
    if (outcome !== "impossible") return outcome === "linked";
    // FAT and some network shares have no links.
    if (await statsOf(to)) return false;
    await rename(staged, to);
    return true;
  } finally {
    await rm(staged, { force: true });
  }
}

/** Accepts a file that is already at `to` if it has the same content, and will still be there once `from` is removed. */
async function checkSame(from: string, original: BigIntStats, to: string, { signal }: StepScope): Promise<void> {
  const found = await lstat(to, { bigint: true });
  if (found.dev === original.dev && found.ino === original.ino) {
    if (found.nlink > 1n && (await realpath(from)) !== (await realpath(to))) return;
    throw cannotMove(from, `${to} is the same file.`);
  }
  const mayBeSame = found.isFile() && found.size === original.size;
  if (mayBeSame && (await hashOf(from, signal)) === (await hashOf(to, signal))) return;
  throw new BatchError(
    "OUTPUT_EXISTS",
    `Cannot move ${from}: ${to} exists and is a different file. Move that away, or give \`to\` another name.`,
  );
}

async function removeOriginal(from: string, placed: string, { log }: StepScope): Promise<void> {
  const found = await statsOf(from);
  if (identityOf(found) === placed) await rm(from, { force: true });
  else if (found) log.warn(`${from} is no longer the file that was moved, so it is left where it is.`);
  await ifThere(syncDirectory(dirname(from)));
}

/** Tells a file from the next one that is delivered under its name. */
function identityOf(stats: BigIntStats | undefined): string | undefined {
  return stats && `${stats.ino}/${stats.size}/${stats.mtimeNs}`;
}

function statsOf(path: string): Promise<BigIntStats | undefined> {
  return ifThere(lstat(path, { bigint: true }));
}

async function hashOf(path: string, signal: AbortSignal): Promise<string> {
  const hash = createHash("sha256");
  for await (const block of blocksOf(path)) {
    signal.throwIfAborted();
    hash.update(block);
  }
  return hash.digest("hex");
}

function cannotMove(from: string, reason: string): BatchError {
  return new BatchError("FILE_UNMOVABLE", `Cannot move ${from}: ${reason}`);
}

function stillWritten(from: string): InputChangedError {
  return new InputChangedError(`${from} changed while it was being moved. Run the job again once it is complete.`);
}
