import { JobParametersError } from "../domain/errors.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { itemToJson } from "../domain/reject.ts";

/** Parameters as the `key=value` arguments that `batchwright run` reads. */
export function toArguments(parameters: JobParameters): string[] {
  return Object.entries(parameters).flatMap(([name, value]) => {
    if (value === undefined) return [];
    const argument = `${name}=${toText(value)}`;
    if (name.includes("=")) throw new JobParametersError(`A parameter's name cannot hold "=", as "${name}" does.`);
    if (argument.includes("\0")) throw new JobParametersError(`Parameter "${name}" holds a NUL character.`);
    return [argument];
  });
}

function toText(value: unknown): string {
  if (typeof value === "string" || typeof value === "bigint") return String(value);
  return value instanceof Date ? value.toISOString() : itemToJson(value);
}
