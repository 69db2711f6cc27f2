import { JobDefinitionError } from "../../domain/errors.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { Column, DialectName } from "../../domain/transaction.ts";
import { operand } from "../operand.ts";

/** A column to page by: its name, or `{ column, order: "desc" }`. */
export type KeyColumn = string | { readonly column: string; readonly order?: "asc" | "desc" };

export interface KeyPart {
  readonly name: string;
  readonly descending: boolean;
  /** What the catalogue says of it, if it is a table's. */
  readonly column?: Column;
}

/** A row's values in the key's columns, exactly as the database gave them. */
export type Key = readonly unknown[];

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
  readonly #dialect: DialectName;

  constructor(dialect: DialectName, parts: readonly KeyPart[]) {
    const sorted = (isReversed: boolean): Sql =>
      sql.join(parts.map((part) => sql`${sql.id(part.name)}${sql.raw(part.descending === isReversed ? "" : " desc")}`));
    this.parts = parts;
    this.columns = sql.join(parts.map(({ name }) => sql.id(name)));
    this.forwards = sorted(false);
    this.backwards = sorted(true);
    this.#dialect = dialect;
  }

  keyOf(row: Row): Key {
    return this.parts.map(({ name }) => row[name]);
  }

  /** True of the rows after `after`, if it is given, up to and including `last`. */
  between(after: Key | undefined, last: Key): Sql {
    const upTo = this.#compare(last, "<", "=");
    return after ? sql`${this.#compare(after, ">", "")} and ${upTo}` : upTo;
  }

  #compare(key: Key, direction: "<" | ">", orEqual: "=" | ""): Sql {
    const { parts } = this;
    const values = parts.map(({ column }, at) => (column ? operand(this.#dialect, column, key[at]) : key[at]));
    const sign = (at: number): string => (parts[at]?.descending ? { "<": ">", ">": "<" }[direction] : direction);
    // MySQL finds no index range in a comparison of rows, and no database can compare rows in mixed directions.
    if (this.#dialect !== "mysql" && parts.every((_, at) => sign(at) === sign(0))) {
      return sql`(${this.columns}) ${sql.raw(sign(0) + orEqual)} (${sql.join(values)})`;
    }
    const from = (at: number): Sql => {
      const test = (operator: string): Sql => sql`${sql.id(parts[at]?.name ?? "")} ${sql.raw(operator)} ${values[at]}`;
      if (at === parts.length - 1) return test(sign(at) + orEqual);
      return sql`(${test(`${sign(at)}=`)} and (${test(sign(at))} or ${from(at + 1)}))`;
    };
    return from(0);
  }
}
