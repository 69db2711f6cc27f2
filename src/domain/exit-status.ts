import { JobDefinitionError } from "../errors/errors.ts";

export { COMPLETED_WITH_SKIPS, CRASHED } from "./exit-codes.ts";

/** How an execution ended, in words that a job may choose. Flows branch on `code`. */
export interface ExitStatus {
  readonly code: string;
  readonly description: string;
}

/** Returns `code` if it can be an exit code. */
export function checkExitCode(code: unknown): string {
  if (typeof code === "string" && /^[^\p{Cc}]{1,100}$/u.test(code)) return code;
  throw new JobDefinitionError(`An exit code must be a line of 1 to 100 characters, not ${String(code)}.`);
}
