import { toFailure } from "../domain/failure.ts";
import { JobExecutionError } from "../domain/launch-errors.ts";
import { isTransient } from "../domain/retry.ts";
import { BatchError, messageOf } from "../errors/errors.ts";
import { LaunchRefusedError } from "../operations/job-runner.ts";
import { redact } from "../secrets/redact.ts";
import { readDate } from "../values/text-readings.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import type { ApiError, LaunchRequest } from "./api-types.ts";

/** A parameter of a query string: how it is described, and how it is read. */
export interface QueryField<T> {
  readonly description: string;
  readonly schema: Readonly<Record<string, unknown>>;
  /** Whether a list is given by repeating the name, and not with commas. */
  readonly repeats?: true;
  /** Gives undefined for what is not `expected`. */
  read(first: string, all: readonly string[]): T | undefined;
  readonly expected: string;
}

export type QueryFields<Query> = { readonly [Name in keyof Query]: QueryField<Query[Name]> };

/** A misspelt filter must not quietly match everything, so an unknown name is refused. An empty value is no value. */
export function readQuery<Query>(fields: QueryFields<Query>, given: URLSearchParams): Partial<Query> {
  const known = new Map(Object.entries<QueryField<unknown>>(fields));
  const entries = [...new Set(given.keys())].flatMap((name) => {
    const field = known.get(name);
    if (!field)
      throw invalidRequest(
        `There is no query parameter "${name}". This takes: ${[...known.keys()].join(", ") || "none"}.`,
      );
    const texts = given.getAll(name).filter(Boolean);
    if (texts[0] === undefined) return [];
    if (texts.length > 1 && !field.repeats) throw invalidRequest(`"${name}" is given ${texts.length} times.`);
    const value = texts.some((text) => text.includes("\0")) ? undefined : field.read(texts[0], texts);
    if (value === undefined) throw invalidRequest(`"${name}" takes ${field.expected}.`);
    return [[name, value]];
  });
  // The cast holds because each value was read by the field of its name.
  return Object.fromEntries(entries) as Partial<Query>;
}

export function textField(description: string): QueryField<string> {
  return { description, schema: { type: "string" }, expected: "text", read: (text) => text };
}

export function flagField(description: string): QueryField<boolean> {
  const read = (text: string): boolean | undefined => (/^(true|false)$/.test(text) ? text === "true" : undefined);
  return { description, schema: { type: "boolean" }, expected: "true or false", read };
}

export function integerField(description: string, maximum = Number.MAX_SAFE_INTEGER): QueryField<number> {
  return {
    description,
    schema: { type: "integer", minimum: 1, maximum },
    expected: `a whole number from 1 to ${maximum}`,
    read: (text) => (/^[1-9]\d*$/.test(text) && Number(text) <= maximum ? Number(text) : undefined),
  };
}

export function timeField(description: string): QueryField<Date> {
  return {
    description: `${description} A day, taken in UTC, or a time with its zone.`,
    schema: { type: "string" },
    expected: "a day, as in 2024-02-29, or a time with its zone, as in 2024-02-29T18:30Z",
    // Not every database has the years beyond these. A plus that was not escaped arrives as a space.
    read: (text) => (text >= "1001" && text < "9999-12-31" ? readDate(text.replace(" ", "+")) : undefined),
  };
}

export function choicesField<T extends string>(description: string, choices: readonly T[]): QueryField<T[]> {
  return {
    description,
    schema: { type: "array", items: { type: "string", enum: choices } },
    expected: `some of ${choices.join(", ")}, with commas`,
    read(text) {
      const chosen = text.split(",").map((name) => choices.find((each) => each === name.trim().toUpperCase()));
      return chosen.every((each) => each !== undefined) ? chosen : undefined;
    },
  };
}

const MAX_PAIRS = 10;

export function pairsField(description: string): QueryField<Record<string, string>> {
  return {
    description,
    schema: { type: "array", items: { type: "string" }, maxItems: MAX_PAIRS },
    repeats: true,
    expected: `name=value, for up to ${MAX_PAIRS} different names`,
    read(_first, all) {
      const matches = all.map((text) => /^([^=]+)=(.*)$/s.exec(text)).filter((match) => match !== null);
      const pairs = new Map(matches.map(([, name = "", value = ""]) => [name, value]));
      return pairs.size === all.length && all.length <= MAX_PAIRS ? Object.fromEntries(pairs) : undefined;
    },
  };
}

