import { createHash } from "node:crypto";
import { itemToJson } from "../domain/reject.ts";
import type { StepScope } from "../domain/scope.ts";
import { Sql, type Row } from "../domain/sql.ts";
import type { Cursor } from "../domain/transaction.ts";
import { InputChangedError, JobDefinitionError } from "../errors/errors.ts";
import { decodedSize, nextCount, type Batch, type ItemReader, type OpenReader } from "../item/item-reader.ts";
import type { ItemSource } from "../item/item-source.ts";
import { refuseResume } from "../item/resume-checks.ts";
import { keySnapshotsOf } from "../repository/checkpoints/key-snapshots.ts";
import { closeAfter, closeOnError } from "../runtime/awaitable.ts";
import { refuseThrottle } from "../item/throttle.ts";
import { checkKeys } from "../values/option-checks.ts";
import type { DatabaseOption } from "./database.ts";
import { queryOf, type QueryPart } from "./partitions/part.ts";
import { requirePartitionUse, type PartitionOptions } from "./partitions/restriction.ts";
import { describeKey, keyParts, type KeyColumn } from "./reading/key-order.ts";
import { asBegun, changedBy, hasSiblings, keyedReader, startReading, type KeyedRows } from "./reading/keyed-reading.ts";
import { querySource, type KeyPosition } from "./reading/keyed-source.ts";
import { checkPageSize, PAGE_SIZE, PageReader } from "./reading/page-reader.ts";
import { withoutSemicolon } from "./reading/row-source.ts";
import { bind, snapshotName, sourceName, withFirstTimes, type Binding } from "./reading/source-binding.ts";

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
    const start = async (stored: Binding | undefined, scope: StepScope): Promise<Started<Item>> => {
      const database = await scope.connect(options.database);
      const begun = withFirstTimes(query, stored, scope);
      const binding = bind(stored, { sql: begun }, database, scope);
      const run = async (): Promise<CursorReader<Item>> =>
        new CursorReader(await database.cursor(withoutSemicolon(begun)), pageSize ?? PAGE_SIZE, binding);
      return { run, check: database === scope.target ? watchResult(begun, options, run, scope) : undefined };
    };
    const streaming: ItemReader<Item, CursorPosition> = {
      kind: "cursor",
      inputs: options.database && [options.database],
      describe,
      source: sourceName({ sql: query }),
      async prepare(scope) {
        await start(undefined, scope);
      },
      async open(position, scope) {
        requirePartitionUse(query, options, scope);
        refuseThrottle(scope, "a queryReader without a key", "Give the reader a key.");
        const { run, check } = await start(position?.binding, scope);
        await check?.();
        const reader = await run();
        if (position) await closeOnError(reader, () => reader.passOver(position, scope.signal));
        return reader;
      },
    };
    return streaming;
  }
  const key = keyParts(options.key, "queryReader");
  const rows: KeyedRows = {
    sql: query,
    key,
    options,
    sourceIn: (database, begun = query) => querySource(database, begun, key, options),
  };
  const paging: ItemReader<Item, KeyPosition> = {
    kind: `query by ${describeKey(key)}`,
    inputs: options.database && [options.database],
    describe,
    ...keyedReader(rows),
    async open(position, scope) {
      requirePartitionUse(query, options, scope);
      const begun = asBegun(rows, position, scope);
      const keyed = await rows.sourceIn(await scope.connect(options.database), begun.sql);
      return new PageReader(keyed, await startReading(begun, keyed, position, scope), pageSize);
    },
  };
  return paging;
}

const describe = (): ItemSource => ({ store: "query" });

interface Started<Item> {
  readonly run: () => Promise<CursorReader<Item>>;
  /** Refuses a result to which the step has added rows. */
  readonly check: (() => Promise<void>) | undefined;
}

interface CursorPosition {
  readonly count: number;
  /** The hash of all the rows taken. */
  readonly hash: string;
  readonly binding?: Binding | undefined;
}

