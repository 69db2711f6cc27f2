import type { StepScope } from "../../domain/scope.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { DatabaseReader } from "../../domain/transaction.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { keySnapshotsOf, type KeySnapshot, type WatchedRows } from "../../repository/checkpoints/key-snapshots.ts";
import type { DatabaseOption } from "../database.ts";
import { namesOf } from "../columns.ts";
import { withoutPartition } from "../partitions/part.ts";
import type { PartitionOptions } from "../partitions/restriction.ts";
import { FetchedKeys } from "./fetched-keys.ts";
import { keyText, type KeyPart } from "./key-order.ts";
import { startOf, type KeyedSource, type KeyPosition } from "./keyed-source.ts";
import { computesKey, OwnWrites, type Exposure } from "./own-writes.ts";
import { queryRows, tableRows } from "./row-source.ts";
import { bind, snapshotName, sourceName, withFirstTimes, type RowChoice } from "./source-binding.ts";
import { onlyTableOf } from "../../database/sql-text.ts";

/** What a reader that goes by key reads. */
export interface KeyedRows extends RowChoice {
  readonly key: readonly KeyPart[] | undefined;
  readonly options: DatabaseOption & PartitionOptions;
  sourceIn(database: DatabaseReader, sql: Sql | undefined): Promise<KeyedSource>;
}

/** Leaves out the rows that the step has added or moved. It is called after they were fetched. */
export type RowFilter = (rows: Row[]) => Promise<Row[]>;

/** What all such readers have besides their `kind` and `open`. */
export function keyedReader(rows: KeyedRows): Pick<ItemReader<unknown>, "source" | "prepare"> {
  return {
    source: sourceName(rows),
    async prepare(scope) {
      const database = await scope.connect(rows.options.database);
      const key = rows.key?.map(({ name }) => name) ?? [];
      const begun = asBegun(rows, undefined, scope);
      if (database === scope.target) watch(begun, scope, () => rows.sourceIn(database, begun.sql), { key });
    },
  };
}

/** The rows under the times that their SQL had when the step began. */
export function asBegun(rows: KeyedRows, stored: KeyPosition | undefined, scope: StepScope): KeyedRows {
  return { ...rows, sql: rows.sql && withFirstTimes(rows.sql, stored?.binding, scope) };
}

/** Checks that `stored` belongs to these rows, and gives the position to start at. */
export async function startReading(
  rows: KeyedRows,
  source: KeyedSource,
  stored: KeyPosition | undefined,
  scope: StepScope,
): Promise<{ position: KeyPosition; withoutOwn: RowFilter }> {
  const binding = bind(stored?.binding, rows, source.database, scope);
  const position = { ...(await startOf(source, stored)), binding };
  const key = source.order.parts.map(({ name }) => name);
  const [last] = position.last ?? [];
  const { partition } = rows.options;
  // A sibling that starts later has a later last key, unless its plan has fixed that.
  const isBounded =
    !scope.step.partition || (partition && partition.strategy === "sql range" && partition.key[0]?.name === key[0]);
  const serial =
    isBounded && key.length === 1 && (typeof last === "bigint" || Number.isInteger(last)) ? key[0] : undefined;
  const known = source.database === scope.target ? new FetchedKeys(key) : undefined;
  const snapshot = known && watch(rows, scope, async () => source, { key, serial }, known);
  const withoutOwn: RowFilter = async (fetched) => {
    known?.add(fetched);
    if (!(await snapshot?.isTaken())) return fetched;
    const held = await snapshot?.holds(fetched.map((row) => keyText(source.order.keyOf(row))));
    return fetched.filter((_, at) => held?.[at]);
  };
  return { position, withoutOwn };
}

/** Whether other partitions may add rows to a reader's. */
export function hasSiblings({ partition }: PartitionOptions, { step }: StepScope): boolean {
  return partition !== false && (step.partition?.count ?? 1) > 1;
}

/** After this many chunks that had no use for the fetched keys, they are no longer kept. */
const CHUNKS_WITHOUT_UPSERT = 20;

/** Tells whether a chunk's statements call for a snapshot. With `refuses`, there can be none that is right. */
export function changedBy(exposure: Exposure, refuses: boolean, known?: FetchedKeys): WatchedRows["mayBeChangedBy"] {
  const writes = new OwnWrites(exposure);
  let others = 0;
  return async (sent, tx) => {
    let isKnownNeeded = false;
    for (const [text, inserts] of sent) {
      if (!(await writes.mayChangeRows(text, false, tx))) continue;
      isKnownNeeded = known !== undefined && inserts?.every((rows) => known.hasAll(rows)) === true;
      if (isKnownNeeded && !(await writes.mayChangeRows(text, true, tx))) continue;
      known?.drop();
      if (!refuses) return true;
      throw new JobDefinitionError(
        "This step adds rows to a table that its query reads, or may through a trigger or routine that its account cannot see, " +
          "so a partition could read those of another. " +
          "Give the reader a key and { partition: part }, or { partition: false } if no partition's rows fit another's query. " +
          "On MySQL, an account sees triggers once it has itself been granted TRIGGER.",
      );
    }
    others = isKnownNeeded ? -Infinity : others + 1;
    if (others > CHUNKS_WITHOUT_UPSERT) known?.drop();
    return false;
  };
}

const KEYS_PER_FETCH = 5000;

/**
 * A partition must not read what another has written either, so they share one snapshot. That is of the rows before they
 * were divided or, where the job's own filter divides them, of the whole table.
 */
function watch(
  rows: KeyedRows,
  scope: StepScope,
  sourceOf: () => Promise<KeyedSource>,
  exposure: Omit<Exposure, "query">,
  known?: FetchedKeys,
): KeySnapshot | undefined {
  const { table, options } = rows;
  const query = table === undefined ? (rows.sql?.texts.join(" ") ?? "") : `from "${table.split(".").at(-1)}"`;
  const isPartition = scope.step.partition !== undefined;
  const whole = isPartition && !options.partition ? wholeOf(rows, query, exposure.key) : undefined;
  const isShared = isPartition && Boolean(whole ?? options.partition);
  const name = typeof whole === "string" ? whole : snapshotName(whole ? { sql: whole } : rows);
  return keySnapshotsOf(scope)?.watch({
    name: JSON.stringify([name, rows.key?.map((part) => part.name)]),
    isShared,
    mayBeChangedBy: changedBy({ ...exposure, query }, !isShared && hasSiblings(options, scope), known),
    async *keys() {
      const { database, order, undivided } = await sourceOf();
      const all = typeof whole === "string" ? await tableRows(database, whole) : whole && queryRows(database, whole);
      const cursor = await database.cursor(sql`select ${namesOf(order.parts)} from ${all?.from ?? undivided}`);
      try {
        for (let some; (some = await cursor.fetch(KEYS_PER_FETCH)).length > 0;) {
          yield some.map((row) => keyText(order.keyOf(row)));
        }
      } finally {
        await cursor.close();
      }
    },
  });
}

/** A table or query with the rows of all partitions, where the job's own SQL divides them. */
function wholeOf({ table, sql: query }: RowChoice, text: string, key: readonly string[]): string | Sql | undefined {
  return table ?? (query && withoutPartition(query)) ?? (computesKey(text, key) ? undefined : onlyTableOf(text));
}
