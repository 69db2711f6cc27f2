import { redact } from "../secrets/redact.ts";
import { itemToJson } from "../domain/reject.ts";

/** Characters that a terminal obeys and does not show, among them those that reverse the direction of text. */
const CONTROLS = /[\p{Cc}\u2028\u2029\u202A-\u202E\u2066-\u2069]/gu;
const SHORT_ESCAPES: Readonly<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function escapeControl(character: string): string {
  return SHORT_ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** `text` as one line that is safe to show: control characters are spelled out, and passwords in URLs are hidden. */
export function printable(text: string): string {
  return redact(text).replace(CONTROLS, escapeControl);
}

/** JSON on one line, with no character in it that a terminal would obey. */
export function toJson(value: unknown): string {
  return itemToJson(value).replace(CONTROLS, escapeControl);
}
