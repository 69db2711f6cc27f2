import { sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { isSmallNatural, Utf8Builder, wellFormed } from "../../domain/utf8-builder.ts";
import type { Statement } from "../driver.ts";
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
    return text === null ? "NULL" : `"${text.replace(/["\\]/g, "\\$&")}"`;
  });
  return `{${elements.join(",")}}`;
}

/** COPY where it gives what INSERT would, and INSERT elsewhere. */
export function insertStatements(table: Table, columns: readonly Column[], values: readonly unknown[]): Statement[] {
  const target = `${table.name} (${columns.map(({ name }) => sql.id(name).render(String)).join(", ")})`;
  const json = columns.map(({ type }) => type === "json" || type === "jsonb");
  // COPY writes over an identity column that INSERT protects.
  if (table.bulkLoadable && !columns.some((column) => column.generated)) {
    return [{ text: `copy ${target} from stdin`, values: [], data: copyData(values, json) }];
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

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" };
const [TAB, LINE_FEED] = [9, 10];
const NULL = [...Buffer.from("\\N")];

/** One will do for all, because rows are encoded synchronously. */
const out = new Utf8Builder(Object.keys(ESCAPES).join(""));

/** Rows in COPY's text format. */
function copyData(values: readonly unknown[], json: readonly boolean[]): Buffer {
  const last = json.length - 1;
  out.length = 0;
  for (let index = 0, column = 0; index < values.length; index++, column = column === last ? 0 : column + 1) {
    const value = values[index];
    if (isSmallNatural(value)) {
      out.digits(value);
    } else {
      const text = typeof value === "string" ? value : toPostgres(value, json[column]);
      if (text === null) for (const code of NULL) out.ascii(code);
      else if (!out.plain(text)) out.verbatim(text.replace(/[\\\t\n\r]/g, (char) => ESCAPES[char] ?? char));
    }
    out.ascii(column === last ? LINE_FEED : TAB);
  }
  return out.copy();
}
