import { resolve } from "node:path";
import { Argument, Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { BATCH_STATUSES, type BatchStatus } from "../domain/batch-status.ts";
import { DIALECT_NAMES, type DialectName } from "../domain/transaction.ts";
import { ownVersion } from "../runtime/own-package.ts";
import { envFileLoader } from "./env-files.ts";
import { EXIT, refuse, UsageError } from "./exit-codes.ts";
import type { ForegroundOptions } from "./foreground.ts";
import { handOverIfNeeded } from "./installation.ts";
import { loadJob, locateJobFile } from "./job-file.ts";
import { hideSecretsInOutput, print, startJsonLog, write } from "./output.ts";
import type { CommonOptions } from "./repository-options.ts";
import type { BackfillVerbOptions } from "./verbs/backfill.ts";
import type { AlertsOptions } from "./verbs/alerts.ts";
import type { PollVerbOptions } from "./verbs/poll.ts";
import type { ReplayOptions } from "./verbs/replay.ts";
import type { ServeOptions } from "./verbs/serve.ts";
import type { StartOptions } from "./verbs/start.ts";
import type { UndoVerbOptions } from "./verbs/undo.ts";
import type { EnqueueVerbOptions, WorkerVerbOptions } from "./verbs/workers.ts";

/** Adds a verb that uses the repository. */
function verb(program: Command, name: string, description: string): Command {
  return withPlace(program.command(name).description(description))
    .option("--retry-for <duration>", "how long to wait for a database that is busy or away")
    .option("--json", "print the result as JSON");
}

function withPlace(command: Command): Command {
  return command
    .option("--db <url>", "the repository, as sqlite:PATH, postgres://… or mysql://…")
    .option("--table-prefix <prefix>", "what its tables' names start with (default: BATCH_)");
}

function positiveInteger(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number, 1 or more.");
}

export interface LogOptions {
  readonly logFormat?: "text" | "json";
  readonly telemetry?: string;
}

/** Adds `--log-format` and `--telemetry` to a verb that runs jobs. The processes that it starts inherit both. */
function withLogOptions(command: Command, { telemetry: launches = true } = {}): Command {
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

type Launch = (file: string, args: readonly string[], options: StartOptions) => Promise<number>;
type Action = (...args: never[]) => Promise<unknown>;

/** Carries out a command line, and resolves to its exit code. The code of a verb other than `run` is loaded only when asked for. */
export async function runProgram(args: readonly string[]): Promise<number> {
  let code: number = EXIT.completed;
  const program = new Command("batchwright")
    .description("Runs batch jobs that resume from their last commit.")
    .version(ownVersion())
    .option("--env-file <file>", "set environment variables from a file; may be repeated")
    .on("option:env-file", envFileLoader())
    .exitOverride()
    .configureOutput({ writeOut: (text) => void write(text), outputError: () => {} });
  program
    .command("init")
    .description("write a sample job and its data into this project")
    .argument("[DIRECTORY]", "where to write them", "jobs")
    .option("--inbox", "write a job that loads each file that arrives in a folder")
    .action(lazily(() => import("./verbs/init.ts"), "init"));
  program
    .command("copybook")
    .description("print a COBOL copybook's layout, and the TypeScript type of its items")
    .argument("<FILE>", "the copybook")
    .option("--json", "print the result as JSON")
    .action(lazily(() => import("./verbs/copybook.ts"), "copybook"));
  addLaunchVerbs(program, (exitCode) => (code = exitCode));
  addControlVerbs(program);
  addReadingVerbs(program);
  addServeVerb(program);
  addWorkerVerbs(program, (exitCode) => (code = exitCode));

  try {
    await program.parseAsync(args, { from: "user" });
    return code;
  } catch (error) {
    const json = args.includes("--json");
    if (!(error instanceof CommanderError)) return refuse(error, json);
    if (error.exitCode === 0) return EXIT.completed;
    if (error.code === "commander.help") return EXIT.usage;
    return refuse(new UsageError(error.message.replace(/^error: /, "")), json);
  }
}

function addLaunchVerbs(program: Command, exitWith: (code: number) => void): void {
  const fromFile = (command: Command, load: () => Promise<Launch>): Command =>
    withLaunchOptions(command)
      .usage("FILE [key=value...] [options]")
      .argument("[FILE]", "a .ts or .js module that exports the job")
      .argument("[key=value...]", "the job's parameters")
      .option("--job <name>", "the job to run, if the file exports several")
      .option("--next", "run the next instance, or resume the last if it is unfinished")
      .helpOption(false)
      .option("-h, --help", "show this help, and the parameters of FILE")
      .action(async (file: string | undefined, args: string[], options: StartOptions & { help?: true }) => {
        if (file !== undefined) await handOverIfNeeded(file);
        if (options.help) return printJobHelp(command, file, options.job);
        if (file === undefined) throw new UsageError(`Name the job's file: batchwright ${command.name()} FILE`);
        exitWith(await (await load())(file, args, options));
      });

  const run = verb(program, "run", "run a job, or resume it")
    .option("--dry-run", "show what the job would do, and change nothing")
    .option("--limit <count>", "in a dry run, read only so many records in each step", positiveInteger)
    .option("--samples <count>", "in a dry run, show so many records of each step (default: 3)", positiveInteger);
  fromFile(run, async () => {
    const { dryRun, limit, samples } = run.opts<StartOptions>();
    if (dryRun) return (await import("./verbs/dry-run.ts")).dryRun;
    if (limit ?? samples) throw new UsageError("--limit and --samples need --dry-run. A real run reads all its input.");
    return (await import("./verbs/run.ts")).run;
  });

  const start = verb(program, "start", "run a job in the background, and print its execution id");
  start.option("--log <file>", "the file to add the job's output to");
  start.option("--start-timeout <duration>", "how long the job may take to start (default: 2m, plus --lease)");
  fromFile(start, async () => (await import("./verbs/start.ts")).start);

  withLaunchOptions(verb(program, "restart", "resume an execution's instance, with its parameters"))
    .argument("<EXECUTION_ID>", "any execution of the instance", positiveInteger)
    .argument("[FILE]", "the job's module, if it is not where it was")
    .action(async (id: number, file: string | undefined, options: ForegroundOptions) => {
      exitWith(await (await import("./verbs/run.ts")).restart(id, file, options));
    });

  for (const [name, description] of [
    ["undo", "show what an instance has written, and take it back"],
    ["redo", "undo an instance, and run it again with the same parameters"],
  ] as const) {
    withLogOptions(verb(program, name, description))
      .argument("<EXECUTION_ID>", "any execution of the instance", positiveInteger)
      .argument("[FILE]", "the job's module, if it is not where it was")
      .option("--yes", "go ahead without asking")
      .option("--skip-conflicts", "leave the rows and files that have been changed since as they are")
      .option("--lease <duration>", "how long this process may be silent and keep the job (default: 30s)")
      .addOption(new Option("--condition <json>").argParser((json): unknown => JSON.parse(json)).hideHelp())
      .action(async (id: number, file: string | undefined, options: UndoVerbOptions) => {
        exitWith(await (await import("./verbs/undo.ts"))[name](id, file, options));
      });
  }
  withLaunchOptions(verb(program, "replay", "send an instance's open rejects through their steps again"))
    .argument("<EXECUTION_ID>", "any execution of the instance", positiveInteger)
    .argument("[FILE]", "the job's module, if it is not where it was")
    .option("--from <file>", "an export of the rejects that you have corrected")
    .option("--step <name>", "only those of this step")
    .option("--source <path>", "only those from this source")
    .option("--alone", "replay although later steps or runs have gone on without these records")
    .addOption(new Option("--planned <number>").argParser(positiveInteger).hideHelp())
    .action(async (id: number, file: string | undefined, options: ReplayOptions) => {
      exitWith(await (await import("./verbs/replay.ts")).replay(id, file, options));
    });

  withLogOptions(verb(program, "backfill", "run a job for a range of days or a list of values"))
    .argument("<FILE>", "a .ts or .js module that exports the job")
    .argument("<key=value...>", "the parameters, with day=FIRST..LAST or, first, region=north,south")
    .option("--job <name>", "the job to run, if the file exports several")
    .option("--parallel <count>", "how many to run at once", positiveInteger, 1)
    .option("--lease <duration>", "how long this process may be silent and keep a job (default: 30s)")
    .action(async (file: string, args: string[], options: BackfillVerbOptions) => {
      await handOverIfNeeded(file);
      exitWith(await (await import("./verbs/backfill.ts")).backfill(file, args, options));
    });

  withLogOptions(verb(program, "alerts", "send the jobs' alerts and exit, or without a file list the latest"), {
    telemetry: false,
  })
    .argument("[FILE...]", "the modules that export jobs with alerts")
    .option("--job <name>", "only those of this job")
    .option("--limit <count>", "how many to list", positiveInteger, 50)
    .action(async (files: string[], options: AlertsOptions) => {
      if (files[0] !== undefined) await handOverIfNeeded(files[0]);
      exitWith(await (await import("./verbs/alerts.ts")).alerts(files, options));
    });

  withLogOptions(verb(program, "poll", "run the files that wait in the jobs' inboxes, and exit"))
    .argument("<FILE>", "a .ts or .js module that exports jobs with an inbox")
    .option("--job <name>", "only this job's inbox")
    .option("--lease <duration>", "how long this process may be silent and keep a job (default: 30s)")
    .action(async (file: string, options: PollVerbOptions) => {
      await handOverIfNeeded(file);
      exitWith(await (await import("./verbs/poll.ts")).poll(file, options));
    });
}

function addControlVerbs(program: Command): void {
  verb(program, "stop", "ask an execution to stop after the chunk in hand")
    .argument("<EXECUTION_ID>", "the execution to stop", positiveInteger)
    .option("--wait", "wait until it has ended")
    .action(lazily(() => import("./verbs/control.ts"), "stop"));

  verb(program, "abandon", "give an instance up, so that it is never resumed")
    .argument("[EXECUTION_ID]", "its last execution", positiveInteger)
    .option("--discard", "give it up although unsent or acknowledged messages are lost with it")
    .option("--ticks <job>", "give up the overdue ticks of this job's schedules instead")
    .option("--queued <job>", "give up this job's queued launches instead")
    .option("--files <job>", "give up the files that wait in this job's inbox instead")
    .option("--alerts <job>", "give up this job's unsent alerts instead")
    .option("--backfills <job>", "give up the backfills that a server has accepted for this job instead")
    .action(lazily(() => import("./verbs/control.ts"), "abandon"));

  verb(program, "purge", "delete the history of old instances that have completed or been abandoned")
    .requiredOption("--older-than <age>", "how long ago they must have ended, such as 90d")
    .option("--preview", "only count what would be deleted")
    .option("--archive <directory>", "first write every row there, as JSON Lines")
    .option("--job <name>", "only those of this job")
    .action(lazily(() => import("./verbs/control.ts"), "purge"));
}

function addReadingVerbs(program: Command): void {
  verb(program, "status", "show what is running, how each job last ended, and what waits")
    .argument("[EXECUTION_ID]", "show this execution's steps instead", positiveInteger)
    .option("--owed", "show only what waits")
    .action(lazily(() => import("./verbs/inspect.ts"), "status"));

  verb(program, "list", "list executions, newest first")
    .option("--job <name>", "only those of this job")
    .option("--status <statuses>", "only those in these statuses, such as FAILED,STOPPED", statuses)
    .option("--instance <id>", "only those of this instance", positiveInteger)
    .option("--before <id>", "only those older than this execution", positiveInteger)
    .option("--limit <count>", "how many to list", positiveInteger, 50)
    .action(lazily(() => import("./verbs/inspect.ts"), "list"));

  verb(program, "show", "show an execution with its parameters, steps, contexts and failures")
    .argument("<EXECUTION_ID>", "the execution to show", positiveInteger)
    .action(lazily(() => import("./verbs/inspect.ts"), "show"));

  verb(program, "rejects", "list or export the records that an instance has skipped")
    .argument("<EXECUTION_ID>", "any execution of the instance", positiveInteger)
    .option("--step <name>", "only those of this step")
    .option("--source <path>", "only those from this source")
    .option("--export <file>", "write them to a new file that can be mended and loaded")
    .action(lazily(() => import("./verbs/rejects.ts"), "rejects"));

  verb(program, "locks", "list the resources that are held or waited for, with their holders").action(
    lazily(() => import("./verbs/inspect.ts"), "locks"),
  );

  verb(program, "watermarks", "list how far the jobs have read their tables")
    .option("--job <name>", "only those of this job")
    .action(lazily(() => import("./verbs/watermarks.ts"), "watermarks"));

  withPlace(program.command("schema").description("print the SQL that creates the repository's tables"))
    .option("--target", "print the tables of a business database instead")
    .option("--from <version>", "print the upgrade from this schema version instead", Number)
    .addArgument(new Argument("<DIALECT>", "the kind of database").choices(DIALECT_NAMES))
    .action(async (dialect: DialectName, options: CommonOptions) => {
      await write((await import("../repository/schema/schema.ts")).repositorySchema(dialect, options));
    });
}

function withLaunchOptions(command: Command): Command {
  const remedy = new Option(
    "--on-mismatch <remedy>",
    "if a business database and the repository disagree about a step",
  );
  return withLogOptions(command)
    .option("--lease <duration>", "how long this process may be silent and keep the job (default: 30s)")
    .addOption(remedy.choices(["adopt", "start-over"]))
    .option("--accept-late-statement", "resume although a statement came after its commit, and never ran")
    .addOption(new Option("--condition <json>").argParser((json): unknown => JSON.parse(json)).hideHelp())
    .addOption(new Option("--piped-parameters").hideHelp())
    .option("--ok-if-complete", "exit 0 if the instance is complete and its input unchanged");
}

async function printJobHelp(command: Command, file: string | undefined, job: string | undefined): Promise<void> {
  const { parameterHelp } = await import("./display/parameter-help.ts");
  const own = file === undefined ? [] : ["", ...parameterHelp(await loadJob(locateJobFile(file), job))];
  await print([...command.helpInformation().trimEnd().split("\n"), ...own]);
}

function statuses(text: string): BatchStatus[] {
  return text.split(",").map((name) => {
    const status = BATCH_STATUSES.find((known) => known === name.trim().toUpperCase());
    if (status === undefined) throw new InvalidArgumentError(`The statuses are ${BATCH_STATUSES.join(", ")}.`);
    return status;
  });
}

function addServeVerb(program: Command): void {
  const purge = new Option("--purge-older-than <age>", "every hour, purge what ended longer ago, such as 90d");
  withLogOptions(
    verb(program, "serve", "serve the dashboard and the HTTP API, and run the jobs' schedules and inboxes"),
  )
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
    .option("--no-inboxes", "do not start the files that arrive in the jobs' inboxes")
    .option("--poll-every <duration>", "how long to wait between two listings of an inbox (default: 5s)")
    .option("--no-auto-resume", "do not resume executions whose processes have died")
    .addOption(purge.conflicts("readOnly"))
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

function addWorkerVerbs(program: Command, exitWith: (code: number) => void): void {
  const worker = verb(program, "worker", "serve the partitions, steps, chunks and queued launches of jobs");
  withLogOptions(withQueue(worker), { telemetry: false })
    .argument("<FILE...>", "the .ts or .js modules that export the jobs")
    .option("--slots <count>", "how many partitions to run at once", positiveInteger, 1)
    .option("--lease <duration>", "how long this process may be silent and keep a queued job (default: 30s)")
    .action(async (files: [string, ...string[]], options: WorkerVerbOptions) => {
      await handOverIfNeeded(files[0]);
      exitWith(await (await import("./verbs/workers.ts")).worker(files, options));
    });

  withQueue(verb(program, "enqueue", "ask for a job to be run by a worker"))
    .argument("<FILE>", "a .ts or .js module that exports the job")
    .argument("[key=value...]", "the job's parameters")
    .option("--job <name>", "the job to run, if the file exports several")
    .option("--next", "run the next instance, or resume the last if it is unfinished")
    .action(async (file: string, args: string[], options: EnqueueVerbOptions) => {
      await handOverIfNeeded(file);
      await (await import("./verbs/workers.ts")).enqueueJob(file, args, options);
    });

  verb(program, "dequeue", "cancel a queued launch that no worker is running")
    .argument("<LAUNCH_ID>", "its id, as the verb workers lists it")
    .action(lazily(() => import("./verbs/workers.ts"), "dequeue"));

  verb(program, "workers", "list the workers, and the jobs that are queued for them").action(
    lazily(() => import("./verbs/workers.ts"), "workers"),
  );
}

function withQueue(command: Command): Command {
  return command
    .option("--queue <url>", "redis://… or postgres://… (default: BATCHWRIGHT_QUEUE, or the repository's PostgreSQL)")
    .option("--pool <name>", "a group of workers (default: default)");
}

/** An action that loads its module only when it is called. */
function lazily<Name extends string>(
  load: () => Promise<Record<NoInfer<Name>, Action>>,
  name: Name,
): (...args: unknown[]) => Promise<void> {
  return async (...args) => {
    await (await load())[name](...(args as never[]));
  };
}
