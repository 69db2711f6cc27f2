import type { Database } from "../../database/database.ts";
import { dialectOf, kindOf } from "../../database/dialect.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { findColumn, isUnique, uniqueKeys } from "../columns.ts";
import { KeyOrder, nameOf, operandFor, type Key, type KeyPart } from "../reading/key-order.ts";
import { storable } from "../reading/keyed-source.ts";

/** A place among a table's rows. All with a lower value come before it, and so do those with this value that it lists. */
export interface Bound {
  readonly value: unknown;
  /** The keys of the rows that had this value. If there were too many to list, any row with it comes before. */
  readonly ties: readonly Key[] | undefined;
}

/** The rows after `from`, up to `to`. Without `to` there are none. */
export interface Window {
  readonly from: Bound | undefined;
  readonly to: Bound | undefined;
}

const MOST_TIES = 500;

/** The column that a watermark goes by, and the queries about it. They heed neither a filter nor a partition. */
export class MarkedColumn {
  readonly database: Database;
  readonly table: Table;
  readonly column: Column;
  readonly #order: KeyOrder;
  readonly #identity: KeyOrder;
  readonly #isUnique: boolean;

  /** `identifying` are the columns by which a row is known. */
  static async of(
    database: Database,
    name: string,
    given: string,
    identifying: readonly string[],
  ): Promise<MarkedColumn> {
    const table = await database.table(name);
    const column = findColumn(table, given);
    const dialect = dialectOf(database);
    const kind = kindOf(dialect, column.type);
    const isFit = ["integer", "decimal", "timestamp"].includes(kind) || column.type.startsWith("timestamp");
    if (!isFit && !(dialect.isLooselyTyped && kind !== "date")) {
      throw new JobDefinitionError(
        `A watermark goes by a timestamp or a serial number, and "${column.name}" of ${name} is of type ${column.type}.`,
      );
    }
    const key = identifying.map((each) => findColumn(table, each));
    return new MarkedColumn(database, table, column, key, isUnique([column], await uniqueKeys(database, table)));
  }

  private constructor(database: Database, table: Table, column: Column, key: readonly Column[], unique: boolean) {
    const partOf = (each: Column): KeyPart => ({ name: each.name, column: each, descending: false });
    this.database = database;
    this.table = table;
    this.column = column;
    this.#order = new KeyOrder(dialectOf(database), [partOf(column)]);
    this.#identity = new KeyOrder(dialectOf(database), key.map(partOf));
    this.#isUnique = unique;
  }

  compare(operator: "<" | "<=" | ">" | ">=", value: unknown): Sql {
    return this.#order.compare(operator, [value]);
  }

  /** True of the rows after a bound. */
  after(bound: Bound | undefined): Sql {
    if (!bound) return sql`${this.#order.columns} is not null`;
    const above = this.compare(">", bound.value);
    return bound.ties
      ? sql`${this.compare(">=", bound.value)} and (${above} or ${this.#among(bound.ties)} = 0)`
      : above;
  }

  /** True of the rows of a window. */
  within({ from, to }: Window): Sql {
    if (!to) return sql`1 = 0`;
    const listed = to.ties ? sql`and (${this.compare("<", to.value)} or ${this.#among(to.ties)} = 1)` : sql``;
    return sql`${this.after(from)} and ${this.compare("<=", to.value)} ${listed}`;
  }

  /** The highest value among the rows that pass `condition`, if there are any. */
  async highest(condition: Sql): Promise<unknown> {
    const { columns, backwards } = this.#order;
    const [row] = await this.database.sql`select ${columns} ${this.#from(condition)} order by ${backwards} limit 1`;
    return row?.[this.column.name];
  }

  async count(condition: Sql): Promise<number> {
    const [row] = await this.database.sql`select count(*) as n ${this.#from(condition)}`;
    return Number(row?.n);
  }

  async has(condition: Sql): Promise<boolean> {
    return (await this.database.sql`select 1 ${this.#from(condition)} limit 1`).length > 0;
  }

  /** What tells one run of a serial column's numbers from the next. Null for a time, or if the database cannot tell. */
  async numbering(): Promise<string | null> {
    const dialect = dialectOf(this.database);
    if (!dialect.numbering || kindOf(dialect, this.column.type) !== "integer") return null;
    const [row] = await this.database.sql<{ id: string | null }>`${dialect.numbering(this.table, this.column)}`;
    return row?.id ?? null;
  }

  /** The last number that the column's sequence has given, if it has one and that can be read. */
  async lastDrawn(): Promise<bigint | undefined> {
    const query = await dialectOf(this.database).lastDrawn(this.database, this.table, this.column);
    const [row] = query ? await this.database.query<{ last: string | null }>(query) : [];
    return row?.last ? BigInt(row.last) : undefined;
  }

  /** The place just after the rows that have this value now. */
  async boundAt(value: unknown): Promise<Bound> {
    const equal = sql`${this.compare(">=", value)} and ${this.compare("<=", value)}`;
    const rows = await this.database.sql`
      select ${this.#identity.columns} ${this.#from(equal)} limit ${sql.raw(String(MOST_TIES + 1))}`;
    return {
      value,
      ties: rows.length > MOST_TIES ? undefined : rows.map((row) => storable(this.#identity.keyOf(row))),
    };
  }

  /** For how many milliseconds the database's clock may go on giving `value`. A number may be a count of seconds. */
  resolutionAt(value: unknown): number {
    if (this.#isUnique) return 0;
    if (typeof value !== "string" || !value.includes(":")) return 1000;
    return 1000 / 10 ** (this.column.size ?? /:\d\d\.(\d+)/.exec(value)?.[1]?.length ?? 0);
  }

  /** 1 for a row with one of these keys, and otherwise 0. A list of ORs would be too deep for SQLite. */
  #among(keys: readonly Key[]): Sql {
    const dialect = dialectOf(this.database);
    const cases = keys.map((key) => {
      const tests = this.#identity.parts.map(
        (part, at) => sql`${nameOf(part)} = ${operandFor(dialect, part, key[at])}`,
      );
      return sql`when ${sql.join(tests, " and ")} then 1`;
    });
    return cases.length > 0 ? sql`case ${sql.join(cases, " ")} else 0 end` : sql`0`;
  }

  #from(condition: Sql): Sql {
    return sql`from ${sql.raw(this.table.name)} where ${condition}`;
  }
}
