import { reasonOf, type Provenance, type Reject } from "../../domain/reject.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { reveal } from "../../secrets/references.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { withinStep } from "../partitions/partitions.ts";
import { replayStates } from "../replays.ts";
import { toReject, type RejectRow } from "./reject-rows.ts";

/** Some of an instance's rejects. */
export interface RejectFilter {
  /** Those of a partitioned step are its partitions'. */
  readonly step?: string | undefined;
  /** The key of a reason. */
  readonly reason?: string | undefined;
}

/** Stands for the rejects of release 0.1.0, which have no key. */
const NO_REASON = "none";

function matching({ tables }: Store, instanceId: number, { step, reason }: RejectFilter): Sql {
  const conditions = [
    sql`job_instance_id = ${instanceId}`,
    ...(step === undefined ? [] : [withinStep(tables, instanceId, step)]),
    ...(reason === undefined ? [] : [reason === NO_REASON ? sql`reason_key is null` : sql`reason_key = ${reason}`]),
  ];
  return sql`from ${tables.reject} where ${sql.join(conditions, " and ")}`;
}

/** The first `limit` after `cursor`, in the order in which they were committed. */
export async function findRejects(
  store: Store,
  instanceId: number,
  { cursor = 0, ...filter }: RejectFilter & { readonly cursor?: number | undefined },
  limit: number,
): Promise<Reject[]> {
  const from = sql`${matching(store, instanceId, filter)} and reject_id > ${cursor}`;
  const found = await loadRejects(store, store.database, instanceId, sql`${from} order by reject_id limit ${limit}`);
  return found.map(({ provenance: _provenance, ...reject }) => reject);
}

/** A reject with all that is stored of it. Release 0.1.0 stored no provenance. */
export interface StoredReject extends Reject {
  readonly provenance: Provenance | undefined;
}

const PAGE = 200;

/** All that match, or those with `ids` and any unreadable records of groups, a page at a time. */
export async function* eachReject(
  store: Store,
  source: Queryable,
  instanceId: number,
  { ids, ...filter }: RejectFilter & { readonly ids?: readonly number[] | undefined },
): AsyncGenerator<StoredReject> {
  const isGrouped = sql`phase = 'read' and provenance like ${'%"grouped":true%'}`;
  const among = ids ? sql`and (reject_id in (${sql.join([0, ...ids])}) or ${isGrouped})` : sql``;
  for (let cursor: number | undefined = 0; cursor !== undefined;) {
    const from: Sql = sql`${matching(store, instanceId, filter)} ${among} and reject_id > ${cursor}`;
    const page = await loadRejects(store, source, instanceId, sql`${from} order by reject_id limit ${PAGE}`);
    yield* page;
    cursor = page[PAGE - 1]?.id;
  }
}

/** `from` is the query from that word on, and picks rejects of the instance. */
export async function loadRejects(
  store: Store,
  source: Queryable,
  instanceId: number,
  from: Sql,
): Promise<StoredReject[]> {
  const rows = await source.query<RejectRow & { provenance: string | null }>(sql`
    select reject_id as id, step_name as step, phase as phase, error as error, source as source, line as line,
      raw as raw, item as item, header as header, encoding as encoding, spelling as spelling, masked as masked,
      provenance as provenance ${from}`);
  const replays = await replayStates(
    store,
    source,
    instanceId,
    rows.map(({ id }) => id),
  );
  return rows.map(({ provenance, ...row }) => ({
    ...toReject(row),
    ...(replays.has(row.id) && { replay: replays.get(row.id) }),
    provenance: provenance === null ? undefined : (JSON.parse(reveal(provenance)) as Provenance),
  }));
}

/** The names of the steps and partitions that have rejects. */
export async function stepsWithRejects(store: Store, instanceId: number, filter: RejectFilter = {}): Promise<string[]> {
  const rows = await store.database.query<{ name: string }>(
    sql`select distinct step_name as name ${matching(store, instanceId, filter)}`,
  );
  return rows.map(({ name }) => name);
}

export interface RejectPosition {
  readonly total: number;
  /** How many come before the page. */
  readonly offset: number;
  /** The cursor of the page before, unless that is the first. */
  readonly previous: number | null;
}

/** Where the page at `cursor` stands among all that match. */
export async function locateRejects(
  store: Store,
  instanceId: number,
  { cursor = 0, ...filter }: RejectFilter & { readonly cursor?: number | undefined },
  limit: number,
): Promise<RejectPosition> {
  const from = matching(store, instanceId, filter);
  const [counts] = await store.database.query(sql`
    select count(*) as total, count(case when reject_id <= ${cursor} then 1 end) as passed ${from}`);
  const earlier = await store.database.query<{ id: number }>(sql`
    select reject_id as id ${from} and reject_id <= ${cursor} order by reject_id desc limit ${limit + 1}`);
  return { total: Number(counts?.total), offset: Number(counts?.passed), previous: earlier[limit]?.id ?? null };
}

export interface RejectReason {
  readonly key: string;
  /** Null for the rejects of release 0.1.0. */
  readonly reason: string | null;
  readonly count: number;
}

/** The `limit` commonest reasons. They are counted in an index, and only one reject of each is read. */
export async function countReasons(
  store: Store,
  instanceId: number,
  filter: RejectFilter,
  limit: number,
): Promise<RejectReason[]> {
  const rows = await store.database.query<{ key: string | null; count: number; error: string }>(sql`
    select g.reason_key as "key", g.n as count, r.error as error from (
      select reason_key, count(*) as n, min(reject_id) as first_id ${matching(store, instanceId, filter)}
      group by reason_key order by n desc, first_id limit ${limit}) g
    join ${store.tables.reject} r on r.reject_id = g.first_id order by g.n desc, g.first_id`);
  return rows.map(({ key, count, error }) => ({ key: key ?? NO_REASON, reason: key && reasonOf(error), count }));
}
