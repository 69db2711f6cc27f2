import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { isSmallNatural, Utf8Builder, wellFormed } from "../../values/utf8-builder.ts";
import type { Statement } from "../driver.ts";
import { tabSeparated } from "../tab-separated.ts";
import { objectToText, toBuffer, unbindable } from "../values.ts";

/** The protocol counts a statement's values in 16 bits, and pg lets the count wrap. */
export const MAX_VALUES = 65_535;

/** A value as the text that the server takes for it. An array is JSON if `json` is set, and otherwise an array. */
export function toPostgres(value: unknown, json = false): string | null {
  switch (typeof value) {
    case "string":
      return wellFormed(value);
    case "number":
    case "bigint":
    case "boolean":
      return String(value);
    case "object":
      if (value === null) return null;
      if (ArrayBuffer.isView(value)) return `\\x${toBuffer(value).toString("hex")}`;
      return Array.isArray(value) && !json ? arrayLiteral(value) : objectToText(value);
    default:
      throw unbindable(value);
  }
}

function arrayLiteral(array: readonly unknown[]): string {
  const elements = array.map((element) => {
    if (Array.isArray(element)) return arrayLiteral(element);
    const text = toPostgres(element ?? null);
    return text === null ? "NULL" : `"${escapeElement(text)}"`;
  });
  return `{${elements.join(",")}}`;
}

function isJson({ type }: Column): boolean {
  return type === "json" || type === "jsonb";
}

/** A query that gives the rows in `values`. It binds an array for each column, so it takes any number of them. */
export function unnested(columns: readonly Column[], values: readonly unknown[]): Sql {
  const lists = columns.map((column, at) => {
    const list = columnLiteral(values, at, columns.length, isJson(column));
    // These two names mean a length of one, to which a cast would cut the value.
    const type = column.type.replace(/^character(?=\[|$)/, "bpchar").replace(/^bit(?=\[|$)/, '"bit"');
    // There are no arrays of arrays, and those of boxes have another separator.
    const isListable = !type.endsWith("[]") && type !== "box";
    return isListable ? sql`unnest(${list}::${sql.raw(type)}[])` : sql`unnest(${list}::text[])::${sql.raw(type)}`;
  });
  return sql`select ${sql.join(lists)}`;
}

const [QUOTE, COMMA] = [34, 44];
const elements = new Utf8Builder('"\\');

/** Every `width`th value, from the one at `first`, as the text of an array. */
function columnLiteral(values: readonly unknown[], first: number, width: number, json: boolean): string {
  elements.length = 0;
  for (let index = first; index < values.length; index += width) {
    if (index > first) elements.ascii(COMMA);
    const value = values[index];
    if (isSmallNatural(value)) {
      elements.digits(value);
    } else if (value === null) {
      elements.plain("NULL");
    } else {
      const text = typeof value === "string" ? value : (toPostgres(value, json) ?? "");
      elements.ascii(QUOTE);
      if (!elements.plain(text)) elements.verbatim(escapeElement(text));
      elements.ascii(QUOTE);
    }
  }
  return `{${elements.copy().toString()}}`;
}

function escapeElement(text: string): string {
  return text.replace(/["\\]/g, "\\$&");
}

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
