import type { Inbox } from "../../definition/inbox.ts";
import type { Job } from "../../definition/job.ts";
import { usesBy } from "../../engine/work/replaced-files.ts";
import { lastExecutionUnder } from "../../engine/work/same-work.ts";
import { messageOf } from "../../errors/errors.ts";
import { checkpointKey } from "../../repository/checkpoints/checkpoint.ts";
import {
  fileKey,
  lastTakenAt,
  presentArrivals,
  recordPoll,
  spentMarkers,
  storeFindings,
  WAITING_STATES,
  type NewArrival,
  type PresentRow,
  type Sighting,
} from "../../repository/inbox/arrivals.ts";
import type { Store } from "../../repository/job-repository.ts";
import { repositoryTime } from "../../repository/rows.ts";
import type { Log } from "../../secrets/log.ts";
import type { FileEntry } from "../../stores/file-store.ts";
import { versionAt } from "../../stores/inputs.ts";
import { parseRemote, placeOf } from "../../stores/paths.ts";
import { listEntries } from "../../stores/store-of.ts";
import { milliseconds } from "../../values/duration.ts";
import { isDeliveredAnew } from "./hidden-deliveries.ts";

export type InboxJob = Job & { readonly inbox: Inbox };

export function hasInbox(job: Job): job is InboxJob {
  return job.inbox !== undefined;
}

const DEFAULT_REST = "30s";

/** SFTP tells times in whole seconds. Once the second of a write has passed, any other write shows in the listing. */
const WEAK_VERSION_REST_MS = 1100;

/** For how many milliseconds a file must stay as it is. Undefined where a marker says that it is whole. */
export function restOf({
  files,
  ready = parseRemote(files).scheme === "s3" ? "0s" : DEFAULT_REST,
}: Inbox): number | undefined {
  return typeof ready === "string" ? milliseconds(ready, "inbox.ready") : undefined;
}

interface Listed extends Sighting {
  readonly key: string;
  readonly entry: FileEntry;
  readonly marker: FileEntry | undefined;
}

/** What a look has seen. */
export interface View {
  /** The path of each file as the inbox's pattern spells it, by its key. */
  readonly paths: ReadonlyMap<string, string>;
  /** In how many milliseconds all the files that rest will have done so, if they stay as they are. */
  readonly restLeft: number | undefined;
}

/**
 * Lists a job's inbox, and stores what has arrived, become whole or gone. It asks the store and the repository nothing
 * about any single file, unless the listing leaves that one in doubt.
 *
 * A file has rested if two listings, far enough apart by the repository's clock, show the same version. So rest is
 * counted from the end of the first listing to the start of the second, and neither the file's time nor a host's counts.
 */
