import { createHash } from "node:crypto";
import { deflateSync, inflateSync } from "node:zlib";
import { inputsOf, type OpenedInput } from "../../domain/inputs.ts";
import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Batch, ItemReader, OpenReader } from "../../item/item-reader.ts";
import { after, closeAfter, type Awaitable } from "../../runtime/awaitable.ts";
import { expand, findFile, isMissing, namesMany, withCredentials } from "../../stores/inputs.ts";
import { nameOf, placeOf, shown } from "../../stores/paths.ts";
import { finishBound, openBound } from "./bound-file.ts";
import { consumedInputChanged } from "./input-errors.ts";
import { InputFile, type BytePosition } from "./input-file.ts";
import { filesToRead } from "./input-list.ts";

/** The files that are read to their end. */
interface Finished {
  /** How many they are, and one hash of all their hashes. */
  readonly done: number;
  readonly hash: string;
  /** One hash of their versions, if each has one in its position. While that holds, none has to be read again. */
  readonly versions?: string | undefined;
}

interface ManyFilesPosition extends Finished {
  /** The list as it was at the first start. It is stored with every commit, so it is deflated: JSON, then base64. */
  readonly files: string;
  readonly current: BytePosition | undefined;
}

const NONE: Finished = { done: 0, hash: "" };

type Position = BytePosition | ManyFilesPosition;

type ReaderOf<Item> = (path: string) => ItemReader<Item, BytePosition>;

/** Reads what `path` names: one file, or those of a glob or a list, one after another. */
export function manyFilesReader<Item>(
  path: string | readonly string[],
  options: { readonly allowNoFiles?: boolean | undefined },
  kind: string,
  readerOf: ReaderOf<Item>,
): ItemReader<Item, Position> {
  const paths = [path].flat();
  const name = paths.join(", ");
  const filesIn = ({ files }: ManyFilesPosition): string[] => unpack(files).map((file) => withCredentials(file, paths));
  const open = async (position: Position | undefined, scope: StepScope): Promise<OpenReader<Item, Position>> => {
    const listed = position ? [] : await filesToRead(path, options, scope);
    // Once a step has begun, its position says whether the path was a glob, whatever is there by now.
    if (position ? !("files" in position) : listed.length === 1 && !(await namesMany(path, scope))) {
      checkOwnShare([name], scope);
      return readerOf(name).open(position as BytePosition | undefined, scope);
    }
    const start = (position as ManyFilesPosition | undefined) ?? firstPosition(listed);
    const files = filesIn(start);
    checkOwnShare(files, scope);
    await inputsOf(scope)?.usesOf(files.map(placeOf));
    const finished = await verifyFinished(files.slice(0, start.done), start, scope);
    const first = files[start.done];
    const current = first === undefined ? undefined : await readerOf(first).open(start.current, scope);
    return openMany(files, { ...start, ...finished }, current, (next) => readerOf(next).open(undefined, scope));
  };
  return {
    kind,
    inputs: paths,
    // Without directories, since a restart may find the same files somewhere else.
    source: paths.map(nameOf).join(", "),

    async open(position, scope) {
      const reader = await open(position, scope);
      // A reader that has been closed may never be opened again, as in a sequence, and so could not record its files then.
      return { ...reader, close: () => (inputsOf(scope)?.flush(), reader.close?.()) };
    },

    async changedInput(position, scope) {
      if (!("files" in position)) {
        return (await hasChanged([name], plus(NONE, position), scope)) ? shown(name) : undefined;
      }
      const read = filesIn(position);
      const known = new Set(read.map(shown));
      for (const file of typeof path === "string" ? await expand(path, scope) : path) {
        if (!known.has(shown(file)) && !(await isMissing(file, scope))) return shown(file);
      }
      const isChanged = position.current && (await hasChanged(read, plus(position, position.current), scope));
      return isChanged ? paths.map(shown).join(", ") : undefined;
    },
  };
}

function openMany<Item>(
  files: readonly string[],
  start: ManyFilesPosition,
  first: OpenReader<Item, BytePosition> | undefined,
  open: (path: string) => Awaitable<OpenReader<Item, BytePosition>>,
): OpenReader<Item, ManyFilesPosition> {
  const { files: list, current: _, ...rest } = start;
  let finished: Finished = rest;
  let current = first;
  const readNextFile = async (limit: number): Promise<Batch<Item> | null> => {
    for (let next = files[finished.done + 1]; current && next !== undefined; next = files[finished.done + 1]) {
      const ended = current;
      current = await open(next);
      finished = plus(finished, ended.position());
      await ended.close?.();
      const batch = await current.read(limit);
      if (batch) return batch;
    }
    return null;
  };
  return {
    read: (limit) => after(current?.read(limit), (batch) => batch ?? readNextFile(limit)),
    position: () => ({ files: list, ...finished, current: current?.position() }),
    progress: () => (finished.done + (current?.progress?.() ?? 1)) / Math.max(files.length, 1),
    close: () => current?.close?.(),
  };
}

