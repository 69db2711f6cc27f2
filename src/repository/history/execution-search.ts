import { setImmediate as nextTurn } from "node:timers/promises";
import { dialectOf } from "../../database/dialect.ts";
import { RUNNING_STATUSES, type BatchStatus } from "../../domain/batch-status.ts";
import { formsSpeltBy, type ParameterType } from "../../domain/job-parameters.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { INDEXED_LENGTH } from "../schema/tables.ts";
import { latestOfInstance, loadExecutionStates, type State } from "./execution-state.ts";
import { isNested } from "./nesting.ts";

export interface ExecutionFilter {
  readonly job?: string | undefined;
  readonly instanceId?: number | undefined;
  readonly status?: BatchStatus | readonly BatchStatus[] | undefined;
  /** Only those created at this time or later. */
  readonly from?: Date | undefined;
  /** Only those created before this time. */
  readonly to?: Date | undefined;
  /** Only those that have each of these parameters, spelt as on the command line or as it is shown. */
  readonly parameters?: Readonly<Record<string, string>> | undefined;
}

export interface Search extends ExecutionFilter {
  /** Only those that really stand so, whatever status is stored. */
  readonly state?: readonly State[] | undefined;
  /** The key of the parameters that the launch gave. */
  readonly givenKey?: string | undefined;
  /** Only those older than this execution. */
  readonly before?: number | undefined;
}

/** One condition, which one index answers. */
interface Condition {
  /** The newest `limit` executions, up to `newest`, that the index has. */
  scan(newest: number, limit: number): Promise<number[]>;
  /** Those of `ids` that meet the condition. */
  keep(ids: readonly number[]): Promise<number[]>;
  /** Whether the index has just those that meet it. */
  readonly isExact: boolean;
}

const MAX_WINDOW = 2000;

/**
 * The ids of the newest executions that meet every condition. Left to plan this as a join, each database reads all of
 * history for some filter that seldom matches. So each condition's index is read by itself, a window at a time, and the
 * window that reaches furthest back is checked against the others: the cost is that of the rarest condition.
 */
export async function searchExecutions(store: Store, search: Search, limit: number): Promise<number[]> {
  const conditions = conditionsOf(store, search);
  const [oldest, last] = await Promise.all([
    search.from ? idNear(store, search.from, "from") : 0,
    search.to ? idNear(store, search.to, "to") : Infinity,
  ]);
  let newest = Math.min(last, (search.before ?? Number.MAX_SAFE_INTEGER) - 1);
  const found: number[] = [];
  for (let size = limit; newest >= oldest; size = Math.max(limit, Math.min(size * 4, MAX_WINDOW))) {
    const windows = await Promise.all(
      conditions.map(async (condition) => {
        const ids = await condition.scan(newest, size);
        return { condition, ids, reach: ids[size - 1] ?? 0 };
      }),
    );
    const rarest = windows.reduce((a, b) => (b.reach < a.reach ? b : a));
    let ids = rarest.ids.filter((id) => id >= oldest);
    for (const condition of conditions) {
      if (ids.length > 0 && (condition !== rarest.condition || !condition.isExact)) ids = await condition.keep(ids);
    }
    if (ids.length > 0 && (search.from || search.to)) ids = await keepInPeriod(store, search, ids);
    found.push(...ids);
    newest = rarest.reach - 1;
    if (found.length >= limit || newest < oldest) break;
    // SQLite answers without the event loop, which a server's other requests need.
    await nextTurn();
  }
  return found.slice(0, limit);
}

function conditionsOf(
  store: Store,
  { job, instanceId, status, state, parameters = {}, givenKey }: Search,
): Condition[] {
  const { execution, executionFlow, launch } = store.tables;
  const conditions = Object.entries(parameters).map(([name, text]) => hasParameter(store, name, text));
  if (job !== undefined) conditions.push(equal(store, executionFlow, [[sql`job_name`, job]]));
  if (instanceId !== undefined) conditions.push(equal(store, execution, [[sql`job_instance_id`, instanceId]]));
  if (givenKey !== undefined) conditions.push(equal(store, launch, [[sql`given_key`, givenKey]]));
  if (status !== undefined) conditions.push(hasStatus(store, [status].flat()));
  if (state !== undefined) conditions.push(hasState(store, state));
  return conditions.length > 0 ? conditions : [equal(store, execution, [])];
}

