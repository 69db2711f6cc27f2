import { dialectOf, type Dialect } from "../../database/dialect.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { describeKey, KeyOrder, nameOf, operandFor, type Key, type KeyPart } from "../reading/key-order.ts";
import { isKeyedPart, type KeyedPart, type Range } from "./part.ts";

/** Stands in the text of `inPartition`, so that a reader can tell that its query has heeded the partition. */
export const PARTITION_MARK = "/* in partition */";

/**
 * A condition that is true of a partition's rows, for your own SQL. `columns` hold the key, as in `["u.account_id"]`,
 * and must have the types and collations of the columns that the plan divided. The default is those columns.
 */
export function inPartition(part: KeyedPart, columns?: readonly string[]): Sql {
  const key = renamedKey(part, columns).map(({ name, ...rest }) => {
    const names = columns ? name.split(".") : [name];
    return { ...rest, name: names.at(-1) ?? "", qualifiers: names.slice(0, -1) };
  });
  return sql`(${sql.raw(PARTITION_MARK)} ${conditionOf(dialectOf(part), part, key)})`;
}

/** A partition's key, with the names that its columns have in another table or query. */
export function renamedKey(part: KeyedPart, names: readonly string[] | undefined): readonly KeyPart[] {
  if (!isKeyedPart(part)) {
    throw new JobDefinitionError(
      "A partition is what `step` is given by evenSplit, keyRanges, keyLists, partitionTable, keyHash or hashColumn.",
    );
  }
  if (names === undefined) return part.key;
  if (!Array.isArray(names) || names.length !== part.key.length) {
    throw new JobDefinitionError(
      `The partitions go by (${describeKey(part.key)}), so they need a list with one column for each of those.`,
    );
  }
  return part.key.map((each, at) => ({ ...each, name: String(names[at]) }));
}

export function conditionOf(dialect: Dialect, part: KeyedPart, key: readonly KeyPart[]): Sql {
  if (part.strategy === "sql range") return inRange(new KeyOrder(dialect, key), part);
  if (part.strategy === "sql list") return inList(dialect, key[0] as KeyPart, part.values);
  return sql`${bucketOf(dialect, key, part.buckets)} = ${sql.raw(String(part.bucket))}`;
}

export function inRange(
  order: KeyOrder,
  { from, above, below, to }: Range & { readonly above?: Key | undefined },
): Sql {
  const tests = [
    from && order.compare(">=", from),
    above && order.compare(">", above),
    below && order.compare("<", below),
    to && order.compare("<=", to),
  ].filter((test) => test !== undefined);
  return tests.length > 0 ? sql.join(tests, " and ") : sql`1 = 1`;
}

export function inList(dialect: Dialect, part: KeyPart, values: readonly unknown[]): Sql {
  return sql`${nameOf(part)} in (${sql.join(values.map((value) => operandFor(dialect, part, value)))})`;
}

/** A number from 0 and below `buckets` that depends on the key alone. It is never null, even if the key is. */
export function bucketOf(dialect: Dialect, key: readonly KeyPart[], buckets: number): Sql {
  return sql`(${dialect.hashOf(sql.join(key.map(nameOf)))} % ${sql.raw(String(buckets))})`;
}
