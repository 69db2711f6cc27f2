import { StringDecoder } from "node:string_decoder";
import { toFailure } from "../domain/failure.ts";
import { redactEntry, type LogEntry, type LogFields } from "../secrets/log.ts";
import { toJson } from "./safe-text.ts";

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

export function writeJsonEntry(entry: LogEntry): void {
  const { level, message, fields } = redactEntry(entry);
  const own = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => [name, plain(value)] as const);
  const head = { time: new Date().toISOString(), level, message };
  const where = { job: null, executionId: null, step: null, partition: null };
  // The default fields apply only to an entry that names no job, since one that does may be about another execution.
  const line = {
    ...head,
    ...where,
    ...(fields.job === undefined && defaultFields),
    ...Object.fromEntries(own),
    ...head,
  };
  writeError(`${toJson(line)}\n`);
}

/** Converts one field, so that a value with no JSON form, such as a cycle, spoils only that field and not the entry. */
function plain(value: unknown): unknown {
  if (typeof value !== "object") return value;
  return value instanceof Error ? toFailure(value) : JSON.parse(toJson(value));
}
