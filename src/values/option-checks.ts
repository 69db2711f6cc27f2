import type { StandardSchemaV1 } from "@standard-schema/spec";
import { JobDefinitionError } from "../errors/errors.ts";

// Job files run without a type check and may be JavaScript, so options are also checked at run time.

export const MAX_NAME_LENGTH = 100;

export function checkName(name: unknown, what: string): void {
  if (typeof name === "string" && name.length <= MAX_NAME_LENGTH && /^[^\p{Cc}]+$/u.test(name)) return;
  throw new JobDefinitionError(
    `${what} needs a name of 1 to ${MAX_NAME_LENGTH} characters on one line, not ${JSON.stringify(name)}.`,
  );
}

export function checkKeys(options: object, known: readonly string[], what: string): void {
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new JobDefinitionError(`${what} has no option "${unknown}". Its options are: ${known.join(", ")}.`);
}

export function checkWhole(value: number, least: number, most: number, what: string): void {
  if (Number.isInteger(value) && value >= least && value <= most) return;
  const range = most === Number.MAX_SAFE_INTEGER ? `${least} or more` : `from ${least} to ${most}`;
  throw new JobDefinitionError(`${what} must be a whole number, ${range}, not ${value}.`);
}

/** Refuses an option that is given and is not a whole number of at least `least`. */
export function checkCount(value: number | undefined, option: string, least = 1): void {
  if (value !== undefined) checkWhole(value, least, Number.MAX_SAFE_INTEGER, `\`${option}\``);
}

/** Refuses an option that is given and is not among `choices`. */
export function checkChoice(value: unknown, option: string, choices: readonly unknown[]): void {
  if (value === undefined || choices.includes(value)) return;
  const allowed = choices.map((choice) => JSON.stringify(choice)).join(", ");
  throw new JobDefinitionError(`\`${option}\` must be one of ${allowed}, not ${JSON.stringify(value)}.`);
}

/** Returns `code` if it can be an exit code. */
export function checkExitCode(code: unknown): string {
  if (typeof code === "string" && /^[^\p{Cc}]{1,100}$/u.test(code)) return code;
  throw new JobDefinitionError(`An exit code must be a line of 1 to 100 characters, not ${String(code)}.`);
}

/** A schema's complaints on one line, each after the path of the value that it is about. */
export function describeIssues(issues: readonly StandardSchemaV1.Issue[]): string {
  return issues
    .map(({ path = [], message }) => {
      const keys = path.map((segment) => String(typeof segment === "object" ? segment.key : segment));
      return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
    })
    .join("; ");
}
