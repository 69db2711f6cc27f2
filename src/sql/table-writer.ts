import { dialectOf } from "../database/dialect.ts";
import type { WriteScope } from "../domain/scope.ts";
import { sql } from "../domain/sql.ts";
import type { Column, DatabaseReader, Table, Transaction } from "../domain/transaction.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { defined } from "../item/item-processor.ts";
import type { ItemWriter, OpenWriter } from "../item/item-writer.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { checkKeys } from "../values/option-checks.ts";
import {
  chosenColumns,
  findColumn,
  isUnique,
  itemMaker,
  primaryKey,
  uniqueKeys,
  type ColumnChoice,
} from "./columns.ts";
import type { DatabaseOption } from "./database.ts";
import { matching } from "./matching.ts";
import { changeRows, type Change, type Redo } from "./writing/change-rows.ts";
import { ItemRows, requireColumns, valuesIn, withDistinctKeys, type Run } from "./writing/item-rows.ts";

const MODES = ["insert", "upsert", "update", "delete"] as const;
const OPTIONS = ["mode", "key", "columns", "ifMissing", "version", "onConflict", "database"];

export interface TableWriterOptions<Item = object> extends DatabaseOption {
  /** What to do with each item. Default `"insert"`. */
  readonly mode?: (typeof MODES)[number];
  /** The columns by which an item's row is found. The default is the primary key. */
  readonly key?: readonly string[];
  /** The keys of the item to write, or an object from each of them to its column. The default is all. */
  readonly columns?: ColumnChoice;
  /** Whether an update that finds no row throws a RowNotFoundError, as it does by default. */
  readonly ifMissing?: "fail" | "ignore";
  /**
   * A number or time column that changes with every change of a row. A row is updated or deleted only if it still has
   * the item's value there, and an update moves it on. Otherwise the item fails with an OptimisticLockError.
   */
  readonly version?: string;
  /** Retries such an item: it is given the row as it is now, locked, and returns the item to write, or null for none. */
  readonly onConflict?: (current: Item, stale: Item, scope: WriteScope) => Awaitable<Item | null>;
}

/**
 * Writes each item to a row, with a column for each of its keys. A key that an item lacks, or whose value is
 * undefined, leaves its column at the default, or as it is. The result is that of writing the items one by one.
 */
export function tableWriter<Item extends object = object>(
  name: string,
  options: TableWriterOptions<Item> = {},
): ItemWriter<Item> {
  checkKeys(options, OPTIONS, `tableWriter("${name}")`);
  const misuse = misuseOf(options);
  if (misuse) throw new JobDefinitionError(`tableWriter("${name}"): ${misuse}.`);
  return {
    kind: `table ${name}`,
    databases: [options.database],
    async open(_state, { target }) {
      const table = await target.table(name);
      if (!table.durable) throw new JobDefinitionError(dialectOf(target).whyNotDurable?.(table) ?? "");
      const chosen = options.columns && chosenColumns(table, options.columns);
      const { mode = "insert" } = options;
      if (mode !== "insert") return openByKey(target, table, chosen, { ...options, mode });
      return queueing(new ItemRows(table, chosen), (tx, { columns, values }) => tx.insert(table, columns, values));
    },
  };
}

function misuseOf<Item>({
  mode = "insert",
  key,
  version,
  onConflict,
  ifMissing,
}: TableWriterOptions<Item>): string | undefined {
  if (!MODES.includes(mode)) return `mode is one of ${MODES.join(", ")}, and not ${JSON.stringify(mode)}`;
  if (key !== undefined && (!Array.isArray(key) || key.length === 0)) return 'key is a list of columns, as in ["id"]';
  if (mode === "insert" && key) return 'an insert needs no key. Add mode: "upsert", "update" or "delete"';
  if ((mode === "insert" || mode === "upsert") && (version ?? ifMissing)) {
    return 'version and ifMissing need mode: "update" or "delete"';
  }
  return onConflict && !version ? "onConflict needs a version column" : undefined;
}

/** A writer whose statements need no answer, and so travel with the commit. */
function queueing(rows: ItemRows, queue: (tx: Transaction, run: Run) => void): OpenWriter<object> {
  return { pipelined: true, write: (items, { tx }) => rows.runsOf(items).forEach((run) => queue(tx, run)) };
}

async function openByKey<Item extends object>(
  database: DatabaseReader,
  table: Table,
  chosen: ReadonlyMap<string, Column> | undefined,
  options: TableWriterOptions<Item> & { readonly mode: "upsert" | "update" | "delete" },
): Promise<OpenWriter<Item>> {
  const dialect = dialectOf(database);
  const { mode, onConflict, ifMissing = mode === "delete" ? "ignore" : "fail" } = options;
  const unique = await uniqueKeys(database, table);
  const key = options.key?.map((name) => findColumn(table, name)) ?? primaryKey(unique);
  if (!key) throw new JobDefinitionError(`${table.name} has no primary key. Name the key, as in { key: ["id"] }.`);
  const keyNames = options.key ?? key.map(({ name }) => name);
  const version = options.version === undefined ? undefined : findColumn(table, options.version);
  // A delete has no use for an item's other keys.
  const needed = [...keyNames, ...(options.version === undefined ? [] : [options.version])];
  const rows = new ItemRows(table, chosen ?? (mode === "delete" ? chosenColumns(table, needed) : undefined));

  if (mode === "upsert") {
    if (unique.some(({ columns }) => columns.length === key.length && columns.every((each) => key.includes(each)))) {
      return queueing(rows, (tx, run) => upsert(tx, table, key, run));
    }
    throw new JobDefinitionError(
      `An upsert needs a primary key or unique index on just (${keyNames.join(", ")}), and ${table.name} has none.`,
    );
  }
  if (mode === "delete" && !version && ifMissing === "ignore") {
    return queueing(rows, (tx, run) => {
      requireColumns(run, key, table);
      for (const isOne of matching(dialect, key, valuesIn(run, key))) {
        tx.defer(sql`delete from ${sql.raw(table.name)} where ${isOne}`);
      }
    });
  }

  const ignoresMissing = ifMissing === "ignore";
  const change: Change = { dialect, table, mode, key, version, isUnique: isUnique(key, unique), ignoresMissing };
  const toItem = itemMaker(chosen);
  return {
    async write(items, scope) {
      const redo: Redo | undefined =
        onConflict &&
        (async (current, index) => {
          // The caller names the type of the table's rows.
          const item = await onConflict(toItem(current) as Item, items[index] as Item, scope);
          return defined(item) === null ? undefined : rows.runsOf([item as Item])[0];
        });
      for (const run of rows.runsOf(items)) await changeRows(scope.tx, change, run, redo);
    },
  };
}

/** Queues an insert of the rows that, where one's key is taken, sets that row's other columns. */
function upsert(tx: Transaction, table: Table, key: readonly Column[], run: Run): void {
  requireColumns(run, key, table);
  const dialect = dialectOf(tx);
  const keyNames = key.map(({ name }) => sql.id(name));
  const others = run.columns.filter((column) => !key.includes(column)).map(({ name }) => sql.id(name));
  const clause = dialect.onKeyConflict?.(keyNames, others) ?? dialect.onConflict(keyNames, others);
  for (const { columns, values } of dialect.upsertNeedsDistinctKeys ? withDistinctKeys(run, key) : [run]) {
    tx.insert(table, columns, values, clause);
  }
}
