import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { dialectOf } from "../../database/dialect.ts";
import { storable } from "../../domain/failure.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import { redact } from "../../secrets/redact.ts";
import { checkpointKey } from "../checkpoints/checkpoint.ts";
import type { Store } from "../job-repository.ts";
import { batchesOf, insertNew, SHORT_TEXT } from "../rows.ts";

// These rows spare a poll the reading of files that it knows. What keeps content from being loaded twice is its work key.

/**
 * A file is `resting` or `unmarked` until it is known to be whole, and then `ready`. It ends as `taken` by an instance,
 * as a `duplicate`, or as `dropped` by a person. One that is `held` is started only by a person. One that was whole and has
 * gone without being started is `lost`, until a person drops it.
 */
export type RowState = "resting" | "unmarked" | "ready" | "held" | "lost" | "taken" | "duplicate" | "dropped";

export const WAITING_STATES: readonly RowState[] = ["resting", "unmarked", "ready", "held", "lost"];
export const IS_WAITING = sql.raw(`arrival_state in (${WAITING_STATES.map((state) => `'${state}'`).join(", ")})`);

/** Nearly all rows are. In this spelling no planner goes through them all by the index of states. */
export const IS_TAKEN = sql`owner_key is not null and arrival_state <> 'duplicate'`;

/** One version of a file, for one job. */
export interface Sighting {
  readonly job: string;
  readonly place: string;
  readonly version: string;
  readonly size: number;
}

export interface ArrivalRow extends Sighting {
  readonly id: number;
  readonly state: RowState;
  readonly seen: number;
  readonly digest: string | null;
  /** The key of the instance that has its content. */
  readonly owner: string | null;
  readonly note: string | null;
}

export const ARRIVAL_COLUMNS = sql`
  arrival_id as id, a.job_name as job, place as place, content_version as version, content_size as size,
  arrival_state as state, seen_ms as seen, content_digest as digest, owner_key as owner, note as note`;

/** A row has this key for as long as its file is there. So a file that goes and comes back has arrived again. */
export function fileKey({ job, place, version }: Omit<Sighting, "size">): string {
  return checkpointKey(job, place, version);
}

async function findOne({ database, tables }: Store, rest: Sql): Promise<ArrivalRow | undefined> {
  const [row] = await database.query<ArrivalRow>(
    sql`select ${ARRIVAL_COLUMNS} from ${tables.arrival} a where ${rest} limit 1`,
  );
  return row;
}

export function findArrival(store: Store, file: Sighting): Promise<ArrivalRow | undefined> {
  return findOne(store, sql`file_key = ${fileKey(file)}`);
}

/** The first file that is ready, among those that came after the row `after`. */
export function nextReady(store: Store, job: string, after: number): Promise<ArrivalRow | undefined> {
  return findOne(
    store,
    sql`arrival_state = 'ready' and job_name = ${job} and arrival_id > ${after} order by arrival_id`,
  );
}

/** The last file of this name that an instance has taken. */
export function lastTakenAt(store: Store, job: string, place: string): Promise<ArrivalRow | undefined> {
  return findOne(store, sql`place_key = ${checkpointKey(job, place)} and ${IS_TAKEN} order by arrival_id + 0 desc`);
}

export function takenBy(store: Store, job: string, owner: string): Promise<ArrivalRow | undefined> {
  return findOne(store, sql`owner_key = ${owner} and job_name = ${job} and ${IS_TAKEN}`);
}

export interface PresentRow extends Pick<ArrivalRow, "id" | "place" | "size" | "state" | "seen" | "digest"> {
  readonly key: string;
  readonly markerKey: string | null;
  /** The file's time of access just after a poller last read it, if its version is weak. */
  readonly accessed: number | null;
}

/** The files that were there at the last look. */
export function presentArrivals({ database, tables }: Store, job: string): Promise<PresentRow[]> {
  return database.query<PresentRow>(sql`
    select arrival_id as id, file_key as "key", place as place, content_size as size, arrival_state as state,
      seen_ms as seen, marker_key as "markerKey", content_digest as digest, accessed_ms as accessed
    from ${tables.arrival} where job_name = ${job} and file_key is not null`);
}

