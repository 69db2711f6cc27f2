import { dialectOf, type Dialect } from "../../database/dialect.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { Column } from "../../domain/transaction.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { RowSource } from "./row-source.ts";

/** A column to page by: its name, or `{ column, order: "desc" }`. */
export type KeyColumn = string | { readonly column: string; readonly order?: "asc" | "desc" };

export interface KeyPart {
  readonly name: string;
  readonly descending: boolean;
  /** The column as the catalogue describes it. A query's key has none. */
  readonly column?: Column | undefined;
  /** The table or alias that qualifies its name in a join. */
  readonly qualifiers?: readonly string[];
}

/** A row's values in the key's columns, exactly as the database gave them. */
export type Key = readonly unknown[];

/** The same for equal keys and for no others, in any process. Idempotency keys depend on it, so it cannot change. */
export function keyText(key: Key): string {
  return JSON.stringify(key, function (this: Record<string, unknown>, name, value: unknown) {
    const given = this[name];
    if (given instanceof Uint8Array) return [Buffer.from(given).toString("hex")];
    return typeof value === "bigint" ? [[String(value)]] : value;
  });
}

export function keyParts(key: readonly KeyColumn[], reader: string): KeyPart[] {
  const invalid = (): Error =>
    new JobDefinitionError(`${reader}: a key is a list of columns, as in ["id"] or [{ column: "id", order: "desc" }].`);
  if (!Array.isArray(key) || key.length === 0) throw invalid();
  return key.map((part: KeyColumn) => {
    const { column, order = "asc" } = typeof part === "string" ? { column: part } : part;
    if (typeof column !== "string" || (order !== "asc" && order !== "desc")) throw invalid();
    return { name: column, descending: order === "desc" };
  });
}

export function describeKey(parts: readonly KeyPart[]): string {
  return parts.map(({ name, descending }) => (descending ? `${name} desc` : name)).join(", ");
}

/** For a reader's `kind`. It throws if the key is not well formed. */
export function describeTable(name: string, key: readonly KeyColumn[] | undefined): string {
  return `table ${name} by ${key ? describeKey(keyParts(key, name)) : "its primary key"}`;
}

/** The order of a key, as SQL. Keys are compared there alone, under the database's own types and collation. */
export class KeyOrder {
  readonly parts: readonly KeyPart[];
  readonly columns: Sql;
  readonly forwards: Sql;
  readonly backwards: Sql;
  readonly #dialect: Dialect;

  constructor(dialect: Dialect, parts: readonly KeyPart[]) {
    const sorted = (isReversed: boolean): Sql =>
      sql.join(parts.map((part) => sql`${nameOf(part)}${sql.raw(part.descending === isReversed ? "" : " desc")}`));
    this.parts = parts;
    this.columns = sql.join(parts.map(nameOf));
    this.forwards = sorted(false);
    this.backwards = sorted(true);
    this.#dialect = dialect;
  }

  keyOf(row: Row): Key {
    return this.parts.map(({ name }) => row[name]);
  }

  /** True of the rows after `after`, if it is given, up to and including `last`. */
  between(after: Key | undefined, last: Key): Sql {
    const upTo = this.compare("<=", last);
    return after ? sql`${this.compare(">", after)} and ${upTo}` : upTo;
  }

  /** The condition for rows before (`<`) or after (`>`) `key` in this order, whichever way each column is sorted. */
  compare(operator: "<" | "<=" | ">" | ">=", key: Key): Sql {
    const { parts } = this;
    const values = parts.map((part, at) => operandFor(this.#dialect, part, key[at]));
    const orEqual = operator.slice(1);
    const sign = (at: number): string => (operator.startsWith("<") === parts[at]?.descending ? ">" : "<");
    const test = (at: number, how: string): Sql => sql`${nameOf(parts[at] as KeyPart)} ${sql.raw(how)} ${values[at]}`;
    // No database can compare rows in mixed directions.
    if (this.#dialect.indexesRowComparison && parts.every((_, at) => sign(at) === sign(0))) {
      const whole = sql`(${this.columns}) ${sql.raw(sign(0) + orEqual)} (${sql.join(values)})`;
      const helpsPruning = this.#dialect.prunesBySingleColumn && parts.length > 1;
      return helpsPruning ? sql`${whole} and ${test(0, `${sign(0)}=`)}` : whole;
    }
    const from = (at: number): Sql => {
      if (at === parts.length - 1) return test(at, sign(at) + orEqual);
      return sql`(${test(at, `${sign(at)}=`)} and (${test(at, sign(at))} or ${from(at + 1)}))`;
    };
    return from(0);
  }
}

export function nameOf({ name, qualifiers = [] }: KeyPart): Sql {
  return sql.id(...qualifiers, name);
}

export function operandFor(dialect: Dialect, { column }: KeyPart, value: unknown): unknown {
  return column ? dialect.operandFor(column)(value) : value;
}

/** Says why a key's order cannot be relied on, as in `"k": MySQL does not…`, or gives undefined if it can. */
export async function orderFlaw({ database, from }: RowSource, key: readonly KeyPart[]): Promise<string | undefined> {
  for (const part of key) {
    const flaw = await dialectOf(database).orderFlaw?.(database, from, nameOf(part), part.column);
    if (flaw !== undefined) return `"${part.name}": ${flaw}`;
  }
  return undefined;
}
