import { dialectOf } from "../database/dialect.ts";
import { insertItems } from "../database/guarded-transaction.ts";
import type { WriteScope } from "../domain/scope.ts";
import { sql } from "../domain/sql.ts";
import type { Column, DatabaseReader, Table, Transaction } from "../domain/transaction.ts";
import { undoRecordOf } from "../domain/undo.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { defined } from "../item/item-processor.ts";
import { sourceOf } from "../item/item-source.ts";
import { streamableWrites, type ItemWriter, type OpenWriter } from "../item/item-writer.ts";
import { recorded } from "../item/recorded-writers.ts";
import { forwarding } from "../item/scope-use.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import type { KeyedBy, NameIn } from "../values/key-types.ts";
import { checkChoice, checkKeys, checkText } from "../values/option-checks.ts";
import { holdsEmptyText, type Mapping } from "./column-values.ts";
import {
  chosenColumns,
  columnNamed,
  findColumn,
  isUnique,
  itemMaker,
  primaryKey,
  uniqueKeys,
  type ColumnChoice,
} from "./columns.ts";
import type { DatabaseOption } from "./database.ts";
import { fillingTable } from "./filled-table.ts";
import { ItemRows, requireColumns, valuesIn, withDistinctKeys, type Run } from "./item-rows.ts";
import { requiringKeys, type AbsentKeys } from "./mapped-keys.ts";
import { matching } from "./matching.ts";
import { sampling } from "./sampled-rows.ts";
import type { RowRecorder } from "./undo/row-recorder.ts";
import { changeRows, countChanged, type Change, type Redo } from "./row-changes.ts";

const MODES = ["insert", "upsert", "update", "delete"] as const;
const OPTIONS = ["mode", "key", "columns", "ifMissing", "version", "onConflict", "zeroDates", "database"];

export interface TableWriterOptions<Item = object, Choice = ColumnChoice, Key = string> extends DatabaseOption {
  /** What to do with each item. Default `"insert"`. */
  readonly mode?: (typeof MODES)[number];
  /** The columns by which an item's row is found. The default is the primary key. */
  readonly key?: readonly Key[];
  /** The keys of the item to write, or an object from each of them to its column. The default is all. */
  readonly columns?: Choice;
  /** Whether an update that finds no row throws a RowNotFoundError, as it does by default. */
  readonly ifMissing?: "fail" | "ignore";
  /**
   * A number or time column that changes with every change of a row. A row is updated or deleted only if it still has
   * the item's value there, and an update moves it on. Otherwise the item fails with an OptimisticLockError.
   */
  readonly version?: string;
  /** Retries such an item: it is given the row as it is now, locked, and returns the item to write, or null for none. */
  readonly onConflict?: (current: Item, stale: Item, scope: WriteScope) => Awaitable<Item | null>;
  /** Writes NULL for MySQL's `0000-00-00`, which PostgreSQL cannot store. */
  readonly zeroDates?: "null";
}

/** The `Choice`, which must name keys of the items unless its names are any `string`. */
type ChoiceFor<Item, Choice> = Choice extends readonly (infer Name)[]
  ? readonly (string extends Name ? string : NameIn<Item>)[]
  : KeyedBy<Item, Choice, "The items have no key of this name">;

/** The columns that are written: what the items' keys are mapped to, or those keys. */
type Written<Item, Choice> = [Choice] extends [Readonly<Record<string, infer Name extends string>>]
  ? Name
  : NameIn<Item>;

/** `Name`, if it is any `string` or, as in SQL, one of the columns in some letter case. */
type ColumnIn<Columns extends string, Name extends string> = string extends Name
  ? Name
  : Lowercase<Name> extends Lowercase<Columns>
    ? Name
    : never;

/**
 * Writes each item to a row, with a column for each of its keys. A key that an item lacks, or whose value is
 * undefined, leaves its column at the default, or as it is. The result is that of writing the items one by one.
 */
export function tableWriter<
  Item extends object = object,
  const Choice extends ColumnChoice = ColumnChoice,
  Key extends string = string,
