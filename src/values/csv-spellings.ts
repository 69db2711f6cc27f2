// What a CSV file spells otherwise than a table holds it. A writer makes these, and a load into a table must know them.

/** The characters with which a spreadsheet takes text for a formula. */
export const FORMULA_STARTS = "=+-@\t\r";

/** Signed numbers and phone numbers: without a letter or an operator that takes text, they can call nothing. */
export const HARMLESS = /^[-+][\d\s.,()/'’-]*(?:(?<=\d)e[-+]?\d+|%)?$|^-infinity$/i;

/** Whether text is what a writer makes of a formula, which is the formula after an apostrophe. */
export function isGuarded(text: string): boolean {
  return text.length > 1 && text[0] === "'" && FORMULA_STARTS.includes(text.charAt(1)) && !HARMLESS.test(text.slice(1));
}

/** PostgreSQL ignores spaces inside an array's braces. They tell an array from text, and an empty one from JSON's `{}`. */
export function spacedArray(literal: string): string {
  return `{ ${literal.slice(1, -1)} }`;
}

export function isSpacedArray(text: string): boolean {
  return text.startsWith("{ ") && /^\{ (?:"[^"\\]*(?:\\.[^"\\]*)*"|NULL|[{},])* \}$/s.test(text);
}

/** Whether text is bytes as CSV and PostgreSQL spell them, as in `\x00ff`. */
export function isHexBytes(text: string): boolean {
  return text.length % 2 === 0 && /^\\x[\da-f]*$/i.test(text);
}

/** The text that stands for 1 or 0. The last two of each are one bit as CSV and JSON spell it. */
export const TRUTHS = new Map([
  ...["true", "True", "TRUE", "t", "\\x01", "AQ=="].map((word) => [word, 1] as const),
  ...["false", "False", "FALSE", "f", "\\x00", "AA=="].map((word) => [word, 0] as const),
]);