export function noteAccess({ database, tables }: Store, id: number, accessed: number): Promise<void> {
  return database.execute(sql`update ${tables.arrival} set accessed_ms = ${accessed} where arrival_id = ${id}`);
}

/** The keys of the markers that have vouched for a file at any of these places. */
export async function spentMarkers(store: Store, job: string, places: readonly string[]): Promise<Set<string>> {
  const spent = new Set<string>();
  for (const some of batchesOf(places)) {
    const rows = await store.database.query<{ key: string }>(sql`
      select marker_key as "key" from ${store.tables.arrival}
      where place_key in (${sql.join(some.map((place) => checkpointKey(job, place)))}) and marker_key is not null`);
    for (const { key } of rows) spent.add(key);
  }
  return spent;
}

export interface NewArrival extends Sighting {
  readonly state: RowState;
  readonly markerKey?: string | undefined;
}

/** What a look into an inbox has found. The numbers are ids of rows. */
export interface Findings {
  /** In the order of their arrival. */
  readonly added: readonly NewArrival[];
  readonly rested: readonly number[];
  readonly gone: readonly number[];
  /** Those of `gone` that were the job's own doing, and so are not lost. */
  readonly own: readonly number[];
}

const LOST =
  "It was whole, and was removed or replaced before it had started. Have it sent again if it is needed, and clear this with abandon --files.";

/** Any number of pollers may store what they have found, in any order. A file that goes before it is whole leaves no row. */
export function storeFindings(store: Store, { added, rested, gone, own }: Findings, now: number): Promise<void> {
  const { arrival } = store.tables;
  const among = (ids: readonly number[]): Sql[] =>
    [...batchesOf(ids)].map((some) => sql`arrival_id in (${sql.join(some)})`);
  const statements = [
    ...among(own).map((isOwn) => sql`delete from ${arrival} where ${isOwn} and ${IS_WAITING}`),
    ...among(gone).flatMap((isGone) => [
      sql`delete from ${arrival} where ${isGone} and arrival_state in ('resting', 'unmarked')`,
      sql`update ${arrival} set arrival_state = 'lost', note = ${LOST} where ${isGone} and arrival_state in ('ready', 'held')`,
      sql`update ${arrival} set file_key = null where ${isGone}`,
    ]),
    ...among(rested).map(
      (has) => sql`update ${arrival} set arrival_state = 'ready' where ${has} and arrival_state = 'resting'`,
    ),
    ...[...batchesOf(added)].map((some) =>
      insertNew(
        store,
        arrival,
        ["file_key"],
        some.map((each) => toRow(each, now)),
      ),
    ),
  ];
  return statements.length > 0 ? store.database.execute(...statements) : Promise.resolve();
}

function toRow(file: NewArrival, now: number): Row {
  return {
    job_name: file.job,
    file_key: fileKey(file),
    place_key: checkpointKey(file.job, file.place),
    place: file.place,
    content_version: file.version,
    content_size: file.size,
    arrival_state: file.state,
    marker_key: file.markerKey ?? null,
    seen_ms: now,
  };
}

/** Changes a row that is ready. Resolves to false if it is no longer so. */
export async function updateReady(
  { database, tables }: Store,
  row: ArrivalRow,
  change: Partial<Pick<ArrivalRow, "state" | "digest" | "owner" | "note">>,
): Promise<boolean> {
  const { state = "ready", digest = null, owner = null, note = null } = change;
  const { rowCount } = await database.transaction((tx) =>
    tx.query(sql`
      update ${tables.arrival}
      set arrival_state = ${state}, content_digest = coalesce(${digest}, content_digest), owner_key = ${owner}, note = ${toText(note)}
      where arrival_id = ${row.id} and arrival_state = 'ready'`),
  );
  return rowCount > 0;
}

