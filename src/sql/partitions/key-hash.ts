import { dialectOf } from "../../database/dialect.ts";
import type { Sql } from "../../domain/sql.ts";
import { numbered, type Partitioner } from "../../item/partitioner.ts";
import { bucketOf } from "./conditions.ts";
import { checkDivideOptions, countFor, countOf, divisible, type CountOption, type DivideOptions } from "./divisible.ts";
import { nativePartitions, refuseSpans } from "./native-partitions.ts";
import type { HashPart } from "./part.ts";

export type KeyHashOptions = DivideOptions & CountOption;

/** Divides a table, view or query by a hash of a key, which may be null. Each partition passes over all the rows. */
export function keyHash(source: string | Sql, options: KeyHashOptions = {}): Partitioner<HashPart> {
  checkDivideOptions("keyHash", source, options, ["key", "partitions"]);
  return {
    async plan(scope) {
      const rows = await divisible(source, options, scope);
      const { database, from, order, division } = rows;
      refuseSpans(rows, "1 of a hash", await nativePartitions(rows, options));
      const buckets = options.partitions ?? countFor(await countOf(rows), scope);
      // A key that is not there, or that cannot be hashed, fails now and not in each partition.
      await database.sql`select ${bucketOf(dialectOf(database), order.parts, buckets)} from ${from} limit 1`;
      return numbered(
        Array.from({ length: buckets }, (_, bucket) => ({ strategy: "sql hash", ...division, bucket, buckets })),
      );
    },
  };
}
