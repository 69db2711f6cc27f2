import { dialectOf, kindOf } from "../../database/dialect.ts";
import { stillOpen, type OpenTransaction } from "../../database/open-transactions.ts";
import { sql } from "../../domain/sql.ts";
import { pause } from "../../runtime/awaitable.ts";
import type { Bound, MarkedColumn } from "./marked-column.ts";

// The database hands out rising values, and transactions commit them in any order. But whoever holds a value up to the
// highest committed one is open when that is read. So once those transactions have ended, no row can appear up to it.

/** The highest value at some time, and those of the transactions of that time which have not been seen to end. */
export interface Sighting {
  readonly value: unknown;
  readonly at: string;
  readonly open: readonly OpenTransaction[];
}

export interface Horizon {
  /** The highest value after the mark up to which no more rows can commit, if there is one. */
  readonly value: unknown;
  /** Set if transactions have outlasted the wait. The next instance can read up to it once they have ended. */
  readonly pending?: Sighting;
}

const LOOK_EVERY_MS = 150;
/** A timer may fire a little early. */
const TIMER_SLACK_MS = 2;

/** Finds out how far it is safe to read. `earlier` is what the last instance has left pending. */
export async function findHorizon(
  marked: MarkedColumn,
  from: Bound | undefined,
  { earlier, wait, signal }: { earlier: Sighting | undefined; wait: number; signal: AbortSignal },
): Promise<Horizon> {
  const { database, table, column } = marked;
  const dialect = dialectOf(database);
  const look = (at: string): Promise<OpenTransaction[]> => dialect.openTransactions(database, { table, column, at });
  const value = await marked.highest(marked.after(from));
  if (value === undefined) return { value };
  // From here on, no transaction that begins can tie with that value.
  await pause(marked.resolutionAt(value) + TIMER_SLACK_MS, signal);
  const at = String((await database.sql`select ${database.driver.now} as now`)[0]?.now);
  let open = await look(at);
  for (const until = performance.now() + wait; open.length > 0 && performance.now() < until;) {
    await pause(LOOK_EVERY_MS, signal);
    open = stillOpen(open, await look(at));
  }
  if (open.length === 0) return { value };

  const older = earlier && { ...earlier, open: stillOpen(earlier.open, await look(earlier.at)) };
  const began = Math.min(...open.map(({ notBefore }) => notBefore ?? 0));
  const safe = [
    older?.open.length === 0 ? marked.compare("<=", older.value) : sql`1 = 0`,
    began > 0 && kindOf(dialect, column.type) === "instant" ? marked.compare("<", new Date(began)) : sql`1 = 0`,
  ];
  return {
    value: await marked.highest(
      sql`${marked.after(from)} and ${marked.compare("<=", value)} and (${sql.join(safe, " or ")})`,
    ),
    // The older one is kept until it is of use, or an endless series of long transactions could hold the mark for ever.
    pending: older?.open.length ? older : { value, at, open },
  };
}

const MOST_NAMED = 5;

export function describeOpen({ open }: Sighting): string {
  const names = new Set(
    open.map(({ id, session }) => (session === null ? `prepared transaction ${id}` : `session ${session}`)),
  );
  return [...names].slice(0, MOST_NAMED).join(", ") + (names.size > MOST_NAMED ? " and others" : "");
}
