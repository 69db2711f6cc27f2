import { fstatSync, writeFileSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { setImmediate } from "node:timers/promises";
import { inspect } from "node:util";
import { toFailure, withoutContent } from "../domain/failure.ts";
import { codeOf, messageOf } from "../errors/errors.ts";
import { redactEntry, type LogEntry, type LogFields, type LogLevel } from "../secrets/log.ts";
import { hideSecrets, knowsSecrets } from "../secrets/redact.ts";
import { formatTime, printable, toJson } from "./display/format.ts";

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
  return new Promise((resolve) => {
    const done = (error?: unknown): void => {
      if (error) noteOutputError(error);
      resolve(!error);
    };
    // Node's stream for a file takes a short write, as on a disk that fills, for a whole one.
    if (!fstatSync(process.stdout.fd).isFile()) return void writeOut(text, done);
    try {
      writeFileSync(process.stdout.fd, text);
      done();
    } catch (error) {
      done(error);
    }
  });
}

let outputError: unknown;

/** A pager that quits or a terminal that closes has had all that it wanted, and is no failure. */
function noteOutputError(error: unknown): void {
  const isUnread =
    process.stdout.isTTY || ["EPIPE", "ECONNRESET", "ERR_STREAM_DESTROYED"].includes(codeOf(error) ?? "");
  if (!isUnread) outputError ??= error;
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

/** Output that cannot be written is no reason to interrupt a job. {@link flushOutput} tells of it at the end. */
export function catchOutputErrors(): void {
  process.stdout.on("error", noteOutputError);
  process.stderr.on("error", () => {});
}

/** Resolves to whether standard output is whole, and says why if it is not. */
export async function flushOutput(): Promise<boolean> {
  // An error is emitted a turn after its write. Even an empty write can fail, so none is made without need.
  await (process.stdout.writableLength > 0 ? write("") : setImmediate());
  if (outputError) report([`The command's output could not be written: ${messageOf(outputError)}`], "error");
  await new Promise((resolve) => process.stderr.write("", resolve));
  return !outputError;
}

function asText(lines: readonly string[]): string {
  return lines.map((line) => `${printable(line)}\n`).join("");
}

/** Writes all but `debug` to standard error, in the format that `--log-format` has chosen. */
export function logEntry(entry: LogEntry, { namesJob = true } = {}): void {
  if (entry.level === "debug") return;
  if (logsJson()) writeJsonEntry(entry);
  else report([entryLine(entry, namesJob)]);
}

export function logMessage(level: LogLevel, message: string): void {
  logEntry({ level, message, fields: {} });
}

/** An entry as a line of text. The log of one run names its job once, at the top. A partition's step has its name. */
function entryLine({ level, message, fields }: LogEntry, namesJob: boolean): string {
  const { job, executionId, step, partition: _partition, ...own } = fields;
  const pairs = Object.entries(namesJob ? { job, executionId, ...own } : own)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${inspect(value, { breakLength: Infinity })}`);
  const place = typeof step === "string" ? `${step}: ` : "";
  return `${formatTime(new Date())} ${level.padEnd(5)} ${place}${message}${pairs.join("")}`;
}

const writeError = process.stderr.write.bind(process.stderr);

/** A line that is still open at this length is logged as it is, so that output without line ends cannot fill memory. */
const LONGEST_LINE = 65_536;

let isOn = false;
let defaultFields: LogFields = {};

export function logsJson(): boolean {
  return isOn;
}

/** From now on every line on standard error is a JSON object, also one that the job's code or Node itself prints. */
export function startJsonLog(): void {
  if (isOn) return;
  isOn = true;
  const decoder = new StringDecoder();
  let open = "";
  const emit = (message: string): void => {
    if (message.trim() !== "") writeJsonEntry({ level: "info", message, fields: { printed: true } });
  };
  process.stderr.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
    const lines = (open + (typeof chunk === "string" ? chunk : decoder.write(Buffer.from(chunk)))).split(/\r?\n/);
    open = (lines.at(-1)?.length ?? 0) > LONGEST_LINE ? "" : (lines.pop() ?? "");
    lines.forEach(emit);
    const done = rest.at(-1);
    return typeof done === "function" ? writeError("", done as () => void) : true;
  };
  process.on("exit", () => emit(open));
}

/** Sets fields for the entries that do not give their own. */
export function setLogFields(fields: LogFields): void {
  defaultFields = { ...defaultFields, ...fields };
}

function writeJsonEntry(entry: LogEntry): void {
  const { level, message, fields } = redactEntry(entry);
  const own = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => [name, plain(value)] as const);
  const head = { time: new Date().toISOString(), level, message };
  const where = { job: null, executionId: null, step: null, partition: null };
  // The default fields apply only to an entry that names no job, since one that does may be about another execution.
  const defaults = fields.job === undefined && defaultFields;
  writeError(`${toJson({ ...head, ...where, ...defaults, ...Object.fromEntries(own), ...head })}\n`);
}

/** Converts one field, so that a value with no JSON form, such as a cycle, spoils only that field and not the entry. */
function plain(value: unknown): unknown {
  if (typeof value !== "object") return value;
  return value instanceof Error ? withoutContent(toFailure(value)) : JSON.parse(toJson(value));
}
