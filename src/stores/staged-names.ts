import { hash, randomUUID } from "node:crypto";
import type { Stager } from "./file-store.ts";
import { beside, nameOf, parseRemote } from "./paths.ts";

// The output's own name is left out, so that no consumer's pattern for it can match.

/** Tells apart one owner's files for different folders, where all are staged in one. */
export function inFolder(path: string, { owner, epoch }: Stager): Stager {
  return { owner: `${owner} ${parseRemote(beside(path, "")).name}`, epoch };
}

/** What all the names of one owner start with. */
export function stagedPrefix(owner: string): string {
  return `.batchwright-${hash("sha256", owner, "hex").slice(0, 24)}-`;
}

/** A name that no other attempt has, so that a process which wakes after a takeover writes only to files of its own. */
export function stagedName({ owner, epoch }: Stager): string {
  return `${stagedPrefix(owner)}${epoch}.${randomUUID()}`;
}

/** The name of a holding folder. It is the same on every repeat in an epoch, so a successor finds it without a listing. */
export function holdingName(path: string, { owner, epoch }: Stager): string {
  return `${stagedPrefix(owner)}${epoch}.${hash("sha256", nameOf(path), "hex").slice(0, 24)}.holding`;
}

export function isHoldingName(name: string): boolean {
  return name.endsWith(".holding");
}

/** Whether the owner made this name in an earlier epoch. */
export function isStagedBefore(name: string, { owner, epoch }: Stager): boolean {
  const prefix = stagedPrefix(owner);
  return name.startsWith(prefix) && parseInt(name.slice(prefix.length)) < epoch;
}

/**
 * A staged file that is gone has been published, or swept away with other hidden files. Its witness tells which: that is
 * made first and named alike, so a sweep takes it too, and a consumer of the published file does not.
 */
export function witnessOf(staged: string): string {
  return `${staged}.witness`;
}

export const WITNESS_TEXT = "Batchwright is delivering a file to this folder, and will then remove this one.\n";

/** Those of a folder's names that the owner made in earlier epochs. A witness comes before its file, and so never outlasts it. */
export function stagedBefore(names: readonly string[], stager: Stager): string[] {
  return names.filter((name) => isStagedBefore(name, stager)).sort((a, b) => b.length - a.length);
}

/** The hidden name that a file is given just before it is removed. It is the same on every repeat with the same `identity`. */
export function asideName(path: string, identity: string): string {
  return beside(path, `${stagedPrefix(`${nameOf(path)} ${identity}`)}removed`);
}
