import { createRequire } from "node:module";
import { resolve } from "node:path";
import type * as Commander from "commander";
import { startJsonLog } from "./json-log.ts";
import { hideSecretsInOutput } from "./output.ts";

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

export interface LogOptions {
  readonly logFormat?: "text" | "json";
  readonly telemetry?: string;
}

/** Adds `--log-format` and `--telemetry` to a verb that runs jobs. The processes that it starts inherit both. */
export function withLogOptions(command: Command, { telemetry: launches = true } = {}): Command {
  const format = new Option("--log-format <format>", "how to write the log (default: text)");
  const telemetry = new Option("--telemetry <file>", "a module that sets up OpenTelemetry, to send spans and metrics");
  const apply = (): void => {
    const { logFormat, telemetry } = command.opts<LogOptions>();
    if (logFormat === "json") startJsonLog();
    if (logFormat) process.env.BATCHWRIGHT_LOG_FORMAT = logFormat;
    if (telemetry) process.env.BATCHWRIGHT_TELEMETRY = resolve(telemetry);
  };
  command.addOption(format.choices(["text", "json"]).env("BATCHWRIGHT_LOG_FORMAT"));
  if (launches) command.addOption(telemetry.env("BATCHWRIGHT_TELEMETRY"));
  // The format applies as soon as it is parsed, so that a mistake in the rest of the command is reported in it too.
  command.on("option:log-format", apply).on("optionEnv:log-format", apply);
  return command.hook("preAction", () => {
    apply();
    hideSecretsInOutput();
  });
}
