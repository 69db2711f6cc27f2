import { JobDefinitionError } from "../domain/errors.ts";
import { Sql, type Row } from "../domain/sql.ts";
import type { ItemReader } from "../item/item-reader.ts";
import type { DatabaseOption } from "./database.ts";
import { CursorReader, type CursorPosition } from "./reading/cursor-reader.ts";
import { describeKey, keyParts, type KeyColumn } from "./reading/key-order.ts";
import { querySource, startOf, type KeyPosition } from "./reading/keyed-source.ts";
import { checkPageSize, PAGE_SIZE, PageReader } from "./reading/page-reader.ts";

export interface QueryReaderOptions extends DatabaseOption {
  /** Columns of the result to page by. Together they must be unique and never null. Without a key, a cursor is used. */
  readonly key?: readonly KeyColumn[];
  /** How many rows to fetch at a time. Default 1000, and with a key more of short rows. */
  readonly pageSize?: number;
}

/**
 * Reads the rows of any query. With a `key` it pages like `tableReader`. Without one it streams a single run of the
 * query or procedure, and a restart passes over the committed rows, so these must come again in the same order.
 */
export function queryReader<Item = Row>(query: Sql, options: QueryReaderOptions = {}): ItemReader<Item> {
  if (!(query instanceof Sql)) throw new JobDefinitionError("queryReader takes its query as sql`select …`.");
  const { pageSize } = options;
  checkPageSize(pageSize, "queryReader");
  const bare = withoutSemicolon(query);
  if (options.key === undefined) {
    const streaming: ItemReader<Item, CursorPosition> = {
      kind: "cursor",
      async open(position, { connect, signal }) {
        const reader = new CursorReader<Item>(
          await (await connect(options.database)).cursor(bare),
          pageSize ?? PAGE_SIZE,
        );
        try {
          if (position) await reader.passOver(position, signal);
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
    async open(position, { connect }) {
      const source = querySource(await connect(options.database), bare, key);
      return new PageReader(source, await startOf(source, position), pageSize);
    },
  };
  return paging;
}

/** The query goes inside another statement, and one that is pasted from a console ends in a semicolon. */
function withoutSemicolon({ texts, values, backticked }: Sql): Sql {
  const trim = (all: readonly string[]): string[] => all.with(-1, (all.at(-1) ?? "").replace(/;\s*$/, ""));
  return new Sql(trim(texts), values, trim(backticked));
}