/** For a file that has been taken, and has turned out to be old content once it was unpacked. */
export function markDuplicate({ database, tables }: Store, { id }: ArrivalRow, note: string): Promise<void> {
  return database.execute(
    sql`update ${tables.arrival} set arrival_state = 'duplicate', note = ${toText(note)} where arrival_id = ${id}`,
  );
}

/** Makes this the one file of the instance with the key `owner`, whether or not a poller has seen it. */
export function take(
  store: Store,
  tx: DatabaseTransaction,
  file: Sighting & { digest: string },
  owner: string,
  now: number,
): void {
  const { arrival } = store.tables;
  const key = fileKey(file);
  tx.defer(sql`
    delete from ${arrival}
    where owner_key = ${owner} and job_name = ${file.job} and ${IS_TAKEN} and coalesce(file_key, '') <> ${key}`);
  // A file that is loaded anew on purpose stays with its first instance too, which may be unfinished.
  tx.defer(
    sql`update ${arrival} set file_key = null where file_key = ${key} and ${IS_TAKEN} and owner_key <> ${owner}`,
  );
  tx.defer(insertNew(store, arrival, ["file_key"], [toRow({ ...file, state: "taken" }, now)]));
  tx.defer(sql`
    update ${arrival} set arrival_state = 'taken', content_digest = ${file.digest}, owner_key = ${owner}, note = null
    where file_key = ${key}`);
}

export const UNDONE_FILE =
  "Its run has been undone, so only a person starts it again. Run it, replace it, or give it up.";

/** Takes an undone instance's files from it. A poller must not load again what a person has just taken back. */
export function releaseUndone({ tables }: Store, tx: DatabaseTransaction, job: string, owner: string): void {
  tx.defer(sql`
    update ${tables.arrival} set arrival_state = case when file_key is null then 'dropped' else 'held' end,
      owner_key = null, note = ${UNDONE_FILE} where owner_key = ${owner} and job_name = ${job}`);
}

/** Whether an undone instance had this content under this name. Its file has a new version once it has been moved back. */
export async function wasUndone(store: Store, { job, place, digest }: Sighting & { digest: string }): Promise<boolean> {
  const isIt = sql`place_key = ${checkpointKey(job, place)} and content_digest = ${digest} and note = ${UNDONE_FILE}`;
  return (await findOne(store, isIt)) !== undefined;
}

export function recordPoll(store: Store, job: string, files: string, now: number, error: string | null): Promise<void> {
  const orElse = dialectOf(store.database).onConflict([sql`job_name`], [sql`files`, sql`polled_ms`, sql`error`]);
  return store.database.execute(sql`
    insert into ${store.tables.fileInbox} (job_name, files, polled_ms, error)
    values (${job}, ${files}, ${now}, ${toText(error)}) ${orElse}`);
}

function toText(message: string | null): string | null {
  return message && storable(redact(message), SHORT_TEXT);
}

/** Gives up a job's files that have not been started, and forgets its inbox until that is polled again. */
export function dropWaiting({ database, tables }: Store, job: string): Promise<void> {
  return database.execute(
    sql`update ${tables.arrival} set arrival_state = 'dropped', note = null where job_name = ${job} and ${IS_WAITING}`,
    sql`delete from ${tables.fileInbox} where job_name = ${job}`,
  );
}

/** Deletes the rows of files that have left their inbox, once their instances have been purged. */
export async function purgeArrivals(
  { database, tables }: Store,
  before: number,
  job: string | undefined,
): Promise<void> {
  const rows = await database.query<{ id: number }>(sql`
    select arrival_id as id from ${tables.arrival} a
    where file_key is null and not ${IS_WAITING} and seen_ms <= ${before} ${job === undefined ? sql`` : sql`and job_name = ${job}`}
      and not exists (select 1 from ${tables.instance} i where i.job_name = a.job_name and i.job_key = a.owner_key)`);
  for (const some of batchesOf(rows.map(({ id }) => id))) {
    await database.execute(sql`delete from ${tables.arrival} where arrival_id in (${sql.join(some)})`);
  }
}
