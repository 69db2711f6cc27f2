import { Sql, sql } from "../../domain/sql.ts";
import type { DatabaseReader } from "../../domain/transaction.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Partitioner, PlanScope } from "../../item/partitioner.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import { checkKeys, checkObject } from "../../values/option-checks.ts";
import type { DatabaseOption } from "../database.ts";
import { describeKey } from "../reading/key-order.ts";
import { queryRows, tableRows, type RowSource } from "../reading/row-source.ts";
import { checkKeyNames, checkPartitionCount, divisible } from "./divisible.ts";
import { queryOf, showKey, type QueryPart, type ViewPart } from "./part.ts";
import { longQuery, unionAll } from "./ranks.ts";
import { invalidPlan } from "./restriction.ts";

export interface EachOptions extends DatabaseOption {
  /**
   * The table or query of which each row must be in just one of them. `false` says that there is no such whole, as with
   * a table for each month.
   */
  readonly of: string | Sql | false;
  /** The columns by which a row is known, in the whole and in each of them. The default is the whole's primary key. */
  readonly key?: readonly string[];
}

/** One partition for each view or table, named after it. Its step reads `tableReader(part, { key })`. */
export function eachView(views: readonly string[], options: EachOptions): Partitioner<ViewPart> {
  if (!Array.isArray(views) || views.some((view) => typeof view !== "string") || new Set(views).size < views.length) {
    throw new JobDefinitionError("eachView takes a list of the names of views, each once.");
  }
  const parts = new Map<string, ViewPart>(views.map((view) => [view, { strategy: "sql view", view }]));
  return eachOf("eachView", parts, options, (database, { view }) => tableRows(database, view));
}

/** One partition for each query, by its name. Its step reads `queryReader(part)`. The queries are stored as the plan. */
export function eachQuery(queries: Readonly<Record<string, Sql>>, options: EachOptions): Partitioner<QueryPart> {
  checkObject(queries, "The queries of eachQuery");
  const named = Object.entries(queries);
  if (!named.every(([, query]) => query instanceof Sql)) {
    throw new JobDefinitionError("eachQuery takes each query by its name, as in { north: sql`select …` }.");
  }
  const parts = new Map<string, QueryPart>();
  for (const [name, { texts, values, backticked }] of named) {
    parts.set(name, { strategy: "sql query", query: { texts, values, backticked } });
  }
  return eachOf("eachQuery", parts, options, (database, part) => queryRows(database, queryOf(part)));
}

function eachOf<Part>(
  strategy: string,
  parts: ReadonlyMap<string, Part>,
  options: EachOptions,
  rowsOf: (database: DatabaseReader, part: Part) => Awaitable<RowSource>,
): Partitioner<Part> {
  if (options?.of !== false && typeof options?.of !== "string" && !(options?.of instanceof Sql)) {
    throw new JobDefinitionError(
      `${strategy} checks that each row is in one partition, so name the whole, as in { of: "accounts" }. ` +
        "If there is none, give { of: false }.",
    );
  }
  checkKeys(options, ["of", "key", "database"], strategy);
  checkKeyNames(strategy, options.key);
  checkPartitionCount(`${strategy}: the number of partitions`, parts.size);
  return {
    async plan(scope) {
      const database = await scope.connect(options.database);
      const sources = new Map<string, RowSource>();
      for (const [name, part] of parts) sources.set(name, await rowsOf(database, part));
      await checkCover(sources, options, scope);
      return parts;
    },
  };
}

/** One query finds a key that is in two of the sources, or in the whole and in none. Null counts as a value. */
async function checkCover(
  sources: ReadonlyMap<string, RowSource>,
  options: EachOptions,
  scope: PlanScope,
): Promise<void> {
  if (options.of === false) return;
  const whole = await divisible(options.of, options, scope);
  const { columns, parts } = whole.order;
  const tagged = [...sources.values()].map(
    ({ from }, at) => sql`select ${columns}, ${sql.raw(String(at))} as batchwright_in from ${from}`,
  );
  const [found] = await longQuery(
    whole.database,
    sql`
    select ${columns}, min(batchwright_in) as batchwright_first, max(batchwright_in) as batchwright_last
    from (${unionAll([...tagged, sql`select ${columns}, null as batchwright_in from ${whole.from}`])}) as tagged
    group by ${columns} having count(batchwright_in) = 0 or min(batchwright_in) <> max(batchwright_in)
    order by ${columns} limit 1`,
  );
  if (!found) return;
  const row = `the row of ${whole.name} in which ${describeKey(parts)} is ${showKey(Object.values(found).slice(0, parts.length))}`;
  if (found.batchwright_first === null) throw invalidPlan(`No partition covers ${row}.`);
  const [first, last] = [found.batchwright_first, found.batchwright_last].map((at) => [...sources.keys()][Number(at)]);
  throw invalidPlan(`Partitions ${first} and ${last} overlap: both have ${row}.`);
}