function firstPosition(listed: readonly string[]): ManyFilesPosition {
  const files = deflateSync(JSON.stringify(listed.map(shown))).toString("base64");
  return { files, ...NONE, current: undefined };
}

function unpack(files: string): string[] {
  return JSON.parse(inflateSync(Buffer.from(files, "base64")).toString()) as string[];
}

function chain(earlier: string, next: string): string {
  return createHash("sha256").update(earlier).update(next).digest().toString("base64url", 0, 16);
}

function plus({ done, hash, versions }: Finished, end: BytePosition): Finished {
  const isVersioned = end.version !== undefined && (done === 0 || versions !== undefined);
  return {
    done: done + 1,
    hash: chain(hash, end.hash),
    ...(isVersioned && { versions: chain(versions ?? "", end.version) }),
  };
}

/** Refuses the files that an earlier execution has read, if one has changed. That may have died before it recorded them. */
async function verifyFinished(files: readonly string[], stored: Finished, scope: StepScope): Promise<Finished> {
  const found = stored.versions === undefined ? [] : await findAll(files, scope);
  if (haveVersions(found, stored)) {
    const inputs = inputsOf(scope);
    if (!inputs) return stored;
    const uses = await inputs.usesOf(found.map(({ place }) => place));
    for (const { place, size, version, digest } of found) {
      const known = uses.get(place)?.find((use) => use.version === version && use.digest !== undefined);
      await inputs.finish(place, { size, version, digest: known?.digest ?? (await digest()) }, known?.hasRecords);
    }
    return stored;
  }
  let finished = NONE;
  for (const path of files) {
    await closeAfter(await openBound(path, scope), async (file) => {
      await finishBound(file, scope);
      finished = plus(finished, file.position());
    });
  }
  if (finished.hash === stored.hash) return finished;
  const [first, last] = [files[0], files.at(-1)].map((file) => shown(file ?? ""));
  throw consumedInputChanged(`One of the files from ${first} to ${last} has changed.`);
}

/** Whether all the files are still there, and one is not what was read. */
async function hasChanged(files: readonly string[], stored: Finished, scope: StepScope): Promise<boolean> {
  const found = await findAll(files, scope);
  if (found.includes(undefined) || haveVersions(found, stored)) return false;
  let finished = NONE;
  for (const path of files) {
    await closeAfter(await InputFile.open(path, scope), async (file) => {
      await file.consumeTo(Infinity, scope.signal);
      finished = plus(finished, file.position());
    });
  }
  return finished.hash !== stored.hash;
}

function haveVersions(found: readonly (OpenedInput | undefined)[], { versions }: Finished): found is OpenedInput[] {
  let now = "";
  for (const file of found) now = chain(now, file && !file.isWeak ? file.version : "");
  return now === versions;
}

/** How many files are asked for at once, since each may be a round trip. */
const AT_ONCE = 16;

async function findAll(files: readonly string[], scope: StepScope): Promise<(OpenedInput | undefined)[]> {
  const found: (OpenedInput | undefined)[] = [];
  for (let at = 0; at < files.length; at += AT_ONCE) {
    scope.signal.throwIfAborted();
    found.push(...(await Promise.all(files.slice(at, at + AT_ONCE).map((file) => findFile(file, scope)))));
  }
  return found;
}

/** The values of a partition that has one file, or a part of one, as its share of the input. */
export interface FileShare<Kind extends "file" | "file part" = "file" | "file part"> {
  readonly kind: Kind;
  readonly path: string;
}

/** Refuses to read the whole input in a partition of it: every partition would, and each record would count many times. */
function checkOwnShare(files: readonly string[], { step: { partition } }: StepScope): void {
  const { kind, path = "" } = (partition?.values ?? {}) as Partial<FileShare>;
  const isMore = kind === "file part" || (kind === "file" && files.length > 1);
  if (!isMore || !files.some((file) => placeOf(file) === placeOf(path))) return;
  throw new JobDefinitionError(
    kind === "file"
      ? `Each partition would read all ${files.length} files. Give its reader the \`path\` of its own values.`
      : `Each partition would read the whole of ${shown(path)}. Read \`parts.reader(part)\`, where \`parts\` is the strategy.`,
  );
}
