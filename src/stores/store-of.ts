import type { StepScope } from "../domain/scope.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { ScratchSpace } from "../runtime/scratch-space.ts";
import { httpsStore, s3Store, sftpStore } from "./built-in.ts";
import type { FileEntry, FileSource, FileStore, Stores } from "./file-store.ts";
import { localStore } from "./local-store.ts";
import { isRemote, parseRemote, placeOf, shown } from "./paths.ts";
import { readOnly } from "./store-errors.ts";

const STORES = Symbol.for("batchwright.stores");

/** What knows a job's own stores: the job, or the scope of one of its steps. */
export type StoreHolder = StepScope | { readonly stores?: Stores | undefined };

/** The part of a scope in which {@link storeOf} finds the job's own stores. */
export function storesScope(stores: Stores | undefined): object {
  return { [STORES]: stores };
}

/** Stands between a dry run and every store, the local disk too. */
export interface Overlay {
  /** For what a step would otherwise keep on the disk while it works. */
  readonly scratch: ScratchSpace;
  over(store: FileSource): FileSource;
}

const OVERLAY = Symbol.for("batchwright.overlay");

export function withOverlay(stores: Stores | undefined, overlay: Overlay): Stores {
  return { ...stores, [OVERLAY]: overlay };
}

export function overlayOf(holder: StoreHolder): Overlay | undefined {
  return (ownStoresOf(holder) as { [OVERLAY]?: Overlay } | undefined)?.[OVERLAY];
}

/** Whether the path may be worked on with the disk's own calls, and not only through its store. */
export function usesDisk(path: string, holder: StoreHolder): boolean {
  return !isRemote(path) && !overlayOf(holder);
}

function ownStoresOf(holder: StoreHolder): Stores | undefined {
  return STORES in holder ? (holder[STORES] as Stores | undefined) : "stores" in holder ? holder.stores : undefined;
}

let usual: { readonly settings: string; readonly stores: Stores } | undefined;

/** What serves a URL for which a job has no store of its own. They are shared, and so are their connections. */
function usualStores(): Stores {
  // A client keeps the settings that it first found in the environment.
  const settings = JSON.stringify(Object.entries(process.env).filter(([name]) => /^(AWS_|SSH_|HOME$)/.test(name)));
  if (usual?.settings !== settings)
    usual = { settings, stores: { "s3://": s3Store(), "sftp://": sftpStore(), "https://": httpsStore() } };
  return usual.stores;
}

/** The store that a path means. It loads and connects nothing until it is used. An unknown scheme is an error. */
export function storeOf(path: string, holder: StoreHolder): FileStore {
  const source = sourceOf(path, holder);
  if (canWrite(source)) return source;
  const reject = (): Promise<never> => Promise.reject(readOnly(path));
  return {
    stat: (each) => source.stat(each),
    list: (pattern) => source.list(pattern),
    open: (each) => source.open(each),
    remove: reject,
    stage: reject,
    publish: reject,
    discard: reject,
  };
}

/** Throws unless files can be written at `path`. */
export function checkWritable(path: string, holder: StoreHolder): void {
  if (!canWrite(sourceOf(path, holder))) throw readOnly(path);
}

export function canWrite(source: FileSource): source is FileStore {
  return "publish" in source;
}

/** A glob's files in the order of their names, with `part-2` before `part-10`, whatever the locale and the store. */
export async function listEntries(pattern: string, holder: StoreHolder): Promise<FileEntry[]> {
  return inNameOrder(await storeOf(pattern, holder).list(pattern), ({ path }) => path);
}

export function inNameOrder<File>(files: readonly File[], pathOf: (file: File) => string): File[] {
  const keyOf = (path: string): string => `${path.replace(/\d+/g, (n) => n.padStart(32, "0"))}\0${path}`;
  const keyed = files.map((file) => ({ file, key: keyOf(pathOf(file)) }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ file }) => file);
}

function sourceOf(path: string, holder: StoreHolder): FileSource {
  const source = realSourceOf(path, ownStoresOf(holder));
  return overlayOf(holder)?.over(source) ?? source;
}

function realSourceOf(path: string, own: Stores | undefined): FileSource {
  if (!isRemote(path)) return localStore;
  const source = closest(path, own ?? {}) ?? closest(path, usualStores());
  if (source) return source;
  throw new JobDefinitionError(
    `No store serves ${shown(path)}. Batchwright has s3://, sftp:// and https://. For another, give the job ` +
      `\`stores: { "${parseRemote(path).scheme}://": yourStore }\`.`,
  );
}

/** The store with the longest prefix that the path is under. A prefix ends at a whole name, and need not name the user. */
function closest(path: string, stores: Stores): FileSource | undefined {
  const place = placeOf(path);
  const spellings = [place, place.replace(/(?<=^[^/]*\/\/)[^/]*@/, "")];
  const [longest] = Object.entries(stores)
    .map(([prefix, store]) => ({ folder: placeOf(prefix).replace(/(?<!\/)$/, "/"), store }))
    .filter(({ folder }) => spellings.some((each) => `${each}/`.startsWith(folder)))
    .sort((a, b) => b.folder.length - a.folder.length);
  return longest?.store;
}