/**
 * One run of a query never sees what the step adds, but the run of a restart may. Without a key those rows cannot be
 * told from others, so the snapshot holds one hash of the whole result, and the check that this returns needs that to be as it was.
 */
function watchResult(
  query: Sql,
  options: PartitionOptions,
  run: () => Promise<CursorReader<unknown>>,
  scope: StepScope,
): () => Promise<void> {
  const hashOfAll = async (): Promise<string> =>
    closeAfter(await run(), async (reader) => {
      while (await reader.read(PAGE_SIZE)) scope.signal.throwIfAborted();
      return reader.position().hash;
    });
  const snapshot = keySnapshotsOf(scope)?.watch({
    name: snapshotName({ sql: query }),
    isShared: false,
    mayBeChangedBy: changedBy({ query: query.texts.join(" "), key: [] }, hasSiblings(options, scope)),
    async *keys() {
      yield [await hashOfAll()];
    },
  });
  return async () => {
    if (!(await snapshot?.isTaken()) || (await snapshot?.holds([await hashOfAll()]))?.[0]) return;
    const problem =
      "This step adds rows to a table that its query reads, and the query's result is no longer what it was.";
    refuseResume(scope, "INPUT_CHANGED", problem, "Take those rows out again");
  };
}

/** Few, until it is known how large the rows are: a server that has to wait in mid-fetch may time the statement out. */
const FIRST_FETCH_SIZE = 100;

/** The text of `itemToJson`, in a quarter of its time where no value needs its replacer. */
function toJson(rows: readonly (readonly unknown[])[]): string {
  const isPlain = (value: unknown): boolean =>
    value === null || (typeof value !== "object" && typeof value !== "bigint");
  return rows.every((values) => values.every(isPlain)) ? JSON.stringify(rows) : itemToJson(rows);
}

/** Reads one run of a query. It resumes by passing over the committed rows, which must be what they were. */
class CursorReader<Item> implements OpenReader<Item, CursorPosition> {
  readonly #cursor: Cursor;
  readonly #size: number;
  readonly #binding: Binding;
  readonly #hash = createHash("sha256");
  #count = 0;
  #fetchSize = FIRST_FETCH_SIZE;

  constructor(cursor: Cursor, size: number, binding: Binding) {
    this.#binding = binding;
    this.#cursor = cursor;
    this.#size = size;
  }

  async read(limit: number): Promise<Batch<Item> | null> {
    const rows = await this.#cursor.fetch(Math.min(limit, this.#size, this.#fetchSize));
    if (rows.length === 0) return null;
    const before = this.#count;
    this.#count += rows.length;
    // The hash must not depend on where batches end. It covers only values, so that a column may be renamed.
    const text = `${toJson(rows.map(Object.values)).slice(1, -1)},`;
    this.#hash.update(text);
    this.#fetchSize = nextCount(this.#fetchSize, text.length / rows.length);
    const bytes = decodedSize(rows, text.length);
    // The caller names the type of the rows.
    return { records: rows as Item[], bytes, origin: (at) => ({ source: "the query", line: before + at + 1 }) };
  }

  position(): CursorPosition {
    return { count: this.#count, hash: this.#hash.copy().digest("base64"), binding: this.#binding };
  }

  async passOver({ count, hash }: CursorPosition, signal: AbortSignal): Promise<void> {
    while (this.#count < count && (await this.read(count - this.#count))) signal.throwIfAborted();
    if (this.position().hash === hash) return;
    const found = this.#count < count ? `it now has only ${this.#count}` : "they are no longer its first rows";
    throw new InputChangedError(
      `The query's result has shifted: ${count} rows were committed, and ${found}. Without a key, it must give the ` +
        "same rows in the same order. Restore them, or run the job anew with a different identifying parameter.",
    );
  }

  async close(): Promise<void> {
    await this.#cursor.close();
  }
}
