import { JobDefinitionError } from "../errors/errors.ts";

// Job files are run without a type check, and may be JavaScript. So what the types say is checked once more.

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