export async function look(store: Store, job: InboxJob, log: Log): Promise<View> {
  // Read before the listing, so that what another poller has seen since is not taken to have gone.
  const rows = new Map((await presentArrivals(store, job.name)).map((row) => [row.key, row]));
  const before = await repositoryTime(store);
  const files = placeOf(job.inbox.files);
  const listed = await list(job).catch(async (error: unknown) => {
    await recordPoll(store, job.name, files, before, messageOf(error));
    throw error;
  });
  const now = await repositoryTime(store);

  const asked = restOf(job.inbox);
  const rest =
    asked !== undefined && listed.some(({ entry }) => entry.isWeak) ? Math.max(asked, WEAK_VERSION_REST_MS) : asked;
  const paths = new Map(listed.map(({ key, entry }) => [key, entry.path]));
  const stateOf = ({ key }: Listed): string | undefined => rows.get(key)?.state;
  const notWhole = rest === undefined ? "unmarked" : "resting";
  const open = listed.filter((file) => [undefined, "resting", "unmarked"].includes(stateOf(file)));
  // A weak version may hide new content of the same size and time, and then only a new marker tells of it.
  const markedAnew = listed.filter(({ key, place, entry, marker }) => {
    const row = rows.get(key);
    if (!entry.isWeak || !marker || !row?.markerKey || WAITING_STATES.includes(row.state)) return false;
    return row.markerKey !== keyOfMarker(place, marker);
  });
  const hidden: Listed[] = [];
  for (const file of rest === undefined ? [] : listed) {
    const row = rows.get(file.key);
    if (row && (await isDeliveredAnew(store, row, file.entry, job, log))) hidden.push(file);
  }
  const markers = await validMarkers(store, job.name, [...open, ...markedAnew]);
  // A file that has got its marker arrives only now, so it gets a new row. So does one that waits under another rule.
  const added = [...open, ...hidden, ...markedAnew.filter(({ key }) => markers.has(key))]
    .filter((file) => stateOf(file) !== notWhole || markers.has(file.key))
    .sort((a, b) => timeOf(a) - timeOf(b))
    .map((file): NewArrival & Listed => ({ ...file, state: rest === 0 || markers.has(file.key) ? "ready" : notWhole }));
  const renewed = new Set(added.map(({ key }) => key));
  const isKept = ({ key }: { key: string }): boolean => paths.has(key) && !renewed.has(key);
  const gone = [...rows.values()].filter((row) => !isKept(row));
  const resting = [...rows.values()].filter((row) => isKept(row) && row.state === "resting");
  const isRested = ({ seen }: { seen: number }): boolean => before - seen >= (rest ?? Infinity);
  const whole = gone.filter(({ state }) => state === "ready" || state === "held");
  const own = new Set<number>();
  for (const row of whole) if (await isJobsOwn(store, job.name, row)) own.add(row.id);
  const findings = {
    added: added.map(({ key, ...file }) => ({ ...file, markerKey: markers.get(key) })),
    rested: resting.filter(isRested).map(({ id }) => id),
    gone: gone.map(({ id }) => id),
    own: [...own],
  };
  await storeFindings(store, findings, now);
  await recordPoll(store, job.name, files, now, null);
  for (const { id, place } of whole) {
    if (!own.has(id)) log.warn(`${place} was removed or replaced before it was loaded, and is owed.`);
  }

  const starts = [
    ...resting.filter((row) => !isRested(row)),
    ...added.filter(({ state }) => state === "resting").map(() => ({ seen: now })),
  ];
  const latest = starts.reduce((time, { seen }) => Math.max(time, seen), 0);
  return { paths, restLeft: rest !== undefined && starts.length > 0 ? latest + rest - now : undefined };
}

/** A job that rewrites its file gives it a new version, and so does the link with which a move begins. That is no delivery. */
async function isJobsOwn(store: Store, job: string, { place, size, seen }: PresentRow): Promise<boolean> {
  const taken = await lastTakenAt(store, job, place);
  const last = taken?.owner ? await lastExecutionUnder(store, job, taken.owner) : undefined;
  if (!last || (last.status === "COMPLETED" && Number(last.endTime) < seen)) return false;
  const uses = await usesBy(store, last, place);
  return uses.some(({ role }) => role === "made" || (role === "moved" && size === taken?.size));
}

/** Only orders the files that one listing has found. */
function timeOf({ entry, marker = entry }: Listed): number {
  return marker.changed ?? marker.modified;
}

async function list(job: InboxJob): Promise<Listed[]> {
  const { files, ready } = job.inbox;
  const ending = typeof ready === "object" ? ready.marker : undefined;
  // Markers first: one that is there vouches for the file as it is afterwards, and not as it was before.
  const markers = ending === undefined ? [] : await listEntries(files.replace(/\*\*$/, "**/*") + ending, job);
  const byPath = new Map(markers.map((marker) => [marker.path, marker]));
  const entries = (await listEntries(files, job)).filter(({ path }) => ending === undefined || !path.endsWith(ending));
  return entries.map((entry) => {
    const file = { job: job.name, place: placeOf(entry.path), version: versionAt(entry), size: entry.size };
    return { ...file, key: fileKey(file), entry, marker: byPath.get(entry.path + ending) };
  });
}

/**
 * The key of each file's marker, by the file's key. A marker that was left from an earlier delivery must not vouch for
 * a file that is still being written. So it counts only once, and never for a file that is newer than itself.
 */
async function validMarkers(store: Store, job: string, files: readonly Listed[]): Promise<Map<string, string>> {
  const marked = files.flatMap((file) =>
    file.marker && !isOlder(file.marker, file.entry)
      ? [{ ...file, markerKey: keyOfMarker(file.place, file.marker) }]
      : [],
  );
  const places = marked.map(({ place }) => place);
  const spent = await spentMarkers(store, job, places);
  return new Map(marked.filter(({ markerKey }) => !spent.has(markerKey)).map(({ key, markerKey }) => [key, markerKey]));
}

function keyOfMarker(place: string, { version, modified }: FileEntry): string {
  return checkpointKey(place, version, modified);
}

function isOlder(one: FileEntry, other: FileEntry): boolean {
  return one.modified < other.modified && (one.changed ?? one.modified) < (other.changed ?? other.modified);
}
