import { redact } from "../domain/redact.ts";
import { itemToJson } from "../domain/reject.ts";

// Bound before any job is loaded, so that it reaches the real stream even while a job's own output is diverted.
const writeOut = process.stdout.write.bind(process.stdout);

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

/** Prints the result of a command. Resolves once it has been taken, to false if nobody is reading any more. */
export function print(lines: readonly string[]): Promise<boolean> {
  return write(asText(lines));
}

/** Prints to standard error, which is for logs and failures. */
export function report(lines: readonly string[]): void {
  process.stderr.write(asText(lines));
}

export function printJson(value: unknown): Promise<boolean> {
  return write(`${toJson(value)}\n`);
}

/** JSON on one line, with no character in it that a terminal would obey. */
export function toJson(value: unknown): string {
  return itemToJson(value).replace(CONTROLS, escapeControl);
}

/** Writes text that is already safe to standard output. */
export function write(text: string): Promise<boolean> {
  return new Promise((resolve) => writeOut(text, (error) => resolve(!error)));
}

/** Sends what a job prints to standard error, so that standard output holds the JSON result alone. */
export function reserveStandardOutput(): void {
  process.stdout.write = process.stderr.write.bind(process.stderr);
}

/** A pager that quits or a terminal that closes is no reason to fail a job. */
export function ignoreClosedOutput(): void {
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
}

export async function flushOutput(): Promise<void> {
  await Promise.all([write(""), new Promise((resolve) => process.stderr.write("", resolve))]);
}

function asText(lines: readonly string[]): string {
  return lines.map((line) => `${printable(line)}\n`).join("");
}
