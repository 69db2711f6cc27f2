import type { Row, Sql } from "../domain/sql.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { ItemReader } from "../item/item-reader.ts";
import { checkKeys } from "../values/option-checks.ts";
import type { ColumnChoice } from "./columns.ts";
import type { DatabaseOption } from "./database.ts";
import type { ViewPart } from "./partitions/part.ts";
import { requirePartitionUse, type PartitionOptions } from "./partitions/restriction.ts";
import { describeTable, keyParts, type KeyColumn } from "./reading/key-order.ts";
import { startOf, tableSource, type KeyPosition } from "./reading/keyed-source.ts";
import { checkPageSize, PageReader } from "./reading/page-reader.ts";

export interface TableReaderOptions extends DatabaseOption, PartitionOptions {
  /**
   * The columns to page by. The default is the primary key, which is also added to a key that may repeat. They must
   * never be null, and be left unchanged while the job runs.
   */
  readonly key?: readonly KeyColumn[];
  /** Which rows to read, as in ``sql`status = ${"NEW"}` ``. The writer may change the columns that it tests. */
  readonly where?: Sql;
  /** The columns to read, or an object from each key of the item to its column. The default is all. */
  readonly columns?: ColumnChoice;
  /** How many rows to fetch at a time. Default 1000, and more of short rows. Large ones come in shorter pages. */
  readonly pageSize?: number;
}

export const TABLE_OPTIONS = ["key", "where", "columns", "partition", "partitionKey", "database"];

/** Reads a table or view in the order of its key, a page at a time, and resumes after the last committed key. */
export function tableReader<Item = Row>(table: string | ViewPart, options: TableReaderOptions = {}): ItemReader<Item> {
  const name = typeof table === "string" ? table : table?.view;
  if (typeof name !== "string") throw new JobDefinitionError("tableReader takes the name of a table or view.");
  const owner = `tableReader("${name}")`;
  checkKeys(options, [...TABLE_OPTIONS, "pageSize"], owner);
  const key = options.key && keyParts(options.key, owner);
  checkPageSize(options.pageSize, owner);
  const reader: ItemReader<Item, KeyPosition> = {
    kind: describeTable(name, options.key),
    async open(position, scope) {
      requirePartitionUse(name, options, scope);
      const source = await tableSource(await scope.connect(options.database), name, key, options);
      return new PageReader(source, await startOf(source, position), options.pageSize);
    },
  };
  return reader;
}
