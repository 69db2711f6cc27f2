import { isTransient } from "../domain/error-kinds.ts";
import { toFailure } from "../domain/failure.ts";
import { JobExecutionError } from "../domain/launch-errors.ts";
import { BatchError } from "../errors/errors.ts";
import { LaunchRefusedError } from "../operations/job-runner.ts";
import { redact } from "../secrets/redact.ts";
import type { ApiError } from "./api-types.ts";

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
  INVALID_JOB_DEFINITION: 409,
  INVALID_OPERATION: 409,
  LATE_STATEMENT: 409,
  NOT_RESTARTABLE: 409,
  BODY_TOO_LARGE: 413,
  NOT_JSON: 415,
  TOO_MANY_RUNNING: 429,
  DATABASE_FAILED: 503,
  DATABASE_AWAY: 503,
  START_TIMEOUT: 504,
};

export function invalidRequest(message: string): BatchError {
  return new BatchError("INVALID_REQUEST", message);
}

/** The answer that stands for an error, with the HTTP status of its code. */
export function errorResponse(error: unknown, headers: Readonly<Record<string, string>> = {}): Response {
  const { code: own = "ERROR", message } = toFailure(error);
  const code = isTransient(error) ? "DATABASE_AWAY" : own;
  const executionId =
    error instanceof JobExecutionError
      ? error.execution.id
      : error instanceof LaunchRefusedError
        ? error.executionId
        : null;
  return json({ error: { code, message, executionId } } satisfies ApiError, STATUSES[code] ?? 500, headers);
}
