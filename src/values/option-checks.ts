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

/** Says what was given in place of a name, without its content, which may be long or secret. */
export function describeArgument(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (value === null || value === undefined) return String(value);
  if (typeof value !== "object") return `a ${typeof value}`;
  if (Array.isArray(value)) return "a list";
  if (isStream(value)) return "a stream";
  return value instanceof URL ? "a URL object" : value instanceof Uint8Array ? "a Buffer" : "an object";
}

function isStream(value: object): boolean {
  return ["pipe", "getReader", "getWriter"].some((method) => {
    const member: unknown = Reflect.get(value, method);
    return typeof member === "function";
  });
}

/** Refuses anything but an object whose keys are names. */
export function checkObject(value: unknown, what: string): void {
  if (typeof value === "object" && value !== null && !Array.isArray(value) && !isStream(value)) return;
  throw new JobDefinitionError(`${what} must be an object, as in { name: … }, not ${describeArgument(value)}.`);
}

/** Refuses anything but a string that is not empty. `what` is the subject of the message, such as "A file's path". */
export function checkText(value: unknown, what: string): void {
  if (typeof value === "string" && value !== "") return;
  throw new JobDefinitionError(`${what} must be a string that is not empty, not ${describeArgument(value)}.`);
}

/** Whether it is the name of an environment variable, in capitals, and so not a secret that was given by mistake. */
export function isVariable(value: unknown): boolean {
  return typeof value === "string" && /^[A-Z_][A-Z\d_]*$/.test(value);
}

export function checkKeys(options: object, known: readonly string[], what: string): void {
  if (options === null || options === undefined)
    throw new JobDefinitionError(`${what} needs an object of options. They are: ${known.join(", ")}.`);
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
  return issues.map((issue) => (issue.path?.length ? `${pathOf(issue)}: ${issue.message}` : issue.message)).join("; ");
}

/** For example `ids.2`. */
export function pathOf({ path = [] }: Pick<StandardSchemaV1.Issue, "path">): string {
  return path.map((segment) => String(typeof segment === "object" ? segment.key : segment)).join(".");
}
