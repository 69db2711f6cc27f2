import { BadValue } from "../../values/bad-value.ts";
import { jsonText, withNamedNumbers } from "../../values/exact-json.ts";
import { isDecimal, isPlainObject } from "../../values/value-kinds.ts";

/** A value as plain text, with every digit and no exponent. Null and undefined are empty. */
export function valueText(value: unknown): string {
  if (typeof value === "string") return value;
  if (typeof value === "number") return numberText(value);
  if (value === null || value === undefined) return "";
  if (typeof value === "bigint" || typeof value === "boolean") return String(value);
  if (isDecimal(value)) return value.toFixed();
  if (value instanceof Date) {
    if (Number.isNaN(value.getTime())) throw new BadValue("An invalid Date cannot be written.");
    return value.toISOString();
  }
  const kind = Array.isArray(value) ? "An array" : typeof value === "object" ? "An object" : `A ${typeof value}`;
  throw new BadValue(`${kind} cannot be written as one value. Turn it into text in a processor.`);
}

/**
 * The same for a cell of CSV, which can also hold all else that a table can, in the spelling that PostgreSQL reads: bytes
 * as `\x` and hexadecimal digits, an object or array as JSON and, if they are the table's own, NaN and the infinities.
 */
export function cellText(value: unknown, isStored: boolean): string {
  if (typeof value === "number") return isStored && !Number.isFinite(value) ? String(value) : numberText(value);
  if (value instanceof Uint8Array) return `\\x${Buffer.from(value).toString("hex")}`;
  return Array.isArray(value) || isPlainObject(value)
    ? jsonText(isStored ? withNamedNumbers(value) : value)
    : valueText(value);
}

/** The text with the full-width digits and marks that East Asian keyboards type as their ASCII selves. */
export function halfWidth(text: string): string {
  return text.replace(/[！-～]+/g, (wide) => wide.normalize("NFKC"));
}

function numberText(value: number): string {
  const text = String(value);
  if (Number.isSafeInteger(value)) return text;
  if (!Number.isFinite(value)) throw new BadValue(`${text} cannot be written as a number.`);
  if (!text.includes("e")) return text;
  const [, sign, first, rest = "", power] = /^(-?)(\d)(?:\.(\d+))?e(.+)$/.exec(text) ?? [];
  const exponent = Number(power);
  if (exponent > 0) return `${sign}${first}${rest.padEnd(exponent, "0")}`;
  return `${sign}0.${"0".repeat(-exponent - 1)}${first}${rest}`;
}
