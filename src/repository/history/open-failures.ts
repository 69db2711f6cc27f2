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

/**
 * Finds the newest executions that failed or stopped, and that nobody has resumed or abandoned. No index tells them from
 * the failures that were resumed, of which a long history has many. So all those are walked through seldom, and between
 * two walks only the recent ones and those that are already known are looked at.
 */
export class OpenFailures {
  readonly #store: Store;
  readonly #limit: number;
  #found: readonly number[] = [];
  #running: readonly number[] = [];
  #walkAt = 0;
  #walking: Promise<number[]> | undefined;

  constructor(store: Store, limit: number) {
    this.#store = store;
    this.#limit = limit;
  }

  /** Newest first. `running` are the executions that run now: one of them may be far from recent when it fails. */
  async find(running: readonly number[]): Promise<readonly number[]> {
    const recent = await searchExecutions(this.#store, { status: UNFINISHED }, RECENT);
    const hadMore = this.#found.length === this.#limit;
    let found = await this.#openAmong([...recent, ...this.#found, ...this.#running]);
    if (found.length < this.#limit && recent.length === RECENT && (hadMore || performance.now() >= this.#walkAt)) {
      this.#walking ??= this.#walk().finally(() => (this.#walking = undefined));
      found = await this.#openAmong([...found, ...(await this.#walking)]);
    }
    this.#running = running;
    return (this.#found = found);
  }

  async #walk(): Promise<number[]> {
    const found: number[] = [];
    for (let before: number | undefined; found.length < this.#limit; await nextTurn()) {
      const ids = await searchExecutions(this.#store, { status: UNFINISHED, before }, PAGE);
      found.push(...(await this.#openAmong(ids)));
      if (ids.length < PAGE) break;
      before = ids.at(-1);
    }
    this.#walkAt = performance.now() + WALK_EVERY_MS;
    return found;
  }

  /** The tests are no part of the WHERE clause, so that the rows can only be fetched by their ids. */
  async #openAmong(ids: readonly number[]): Promise<number[]> {
    const { database, tables } = this.#store;
    const rows = await database.query<{ id: number; status: BatchStatus; latest: number }>(sql`
      select job_execution_id as id, status as status, ${latestOfInstance(tables)} as latest
      from ${tables.execution} e where job_execution_id in (${sql.join([0, ...ids])})`);
    const open = rows.filter(({ id, status, latest }) => id === latest && UNFINISHED.includes(status));
    return open
      .map(({ id }) => id)
      .sort((a, b) => b - a)
      .slice(0, this.#limit);
  }
}
