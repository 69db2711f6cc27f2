import type { Row, Sql } from "../domain/sql.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { ItemReader } from "../item/item-reader.ts";
import { checkKeys } from "../values/option-checks.ts";
import { kindsOf, looseKindsOf, type ColumnChoice } from "./columns.ts";
import type { DatabaseOption } from "./database.ts";
import type { ViewPart } from "./partitions/part.ts";
import { requirePartitionUse, type PartitionOptions } from "./partitions/restriction.ts";
import { describeTable, keyParts, type KeyColumn } from "./reading/key-order.ts";
import { asBegun, keyedReader, startReading, type KeyedRows } from "./reading/keyed-reading.ts";
import { tableSource, type KeyPosition } from "./reading/keyed-source.ts";
import { checkPageSize, PageReader } from "./reading/page-reader.ts";
import type { Watermark } from "./watermarks/watermark.ts";

export interface TableReaderOptions extends DatabaseOption, PartitionOptions {
  /**
   * The columns to page by. The default is the primary key, which is also added to a key that may repeat. They must
   * never be null, and nobody but the step may change them while it runs.
   */
  readonly key?: readonly KeyColumn[];
  /** Which rows to read, as in ``sql`status = ${"NEW"}` ``. The writer may change the columns that it tests. */
  readonly where?: Sql;
  /** Reads only what is new since the job's last completed instance, as in `watermark("updated_at")`. */
  readonly since?: Watermark | undefined;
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
  checkKeys(options, [...TABLE_OPTIONS, "since", "pageSize"], owner);
  const { since } = options;
  if (since !== undefined && since?.type !== "watermark") {
    throw new JobDefinitionError(`${owner}: since takes a watermark, as in watermark("updated_at").`);
  }
  if (options.key) keyParts(options.key, owner);
  checkPageSize(options.pageSize, owner);
  const rows = rowsOfTable(name, options);
  const reader: ItemReader<Item, KeyPosition> = {
    kind: describeTable(name, options.key) + (since ? ` since ${since.column}` : ""),
    inputs: options.database && [options.database],
    describe: (scope) => ({
      store: "table",
      kinds: async () => kindsOf(await scope.connect(options.database), name, options.columns),
      looseKinds: async () => looseKindsOf(await scope.connect(options.database), name, options.columns),
    }),
    ...keyedReader(rows),
    async open(position, scope) {
      requirePartitionUse(name, options, scope);
      const begun = asBegun(rows, position, scope);
      let source = await rows.sourceIn(await scope.connect(options.database), begun.sql);
      if (since) {
        const { newRows } = await import("./watermarks/new-rows.ts");
        source = await newRows(source, begun, { ...options, table: name, since }, scope, position !== undefined);
      }
      return new PageReader(source, await startReading(begun, source, position, scope), options.pageSize);
    },
  };
  return reader;
}

export function rowsOfTable(table: string, options: TableReaderOptions): KeyedRows {
  const key = options.key && keyParts(options.key, table);
  return {
    table,
    sql: options.where,
    key,
    options,
    sourceIn: (database, where) => tableSource(database, table, key, { ...options, where }),
  };
}
