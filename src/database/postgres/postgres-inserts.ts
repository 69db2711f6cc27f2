import { sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import type { Statement } from "../driver.ts";
import { tabSeparated } from "../tab-separated.ts";
import { isJson, toPostgres, unnested } from "./postgres-encoding.ts";

/** The protocol counts a statement's values in 16 bits, and pg lets the count wrap. */
export const MAX_VALUES = 65_535;

/** COPY where it gives what INSERT would, and INSERT elsewhere. */
export function insertStatements(
  table: Table,
  columns: readonly Column[],
  values: readonly unknown[],
  onConflict = "",
): Statement[] {
  const target = `${table.name} (${columns.map(({ name }) => sql.id(name).render(String)).join(", ")})`;
  if (onConflict !== "") {
    const rows = unnested(columns, values);
    return [{ text: `insert into ${target} ${rows.render((n) => `$${n}`)}${onConflict}`, values: rows.values }];
  }
  const json = columns.map(isJson);
  // COPY writes over an identity column that INSERT protects.
  if (table.bulkLoadable && !columns.some((column) => column.generated)) {
    const fields = json.map((isJson) => ({ takesText: true, toText: (value: unknown) => toPostgres(value, isJson) }));
    return [{ text: `copy ${target} from stdin`, values: [], data: tabSeparated(values, fields) }];
  }
  const width = columns.length;
  const size = Math.floor(MAX_VALUES / width) * width;
  const statements: Statement[] = [];
  for (let start = 0; start < values.length; start += size) {
    const texts = values.slice(start, start + size).map((value, index) => toPostgres(value, json[index % width]));
    const slots = texts.map((_, index) => `${index % width > 0 ? "," : index > 0 ? "),(" : "("}$${index + 1}`);
    statements.push({ text: `insert into ${target} values ${slots.join("")})`, values: texts });
  }
  return statements;
}
