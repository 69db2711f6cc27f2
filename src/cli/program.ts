import { createRequire } from "node:module";
import type * as Commander from "commander";
import { EXIT, UsageError } from "./exit-codes.ts";
import { print } from "./output.ts";
import { refuse } from "./refusal.ts";
import type { RunOptions } from "./verbs/run.ts";

const require = createRequire(import.meta.url);
// `require` spares Node the scan of a CommonJS module's source that `import` needs.
const { Command, CommanderError } = require("commander") as typeof Commander;

/** Carries out a command line, and resolves to its exit code. Each verb's code is loaded when it is asked for. */
export async function runProgram(args: readonly string[]): Promise<number> {
  let code: number = EXIT.completed;
  const program = new Command("batchwright")
    .description("Runs batch jobs that resume from their last commit.")
    .exitOverride()
    .configureOutput({ outputError: () => {} });

  program
    .command("run")
    .description("run a job, or resume it")
    .usage("FILE [key=value...] [options]")
    .argument("[FILE]", "a .ts or .js module that exports the job")
    .argument("[key=value...]", "the job's parameters")
    .option("--job <name>", "the job to run, if the file exports several")
    .option("--next", "run the next instance, or resume the last if it is unfinished")
    .option("--ok-if-complete", "exit 0 if the instance is complete and its input unchanged")
    .option("--lease <duration>", "how long a silent process keeps its job (default: 30s)")
    .option("--db <url>", "the repository: sqlite:PATH or postgres://…")
    .option("--table-prefix <prefix>", "what its tables' names start with (default: BATCH_)")
    .option("--retry-for <duration>", "how long to wait for a busy or absent database")
    .option("--json", "print the result as JSON")
    .helpOption(false)
    .option("-h, --help", "show this help, and the parameters of FILE")
    .action(
      async (
        file: string | undefined,
        pairs: string[],
        options: RunOptions & { help?: true },
        command: Commander.Command,
      ) => {
        if (options.help) {
          const { loadJob, locateJobFile } = await import("./job-file.ts");
          const { parameterHelp } = await import("./display/parameter-help.ts");
          const own = file === undefined ? [] : parameterHelp(await loadJob(locateJobFile(file), options.job));
          await print([...command.helpInformation().split("\n"), ...own]);
        } else if (file === undefined) throw new UsageError("Name the job's file: batchwright run FILE [key=value...]");
        else code = await (await import("./verbs/run.ts")).run(file, pairs, options);
      },
    );

  try {
    await program.parseAsync(args, { from: "user" });
    return code;
  } catch (error) {
    if (!(error instanceof CommanderError)) return refuse(error, args.includes("--json"));
    if (error.exitCode === 0) return EXIT.completed;
    if (error.code === "commander.help") return EXIT.usage;
    return refuse(new UsageError(error.message.replace(/^error: /, "")), args.includes("--json"));
  }
}
