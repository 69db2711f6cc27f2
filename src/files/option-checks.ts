import { JobDefinitionError } from "../errors/errors.ts";
import { checkWhole } from "../values/value-checks.ts";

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
