import { existsSync, fstatSync, statSync, type BigIntStats } from "node:fs";
import { lstat, realpath, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { codeOf } from "../errors/errors.ts";
import { versionOf } from "./local-disk.ts";
import type { LocalFile } from "./local-store.ts";
import { beside, isRemote, placeOf } from "./paths.ts";

// What only a disk can tell of an input: links, inodes, and what has become of a file that was open.

/** What tells a directory from others, whatever path a host has for it. It need not exist yet. */
export interface DirectoryIdentity {
  readonly place: string;
  /** Of the nearest directory on its path that exists. A URL needs none, since it means the same on every host. */
  readonly inode?: string;
  /** The names that follow that one. */
  readonly rest: readonly string[];
}

/** That of the directory which holds `file`. */
export async function identifyDirectory(file: string): Promise<DirectoryIdentity> {
  if (isRemote(file)) return { place: beside(placeOf(file), ""), rest: [] };
  const place = dirname(placeOf(file));
  const rest: string[] = [];
  let existing = place;
  for (; !existsSync(existing) && dirname(existing) !== existing; existing = dirname(existing))
    rest.unshift(basename(existing));
  return { place, inode: await inodeOf(existing), rest };
}

export async function isSameDirectory(own: DirectoryIdentity, wanted: DirectoryIdentity): Promise<boolean> {
  if (own.place === wanted.place || own.inode === undefined) return own.place === wanted.place;
  const above = join(own.place, ...wanted.rest.map(() => ".."));
  return join(above, ...wanted.rest) === own.place && existsSync(above) && (await inodeOf(above)) === wanted.inode;
}

async function inodeOf(path: string): Promise<string> {
  return String((await stat(path, { bigint: true })).ino);
}

export function isOnDisk(path: string): boolean {
  return existsSync(path);
}

/** Whether nothing has the name. A link that leads nowhere, or a folder that cannot be searched, is a fault instead. */
export async function isMissingFromDisk(path: string): Promise<boolean> {
  const code = await lstat(path).then(() => undefined, codeOf);
  if (code !== "ENOENT") return false;
  return existsSync(dirname(path)) || isMissingFromDisk(dirname(path));
}

/** As {@link placeOf}, but a link at the name is followed too. It rejects if the file is not there. */
export function realPlaceOf(path: string): Promise<string> {
  return realpath(path);
}

export interface FileState {
  readonly size: number;
  readonly version: string;
}

/** How an open file stands now. It is synchronous, since a turn of the event loop costs more than the call. */
export function stateOfOpen({ handle }: LocalFile): FileState {
  return stateOf(fstatSync(handle.fd, { bigint: true }));
}

/** How a file that has been closed stands now, if it still has its name. */
export function stateOfClosed({ path, stats }: LocalFile): FileState | undefined {
  const found = statSync(path, { bigint: true, throwIfNoEntry: false });
  return found?.ino === stats.ino && found.birthtimeNs === stats.birthtimeNs ? stateOf(found) : undefined;
}

function stateOf(stats: BigIntStats): FileState {
  return { size: Number(stats.size), version: versionOf(stats) };
}
