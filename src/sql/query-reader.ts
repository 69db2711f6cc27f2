import { Sql, type Row } from "../domain/sql.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { ItemReader } from "../item/item-reader.ts";
import { checkKeys } from "../values/option-checks.ts";
import type { DatabaseOption } from "./database.ts";
import { requirePartitionUse, type PartitionOptions } from "./partitions/restriction.ts";
import { queryOf, type QueryPart } from "./partitions/part.ts";
import { CursorReader, type CursorPosition } from "./reading/cursor-reader.ts";
import { describeKey, keyParts, type KeyColumn } from "./reading/key-order.ts";
import { querySource, startOf, type KeyPosition } from "./reading/keyed-source.ts";
import { checkPageSize, PAGE_SIZE, PageReader } from "./reading/page-reader.ts";
import { withoutSemicolon } from "./reading/row-source.ts";

export interface QueryReaderOptions extends DatabaseOption, PartitionOptions {
  /** Columns of the result to page by. Together they must be unique and never null. Without a key, a cursor is used. */
  readonly key?: readonly KeyColumn[];
  /** How many rows to fetch at a time. Default 1000, and with a key more of short rows. */
  readonly pageSize?: number;
}

/**
 * Reads the rows of any query. With a `key` it pages like `tableReader`. Without one it streams a single run of the
 * query or procedure, and a restart passes over the committed rows, so these must come again in the same order.
 */
export function queryReader<Item = Row>(source: Sql | QueryPart, options: QueryReaderOptions = {}): ItemReader<Item> {
  const query = source instanceof Sql ? source : source?.strategy === "sql query" && queryOf(source);
  if (!query) throw new JobDefinitionError("queryReader takes its query as sql`select …`.");
  checkKeys(options, ["key", "pageSize", "partition", "partitionKey", "database"], "queryReader");
  const { pageSize } = options;
  checkPageSize(pageSize, "queryReader");
  if (options.key === undefined) {
    if (options.partition) {
      throw new JobDefinitionError(
        "A queryReader without a key runs its query just as it is, to keep its order. " +
          "Give it a key, or put the partition in the query: where ${inPartition(part)}.",
      );
    }
    const streaming: ItemReader<Item, CursorPosition> = {
      kind: "cursor",
      async open(position, scope) {
        requirePartitionUse(query, options, scope);
        const reader = new CursorReader<Item>(
          await (await scope.connect(options.database)).cursor(withoutSemicolon(query)),
          pageSize ?? PAGE_SIZE,
        );
        try {
          if (position) await reader.passOver(position, scope.signal);
          return reader;
        } catch (error) {
          await reader.close();
          throw error;
        }
      },
    };
    return streaming;
  }
  const key = keyParts(options.key, "queryReader");
  const paging: ItemReader<Item, KeyPosition> = {
    kind: `query by ${describeKey(key)}`,
    async open(position, scope) {
      requirePartitionUse(query, options, scope);
      const keyed = await querySource(await scope.connect(options.database), query, key, options);
      return new PageReader(keyed, await startOf(keyed, position), pageSize);
    },
  };
  return paging;
}
