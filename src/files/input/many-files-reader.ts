import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { deflateSync, inflateSync } from "node:zlib";
import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Batch, ItemReader, OpenReader } from "../../item/item-reader.ts";
import { after, closeAfter, type Awaitable } from "../../runtime/awaitable.ts";
import { consumedInputChanged, noFileMatches } from "./input-errors.ts";
import { InputFile, type BytePosition } from "./input-file.ts";

interface ManyFilesPosition {
  /** The list as it was at the first start. It is stored with every commit, so it is deflated: JSON, then base64. */
  readonly files: string;
  /** How many files are read to their end, and one hash of all their hashes. */
  readonly done: number;
  readonly hash: string;
  readonly current: BytePosition | undefined;
}

type Position = BytePosition | ManyFilesPosition;

type ReaderOf<Item> = (path: string) => ItemReader<Item, BytePosition>;

/** Reads what `path` names: one file, or those of a glob or a list, one after another. */
export function manyFilesReader<Item>(
  path: string | readonly string[],
  options: { readonly allowNoFiles?: boolean | undefined },
  kind: string,
  readerOf: ReaderOf<Item>,
): ItemReader<Item, Position> {
  const name = [path].flat().join(", ");
  return {
    kind,

    async open(position, scope) {
      // Once a step has begun, its position says whether the path was a glob, whatever is on the disk by now.
      if (position ? !("files" in position) : !namesMany(path)) {
        checkOwnShare([name], scope);
        return readerOf(name).open(position as BytePosition | undefined, scope);
      }
      const start = (position as ManyFilesPosition | undefined) ?? (await firstPosition(path));
      const files = unpack(start.files);
      if (files.length === 0 && !options.allowNoFiles) throw noFileMatches(name);
      checkOwnShare(files, scope);
      if ((await hashOfFiles(files.slice(0, start.done), scope)) !== start.hash) {
        throw consumedInputChanged(`One of the files from ${files[0]} to ${files[start.done - 1]} has changed.`);
      }
      const first = files[start.done];
      const current = first === undefined ? undefined : await readerOf(first).open(start.current, scope);
      return openMany(files, start, current, (next) => readerOf(next).open(undefined, scope));
    },

    async changedInput(position, scope) {
      if (!("files" in position)) {
        return existsSync(name) && (await hashOfFile(name, scope)) !== position.hash ? name : undefined;
      }
      const read = unpack(position.files);
      const known = new Set(read);
      const added = (await listFiles(path)).find((file) => !known.has(file) && existsSync(file));
      if (added !== undefined || !position.current || !read.every((file) => existsSync(file))) return added;
      return (await hashOfFiles(read, scope)) === chain(position.hash, position.current.hash) ? undefined : name;
    },
  };
}

function openMany<Item>(
  files: readonly string[],
  start: ManyFilesPosition,
  first: OpenReader<Item, BytePosition> | undefined,
  open: (path: string) => Awaitable<OpenReader<Item, BytePosition>>,
): OpenReader<Item, ManyFilesPosition> {
  let { done, hash } = start;
  let current = first;
  const readNextFile = async (limit: number): Promise<Batch<Item> | null> => {
    for (let next = files[done + 1]; current && next !== undefined; next = files[done + 1]) {
      const ended = current;
      current = await open(next);
      [done, hash] = [done + 1, chain(hash, ended.position().hash)];
      await ended.close?.();
      const batch = await current.read(limit);
      if (batch) return batch;
    }
    return null;
  };
  return {
    read: (limit) => after(current?.read(limit), (batch) => batch ?? readNextFile(limit)),
    position: () => ({ files: start.files, done, hash, current: current?.position() }),
    progress: () => (done + (current?.progress?.() ?? 1)) / Math.max(files.length, 1),
    close: () => current?.close?.(),
  };
}

/** A file that exists is never taken for a glob, so that `report [final].csv` needs no escaping. */
export function namesMany(path: string | readonly string[]): boolean {
  return typeof path !== "string" || (/[*?[{]/.test(path) && !existsSync(path));
}

async function firstPosition(path: string | readonly string[]): Promise<ManyFilesPosition> {
  const files = deflateSync(JSON.stringify(await listFiles(path))).toString("base64");
  return { files, done: 0, hash: "", current: undefined };
}

function unpack(files: string): string[] {
  return JSON.parse(inflateSync(Buffer.from(files, "base64")).toString()) as string[];
}

/** A glob's files come in the order of their names, with `part-2` before `part-10`, whatever the locale. */
export async function listFiles(path: string | readonly string[]): Promise<readonly string[]> {
  if (typeof path !== "string") return path;
  const { glob } = await import("tinyglobby");
  const files = await glob(path, { absolute: isAbsolute(path), expandDirectories: false });
  const keyed = files.map((file) => ({ file, key: `${file.replace(/\d+/g, (n) => n.padStart(32, "0"))}\0${file}` }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ file }) => file);
}

function chain(earlier: string, next: string): string {
  return createHash("sha256").update(earlier).update(next).digest().toString("base64url", 0, 16);
}

async function hashOfFiles(files: readonly string[], scope: StepScope): Promise<string> {
  let hash = "";
  for (const file of files) hash = chain(hash, await hashOfFile(file, scope));
  return hash;
}

async function hashOfFile(path: string, { signal }: StepScope): Promise<string> {
  return closeAfter(await InputFile.open(path), async (file) => {
    await file.consumeTo(Infinity, signal);
    return file.position().hash;
  });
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
  if (!isMore || !files.some((file) => resolve(file) === resolve(path))) return;
  throw new JobDefinitionError(
    kind === "file"
      ? `Each partition would read all ${files.length} files. Give its reader the \`path\` of its own values.`
      : `Each partition would read the whole of ${path}. Read \`parts.reader(part)\`, where \`parts\` is the strategy.`,
  );
}
