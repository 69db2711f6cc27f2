import type { Column } from "../../domain/transaction.ts";
import { DatabaseError, ValidationError } from "../../errors/errors.ts";
import { wellFormed } from "../../values/utf8-builder.ts";
import { isDecimal } from "../../values/value-kinds.ts";
import type { Statement } from "../driver.ts";
import { objectToText, toBuffer, unbindable } from "../values.ts";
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

/** A value written as SQL. It is taken as it is now, and a bad one is refused now, although it is sent later. */
export class Literal {
  readonly text: string;

  constructor(value: unknown) {
    this.text = literal(value);
  }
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

const INTEGER = /^(tiny|small|medium|big)?int$/;
const MOMENT = /^(datetime|timestamp)$/;
/** The types whose adapter looks at strings. */
export const JUDGES_TEXT = new RegExp(`${INTEGER.source}|${MOMENT.source}`);

/** Turns a value into one that such a column stores as it was meant, or refuses it. */
export function adapterFor({ name, type }: Column): (value: unknown) => unknown {
  if (MOMENT.test(type)) return (value) => (typeof value === "string" ? toUtc(value) : value);
  // The server would respell a number with an exponent, or take one for the position of a member.
  if (/char|text|^(enum|set|json)$/.test(type)) {
    return (value) => {
      if (value instanceof Date) return objectToText(value);
      if (typeof value === "boolean") return /char|text/.test(type) ? String(Number(value)) : String(value);
      return typeof value === "number" || typeof value === "bigint" ? literal(value) : value;
    };
  }
  if (!INTEGER.test(type)) return (value) => value;
  return (value) => {
    const text = Number.isInteger(value) ? "" : literal(value);
    if (!/^'?[\s+-]*\d*\.\d*[1-9]\d*\s*'?$|\d[eE]-/.test(text)) return value;
    throw new ValidationError(`Column "${name}" is ${type}, in which the server would round ${text}.`);
  };
}
