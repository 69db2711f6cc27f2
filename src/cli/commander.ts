import { createRequire } from "node:module";
import type * as Commander from "commander";

// `require` spares Node the scan of a CommonJS module's source that `import` needs.
export const { Argument, Command, Option, CommanderError, InvalidArgumentError } = createRequire(import.meta.url)(
  "commander",
) as typeof Commander;

export type Command = Commander.Command;

/** Adds a verb that uses the repository. */
export function verb(program: Command, name: string, description: string): Command {
  return withPlace(program.command(name).description(description))
    .option("--retry-for <duration>", "how long to wait for a database that is busy or away")
    .option("--json", "print the result as JSON");
}

export function withPlace(command: Command): Command {
  return command
    .option("--db <url>", "the repository, as sqlite:PATH, postgres://… or mysql://…")
    .option("--table-prefix <prefix>", "what its tables' names start with (default: BATCH_)");
}

export function positiveInteger(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number, 1 or more.");
}
