import { InvalidArgumentError, Option, positiveInteger, verb, type Command } from "./commander.ts";
import { handOverIfNeeded } from "./installation.ts";
import { withLogOptions } from "./log-options.ts";
import type { ServeOptions } from "./verbs/serve.ts";

export function addServeVerb(program: Command): void {
  withLogOptions(verb(program, "serve", "serve the dashboard and the HTTP API, and run the jobs' schedules"))
    .argument("[FILE...]", "the modules whose jobs may be launched and restarted")
    .option("--port <port>", "the port to listen on, or 0 for any that is free", port, 4680)
    .option("--host <address>", "the address to listen on; any but loopback needs a token", "127.0.0.1")
    .option("--token-file <file>", "a file that holds the token (default: the variable BATCHWRIGHT_TOKEN)")
    .option("--allow-host <name>", "a name by which the server is reached; may be repeated", collect)
    .option("--read-only", "launch, stop and purge nothing")
    .option("--max-running <count>", "how many jobs it may have running at once (default: 8)", positiveInteger)
    .option("--log-dir <directory>", "where the jobs' output goes (default: batchwright-logs)")
    .option("--lease <duration>", "how long a job's process may be silent and keep the job (default: 30s)")
    .option("--start-timeout <duration>", "how long a job's process may take to start (default: 2m, plus --lease)")
    .option("--no-schedules", "do not start the jobs' scheduled runs")
    .option("--no-auto-resume", "do not resume executions whose processes have died")
    .addOption(
      new Option("--purge-older-than <age>", "every hour, purge what ended longer ago, such as 90d").conflicts(
        "readOnly",
      ),
    )
    .option("--purge-archive <directory>", "first write what is purged there, as JSON Lines")
    .action(async (files: string[], options: ServeOptions) => {
      if (files[0] !== undefined) await handOverIfNeeded(files[0]);
      await (await import("./verbs/serve.ts")).serve(files, options);
    });
}

function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("It must be a whole number from 0 to 65535.");
}

function collect(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}
