import { sql, type Sql } from "../../domain/sql.ts";
import type { Column } from "../../domain/transaction.ts";
import { isSmallNatural, Utf8Builder, wellFormed } from "../../values/utf8-builder.ts";
import { objectToText, toBuffer, unbindable } from "../values.ts";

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

/** Whether an array is written to the column as JSON, as it is on the other databases. */
export function isJson({ type }: Column): boolean {
  return /^(jsonb?|text|character( varying)?)$/.test(type);
}

/**
 * A query that gives the rows in `values`. It binds an array for each column, so it takes any number of them. `encoded`
 * has the arrays that are there already.
 */
export function unnested(
  columns: readonly Column[],
  values: readonly unknown[],
  encoded: readonly unknown[] = [],
): Sql {
  const lists = columns.map((column, at) => {
    const list = encoded[at] ?? columnLiteral(values, at, columns.length, isJson(column));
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
