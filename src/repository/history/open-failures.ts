import { setImmediate as nextTurn } from "node:timers/promises";
import type { BatchStatus } from "../../domain/batch-status.ts";
import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { searchExecutions } from "./execution-search.ts";
import { latestOfInstance } from "./execution-state.ts";

export const UNFINISHED: readonly BatchStatus[] = ["FAILED", "STOPPED", "UNKNOWN"];

const RECENT = 200;
const PAGE = 2000;
const WALK_EVERY_MS = 60_000;

/** Newest first. `running` are the executions that run now: one of them may be far from recent when it fails. */
export type FindOpenFailures = (running: readonly number[]) => Promise<readonly number[]>;

/**
 * Finds the newest executions that failed or stopped, and that nobody has resumed or abandoned. No index tells them from
 * the failures that were resumed, of which a long history has many. So all those are walked through seldom, and between
 * two walks only the recent ones and those that are already known are looked at.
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
    const rows = await database.query<{ id: number; status: BatchStatus; latest: number }>(sql`
      select job_execution_id as id, status as status, ${latestOfInstance(tables)} as latest
      from ${tables.execution} e where job_execution_id in (${sql.join([0, ...ids])})`);
    const open = rows.filter(({ id, status, latest }) => id === latest && UNFINISHED.includes(status));
    return open
      .map(({ id }) => id)
      .sort((a, b) => b - a)
      .slice(0, limit);
  }
}
