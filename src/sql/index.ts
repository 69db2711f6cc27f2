export { sql, type Row, type Rows, type Sql } from "../domain/sql.ts";
export { atLeastOnce } from "./at-least-once.ts";
export { connectionOf, database, type DatabaseOption } from "./database.ts";
export { claimingReader } from "./claiming-reader.ts";
export type { ClaimOptions } from "./claims/claims.ts";
export type { ColumnChoice } from "./columns.ts";
export { indicatorReader, type IndicatorOptions } from "./indicator-reader.ts";
export { inPartition } from "./partitions/conditions.ts";
export { eachQuery, eachView, type EachOptions } from "./partitions/each-source.ts";
export { evenSplit, type EvenSplitOptions } from "./partitions/even-split.ts";
export {
  hashColumn,
  rebalanceHashColumn,
  type HashColumnOptions,
  type RebalanceOptions,
} from "./partitions/hash-column.ts";
export { keyHash, type KeyHashOptions } from "./partitions/key-hash.ts";
export { keyLists, type KeyListsOptions } from "./partitions/key-lists.ts";
export { keyRanges, type KeyRange, type KeyRangesOptions } from "./partitions/key-ranges.ts";
export type { HashPart, KeyedPart, ListPart, QueryPart, RangePart, SharedPart, ViewPart } from "./partitions/part.ts";
export { partitionTable, type PartitionTableOptions } from "./partitions/partition-table.ts";
export { sharedClaims, type SharedClaimsOptions } from "./partitions/shared-claims.ts";
export { queryReader, type QueryReaderOptions } from "./query-reader.ts";
export type { KeyColumn } from "./reading/key-order.ts";
export { bulkSqlWriter, sqlWriter, type Statements } from "./sql-writer.ts";
export { tableReader, type TableReaderOptions } from "./table-reader.ts";
export { tableWriter, type TableWriterOptions } from "./table-writer.ts";
export { OptimisticLockError, RowNotFoundError } from "./writing/checked-change.ts";