>(
  name: string,
  options?: TableWriterOptions<
    Item,
    Choice & NoInfer<ChoiceFor<Item, Choice>>,
    NoInfer<Written<Item, Choice>> | ColumnIn<Written<Item, Choice>, Key>
  >,
): ItemWriter<Item>;
export function tableWriter<Item extends object>(
  name: string,
  options: TableWriterOptions<Item> = {},
): ItemWriter<Item> {
  checkText(name, "The table of tableWriter");
  checkKeys(options, OPTIONS, `tableWriter("${name}")`);
  checkChoice(options.zeroDates, "zeroDates", ["null"]);
  const misuse = misuseOf(options);
  if (misuse) throw new JobDefinitionError(`tableWriter("${name}"): ${misuse}.`);
  const adds = options.mode !== "update" && options.mode !== "delete";
  const writer: ItemWriter<Item> = fillingTable(name, adds, {
    kind: `table ${name}`,
    databases: [options.database],
    overwrites: () => (options.mode ?? "insert") !== "insert" && (!options.version || options.onConflict !== undefined),
    // An `onConflict` may add the item to the row once more.
    idempotent: (options.mode ?? "insert") !== "insert" && !options.onConflict,
    async takesNull({ target }) {
      const table = await target.table(name);
      const chosen = options.columns && chosenColumns(table, options.columns);
      return (key) => {
        const column = chosen ? chosen.get(key) : columnNamed(table, key);
        return column?.nullable === true && (holdsEmptyText(column, dialectOf(target)) || "for empty text");
      };
    },
    async open(state, scope) {
      const { target } = scope;
      const table = await target.table(name);
      if (!table.durable) throw new JobDefinitionError(dialectOf(target).whyNotDurable?.(table) ?? "");
      const chosen = options.columns && chosenColumns(table, options.columns);
      const { mode = "insert", zeroDates } = options;
      const source = sourceOf(scope);
      const isVerbatim = source?.store === "csv" && source.isVerbatim;
      const mapping: Mapping = { dialect: dialectOf(target), from: source?.store, isVerbatim, zeroDates };
      const record = undoRecordOf(scope);
      const recorder = record?.covers(scope)
        ? await (await import("./undo/row-recorder.ts")).RowRecorder.open(record, target, name, table)
        : undefined;
      const plain: OpenWriter<Item> =
        mode === "insert"
          ? inserting(table, new ItemRows(table, chosen, mapping), recorder, chosen)
          : await openByKey(target, table, chosen, mapping, { ...options, mode }, recorder);
      const open = await sampling(plain, { table, chosen, mapping, mode, key: options.key }, scope);
      if (!chosen || Array.isArray(options.columns) || mode === "delete") return open;
      return requiringKeys(open, [...chosen.keys()], state as AbsentKeys, `tableWriter for ${table.name}`);
    },
  });
  // An `onConflict` that takes the scope may write through it.
  return (options.onConflict?.length ?? 0) < 3 ? recorded(writer) : writer;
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
function pipelined(write: OpenWriter<object>["write"]): OpenWriter<object> {
  streamableWrites.add(write);
  return { pipelined: true, write: forwarding([], write) };
}

function queueing(rows: ItemRows, queue: (tx: Transaction, run: Run) => void): OpenWriter<object> {
  return pipelined((items, { tx }) => rows.runsOf(items).forEach((run) => queue(tx, run)));
}

/** A writer that waits for each run. */
function awaiting(rows: ItemRows, write: (tx: Transaction, run: Run) => Promise<unknown>): OpenWriter<object> {
  return {
    write: forwarding([], async (items: readonly object[], { tx }: WriteScope) => {
      for (const run of rows.runsOf(items)) await write(tx, run);
    }),
  };
}

function inserting(
  table: Table,
  rows: ItemRows,
  recorder: RowRecorder | undefined,
  chosen: ReadonlyMap<string, Column> | undefined,
): OpenWriter<object> {
  const stamp = recorder?.stamping(chosen);
  if (recorder && !stamp) return awaiting(rows, (tx, run) => recorder.insert(tx, run));
  return pipelined((items, { tx }) => {
    if (!insertItems(tx, table, items, () => rows.layoutOf(items))) {
      for (const { columns, values } of rows.runsOf(items)) tx.insert(table, columns, values);
    }
    stamp?.(tx, items);
  });
}

async function openByKey<Item extends object>(
  database: DatabaseReader,
  table: Table,
  chosen: ReadonlyMap<string, Column> | undefined,
  mapping: Mapping,
  options: TableWriterOptions<Item> & { readonly mode: "upsert" | "update" | "delete" },
  recorder: RowRecorder | undefined,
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
  const finding = chosenColumns(table, needed);
  const rows = new ItemRows(table, chosen ?? (mode === "delete" ? finding : undefined), mapping, [...finding.values()]);

  if (mode === "upsert") {
    if (unique.some(({ columns }) => columns.length === key.length && columns.every((each) => key.includes(each)))) {
      if (!recorder) return queueing(rows, (tx, run) => upsert(tx, table, key, run));
      return awaiting(rows, (tx, run) => recorder.upsert(tx, key, run, (found) => upsert(tx, table, key, found)));
    }
    throw new JobDefinitionError(
      `An upsert needs a primary key or unique index on just (${keyNames.join(", ")}), and ${table.name} has none.`,
    );
  }
  const ignoresMissing = ifMissing === "ignore";
  const change: Change = {
    dialect,
    table,
    mode,
    key,
    version,
    isUnique: isUnique(key, unique),
    ignoresMissing,
    recorder,
  };
  if (mode === "delete" && !version && ignoresMissing) {
    if (recorder) return awaiting(rows, (tx, run) => (requireColumns(run, key, table), countChanged(tx, change, run)));
    return queueing(rows, (tx, run) => {
      requireColumns(run, key, table);
      for (const isOne of matching(dialect, key, valuesIn(run, key))) {
        tx.defer(sql`delete from ${sql.raw(table.name)} where ${isOne}`);
      }
    });
  }

  const toItem = itemMaker(chosen);
  const writer: OpenWriter<Item> = {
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
  return onConflict ? writer : { write: forwarding([], writer.write) };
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
