import { dirname, join, normalize, posix, relative, sep } from "node:path";
import type { FileChange } from "../domain/dry-run.ts";
import { ScratchSpace, type ScratchBytes } from "../runtime/scratch-space.ts";
import type { FileEntry, FileSource, FileStore } from "./file-store.ts";
import { globOf, matcherOf } from "./globs.ts";
import { splitAtFolder } from "./local-globs.ts";
import { isRemote, placeOf } from "./paths.ts";
import { notFound, taken } from "./store-errors.ts";
import { canWrite, type Overlay } from "./store-of.ts";

interface Written {
  readonly bytes: ScratchBytes;
  readonly version: string;
  readonly modified: number;
}

/** Takes all that is written to or removed from any store, and shows the stores as if that had been done. It only reads them. */
export class FileOverlay implements Overlay {
  readonly scratch = new ScratchSpace();
  /** By their tickets. */
  readonly #staged = new Map<string, Written>();
  /** By their places. */
  readonly #written = new Map<string, Written>();
  /** The sizes of the stores' own files that are gone, by their places. */
  readonly #removed = new Map<string, number>();

  get changes(): FileChange[] {
    return [
      ...[...this.#written].map(([path, { bytes }]) => ({ path, action: "write" as const, size: bytes.size })),
      ...[...this.#removed].map(([path, size]) => ({ path, action: "remove" as const, size })),
    ];
  }

  isChanged(path: string): boolean {
    return this.#written.has(placeOf(path)) || this.#removed.has(placeOf(path));
  }

  over(store: FileSource): FileSource {
    if (!canWrite(store)) return store;
    const stat: FileStore["stat"] = async (path) => (this.isChanged(path) ? this.#entryAt(path) : store.stat(path));
    const overlaid: FileStore = {
      stat,

      list: async (pattern) => [
        ...(await store.list(pattern)).filter(({ path }) => !this.isChanged(path)),
        ...matching(pattern, [...this.#written.keys()]).flatMap((path) => this.#entryAt(path) ?? []),
      ],

      open: async (path) => {
        if (!this.isChanged(path)) return store.open(path);
        const [entry, file] = [this.#entryAt(path), this.#written.get(placeOf(path))];
        if (!entry || !file) throw notFound(path);
        return {
          ...entry,
          read: async (buffer, position) => file.bytes.read(buffer, position),
          currentVersion: () => entry.version,
          close: async () => {},
        };
      },

      remove: async (paths) => {
        for (const path of paths) {
          const real = await store.stat(path);
          this.#written.delete(placeOf(path));
          if (real) this.#removed.set(placeOf(path), real.size);
        }
      },

      stage: async (_path, blocks, { signal }) => {
        const bytes = this.scratch.create();
        for await (const block of blocks) {
          signal?.throwIfAborted();
          bytes.append(block);
        }
        const ticket = `overlay ${this.#staged.size}`;
        this.#staged.set(ticket, { bytes, version: ticket, modified: Date.now() });
        return { size: bytes.size, ticket };
      },

      publish: async (path, { ticket }, { overwrite } = {}) => {
        const [file, found] = [this.#staged.get(ticket), await stat(path)];
        if (!file) return "lost";
        if (found && found.version !== file.version && !overwrite) throw taken(path);
        this.#written.set(placeOf(path), file);
        this.#removed.delete(placeOf(path));
        return "published";
      },

      // What is staged goes with the scratch space.
      discard: async () => {},
    };
    return overlaid;
  }

  close(): void {
    this.scratch.close();
  }

  #entryAt(path: string): FileEntry | undefined {
    const file = this.#written.get(placeOf(path));
    return file && { path, size: file.bytes.size, version: file.version, modified: file.modified };
  }
}

/** Those of `places` that a glob matches, spelt as a store would list them. */
function matching(pattern: string, places: readonly string[]): string[] {
  if (isRemote(pattern)) {
    const glob = globOf(pattern);
    const root = placeOf(glob.root);
    const names = places.filter((place) => place.startsWith(root)).map((place) => place.slice(root.length));
    return names.filter((name) => glob.matches(name)).map((name) => glob.root + name);
  }
  const { folder, rest } = splitAtFolder(normalize(pattern).replaceAll(sep, "/"));
  const root = dirname(placeOf(join(folder, "_")));
  const names = places.filter((place) => !isRemote(place)).map((place) => relative(root, place).replaceAll(sep, "/"));
  const matches = matcherOf(rest);
  return names.filter((name) => matches(name)).map((name) => posix.join(folder, name));
}
