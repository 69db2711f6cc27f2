import { resolve } from "node:path";
import { Option, type Command } from "./commander.ts";
import { startJsonLog } from "./json-log.ts";
import { hideSecretsInOutput } from "./output.ts";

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
  // As soon as it is parsed, so that a mistake in the rest of the command is reported in that format too.
  command.on("option:log-format", apply).on("optionEnv:log-format", apply);
  return command.hook("preAction", () => {
    apply();
    hideSecretsInOutput();
  });
}