/** For the values of the columns that an index has before JOB_EXECUTION_ID. */
function equal(store: Store, table: Sql, key: readonly (readonly [column: Sql, value: unknown])[]): Condition {
  const all = (parts: typeof key): Sql =>
    sql.join([sql`1 = 1`, ...parts.map(([column, value]) => sql`${column} = ${value}`)], " and ");
  const last = key.at(-1);
  const upTo = (newest: number): Sql => {
    if (!dialectOf(store.database).prefersPrimaryKeyOrder || !last) {
      return sql`${all(key)} and job_execution_id <= ${newest} order by job_execution_id desc`;
    }
    // Only our index has this order, so the planner cannot walk back along the primary key for a value that is common but old.
    const [column, value] = last;
    return sql`
      ${all(key.slice(0, -1))} and ${column} >= ${value} and (${column}, job_execution_id) <= (${value}, cast(${newest} as bigint))
      order by ${column} desc, job_execution_id desc`;
  };
  return {
    isExact: true,
    scan: (newest, limit) => selectIds(store, sql`${table} where ${upTo(newest)} limit ${limit}`),
    keep: (ids) => keepWhere(store, table, ids, all(key)),
  };
}

function either(conditions: readonly Condition[]): Condition {
  const merge = async (ask: (condition: Condition) => Promise<number[]>): Promise<number[]> =>
    [...new Set((await Promise.all(conditions.map(ask))).flat())].sort((a, b) => b - a);
  return {
    isExact: conditions.every(({ isExact }) => isExact),
    scan: async (newest, limit) => (await merge((each) => each.scan(newest, limit))).slice(0, limit),
    keep: (ids) => merge((each) => each.keep(ids)),
  };
}

function hasStatus(store: Store, statuses: readonly BatchStatus[]): Condition {
  return either([...new Set(statuses)].map((each) => equal(store, store.tables.execution, [[sql`status`, each]])));
}

function hasState(store: Store, states: readonly State[]): Condition {
  const stored = states.flatMap((state) => (state === "CRASHED" || state === "SILENT" ? RUNNING_STATUSES : state));
  return {
    ...hasStatus(store, stored),
    isExact: false,
    keep: async (ids) =>
      (await loadExecutionStates(store, ids)).flatMap(({ id, state }) => (states.includes(state) ? id : [])),
  };
}

function hasParameter(store: Store, name: string, text: string): Condition {
  const others = formsSpeltBy(name, text).filter((form) => form.text !== text);
  return either([hasText(store, name, text), ...others.map((form) => hasText(store, name, form.text, form.type))]);
}

/** With a `type`, so that `007` finds the number 7 and not the text "7". */
function hasText(store: Store, name: string, text: string, type?: ParameterType): Condition {
  const { params } = store.tables;
  const start = sql.raw(String(INDEXED_LENGTH));
  const indexed = dialectOf(store.database).indexesTextByExpression
    ? ([sql`left(parameter_value, ${start})`, sql`left(${text}, ${start})`] as const)
    : ([sql`parameter_value`, text] as const);
  const ofType = type === undefined ? sql`` : sql`and parameter_type = ${type}`;
  return {
    ...equal(store, params, [indexed, [sql`parameter_name`, name]]),
    isExact: type === undefined && text.length < INDEXED_LENGTH,
    keep: (ids) => keepWhere(store, params, ids, sql`parameter_name = ${name} and parameter_value = ${text} ${ofType}`),
  };
}

/** How many launches may overtake one between its reading of the clock and its taking of an id. */
const OVERTAKERS = 50;

/** Ids rise with time, so the ids of a period are bounded by those at its edges. */
async function idNear(store: Store, time: Date, edge: "from" | "to"): Promise<number> {
  const within =
    edge === "from"
      ? sql`create_time >= ${timestamp(time)} order by create_time, job_execution_id`
      : sql`create_time < ${timestamp(time)} order by create_time desc, job_execution_id desc`;
  const ids = await selectIds(store, sql`${store.tables.execution} where ${within} limit ${OVERTAKERS}`);
  return edge === "from" ? Math.min(...ids) : Math.max(-1, ...ids);
}

