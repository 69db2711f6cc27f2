import { JobDefinitionError } from "../errors/errors.ts";
import { checkKeys } from "../values/option-checks.ts";

/** The longest name, id or key that AMQP can carry. */
export const MAX_NAME_BYTES = 255;

export function isName(value: unknown): value is string {
  return typeof value === "string" && value !== "" && Buffer.byteLength(value) <= MAX_NAME_BYTES;
}

/** Job files run without a type check, and a misspelt option must not fall back to its default. */
export function checkOptions(
  owner: string,
  options: object | undefined,
  names: Readonly<Record<string, unknown>>,
  others: readonly string[],
): void {
  checkKeys(options ?? {}, [...Object.keys(names), ...others], owner);
  for (const [option, value] of Object.entries(names)) {
    if (!isName(value))
      throw new JobDefinitionError(`${owner} needs ${option}, a name of 1 to ${MAX_NAME_BYTES} bytes.`);
  }
}
