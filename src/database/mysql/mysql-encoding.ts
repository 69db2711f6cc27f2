import { DatabaseError, ValidationError } from "../../domain/errors.ts";
import { sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { wellFormed } from "../../domain/utf8-builder.ts";
import { isDecimal } from "../../domain/values.ts";
import { frequent, type Statement } from "../driver.ts";
import { objectToText, toBuffer, unbindable } from "../values.ts";
import type { Server } from "./server.ts";
import { splitAtPlaceholders } from "./mysql-script.ts";

/**
 * A value as a literal that means the same in every sql_mode. The library's escaping does not, and its prepared
 * statements send every number as a double.
 */
export function literal(value: unknown): string {
  switch (typeof value) {
    case "string":
      return quote(value);
    case "number":
      if (!Number.isFinite(value)) throw new ValidationError(`MySQL cannot store ${value}.`);
      return String(value);
    case "bigint":
    case "boolean":
      return String(value);
    case "object":
      if (value === null) return "null";
      if (ArrayBuffer.isView(value)) return `x'${toBuffer(value).toString("hex")}'`;
      if (value instanceof Date) return quote(toUtc(objectToText(value)));
      return isDecimal(value) && /^-?[\d.]+$/.test(value.toFixed()) ? value.toFixed() : quote(objectToText(value));
    default:
      throw unbindable(value);
  }
}

function quote(text: string): string {
  if (!/['\\\ud800-\udfff]/.test(text)) return `'${text}'`;
  wellFormed(text);
  return text.includes("\\") ? `_utf8mb4 x'${Buffer.from(text).toString("hex")}'` : `'${text.replaceAll("'", "''")}'`;
}

const ZONED = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[+-]\d\d:\d\d)$/;

/** A time with a zone as the server takes it: in UTC, without one. Any other text is left for the server to judge. */
export function toUtc(text: string): string {
  const [, day, time, fraction = "", zone] = ZONED.exec(text) ?? [];
  if (zone === undefined) return text;
  if (zone === "Z") return `${day} ${time}${fraction}`;
  // A Date would take 30 February for a day in March.
  if (new Date(`${day}T${time}Z`).toJSON()?.slice(0, 10) !== day) return text;
  const instant = new Date(`${day}T${time}${zone}`).toJSON() as string | null;
  return instant === null ? text : instant.slice(0, 19).replace("T", " ") + fraction;
}

/** A value that has been written as SQL already. */
class Literal {
  readonly text: string;

  constructor(value: unknown) {
    this.text = literal(value);
  }
}

/** Takes a value as it is now, and refuses a bad one now, although it is sent later. */
export function toMysql(value: unknown): unknown {
  return new Literal(value);
}

/** The text to send, with each value in the place of its `?`. */
export function render({ text, values }: Statement): string {
  if (values.length === 0) return text;
  const pieces = splitAtPlaceholders(text);
  if (pieces.length === values.length + 1) {
    const literals = values.map((value) => (value instanceof Literal ? value.text : literal(value)));
    return pieces.reduce((all, piece, n) => `${all} ${literals[n - 1]} ${piece}`);
  }
  const message = `A statement has ${values.length} values and ${pieces.length - 1} places for them. Put no quotes around \${…}.`;
  throw new DatabaseError("fatal", undefined, message);
}

/** Longer statements gain nothing more. */
const STATEMENT_LENGTH = 1 << 20;

/** INSERTs of many rows each, none longer than `maxBytes` unless it has one row. LOAD DATA would clip bad values. */
export function insertStatements(
  table: Table,
  columns: readonly Column[],
  values: readonly unknown[],
  { maxBytes, insertVerb }: Server,
  onConflict: string,
): Statement[] {
  const head = `${insertVerb} into ${table.name} (${columns.map(({ name }) => sql.id(name).backticked[0]).join(", ")}) values `;
  const encoders = columns.map(encoderFor);
  // A UTF-16 unit takes up to three bytes.
  const room = Math.min(STATEMENT_LENGTH, maxBytes / 3) - head.length - onConflict.length;
  const statements: Statement[] = [];
  let rows = "";
  for (let index = 0; index < values.length;) {
    let row = "";
    for (const encode of encoders) row += (row === "" ? "(" : ",") + encode(values[index++]);
    if (rows !== "" && rows.length + row.length + 2 > room) {
      statements.push(frequent(head + rows + onConflict));
      rows = "";
    }
    rows += rows === "" ? `${row})` : `,${row})`;
  }
  if (rows !== "") statements.push(frequent(head + rows + onConflict));
  return statements;
}

/** Writes values as literals for a column. */
export function encoderFor({ name, type }: Column): (value: unknown) => string {
  if (/^(datetime|timestamp)$/.test(type)) return (value) => literal(typeof value === "string" ? toUtc(value) : value);
  if (/char|text/.test(type)) {
    return (value) => literal(value instanceof Date || typeof value === "number" ? textOf(value) : value);
  }
  // The server would take a number for the position of a member, and MySQL takes no number or boolean as JSON.
  if (/^(enum|set|json)$/.test(type)) {
    return (value) => literal(typeof value === "object" || typeof value === "undefined" ? value : textOf(value));
  }
  if (!/^(tiny|small|medium|big)?int$/.test(type)) return literal;
  return (value) => {
    const text = literal(value);
    if (Number.isInteger(value) || !/^'?[\s+-]*\d*\.\d*[1-9]\d*\s*'?$|\de-/.test(text)) return text;
    throw new ValidationError(`Column "${name}" is ${type}, in which the server would round ${text}.`);
  };
}

function textOf(value: unknown): string {
  return value instanceof Date ? objectToText(value) : typeof value === "string" ? value : literal(value);
}
