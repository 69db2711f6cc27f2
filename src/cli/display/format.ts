import { itemToJson } from "../../domain/reject.ts";
import { redact } from "../../secrets/redact.ts";

// Numbers and times are formatted without Intl, whose first use costs a noticeable share of a short job's time.

/** For example `1,234,567`. */
export function formatCount(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** For example `12ms`, `4.2s`, `3m 05s` or `2h 10m`. */
export function formatDuration(milliseconds: number): string {
  if (milliseconds < 999.5) return `${Math.round(Math.max(0, milliseconds))}ms`;
  if (milliseconds < 59_950) return `${(milliseconds / 1000).toFixed(1)}s`;
  const seconds = Math.round(milliseconds / 1000);
  const pair = (amount: number, large: string, small: string): string =>
    `${Math.floor(amount / 60)}${large} ${String(amount % 60).padStart(2, "0")}${small}`;
  return seconds < 3600 ? pair(seconds, "m", "s") : pair(Math.round(seconds / 60), "h", "m");
}

/** In UTC, to the second. */
export function formatTime(time: Date): string {
  return `${time.toISOString().slice(0, 19)}Z`;
}

/** The start of `text`, if it is longer than `limit`. */
export function excerpt(text: string, limit = 300): string {
  return text.length > limit ? `${text.slice(0, limit - 1)}…` : text;
}

/** Text in a table. A figure is aligned to the right. */
type Cell = string | { readonly figure: string };

/** The lines of a table, the titles first. Each row has its cells by their titles. */
export function table(rows: readonly Readonly<Record<string, Cell>>[]): string[] {
  const textOf = (cell: Cell = ""): string => printable(typeof cell === "string" ? cell : cell.figure);
  const padded = Object.entries(rows[0] ?? {}).map(([title, first]) => {
    const cells = [title, ...rows.map((row) => textOf(row[title]))];
    const width = cells.reduce((widest, { length }) => Math.max(widest, length), 0);
    return cells.map((text) => (typeof first === "string" ? text.padEnd(width) : text.padStart(width)));
  });
  return Array.from({ length: rows.length + 1 }, (_, line) =>
    padded
      .map((cells) => cells[line])
      .join("  ")
      .trimEnd(),
  );
}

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