function keepInPeriod(store: Store, { from, to }: Search, ids: readonly number[]): Promise<number[]> {
  const bounds = [from && sql`create_time >= ${timestamp(from)}`, to && sql`create_time < ${timestamp(to)}`];
  return keepWhere(store, store.tables.execution, ids, sql.join(bounds.filter(Boolean), " and "));
}

/** The test is no part of the WHERE clause, so that the rows can only be fetched by their ids. */
async function keepWhere({ database }: Store, table: Sql, ids: readonly number[], test: Sql): Promise<number[]> {
  const rows = await database.query<{ id: number; met: number }>(sql`
    select job_execution_id as id, case when ${test} then 1 else 0 end as met
    from ${table} where job_execution_id in (${sql.join(ids)})`);
  return rows.flatMap(({ id, met }) => (met ? [id] : [])).sort((a, b) => b - a);
}

async function selectIds({ database }: Store, from: Sql): Promise<number[]> {
  return (await database.query<{ id: number }>(sql`select job_execution_id as id from ${from}`)).map(({ id }) => id);
}

function timestamp(time: Date): string {
  return time.toISOString().replace("T", " ").replace("Z", "");
}

export const UNFINISHED: readonly BatchStatus[] = ["FAILED", "STOPPED", "UNKNOWN"];

const RECENT = 200;
const PAGE = 2000;
const WALK_EVERY_MS = 60_000;

/** Newest first. `running` are the executions that run now: one of them may be far from recent when it fails. */
export type FindOpenFailures = (running: readonly number[]) => Promise<readonly number[]>;

/**
 * Finds the newest executions that failed or stopped, and that nobody has resumed or abandoned. No index tells them from
 * the failures that were resumed, of which a long history has many. So all those are walked through seldom, and between
 * two walks only the recent ones and those that are already known are looked at. The job around a nested one stands for it.
 */
export function openFailuresFinder(store: Store, limit: number): FindOpenFailures {
  let known: readonly number[] = [];
  let wereRunning: readonly number[] = [];
  let walkAt = 0;
  let walking: Promise<number[]> | undefined;
  return async (running) => {
    const recent = await searchExecutions(store, { status: UNFINISHED }, RECENT);
    const hadMore = known.length === limit;
    let found = await openAmong([...recent, ...known, ...wereRunning]);
    if (found.length < limit && recent.length === RECENT && (hadMore || performance.now() >= walkAt)) {
      walking ??= walk().finally(() => (walking = undefined));
      found = await openAmong([...found, ...(await walking)]);
    }
    wereRunning = running;
    return (known = found);
  };

  async function walk(): Promise<number[]> {
    const found: number[] = [];
    for (let before: number | undefined; found.length < limit; await nextTurn()) {
      const ids = await searchExecutions(store, { status: UNFINISHED, before }, PAGE);
      found.push(...(await openAmong(ids)));
      if (ids.length < PAGE) break;
      before = ids.at(-1);
    }
    walkAt = performance.now() + WALK_EVERY_MS;
    return found;
  }

  /** The tests are no part of the WHERE clause, so that the rows can only be fetched by their ids. */
  async function openAmong(ids: readonly number[]): Promise<number[]> {
    const { database, tables } = store;
    const rows = await database.query<{ id: number; status: BatchStatus; latest: number; nested: number }>(sql`
      select job_execution_id as id, status as status, ${latestOfInstance(tables)} as latest,
        case when ${isNested(tables)} then 1 else 0 end as nested
      from ${tables.execution} e where job_execution_id in (${sql.join([0, ...ids])})`);
    const open = rows.filter(
      ({ id, status, latest, nested }) => id === latest && !nested && UNFINISHED.includes(status),
    );
    return open
      .map(({ id }) => id)
      .sort((a, b) => b - a)
      .slice(0, limit);
  }
}
