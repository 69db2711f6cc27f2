import type { LogLevel } from "../secrets/log.ts";
import { hideSecrets, knowsSecrets } from "../secrets/secrets.ts";
import { logsJson, writeJsonEntry } from "./json-log.ts";
import { printable, toJson } from "./safe-text.ts";

// Bound before any job is loaded, so that it reaches the real stream even while a job's own output is diverted.
const writeOut = process.stdout.write.bind(process.stdout);

/** Prints the result of a command. Resolves once it has been taken, to false if nobody is reading any more. */
export function print(lines: readonly string[]): Promise<boolean> {
  return write(asText(lines));
}

/** Prints to standard error, which is for logs and failures. In a JSON log, the lines are one entry of that `level`. */
export function report(lines: readonly string[], level: LogLevel = "info"): void {
  if (logsJson()) writeJsonEntry({ level, message: lines.join("\n").trim(), fields: {} });
  else process.stderr.write(asText(lines));
}

export function printJson(value: unknown): Promise<boolean> {
  return write(`${toJson(value)}\n`);
}

/** Writes text that is already safe to standard output. */
export function write(text: string): Promise<boolean> {
  return new Promise((resolve) => writeOut(text, (error) => resolve(!error)));
}

/** Sends what a job prints to standard error, so that standard output holds the JSON result alone. */
export function reserveStandardOutput(): void {
  process.stdout.write = process.stderr.write.bind(process.stderr);
}

/** Keeps secrets out of what a job's own code prints. */
export function hideSecretsInOutput(): void {
  for (const stream of [process.stdout, process.stderr]) {
    const write = stream.write.bind(stream) as (...args: unknown[]) => boolean;
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      if (!knowsSecrets()) return write(chunk, ...rest);
      const text = typeof chunk === "string" ? chunk : Buffer.from(chunk).toString();
      const safe = hideSecrets(text);
      return write(safe === text ? chunk : safe, ...rest);
    };
  }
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
