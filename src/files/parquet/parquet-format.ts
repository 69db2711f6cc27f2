import type { ValueKind } from "../../domain/transaction.ts";
import { inColumn } from "../../values/bad-value.ts";
import { checkItemKeys, keysOf, type OutputFormat } from "../output/output-format.ts";
import { asRow } from "../records/record-writer.ts";
import type { ParquetWriterOptions } from "./parquet.ts";
import { parquetOf } from "./parquet-encoding.ts";
import { columnOf, fromTable, inferredColumn, spooler, type Column } from "./spooled-values.ts";

interface ParquetState {
  /** Undefined until the first item, if no fields are given. */
  readonly columns: readonly Readonly<Column>[] | undefined;
}

/**
 * Spools the rows of each write as a line of JSON, and makes the file when the step is sealed. Every value is checked as it is
 * spooled, so a bad one costs its own item. Types and row groups depend on the rows alone, and not on chunks or restarts.
 */
export function parquetFormat(
  options: ParquetWriterOptions,
  kinds: ReadonlyMap<string, ValueKind>,
): OutputFormat<object, ParquetState> {
  const { fields } = options;
  const spoolers = new Map(Object.entries(fields ?? {}).map(([key, field]) => [key, spooler(field)]));
  const declared = fields && Object.entries(fields).map(([key, field]) => columnOf(key, field));
  const undeclared = spooler(undefined);
  return {
    layout: declared?.map(({ key, type, scale }) => [key, type, scale]),

    start: (previous) => previous ?? { columns: declared },

    encode(items, state) {
      const known =
        state.columns ?? keysOf(asRow(items[0]), "fields").map((key) => inferredColumn(key, kinds.get(key)));
      const columns = known.map((column): Column => ({ ...column }));
      const keys = columns.map(({ key }) => key);
      const cells = columns.map((column) => ({
        column,
        spool: spoolers.get(column.key) ?? (column.isFromTable ? fromTable : undeclared),
      }));
      const rows = items.map((item) => {
        const row = asRow(item);
        if (!fields) checkItemKeys(row, keys, "fields");
        return cells.map(({ column, spool }) => {
          try {
            return spool(row[column.key], column);
          } catch (error) {
            throw inColumn(column.key, error);
          }
        });
      });
      return { output: Buffer.from(`${JSON.stringify(rows)}\n`), state: { columns } };
    },

    end: () => "",

    // Readers refuse a file with no columns, so one with neither fields nor items gets a column all the same.
    convert: (spool, { columns = [columnOf("empty", undefined)] }) => parquetOf(spool, columns, options),
  };
}
