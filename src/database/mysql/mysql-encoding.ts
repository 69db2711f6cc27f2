import type { Column } from "../../domain/transaction.ts";
import { DatabaseError, ValidationError } from "../../errors/errors.ts";
import { wellFormed } from "../../values/utf8-builder.ts";
import { isDecimal } from "../../values/value-kinds.ts";
import type { Statement } from "../driver.ts";
import { toUtc } from "../times.ts";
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
  // As text, that would be the year 2000.
  if (type === "year") return (value) => (value === "0" ? 0 : value);
  // The server would store the characters of a bit string.
  if (type === "bit")
    return (value) => (typeof value === "string" && /^[01]+$/.test(value) ? BigInt(`0b${value}`) : value);
  // The server would respell a number with an exponent, or take one for the position of a member.
  if (/char|text|^(enum|set|json)$/.test(type)) {
    return (value) => {
      if (value instanceof Date || isDecimal(value)) return objectToText(value);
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