export function readId(text: string | undefined): number {
  const id = integerField("").read(text ?? "", []);
  if (id === undefined) throw new BatchError("NOT_FOUND", `An execution's id is a whole number, not "${text}".`);
  return id;
}

const MAX_DEPTH = 32;

/** A body that is no object counts as an empty one. */
export async function readBody(request: Request): Promise<Record<string, unknown>> {
  const body: unknown = await request.json().catch((error: unknown) => {
    // The parser's own message quotes the text, which may hold a password.
    throw invalidRequest(error instanceof SyntaxError ? "The body is not valid JSON." : messageOf(error));
  });
  return isPlainObject(body) ? body : {};
}

export async function readLaunch(request: Request): Promise<LaunchRequest> {
  const { job, parameters = {}, next = false, ...others } = await readBody(request);
  const hasOthers = Object.keys(others).length > 0;
  if (typeof job !== "string" || !isPlainObject(parameters) || typeof next !== "boolean" || hasOthers) {
    throw invalidRequest(
      'A launch is { "job": name }, with perhaps "parameters": { … } and "next": true, and no more.',
    );
  }
  checkValue(parameters, "parameters", 0);
  // The cast holds because the value was parsed from JSON.
  return { job, parameters: parameters as NonNullable<LaunchRequest["parameters"]>, next };
}

export function checkValue(value: unknown, path: string, depth: number): void {
  if (depth > MAX_DEPTH) throw invalidRequest(`The parameters are nested more than ${MAX_DEPTH} deep.`);
  // Parsing has rounded it, and a rounded id would name another instance and another record.
  if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
    throw invalidRequest(`${path} is too large to be exact as a JSON number. Send it as a string.`);
  }
  if (typeof value !== "object" || value === null) return;
  for (const [name, inner] of Object.entries(value)) checkValue(inner, `${path}.${name}`, depth + 1);
}

/** All JSON leaves through here, so no route can forget to hide passwords. */
export function json(body: unknown, status = 200, headers: Readonly<Record<string, string>> = {}): Response {
  const text = JSON.stringify(body, (_name, value: unknown) =>
    typeof value === "string" ? redact(value) : typeof value === "bigint" ? String(value) : value,
  );
  return new Response(text, { status, headers: { ...headers, "content-type": "application/json" } });
}

const STATUSES: Readonly<Record<string, number>> = {
  INVALID_REQUEST: 400,
  INVALID_USAGE: 400,
  INVALID_JOB_PARAMETERS: 400,
  UNAUTHORIZED: 401,
  FOREIGN_HOST: 403,
  FOREIGN_ORIGIN: 403,
  READ_ONLY: 403,
  NOT_FOUND: 404,
  UNKNOWN_JOB: 404,
  METHOD_NOT_ALLOWED: 405,
  ABANDONED: 409,
  ALREADY_COMPLETE: 409,
  ALREADY_RUNNING: 409,
  CANCELLED: 409,
  DRY_RUN_REFUSED: 409,
  EARLIER_INSTANCE: 409,
  INVALID_JOB_DEFINITION: 409,
  INVALID_OPERATION: 409,
  UNDO_CONFLICT: 409,
  UNDO_REFUSED: 409,
  LATE_STATEMENT: 409,
  LATER_STEPS: 409,
  NOT_RESTARTABLE: 409,
  BODY_TOO_LARGE: 413,
  NOT_JSON: 415,
  TOO_MANY_RUNNING: 429,
  DATABASE_FAILED: 503,
  DATABASE_AWAY: 503,
  SHUTTING_DOWN: 503,
  START_TIMEOUT: 504,
};

export function invalidRequest(message: string): BatchError {
  return new BatchError("INVALID_REQUEST", message);
}

/** The answer that stands for an error, with the HTTP status of its code. */
export function errorResponse(error: unknown, headers: Readonly<Record<string, string>> = {}): Response {
  const { code: own = "ERROR", message } = toFailure(error);
  const code = isTransient(error) ? "DATABASE_AWAY" : own;
  const refusedFor = error instanceof LaunchRefusedError ? error.executionId : null;
  const executionId = error instanceof JobExecutionError ? error.execution.id : refusedFor;
  return json({ error: { code, message, executionId } } satisfies ApiError, STATUSES[code] ?? 500, headers);
}
