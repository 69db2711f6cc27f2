import { hash } from "node:crypto";
import { inputsOf, isAtVersion, isReading, type InputUse, type OpenedInput } from "../domain/inputs.ts";
import type { StepScope } from "../domain/scope.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import { blocksIn, digestFor, digestOf } from "./digest.ts";
import type { FileEntry } from "./file-store.ts";
import { isOnDisk, isMissingFromDisk } from "./local-files.ts";
import { isRemote, isWebAddress, parseRemote, placeOf, shown } from "./paths.ts";
import { inNameOrder, listEntries, storeOf, usesDisk, type StoreHolder } from "./store-of.ts";

// All that the record of an instance's inputs needs to know of the stores.

/** The file at `path` as it is now, or undefined if there is none. */
export async function findFile(path: string, holder: StoreHolder): Promise<OpenedInput | undefined> {
  const entry = await storeOf(path, holder).stat(path);
  if (!entry) return undefined;
  let digest: Promise<string> | undefined;
  return inputAt(entry, () => (digest ??= digestOfFile(path, holder, entry.size)));
}

export function inputAt(entry: FileEntry, digest: OpenedInput["digest"]): OpenedInput {
  const { path, size, isWeak } = entry;
  return { place: placeOf(path), size, version: versionAt(entry), ...(isWeak && { isWeak }), digest };
}

/** A server's version tells apart only the contents of one name, and ours must also tell a file from all others. */
export function versionAt({ path, version }: FileEntry): string {
  return isRemote(path) ? hash("sha256", `${placeOf(path)}\0${version}`, "base64url").slice(0, 22) : version;
}

/** The digest of the first `size` bytes of a file. */
export async function digestOfFile(
  path: string,
  holder: StoreHolder,
  size: number,
  digest = digestFor(path),
): Promise<string> {
  return closeAfter(await storeOf(path, holder).open(path), (file) => digestOf(blocksIn(file, size), digest));
}

/** Whether `file` has the content that a step had. Of a file that was not read to its end, only the version is known. */
export async function isAsUsed(file: OpenedInput, { version, size, digest }: InputUse): Promise<boolean> {
  if (digest === undefined) return file.version === version;
  return isAtVersion(file, version) || (file.size === size && (await file.digest()) === digest);
}

/** A URL is recorded without its credentials. This puts back those of the job's `paths` that lead to the same server. */
export function withCredentials(recorded: string, paths: readonly string[]): string {
  if (!isRemote(recorded)) return recorded;
  const same = paths.find((path) => shown(path) === recorded);
  if (same !== undefined || isWebAddress(recorded)) return same ?? recorded;
  const server = paths.find((path) => isRemote(path) && isSameServer(path, recorded));
  return server === undefined ? recorded : serverOf(server) + parseRemote(recorded).name;
}

/** Whether two URLs have one scheme, user and host. */
export function isSameServer(one: string, other: string): boolean {
  return serverOf(placeOf(one)) === serverOf(placeOf(other));
}

function serverOf(url: string): string {
  return url.slice(0, url.length - parseRemote(url).name.length);
}

/** A file that exists is never taken for a glob, so that `report [final].csv` needs no escaping. */
export async function namesMany(path: string | readonly string[], holder: StoreHolder): Promise<boolean> {
  if (typeof path !== "string") return true;
  if (usesDisk(path, holder)) return GLOB.test(path) && !isOnDisk(path);
  return !isWebAddress(path) && GLOB.test(isRemote(path) ? parseRemote(path).name : path) && isMissing(path, holder);
}

const GLOB = /[*?[{]/;

/** Whether nothing has the name. A place that cannot be looked at is a fault instead. */
export async function isMissing(path: string, holder: StoreHolder): Promise<boolean> {
  return usesDisk(path, holder) ? isMissingFromDisk(path) : !(await storeOf(path, holder).stat(path));
}

/** A glob's files in the order of their names. */
export async function listFiles(glob: string, holder: StoreHolder): Promise<string[]> {
  if (!usesDisk(glob, holder)) return (await listEntries(glob, holder)).map(({ path }) => path);
  // The disk gives names without a call for each file.
  const { matchFiles } = await import("./local-globs.ts");
  return inNameOrder(await matchFiles(glob), (file) => file);
}

/** The files that some paths stand for. One that is no glob stands for itself, whether or not it is there. */
export async function expand(
  paths: string | readonly string[] | undefined,
  holder: StoreHolder,
  list = (glob: string): Promise<readonly string[]> => listFiles(glob, holder),
): Promise<string[]> {
  const files: (readonly string[])[] = [];
  for (const path of [paths ?? []].flat()) files.push((await namesMany(path, holder)) ? await list(path) : [path]);
  return files.flat();
}

/** The files that a step is to read. One that has come to match a glob since an earlier step listed that is left out. */
export async function listInputs(glob: string, scope: StepScope): Promise<readonly string[]> {
  const [found, inputs] = [await listFiles(glob, scope), inputsOf(scope)];
  if (!inputs) return found;
  const places = found.map(placeOf);
  const own = await inputs.list(placeOf(glob), places);
  return found.filter((_, at) => own.has(places[at] as string));
}

/**
 * Those of `paths` that the instance has. An absent file is recorded as a glob that matches nothing is, so it stays
 * absent for later steps and executions. One that a step has had is never absent: opening it tells that it is gone.
 */
export async function withoutAbsent(paths: readonly string[], scope: StepScope): Promise<string[]> {
  const inputs = inputsOf(scope);
  const uses = await inputs?.usesOf(paths.map(placeOf));
  const present: string[] = [];
  for (const path of paths) {
    const place = placeOf(path);
    const readings = uses?.get(place)?.filter(isReading) ?? [];
    const wasHad = readings.some(({ state, version }) => version !== undefined && state !== "open");
    const found = wasHad || !(await isMissing(path, scope)) ? [place] : [];
    const isInDoubt = found.length === 0 || (!wasHad && readings.some(({ files }) => files));
    const own = inputs && isInDoubt ? [...(await inputs.list(place, found))] : found;
    if (own.length > 0) present.push(path);
    else if (found.length === 0) scope.log.info(`${shown(path)} is absent, and is taken as an empty input.`);
  }
  return present;
}
