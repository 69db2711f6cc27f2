import { dialectOf } from "../../database/dialect.ts";
import { sql } from "../../domain/sql.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Partitioner } from "../../item/partitioner.ts";
import { describeKey, type Key, type KeyPart } from "../reading/key-order.ts";
import { storable } from "../reading/keyed-source.ts";
import {
  checkDivideOptions,
  checkPartitionCount,
  checkTableName,
  divisible,
  isComplete,
  keyAt,
  narrowed,
  rankChosen,
  refuseSpans,
  type DivideOptions,
  type Divisible,
} from "./divisible.ts";
import type { KeyValue } from "./key-ranges.ts";
import { inList, showKey, type ListPart } from "./part.ts";
import { invalidPlan } from "./restriction.ts";

export interface KeyListsOptions extends DivideOptions {
  readonly key: readonly [string];
  /** Each partition's values of the key, by its name. */
  readonly lists: Readonly<Record<string, readonly KeyValue[]>>;
}

/** All of them are bound in one statement, of which SQLite's may have 32,766. */
const MAX_VALUES = 30_000;

/** Divides a table or view by lists of the values in one column, such as regions or branches. */
export function keyLists(table: string, options: KeyListsOptions): Partitioner<ListPart> {
  checkTableName("keyLists", table);
  checkDivideOptions("keyLists", table, options, ["key", "lists"]);
  if (options?.key?.length !== 1)
    throw new JobDefinitionError('keyLists needs a key of one column, as in { key: ["region"] }.');
  const lists = Object.entries(options.lists ?? {}).map(([name, values]) => {
    if (Array.isArray(values) && values.length > 0 && isComplete(values)) {
      return { name, keys: values.map((value) => storable([value])) };
    }
    throw new JobDefinitionError(`keyLists: list ${name} must have one value or more, and no null.`);
  });
  checkPartitionCount("keyLists: the number of lists", lists.length);
  if (lists.flatMap(({ keys }) => keys).length > MAX_VALUES) {
    throw new JobDefinitionError(`keyLists takes ${MAX_VALUES} values at most. Use ranges, or a hash column.`);
  }
  return {
    async plan(scope) {
      const rows = await divisible(table, options, scope);
      await check(rows, lists, options);
      return new Map(
        lists.map(({ name, keys }) => [name, { strategy: "sql list", ...rows.division, values: keys.flat() }]),
      );
    },
  };
}

async function check(rows: Divisible, lists: { name: string; keys: Key[] }[], options: DivideOptions): Promise<void> {
  const { parts } = rows.order;
  const all = lists.flatMap(({ keys }) => keys);
  const { rank, native } = await rankChosen(rows, all, options);
  const owners = new Map<number, string>();
  for (const { name, keys } of lists) {
    for (const key of keys) {
      const owner = owners.get(rank(key)) ?? name;
      if (owner !== name)
        throw invalidPlan(`Partitions ${owner} and ${name} of ${rows.name} overlap: both have ${showKey(key)}.`);
      owners.set(rank(key), name);
    }
    const places = keys.map(rank);
    const touched = native.filter(({ first, last }) => places.some((at) => rank(first) <= at && at <= rank(last)));
    refuseSpans(rows, name, touched);
  }
  const isListed = inList(dialectOf(rows.database), parts[0] as KeyPart, all.flat());
  const unlisted = await keyAt(narrowed(rows, sql`not (${isListed})`), "forwards");
  if (!unlisted) return;
  throw invalidPlan(
    `No partition covers the rows of ${rows.name} in which ${describeKey(parts)} is ${showKey(unlisted)}. ` +
      "Add it to a list, or filter them out with `where`.",
  );
}
